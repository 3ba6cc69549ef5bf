//! How much more traffic a gate needs before it could decide.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::gate::MAX_MISSING_SHARE;
use crate::model::*;
use crate::store::{Result, Store};

/// With one pass-or-fail score from each, this many show a gain of 20 points about three times in four.
const USUAL_SOURCES: usize = 100;
const RECENT: TimeDelta = TimeDelta::days(14);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Outlook {
    #[serde(flatten)]
    pub target: Target,
    /// The split keys that have a held-out task and can test a new candidate, and those that are worn out.
    pub sources: usize,
    pub worn_sources: usize,
    /// By the newest candidate's verdict if that is undecided, and else for a gain of 20 points.
    pub sources_needed: usize,
    /// Over the last 14 days. Imported logs with no times do not count.
    pub new_sources_a_day: f64,
    /// Whether the newest verdict is undecided for want of scores, which no traffic would mend.
    pub lacks_scores: bool,
    /// None if sources are lacking and none are arriving.
    pub days: Option<f64>,
}

pub fn outlooks(store: &Store, max_uses: usize, now: Time) -> Result<Vec<Outlook>> {
    let mut first_seen: BTreeMap<Target, BTreeMap<String, Option<Time>>> = BTreeMap::new();
    let mut held_out: BTreeMap<Target, Vec<TaskId>> = BTreeMap::new();
    for synthesized in store.all::<Synthesized>() {
        let Some(task) = synthesized?.tasks.into_iter().next() else { continue };
        let task: Task = store.require(task)?;
        let Some(target) = task.setup.target() else { continue };
        let sources = first_seen.entry(target.clone()).or_default();
        if task.side.split == Split::HeldOut {
            held_out.entry(target).or_default().push(task.id);
            let at = store.archive().get::<Episode>(&task.source)?.and_then(|episode| episode.last_call_at);
            sources.entry(task.side.split_key).and_modify(|first| *first = at.min(*first)).or_insert(at);
        }
    }
    let checkpoints = store.candidates()?;
    let outlook = |(target, mut sources): (Target, BTreeMap<_, _>)| {
        let newest = checkpoints.iter().rfind(|checkpoint| checkpoint.target == target);
        let verdict = newest.map(|checkpoint| store.get::<Verdict>(&checkpoint.id)).transpose()?.flatten();
        let undecided =
            verdict.map(|verdict| verdict.evidence).filter(|it| it.verdict == Decision::Undecided);
        let uses_by_source = store.held_out_uses(&target)?;
        let waiting = newest.filter(|_| undecided.is_some()).map(|it| &it.id);
        let mut fresh = BTreeSet::new();
        for task in held_out.get(&target).into_iter().flatten().filter(|_| !uses_by_source.is_empty()) {
            let task: Task = store.require(task)?;
            fresh.extend(
                (store.held_out_uses_of(&task, &uses_by_source, waiting)? < max_uses)
                    .then_some(task.side.split_key),
            );
        }
        let is_worn =
            |source: &String, _: &mut _| uses_by_source.contains_key(source) && !fresh.contains(source);
        let worn_sources = sources.extract_if(.., is_worn).count();
        let undecided = undecided.map(|evidence| evidence.scores);
        let lacks_scores = undecided.as_ref().is_some_and(|it| it.missing > MAX_MISSING_SHARE);
        let needed = undecided.and_then(|evidence| Some(evidence.sources + evidence.sources_lacking?));
        let outlook = Outlook::new(
            target,
            &Vec::from_iter(sources.into_values()),
            needed.unwrap_or(USUAL_SOURCES),
            now,
        );
        Ok(Outlook { lacks_scores, worn_sources, ..outlook })
    };
    first_seen.into_iter().map(outlook).collect()
}

impl Outlook {
    fn new(target: Target, first_seen: &[Option<Time>], sources_needed: usize, now: Time) -> Self {
        let ages = first_seen.iter().flatten().map(|at| now - *at);
        // An hour's traffic is not taken for the pace of a whole day.
        let watched = ages.clone().max().unwrap_or_default().clamp(TimeDelta::days(1), RECENT);
        let pace = ages.filter(|age| *age <= RECENT).count() as f64 / (watched.as_seconds_f64() / 86_400.0);
        let days = match sources_needed.saturating_sub(first_seen.len()) {
            0 => Some(0.0),
            lacking => (pace > 0.0).then(|| lacking as f64 / pace),
        };
        Self {
            target,
            sources: first_seen.len(),
            worn_sources: 0,
            sources_needed,
            new_sources_a_day: pace,
            lacks_scores: false,
            days,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn days(ages: impl IntoIterator<Item = Option<i64>>, needed: usize) -> Option<f64> {
        let target = Target { agent: "agent".into(), upstream: None, model: "base".into() };
        let now = chrono::Utc::now();
        let first_seen: Vec<_> = ages.into_iter().map(|age| Some(now - TimeDelta::days(age?))).collect();
        Outlook::new(target, &first_seen, needed, now).days
    }

    #[test]
    fn the_pace_is_that_of_recent_recorded_traffic() {
        assert_eq!(days((1..=10).flat_map(|age| [Some(age); 2]), 100), Some(40.0));
        assert_eq!(days([Some(0); 10], 100), Some(9.0));
        assert_eq!(days([Some(60); 58].into_iter().chain([Some(1); 14]), 100), Some(28.0));
        assert_eq!([days([None; 50], 100), days([None; 50], 50)], [None, Some(0.0)]);
    }
}
