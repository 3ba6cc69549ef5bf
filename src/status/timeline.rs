//! How often episodes have failed over time, as a whole and in each failure mode.

use std::collections::BTreeMap;

use chrono::{DurationRound, TimeDelta};
use serde::Serialize;
use utoipa::ToSchema;

use super::census::{Census, EpisodeState};
use crate::model::*;
use crate::stats;
use crate::store::{Result, Store};

const MOST_PERIODS: i32 = 60;
const PERIOD_SECONDS: [i64; 8] = [15, 60, 300, 3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400];

pub struct Timeline {
    pub agents: Vec<String>,
    pub period_seconds: i64,
    pub periods: Vec<Period>,
    /// By mode, how many of each period's `grouped` episodes failed in it.
    pub modes: BTreeMap<FailureModeId, Vec<usize>>,
    /// Promotions and rollbacks.
    pub releases: Vec<Release>,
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
    releases.retain(|it| matches!(it.step, Step::Live | Step::Rollback) && is_shown(&it.target.agent));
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
    for card in cards {
        let Some(index) = starts.partition_point(|start| *start <= card.at).checked_sub(1) else { continue };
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
    })
}

/// The shortest period of which few enough cover both times, and the start of each. Past the longest, the
/// oldest are left out.
fn periods(first: Time, last: Time) -> (TimeDelta, Vec<Time>) {
    let [shorter @ .., longest] = PERIOD_SECONDS.map(TimeDelta::seconds);
    let period =
        shorter.into_iter().find(|period| *period * (MOST_PERIODS - 1) >= last - first).unwrap_or(longest);
    let newest = last.duration_trunc(period).unwrap_or(last);
    let starts = (0..MOST_PERIODS).rev().filter_map(|back| newest.checked_sub_signed(period * back));
    (period, starts.filter(|start| first - *start < period).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_periods_cover_both_ends_and_no_more() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let first = Time::from_timestamp(random.i64(1 << 30..1 << 31), 0).unwrap();
            let last = first + TimeDelta::seconds(random.i64(0..1 << 27) >> random.u8(0..27));
            let (period, starts) = periods(first, last);
            for (start, time) in [(starts[0], first), (starts[starts.len() - 1], last)] {
                assert!(start <= time && time < start + period, "{first} to {last}");
            }
            assert!(starts.len() <= 60 && starts.windows(2).all(|pair| pair[1] - pair[0] == period));
        }
    }
}
