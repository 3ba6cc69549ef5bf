//! `outrigger playbook`: a checkpoint's rules, to review or to adopt.

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::cli::client::Client;
use crate::cli::options::View;
use crate::cli::output::show;
use crate::model::{PlaybookRule, Prompt, RuleEffect, playbook_text};

#[derive(Deserialize)]
struct Checkpoint {
    prompt: Option<Prompt>,
}

pub async fn playbook(checkpoint: &str, as_markdown: bool, view: &View) -> anyhow::Result<()> {
    let get = async |client: &Client| {
        client.get(&format!("checkpoints/{}", client.id_segment("checkpoint", checkpoint).await?)).await
    };
    let Checkpoint { prompt } = Client::with(&view.place, get).await?;
    let Prompt { rules, .. } = prompt.with_context(|| {
        format!("{checkpoint} is not a prompt; `outrigger learn --method prompt` makes one")
    })?;
    ensure!(
        !rules.is_empty(),
        "{checkpoint} has no rules; `outrigger diff {checkpoint}` shows what it changes"
    );
    match (as_markdown, view.json) {
        (true, _) => show::line(&playbook_text(&rules)),
        (false, true) => rules.iter().try_for_each(show::json),
        (false, false) => rules.iter().try_for_each(with_evidence),
    }
}

fn with_evidence(PlaybookRule { text, lessons, effect }: &PlaybookRule) -> anyhow::Result<()> {
    show::line(text)?;
    show::indented(&match effect {
        Some(RuleEffect { gain, tasks }) => format!("effect: {:+.1} points, on {tasks} tasks", 100.0 * gain),
        None => "effect: not measured".into(),
    })?;
    show::indented(&format!("lessons: {}", show::joined(lessons)))
}
