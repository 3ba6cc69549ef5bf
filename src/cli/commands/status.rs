//! `outrigger status`: the funnel, the next step, and what each job last said.

use std::time::Duration;

use clap::ValueEnum;
use console::style;
use humantime_serde::re::humantime::format_duration;

use crate::cli::output::show::{indented, joined, json, labelled, line};
use crate::cli::output::{evidence, forecast};
use crate::model::{Charge, FleetReport, Job, RETENTION, ROLLOUTS, Route, RunState, Spend, Time};
use crate::status::{Outlook, Reached, Stall, Status, TrialStatus};
use crate::train::Training;

const BAR_WIDTH: f64 = 30.0;
/// A count that is older than this says so.
const FRESH_FOR: Duration = Duration::from_secs(5);

pub fn print(status: &Status, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return json(status);
    }
    let Status { live, last_runs, questions, .. } = status;
    funnel(status)?;
    if *questions > 0 {
        line(&format!("{questions} questions wait in `outrigger inbox`"))?;
    }
    if let Some(FleetReport { complete_until: Some(until), sidecars, .. }) = status.fleet {
        line(&format!(
            "the calls of {sidecars} sidecars are here, up to {} ago",
            format_duration(waited(until))
        ))?;
    }
    if live.is_empty() {
        line("no checkpoint is live")?;
    }
    for Route { target, checkpoint, .. } in live {
        line(&format!("{} is live: {target}", joined(checkpoint)))?;
    }
    for TrialStatus { target, checkpoint, stage, note, measures } in &status.trials {
        line(&format!("{checkpoint} is {}: {target}; {note}", stage.state()))?;
        measures.iter().try_for_each(|measure| indented(&evidence::measure(measure)))?;
    }
    status.training.iter().try_for_each(|batch| line(&training(batch)))?;
    if let Some(rate) = status.failure_rate {
        line(&format!("the share of episodes that fail, by the judges' random sample, is {rate}"))?;
    }
    if status.doubts > 0 {
        line(&format!("{} episodes await a label; `outrigger doubts` lists them", status.doubts))?;
    }
    for Spend { plugin, charge: Charge { tokens, cost, .. }, .. } in &status.spend {
        let spender =
            if plugin == ROLLOUTS { "rollouts have".into() } else { format!("plugin {plugin} has") };
        line(&format!("{spender} spent {tokens} tokens today, {}", forecast::cost_in_words(*cost)))?;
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
    if let Some(calls) = status.lost_calls.get(RETENTION) {
        line(&format!("retention has removed {calls} calls in the last 30 days"))?;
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

fn training(Training { batch, worker, last_step, awaiting, .. }: &Training) -> String {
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

fn funnel(Status { funnel, stalls, counted_at, .. }: &Status) -> anyhow::Result<()> {
    let most = funnel.iter().map(|it| it.count).max().unwrap_or(0).max(1);
    for Reached { stage, count } in funnel {
        // On a log scale, since each stage keeps a small share of the one before.
        let bar = "#".repeat((BAR_WIDTH * (*count as f64).ln_1p() / (most as f64).ln_1p()).ceil() as usize);
        let mark = if stalls.iter().any(|stall| stall.stage == *stage) { "  < waiting" } else { "" };
        line(format!("{:<12}{count:>8}  {bar}{mark}", stage.to_string()).trim_end())?;
    }
    if waited(*counted_at) > FRESH_FOR {
        line(&format!("as counted {} ago", format_duration(waited(*counted_at))))?;
    }
    line("")?;
    if stalls.is_empty() {
        labelled(style("next: ".into()).green().bold(), "nothing is stalled")?;
    }
    for (index, Stall { cause, fix, .. }) in stalls.iter().enumerate() {
        labelled(style(if index == 0 { "next: " } else { "also: " }.into()).yellow().bold(), cause)?;
        labelled(style(" fix: ".into()).bold(), fix)?;
    }
    line("")
}

fn waited(since: Time) -> Duration {
    Duration::from_secs((chrono::Utc::now() - since).num_seconds().max(0).cast_unsigned())
}
