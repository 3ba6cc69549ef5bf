//! What a checkpoint changes in the agent's calls, for people to read.

use anyhow::bail;

use crate::model::{Checkpoint, ExampleChoice, FormTrial};
use crate::store::Store;

/// In the unified format: of a prompt from the agent's template, and of examples from those of its parent.
pub fn diff(store: &Store, checkpoint: &Checkpoint) -> anyhow::Result<String> {
    let ([old, new], old_name) = match (&checkpoint.prompt, &checkpoint.examples) {
        (Some(prompt), _) => (prompt.texts(), "system prompt"),
        (None, Some(_)) => {
            let parent = checkpoint.parent.as_ref().map(|id| store.require::<Checkpoint>(id)).transpose()?;
            let old = parent.as_ref().map(|it| listing(store, it)).transpose()?.unwrap_or_default();
            ([old, listing(store, checkpoint)?], "examples")
        }
        (None, None) => bail!("{} is an adapter, and has no prompt", checkpoint.id),
    };
    Ok(similar::TextDiff::from_lines(&old, &new)
        .unified_diff()
        .header(old_name, checkpoint.id.as_ref())
        .to_string())
}

/// Empty for a checkpoint of another kind.
fn listing(store: &Store, checkpoint: &Checkpoint) -> anyhow::Result<String> {
    let (Some(ExampleChoice { chosen: FormTrial { form, .. }, .. }), Some(set)) =
        (&checkpoint.examples, store.example_set(checkpoint)?)
    else {
        return Ok(String::new());
    };
    let mut lines = Vec::from_iter(
        set.entries().iter().filter_map(|entry| Some(format!("{}\n", entry.example.as_ref()?))),
    );
    lines.sort();
    Ok(format!("A call gets {form}.\n{}", lines.concat()))
}
