//! The commands that add to the data, copy it or erase it.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use serde_json::{Value, json};

use super::{Client, args, show};
use crate::model::Feedback;
use crate::ops::Forgotten;
use crate::record::Given;
use crate::store::Restored;

pub async fn feedback(client: &Client, options: &args::Feedback) -> anyhow::Result<()> {
    let args::Feedback { call, episode, agent, score, correction, outcome, .. } = options.clone();
    let is_message = |value: &Value| value.get("tool_calls").or(value.get("content")).is_some();
    let correction =
        correction.map(|text| serde_json::from_str(&text).ok().filter(is_message).unwrap_or(text.into()));
    let given = Given { call, episode, agent, score, correction, outcome };
    let stored: Feedback = client.send(client.post("feedback").json(&given)).await?;
    show::line(&format!("{} has the feedback; the next `mine` and `synthesize` take it in", stored.episode))
}

pub async fn export(client: &Client, calls: bool) -> anyhow::Result<()> {
    client.download(if calls { "export/calls" } else { "export/episodes" }, &mut io::stdout()).await
}

pub async fn forget(client: &Client, options: &args::Forget) -> anyhow::Result<()> {
    let request = json!({"user": options.user, "episode": options.episode, "agent": options.agent});
    let forgotten: Forgotten = client.send(client.post("forget").json(&request)).await?;
    if options.view.json {
        return show::json(&forgotten);
    }
    let Forgotten { episodes, calls, tasks, checkpoints, decided_rubrics } = forgotten;
    show::line(&format!("erased {episodes} episodes, with {calls} calls and {tasks} tasks"))?;
    for rubric in decided_rubrics {
        show::line(&format!(
            "{rubric} may quote them, so it went too; approve or retire the next draft of it"
        ))?;
    }
    if checkpoints.is_empty() {
        return show::line("no checkpoint was trained on them");
    }
    show::line("these checkpoints were trained on them, and are unchanged:")?;
    checkpoints.iter().try_for_each(|checkpoint| show::line(&format!("  {checkpoint}")))
}

/// The file appears whole or not at all, and only its owner can read it.
pub async fn backup(client: &Client, path: &Path) -> anyhow::Result<()> {
    let unwritable = || format!("cannot write {}", path.display());
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))
        .with_context(unwritable)?;
    client.download("backup", &mut file).await?;
    file.flush().and_then(|()| file.as_file().sync_all()).with_context(unwritable)?;
    file.persist(path).with_context(unwritable)?;
    show::line(&format!("backed up to {}", path.display()))
}

pub async fn restore(client: &Client, path: &Path) -> anyhow::Result<()> {
    let file =
        tokio::fs::File::open(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    let Restored { segments, records } =
        client.send(client.post("restore").body(file)).await.with_context(|| path.display().to_string())?;
    show::line(&format!(
        "restored {segments} segments of calls and {records} other records; the rest was there already"
    ))
}
