//! How often episodes have failed over time, as a whole and in each failure mode.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::Serialize;
use utoipa::ToSchema;

use super::census::{Census, EpisodeState};
use super::periods::{period_of, periods};
use super::stretches::{Stretch, stretches};
use crate::model::*;
use crate::stats;
use crate::store::{Result, Store};

pub struct Timeline {
    pub agents: Vec<String>,
    pub period_seconds: i64,
    pub periods: Vec<Period>,
    /// By mode, how many of each period's `grouped` episodes failed in it.
    pub modes: BTreeMap<FailureModeId, Vec<usize>>,
    /// Promotions and rollbacks.
    pub releases: Vec<Release>,
    pub stretches: Vec<Stretch>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Period {
    #[schema(value_type = String, format = DateTime)]
    start: Time,
    mined: usize,
    failed: usize,
    /// The share of the mined episodes in which a failure was found.
    rate: Option<Estimate>,
    grouped: usize,
}

pub fn timeline(store: &Store, census: &Census, agent: Option<&str>) -> Result<Timeline> {
    let is_shown = |name: &str| agent.is_none_or(|agent| agent == name);
    let mut releases = store.all().collect::<Result<Vec<Release>>>()?;
    releases.retain(|it| is_shown(&it.target.agent));
    let all_steps = releases.clone();
    releases.retain(|it| matches!(it.step, Step::Live | Step::Rollback));
    let cards =
        census.episodes.iter().filter(|card| card.state != EpisodeState::Unmined && is_shown(&card.agent));
    // An imported episode that has a label, and is not mined, has no time.
    let cards = cards.filter(|card| card.at != Time::default());
    let first = cards.clone().next_back().map(|card| card.at);
    let last = cards.clone().next().map(|card| card.at).max(first.and(releases.last().map(|it| it.at)));
    let (period, starts) =
        first.zip(last).map_or((TimeDelta::days(1), Vec::new()), |(first, last)| periods(first, last));
    let mut periods =
        Vec::from_iter(starts.iter().map(|start| Period { start: *start, ..Period::default() }));
    let mut modes = BTreeMap::<u128, Vec<usize>>::new();
    for card in cards.clone() {
        let Some(index) = period_of(&starts, card.at) else { continue };
        periods[index].mined += 1;
        periods[index].failed += usize::from(card.state == EpisodeState::Failed);
        periods[index].grouped += usize::from(card.is_grouped);
        card.modes
            .iter()
            .for_each(|mode| modes.entry(*mode).or_insert_with(|| vec![0; starts.len()])[index] += 1);
    }
    periods.iter_mut().for_each(|it| it.rate = stats::share(it.failed as f64, it.mined as f64));
    releases.retain(|it| starts.first().is_some_and(|start| it.at >= *start));
    Ok(Timeline {
        agents: census.agents.iter().map(ToString::to_string).collect(),
        period_seconds: period.num_seconds(),
        periods,
        modes: modes.into_iter().map(|(bits, counts)| (FailureModeId::from_bits(bits), counts)).collect(),
        releases,
        stretches: stretches(cards.rev(), &all_steps, &starts),
    })
}
