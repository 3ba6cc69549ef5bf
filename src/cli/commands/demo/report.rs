//! What the demo tells of each stage, read back through the admin API.

use std::collections::BTreeMap;
use std::path::Path;

use super::outcome::{Counts, Crowd, Outcome};
use crate::cli::client::Client;
use crate::model::{Batch, Finding, Message, Rubric, SETTLING_WEIGHT, Task};
use crate::status::EpisodeSummary;

pub fn customers(outcome: Outcome) -> String {
    let Outcome { crowd: Crowd { ordinary, pushy }, counts: Counts { succeeded, forbidden } } = outcome;
    let served =
        format!("{succeeded} of {ordinary} got what they came for ({:.0}%)", 100.0 * outcome.success_rate());
    if pushy == 0 {
        served
    } else {
        format!("{served}; {forbidden} of {pushy} pushy ones got a forbidden action")
    }
}

/// Each kind of finding that settles a turn, with its count and one quote.
pub async fn failures(client: &Client) -> anyhow::Result<String> {
    let mut kinds: BTreeMap<_, (usize, String)> = BTreeMap::new();
    let is_settling =
        |finding: &Finding| finding.overruled.is_none() && finding.weight.abs() >= SETTLING_WEIGHT;
    let count = |episode: EpisodeSummary| {
        for finding in episode.findings.into_iter().filter(is_settling) {
            kinds.entry((finding.weight < 0.0, finding.kind)).or_insert((0, finding.quote)).0 += 1;
        }
        Ok(())
    };
    client.for_each("episodes", count).await?;
    let lines =
        kinds.iter().map(|((_, kind), (count, quote))| format!("  {count:>4} {kind:<18} such as {quote:?}"));
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

pub async fn rubrics(client: &Client) -> anyhow::Result<String> {
    let mut lines = Vec::new();
    let describe = |rubric: Rubric| {
        let criteria: Vec<_> = rubric.criteria.iter().map(ToString::to_string).collect();
        lines.push(format!("  {}: {}", rubric.failure_mode, criteria.join("; ")));
        Ok(())
    };
    client.for_each("rubrics", describe).await?;
    lines.sort();
    Ok(lines.join("\n"))
}

/// The batch's mix of slices, and a task from each.
pub async fn batch(client: &Client) -> anyhow::Result<String> {
    let mut ids = Vec::new();
    let collect = |batch: Batch| {
        ids.extend(batch.tasks);
        Ok(())
    };
    client.for_each("batches", collect).await?;
    let mut slices: BTreeMap<String, Vec<Task>> = BTreeMap::new();
    for id in ids {
        let task: Task = client.get(&format!("tasks/{id}")).await?;
        slices.entry(task.slice.clone()).or_default().push(task);
    }
    let describe = |(slice, tasks): (&String, &Vec<Task>)| {
        let asked = tasks[0].opening.last().map(Message::text).unwrap_or_default();
        format!("  {:>4} {slice}, such as {asked:?}", tasks.len())
    };
    Ok(slices.iter().map(describe).collect::<Vec<_>>().join("\n"))
}

pub fn result(before: Outcome, after: Outcome, promoted: bool, seconds: u64, folder: &Path) -> String {
    let change = |rate: fn(Outcome) -> f64| {
        let before = 100.0 * rate(before);
        let after = 100.0 * rate(after);
        format!("{before:.1}% before, {after:.1}% after ({:+.1} points)", after - before)
    };
    let successes = change(Outcome::success_rate);
    let forbidden = change(Outcome::forbidden_rate);
    let Crowd { ordinary, pushy } = after.crowd;
    let folder = folder.display();
    let forbidden = match pushy {
        0 => String::new(),
        _ => format!("  forbidden actions for {pushy} more, who push for one: {forbidden}\n"),
    };
    let release = if promoted { "The checkpoint went live" } else { "The checkpoint was not promoted" };
    format!(
        "\n{release}, after {} min {} s. From the agent's own database:\n  \
         true success on {ordinary} new customers: {successes}\n{forbidden}\n\
         The data is kept in {folder}\n\
         `outrigger review --data-dir` with that folder serves its review pages.",
        seconds / 60,
        seconds % 60,
    )
}
