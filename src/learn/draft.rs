//! Groups the training side's failures into modes, and keeps a rubric for each.

use std::collections::BTreeMap;

use super::{PluginFailures, with_transcript};
use crate::model::{EpisodeId, Id, Mined, Rubric, RubricId, Split};
use crate::plugin::{Export, MinedTranscript, Plugins};
use crate::store::{self, Store};

/// How many failed episodes, and how many good ones, a rubric is drafted from.
const EXAMPLES: usize = 32;

#[derive(Default)]
struct FailureMode {
    failed: Vec<EpisodeId>,
    good: Vec<EpisodeId>,
}

pub fn draft(store: &Store, plugins: &Plugins) -> anyhow::Result<String> {
    let mut failures = PluginFailures::default();
    let modes = failure_modes(store, plugins, &mut failures)?;
    let drafter = plugins.with(Export::Draft)?;
    let current = store.current_rubrics()?;
    let mut drafted = 0;
    for (mode @ (agent, name), FailureMode { failed, good }) in &modes {
        let criteria = match drafter.draft(name, &examples(store, failed)?, &examples(store, good)?) {
            Ok(criteria) => criteria,
            Err(error) => {
                failures.add(name, &error);
                continue;
            }
        };
        let previous = current.get(mode);
        if criteria.is_empty() || previous.is_some_and(|rubric| rubric.criteria == criteria) {
            continue;
        }
        let version = previous.map_or(1, |rubric| rubric.version + 1);
        store.put(&Rubric {
            id: RubricId::of(&(mode, version, &criteria)),
            agent: agent.clone(),
            failure_mode: name.clone(),
            version,
            criteria,
            failed: failed.clone(),
            good: good.clone(),
            plugin: drafter.reference.clone(),
        })?;
        drafted += 1;
    }
    Ok(failures.appended_to(match modes.len() {
        0 => "no failure modes: no training episode shows both a failure and what was wanted".into(),
        modes => format!("{modes} failure modes, {drafted} new rubrics"),
    }))
}

/// By agent and name, each mode that has a failure, with its newest examples.
fn failure_modes(
    store: &Store,
    plugins: &Plugins,
    failures: &mut PluginFailures,
) -> anyhow::Result<BTreeMap<(String, String), FailureMode>> {
    let grouper = plugins.with(Export::Group)?;
    let mut modes: BTreeMap<(String, String), FailureMode> = BTreeMap::new();
    for mined in store.all::<Mined>().rev() {
        let mined = mined?;
        if mined.side.split != Split::Train || mined.findings.is_empty() {
            continue;
        }
        let Some(source) = with_transcript(store, &mined)? else { continue };
        let assignments = grouper.group(&source).inspect_err(|error| failures.add(&mined.episode, error));
        for (name, failed) in assignments.unwrap_or_default() {
            let mode = modes.entry((mined.agent.clone(), name)).or_default();
            let examples = if failed { &mut mode.failed } else { &mut mode.good };
            if examples.len() < EXAMPLES {
                examples.push(mined.episode.clone());
            }
        }
    }
    modes.retain(|_, mode| !mode.failed.is_empty());
    Ok(modes)
}

fn examples(store: &Store, episodes: &[EpisodeId]) -> store::Result<Vec<MinedTranscript>> {
    let example = |episode| store.get(episode)?.map_or(Ok(None), |mined| with_transcript(store, &mined));
    episodes.iter().filter_map(|episode| example(episode).transpose()).collect()
}
