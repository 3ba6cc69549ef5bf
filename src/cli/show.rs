//! Output for people.

use std::io::{self, Write};

use clap::ValueEnum;
use serde::Serialize;

use crate::model::{Charge, Evidence, Job, ROLLOUTS, Route, RunState, Spend};
use crate::ops::{Outlook, Status};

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
    for Route { target, checkpoint } in live {
        line(&format!("{checkpoint} is live: {target}"))?;
    }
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
    for Outlook { target, sources, sources_needed, lacks_scores, days, .. } in &status.gates {
        let wait = match days {
            _ if *lacks_scores => "the gate lacks scores, and its last run says why".into(),
            _ if sources >= sources_needed => "a gate could decide now".into(),
            Some(days) => format!("a gate could decide after about {} more days of traffic", days.ceil()),
            None => "no recent traffic has added one".into(),
        };
        line(&format!("{target} has {sources} of about {sources_needed} held-out sources; {wait}"))?;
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

pub fn evidence(evidence: &Evidence) -> String {
    let points = |gain: Option<f64>| gain.map_or("unknown".into(), |gain| format!("{:+.1}", 100.0 * gain));
    let score = |score: Option<f64>| score.map_or("unknown".into(), |score| format!("{score:.2}"));
    let [lower, upper] = evidence.interval.map(|bound| points(Some(bound)));
    let mut lines = vec![
        format!("{}: {}", evidence.verdict, evidence.reason),
        format!(
            "  {} tasks from {} sources, {:.0}% unscored",
            evidence.tasks,
            evidence.sources,
            100.0 * evidence.missing
        ),
        format!(
            "  mean score: incumbent {}, candidate {}",
            score(evidence.incumbent_score),
            score(evidence.candidate_score)
        ),
        format!("  gain: {} points, between {lower} and {upper}", points(evidence.gain)),
        format!(
            "  e-value of a gain: {}, where {:.0} promotes",
            e_value(evidence.e_value),
            evidence.threshold
        ),
        format!("  e-values of harm, where {:.0} rejects:", evidence.harm_threshold),
    ];
    for slice in &evidence.slices {
        let (name, harm) = (slice.slice.as_deref().unwrap_or("all tasks"), e_value(slice.harm_e_value));
        lines.push(format!(
            "    {name:<24} {harm:>8}  ({} points on {} sources)",
            points(slice.gain),
            slice.sources
        ));
    }
    lines.join("\n")
}

fn e_value(value: f64) -> String {
    if value < 10_000.0 { format!("{value:.2}") } else { format!("{value:.1e}") }
}
