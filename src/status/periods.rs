//! A span of time, cut into few enough periods for a chart.

use chrono::{DurationRound, TimeDelta};

use crate::model::Time;

const MOST_PERIODS: i32 = 60;
const PERIOD_SECONDS: [i64; 8] = [15, 60, 300, 3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400];

/// The period that a time is in. None before the first.
pub(super) fn period_of(starts: &[Time], at: Time) -> Option<usize> {
    starts.partition_point(|start| *start <= at).checked_sub(1)
}

/// The shortest period of which few enough cover both times, and the start of each. Past the longest, the
/// oldest are left out.
pub(super) fn periods(first: Time, last: Time) -> (TimeDelta, Vec<Time>) {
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
