//! Removes the segments that are past retention's limits, but for what newer calls still repeat.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::TimeDelta;

use super::archive::Archive;
use super::codec::full_key;
use super::error::Result;
use super::layers::{Layer, name_of};
use super::loans::{Lent, Loan, Needs};
use super::record::Record;
use super::segment::Segment;
use crate::model::{Call, Time};

/// What retention keeps.
#[derive(Clone, Copy)]
pub struct Limits {
    pub age: TimeDelta,
    pub bytes: u64,
}

impl Limits {
    pub const NONE: Self = Self { age: TimeDelta::MAX, bytes: u64::MAX };
}

impl Archive {
    /// Seals finished spans, and removes the oldest segments that are past the limits. Gives how many calls went.
    ///
    /// Ages count up to `now`, which need not be what the clock says.
    pub fn tend(&self, limits: Limits, now: Time) -> Result<usize> {
        self.while_untended(|| {
            // Removing comes first, since it makes the room that sealing may need.
            let mut removed = 0;
            while let Some(due) = Some(self.due(limits, now)).filter(|due| !due.is_empty()) {
                self.lending(|lending| lending.expired.extend(due.clone()));
                let try_again_later =
                    |_: &_| self.lending(|it| it.expired.retain(|name| !due.contains(name)));
                removed += self.trim_expired().inspect_err(try_again_later)?;
            }
            if removed > 0 {
                tracing::info!("retention has removed {removed} calls, by retention.max_age or max_size_mib");
            }
            let over_size = self.bytes() > limits.bytes;
            self.seal(now, |open| {
                over_size
                    || open.is_full()
                    || open.has_failed()
                    || !open.is_empty() && open.is_older_than(limits.age / 4, now)
            })?;
            Ok(removed)
        })
    }

    /// The names of the segments that have newly passed a limit.
    fn due(&self, limits: Limits, now: Time) -> BTreeSet<String> {
        let expired = self.lending(|lending| lending.expired.clone());
        let mut bytes = self.bytes();
        let mut due = BTreeSet::new();
        for segment in self.segments().into_iter().rev() {
            let name = name_of(&segment.path);
            if (bytes > limits.bytes || now - segment.sealed_at() > limits.age) && !expired.contains(&name) {
                bytes = bytes.saturating_sub(segment.bytes);
                due.insert(name);
            }
        }
        due
    }

    fn trim_expired(&self) -> Result<usize> {
        let expired = self.lending(|lending| lending.expired.clone());
        let Some(newest) = expired.last() else { return Ok(0) };
        let mut lent = Lent::default();
        let mut remnants = Vec::new();
        // Newest first, so each is reached after all that may have borrowed from it.
        for layer in self.layers().iter() {
            let name = layer.name();
            match layer {
                Layer::Segment(segment) if expired.contains(&name) => {
                    let needed = with_all_they_need(segment, lent.take(&name));
                    let loans = if needed.is_empty() { Vec::new() } else { Loan::all_of(layer, newest)? };
                    lent.extend(loans.into_iter().filter(|loan| needed.contains(&loan.key)));
                    remnants.push((segment.clone(), needed));
                }
                // One whose loans cannot be read is damaged, and must not keep the disk full.
                _ => lent.extend(Loan::all_of(layer, newest).unwrap_or_default()),
            }
        }
        // Oldest first, and those that go whole before the others, which need room to be rewritten.
        remnants.reverse();
        remnants.sort_by_key(|(_, needed)| !needed.is_empty());
        remnants.into_iter().map(|(segment, needed)| self.trim(segment, &needed)).sum()
    }

    /// Gives how many calls went.
    fn trim(&self, segment: Arc<Segment>, needed: &BTreeSet<String>) -> Result<usize> {
        let calls = segment.count(Call::TABLE);
        if needed.is_empty() {
            self.remove_segment(&segment.path)?;
            self.lending(|lending| lending.expired.remove(&name_of(&segment.path)));
            return Ok(calls);
        }
        let loans = Loan::all_of(&Layer::Segment(segment.clone()), &name_of(&segment.path))?;
        let mut kept =
            Vec::from_iter(loans.iter().filter(|loan| needed.contains(&loan.key)).map(Loan::entry));
        for key in needed {
            kept.extend(segment.get(key).ok().flatten().map(|value| (key.clone().into(), value)));
        }
        kept.sort();
        let kept_calls =
            kept.iter().filter(|(key, _)| key.starts_with(full_key::<Call>("").as_bytes())).count();
        if kept.len() < segment.len() {
            self.write_segment(&segment.path, segment.sealed_at(), kept.into_iter().map(Ok))?;
        }
        Ok(calls.saturating_sub(kept_calls))
    }
}

/// These keys, and those of all that they need in their turn. What is damaged needs nothing.
fn with_all_they_need(segment: &Segment, mut keys: BTreeSet<String>) -> BTreeSet<String> {
    let mut unread = Vec::from_iter(keys.iter().cloned());
    while let Some(key) = unread.pop() {
        let needs = segment.get(&key).ok().flatten().and_then(|value| Needs::of(&key, &value).ok());
        unread.extend(needs.into_iter().flat_map(|it| it.keys).filter(|key| keys.insert(key.clone())));
    }
    keys
}
