//! Which sidecars there are, and up to when all of them have shipped.
//!
//! An episode may cross sidecars, so the learner takes calls in the order in which they ended. It can take
//! one once no sidecar may still hold an earlier one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::model::Time;

pub const MARKS: &str = "marks";
pub const SEGMENTS: &str = "segments";
const LAST: &str = "-last";

/// A sidecar's word that it has shipped every call that ended before a time. All of it is in the key.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub until: Time,
    /// Whether the sidecar then stopped.
    pub is_last: bool,
}

impl Mark {
    pub fn key(self, sidecar: &str) -> String {
        format!(
            "{MARKS}/{sidecar}/{:020}{}",
            self.until.timestamp_micros(),
            if self.is_last { LAST } else { "" }
        )
    }

    fn of(key: &str) -> Option<Self> {
        let (_, name) = key.rsplit_once('/')?;
        let until = Time::from_timestamp_micros(name.trim_end_matches(LAST).parse().ok()?)?;
        Some(Self { until, is_last: name.ends_with(LAST) })
    }
}

/// The keys of a folder, by the sidecar that they name.
pub fn by_sidecar(keys: Vec<String>) -> BTreeMap<String, Vec<String>> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for key in keys {
        grouped.entry(key.split('/').nth(1).unwrap_or_default().into()).or_default().push(key);
    }
    grouped
}

struct Member {
    mark: Mark,
    newest_segment: String,
    heard_at: Instant,
}

#[derive(Default)]
pub struct Roster(BTreeMap<String, Member>);

pub struct Horizon {
    /// None if no sidecar is waited for.
    pub until: Option<Time>,
    pub sidecars: usize,
    /// The keys of marks that say nothing any more.
    pub spent_marks: Vec<String>,
}

impl Roster {
    /// An outage of the bucket is no sidecar's silence.
    pub fn excuse(&mut self, outage: Duration) {
        self.0.values_mut().for_each(|member| member.heard_at += outage);
    }

    /// The marks must have been listed first, so that no segment from before one is missed.
    pub fn update(
        &mut self,
        mut marks: BTreeMap<String, Vec<String>>,
        segments: &BTreeMap<String, Vec<String>>,
        max_delay: Duration,
        now: Instant,
    ) -> Horizon {
        self.0.retain(|name, _| marks.contains_key(name) || segments.contains_key(name));
        for name in marks.keys().chain(segments.keys()) {
            let new = || Member { mark: Mark::default(), newest_segment: String::new(), heard_at: now };
            let member = self.0.entry(name.clone()).or_insert_with(new);
            let mark = marks.get(name).and_then(|keys| Mark::of(keys.last()?));
            if let Some(key) =
                segments.get(name).and_then(|keys| keys.last()).filter(|key| **key > member.newest_segment)
            {
                member.newest_segment = key.clone();
                member.heard_at = now;
            }
            if let Some(mark) = mark.filter(|mark| mark.until > member.mark.until) {
                member.mark = mark;
                member.heard_at = now;
            }
        }
        let is_awaited = |member: &Member| !member.mark.is_last && now - member.heard_at < max_delay;
        for (name, keys) in &mut marks {
            keys.pop_if(|_| is_awaited(&self.0[name]) || segments.contains_key(name));
        }
        let awaited = self.0.values().filter(|member| is_awaited(member));
        Horizon {
            until: awaited.clone().map(|member| member.mark.until).min(),
            sidecars: awaited.count(),
            spent_marks: marks.into_values().flatten().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELAY: Duration = Duration::from_secs(100);

    /// A second, the marks and the segments then, and the horizon's second and count of spent marks.
    type Round<'a> = (u64, &'a [(&'a str, i64, bool)], &'a [&'a str], Option<i64>, usize);

    fn check(rounds: &[Round]) {
        let mut roster = Roster::default();
        let start = Instant::now();
        for (second, marks, segments, until, spent) in rounds {
            let key = |&(name, until, is_last)| {
                Mark { until: Time::from_timestamp(until, 0).unwrap(), is_last }.key(name)
            };
            let segments = by_sidecar(segments.iter().map(|it| format!("{SEGMENTS}/{it}")).collect());
            let now = start + Duration::from_secs(*second);
            let horizon = roster.update(by_sidecar(marks.iter().map(key).collect()), &segments, DELAY, now);
            assert_eq!(
                (horizon.until.map(|it| it.timestamp()), horizon.spent_marks.len()),
                (*until, *spent),
                "at {second}"
            );
        }
    }

    #[test]
    fn the_slowest_sidecar_is_awaited_until_it_has_been_silent_too_long() {
        check(&[
            (0, &[("a", 5, false), ("b", 7, false), ("b", 9, false)], &[], Some(5), 1),
            (99, &[("a", 5, false), ("b", 99, false)], &[], Some(5), 0),
            (100, &[("a", 5, false), ("b", 99, false)], &[], Some(99), 1),
            (101, &[("b", 101, true)], &["b/1"], None, 0),
            (102, &[("b", 101, true)], &[], None, 1),
        ]);
    }

    #[test]
    fn one_that_ships_a_backlog_is_awaited_while_it_makes_headway() {
        check(&[
            (0, &[("b", 50, false)], &["a/1"], Some(0), 0),
            (90, &[("b", 90, false)], &["a/1", "a/2"], Some(0), 0),
            (180, &[("b", 180, false)], &["a/1", "a/2"], Some(0), 0),
            (190, &[("b", 180, false)], &["a/1", "a/2"], Some(180), 0),
        ]);
    }
}
