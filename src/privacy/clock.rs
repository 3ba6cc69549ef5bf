//! The time by which things expire. A clock that jumps is believed only once it has stayed there.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use chrono::TimeDelta;

use crate::model::{ClockReading, Time};
use crate::store::{Result, Store};
use crate::sync::lock;

/// A smaller step is a correction, or a restart.
const JUMP: TimeDelta = TimeDelta::minutes(10);
/// A wrong clock is put right sooner than this. After a real pause, things only expire so much later.
const BELIEVED_AFTER: Duration = Duration::from_hours(1);
const SAVE_EVERY: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct SteadyClock(Mutex<Option<State>>);

#[derive(Clone, Copy)]
struct State {
    trusted: Time,
    /// What the two clocks said then.
    wall: Time,
    at: Instant,
    /// Since when the wall clock has been off, and has run steadily.
    off_since: Option<Instant>,
    saved_at: Option<Instant>,
}

impl SteadyClock {
    pub fn now(&self, store: &Store) -> Result<Time> {
        let mut state = lock(&self.0);
        let wall = chrono::Utc::now();
        let at = Instant::now();
        let last = match *state {
            Some(last) => last,
            None => {
                let trusted = store.get(ClockReading::KEY)?.map_or(wall, |it: ClockReading| it.trusted);
                State { trusted, wall, at, off_since: None, saved_at: None }
            }
        };
        let next = state.insert(last.advance(wall, at));
        if next.off_since.is_some() && last.off_since.is_none() {
            tracing::info!("the clock is far from its last reading, so nothing expires by it for an hour");
        }
        // On a full disk, retention must go on without it.
        let is_due = next.saved_at.is_none_or(|saved| at - saved >= SAVE_EVERY);
        if is_due && store.put(&ClockReading { trusted: next.trusted }).is_ok() {
            next.saved_at = Some(at);
        }
        Ok(next.trusted)
    }
}

impl State {
    fn advance(self, wall: Time, at: Instant) -> Self {
        let elapsed = TimeDelta::from_std(at - self.at).unwrap_or_default();
        let expected = self.trusted + elapsed;
        let has_just_jumped = (wall - self.wall - elapsed).abs() > JUMP;
        let since = self.off_since.filter(|_| !has_just_jumped).unwrap_or(at);
        match (wall - expected).abs() <= JUMP || at - since >= BELIEVED_AFTER {
            true => Self { trusted: wall, off_since: None, wall, at, ..self },
            false => Self { trusted: expected, off_since: Some(since), wall, at, ..self },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is the minutes that have really passed, and those that the clock shows.
    fn trusted(steps: &[(u64, i64)]) -> Vec<i64> {
        let start = Time::default();
        let began = Instant::now();
        let mut state = State { trusted: start, wall: start, at: began, off_since: None, saved_at: None };
        let read = |&(passed, shown): &(u64, i64)| {
            state = state.advance(start + TimeDelta::minutes(shown), began + Duration::from_mins(passed));
            (state.trusted - start).num_minutes()
        };
        steps.iter().map(read).collect()
    }

    #[test]
    fn a_jump_counts_only_once_it_has_lasted() {
        const YEAR: i64 = 365 * 24 * 60;
        assert_eq!(trusted(&[(1, 1), (2, YEAR), (3, YEAR + 1), (4, 4)]), [1, 2, 3, 4]);
        assert_eq!(trusted(&[(1, YEAR), (60, YEAR + 59), (61, YEAR + 60)]), [1, 60, YEAR + 60]);
        assert_eq!(trusted(&[(1, 100), (2, YEAR), (3, 102)]), [1, 2, 3]);
        assert_eq!(trusted(&[(1, -YEAR), (2, 2)]), [1, 2]);
    }
}
