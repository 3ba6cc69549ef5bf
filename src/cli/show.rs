//! Output for people.

use std::io::{self, Write};
use std::time::Duration;

use clap::ValueEnum;
use humantime_serde::re::humantime::format_duration;
use serde::Serialize;

use crate::model::{Charge, Job, ROLLOUTS, Route, RunState, Spend, Time};
use crate::ops::{Outlook, Status, Training, TrialStatus};

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn line(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", printable(text))?)
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(value)?)?)
}

pub fn indented(text: &str) -> anyhow::Result<()> {
    text.lines().try_for_each(|part| line(&format!("  {part}")))
}

pub fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Traffic is quoted in our output, and must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', "\u{fffd}")
}

pub fn status(status: &Status, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return json(status);
    }
    let Status { calls, episodes, mined, rubrics, tasks, batches, checkpoints, live, last_runs, .. } = status;
    line(&format!(
        "{calls} calls, {episodes} episodes, {mined} mined, {rubrics} rubrics, {tasks} tasks, {batches} batches, {checkpoints} checkpoints"
    ))?;
    if live.is_empty() {
        line("no checkpoint is live")?;
    }
    for Route { target, checkpoint, .. } in live {
        line(&format!("{} is live: {target}", joined(checkpoint)))?;
    }
    for TrialStatus { target, checkpoint, stage, note, measures } in &status.trials {
        line(&format!("{checkpoint} is {}: {target}; {note}", stage.state()))?;
        measures.iter().try_for_each(|measure| indented(&super::evidence::measure(measure)))?;
    }
    status.training.iter().try_for_each(|batch| line(&training(batch)))?;
    if let Some(rate) = status.failure_rate {
        line(&format!("the share of episodes that fail, by the judges' random sample, is {rate}"))?;
    }
    if status.reviews > 0 {
        line(&format!("{} episodes await a label; `outrigger reviews` lists them", status.reviews))?;
    }
    for Spend { plugin, charge: Charge { tokens, cost, .. }, .. } in &status.spend {
        let spender =
            if plugin == ROLLOUTS { "rollouts have".into() } else { format!("plugin {plugin} has") };
        line(&format!("{spender} spent {tokens} tokens today, at a cost of {cost:.2}"))?;
    }
    for Outlook { target, sources, worn_sources, sources_needed, lacks_scores, days, .. } in &status.gates {
        let wait = match days {
            _ if *lacks_scores => "the gate lacks scores, and its last run says why".into(),
            _ if sources >= sources_needed => "a gate could decide now".into(),
            Some(days) => format!("a gate could decide after about {} more days of traffic", days.ceil()),
            None => "no recent traffic has added one".into(),
        };
        let worn =
            if *worn_sources > 0 { format!(", and {worn_sources} that are worn out") } else { String::new() };
        line(&format!("{target} has {sources} of about {sources_needed} held-out sources{worn}; {wait}"))?;
    }
    status.warnings.iter().try_for_each(|warning| line(warning))?;
    for job in Job::value_variants() {
        let said = last_runs.get(job).map_or("has not run".into(), |run| {
            let at = run.started_at.format("%F %T UTC");
            match run.state {
                RunState::Running => format!("{at}  running"),
                RunState::Done => format!("{at}  {}", run.note),
                RunState::Failed => format!("{at}  failed: {}", run.note),
            }
        });
        line(&format!("{job:<10}  {said}"))?;
    }
    Ok(())
}

fn training(Training { batch, worker, last_step, awaiting }: &Training) -> String {
    let waited =
        |since: Time| Duration::from_secs((chrono::Utc::now() - since).num_seconds().max(0).cast_unsigned());
    let parts = [
        worker.as_ref().map(|worker| format!("is with {worker}")),
        last_step.as_ref().map(|it| format!("is at step {} of {}", it.step, it.total)),
        last_step.as_ref().and_then(|it| it.reward).map(|reward| format!("has a reward of {reward:.2}")),
        awaiting
            .as_ref()
            .map(|(what, since)| format!("has awaited {what} for {}", format_duration(waited(*since)))),
    ];
    format!("{batch} {}", joined(parts.into_iter().flatten()))
}
