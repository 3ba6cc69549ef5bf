//! How common a failure mode is. Each source counts once, however many episodes it has.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use crate::model::{Direction, Estimate, Extent, FailureModeId, Grouped, Time, Trend};
use crate::stats;

const EXAMPLES: usize = 5;
const RECENT: TimeDelta = TimeDelta::days(7);

/// `episodes` are all of the agent's, newest first.
pub(super) fn of(mode: &FailureModeId, episodes: &[Grouped], now: Time) -> Extent {
    let shows = |grouped: &Grouped| grouped.assignments.iter().any(|it| it.failed && it.mode == *mode);
    let rate = |is_counted: &dyn Fn(&Grouped) -> bool| -> (Option<Estimate>, usize) {
        let mut sources = BTreeMap::<&str, (f64, f64)>::new();
        for grouped in episodes.iter().filter(|grouped| is_counted(grouped)) {
            let (failed, all) = sources.entry(&grouped.split_key).or_default();
            *failed += f64::from(shows(grouped));
            *all += 1.0;
        }
        let shares = sources.values().map(|(failed, all)| failed / all);
        (
            stats::share(shares.clone().sum(), sources.len() as f64),
            shares.filter(|share| *share > 0.0).count(),
        )
    };
    let trend = |(last_week, before): (Estimate, Estimate)| {
        let direction = match (last_week.interval, before.interval) {
            ([least, _], [_, most]) if least > most => Direction::Rising,
            ([_, most], [least, _]) if most < least => Direction::Falling,
            _ => Direction::Unclear,
        };
        Trend { direction, last_week, before }
    };
    let failed: Vec<_> =
        episodes.iter().filter(|it| shows(it)).map(|it| (&it.split_key, &it.episode)).collect();
    let (overall, sources) = rate(&|_| true);
    Extent {
        episodes: failed.len(),
        sources,
        rate: overall,
        trend: rate(&|it| it.at >= now - RECENT).0.zip(rate(&|it| it.at < now - RECENT).0).map(trend),
        examples: stats::in_turns(failed).into_iter().take(EXAMPLES).cloned().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Assignment, EpisodeId, Id};

    fn extent(episodes: impl IntoIterator<Item = (u32, i64, bool)>) -> Extent {
        let mode = FailureModeId::fresh();
        let now = chrono::Utc::now();
        let grouped = |(source, days_ago, failed): (u32, _, _)| Grouped {
            episode: EpisodeId::fresh(),
            agent: "agent".into(),
            split_key: source.to_string(),
            at: now - TimeDelta::days(days_ago),
            inputs: String::new(),
            is_good: false,
            assignments: vec![Assignment { mode: mode.clone(), failed, turn: 1, reference: None }],
        };
        of(&mode, &episodes.into_iter().map(grouped).collect::<Vec<_>>(), now)
    }

    #[test]
    fn a_thousand_episodes_of_one_source_count_as_one() {
        let extent = extent((0..1000).map(|_| (0, 0, true)).chain((1..50).map(|source| (source, 0, false))));
        assert_eq!((extent.episodes, extent.sources, extent.rate.unwrap().value), (1000, 1, 0.02));
        assert!(extent.trend.is_none());
    }

    #[test]
    fn a_trend_needs_intervals_that_do_not_overlap() {
        for (recent, earlier, direction) in
            [(30, 5, Direction::Rising), (5, 30, Direction::Falling), (12, 8, Direction::Unclear)]
        {
            let episodes =
                (0..50).flat_map(|source| [(source, 1, source < recent), (source, 20, source < earlier)]);
            assert_eq!(extent(episodes).trend.unwrap().direction, direction);
        }
    }
}
