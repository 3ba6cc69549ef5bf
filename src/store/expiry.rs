//! Removes the segments that are past retention's limits, but for what newer calls still repeat.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::archive::{Archive, Expired};
use super::codec::{Entry, full_key};
use super::error::{Result, StoreError};
use super::layers::name_of;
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
        self.with_expired(|expired| {
            // Removing comes first, since it makes the room that sealing may need.
            let mut removed = 0;
            while self.add_due(expired, limits, now) || expired.is_untrimmed {
                expired.is_untrimmed = true;
                removed += self.trim_expired(&mut expired.names)?;
                expired.is_untrimmed = false;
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

    /// False if no segment has newly passed a limit.
    fn add_due(&self, expired: &mut Expired, limits: Limits, now: Time) -> bool {
        let known = expired.names.len();
        let mut bytes = self.bytes();
        for segment in self.segments().into_iter().rev() {
            let is_due = bytes > limits.bytes || now - segment.sealed_at() > limits.age;
            // After a failure, those that are to go count as gone, or each try would add more.
            if is_due && (expired.names.insert(name_of(&segment.path)) || expired.is_untrimmed) {
                bytes = bytes.saturating_sub(segment.bytes);
            }
        }
        expired.names.len() > known
    }

    fn trim_expired(&self, expired: &mut BTreeSet<String>) -> Result<usize> {
        let Some(newest) = expired.last().cloned() else { return Ok(0) };
        self.lending(|lending| lending.newest_expired = newest.clone().max(lending.newest_expired.clone()));
        let mut lent = Lent::default();
        let mut remnants = Vec::new();
        // Newest first, so each is reached after all that may have borrowed from it.
        for layer in self.layers().iter() {
            let name = layer.name();
            let mut loans = unless_damaged(Loan::all_of(layer, &newest))?;
            if let Some(segment) = layer.segment().filter(|_| expired.contains(&name)) {
                let needed = with_all_they_need(segment, lent.take(&name))?;
                loans.retain(|loan| needed.contains(&loan.key));
                remnants.push((segment.clone(), needed, Vec::from_iter(loans.iter().map(Loan::entry))));
            }
            lent.extend(loans);
        }
        // Oldest first: after a crash, a loan still leads to whatever is left. One that a full disk keeps from being
        // rewritten must not keep the others from going.
        let trimmed = Vec::from_iter(remnants.into_iter().rev().map(|(segment, needed, loans)| {
            if !needed.is_empty() {
                return self.trim(&segment, &needed, loans);
            }
            self.remove_segment(&segment.path)?;
            expired.remove(&name_of(&segment.path));
            Ok(segment.count(Call::TABLE))
        }));
        trimmed.into_iter().sum()
    }

    /// Keeps only its `needed` keys and these loans. Gives how many calls went.
    fn trim(&self, segment: &Segment, needed: &BTreeSet<String>, loans: Vec<Entry>) -> Result<usize> {
        let mut kept = loans;
        for key in needed {
            kept.extend(unless_damaged(segment.get(key))?.map(|value| (key.clone().into(), value)));
        }
        kept.sort();
        let kept_calls =
            kept.iter().filter(|(key, _)| key.starts_with(full_key::<Call>("").as_bytes())).count();
        if kept.len() < segment.len() {
            self.write_segment(&segment.path, segment.sealed_at(), kept.into_iter().map(Ok))?;
        }
        Ok(segment.count(Call::TABLE).saturating_sub(kept_calls))
    }
}

/// These keys, and those of all that they need in their turn.
fn with_all_they_need(segment: &Segment, mut keys: BTreeSet<String>) -> Result<BTreeSet<String>> {
    let mut unread = Vec::from_iter(keys.iter().cloned());
    while let Some(key) = unread.pop() {
        let Some(value) = unless_damaged(segment.get(&key))? else { continue };
        let needs = unless_damaged(Needs::of(&key, &value).map(|needs| needs.keys))?;
        unread.extend(needs.into_iter().filter(|key| keys.insert(key.clone())));
    }
    Ok(keys)
}

/// What is damaged for good must not keep the disk full. A read that the system failed may succeed the next time.
fn unless_damaged<T: Default>(read: Result<T>) -> Result<T> {
    match read {
        Err(StoreError::Damaged { source, .. }) if source.raw_os_error().is_none() => Ok(T::default()),
        other => other,
    }
}
