//! Takes episodes out of the archive's files, with each chunk that nobody else's calls hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::archive::Archive;
use super::chunks;
use super::codec::{Entry, decode, full_key, table_after};
use super::error::Result;
use super::layers::{Layer, name_of};
use super::loans::{Lent, Loan, Needs};
use super::record::Record;
use super::segment::Segment;
use crate::model::{Call, CallId, DeferredAction, DeferredRequest, Episode, EpisodeId, Id, Link, Preamble};

/// What is to become of one segment.
struct Plan {
    erased_calls: BTreeSet<CallId>,
    /// The keys of all that its other calls need.
    needed: BTreeSet<String>,
}

impl Archive {
    /// Rewrites the segments that hold anything of these episodes, without it. Gives their calls.
    pub fn erase(&self, episodes: &BTreeSet<EpisodeId>) -> Result<BTreeSet<CallId>> {
        // A call that comes meanwhile must not lean on what is about to go.
        self.lending(|lending| lending.pauses += 1);
        let calls = self.with_all_sealed(|segments| self.erase_from(&segments, episodes));
        self.lending(|lending| lending.pauses -= 1);
        calls
    }

    fn erase_from(
        &self,
        segments: &[Arc<Segment>],
        episodes: &BTreeSet<EpisodeId>,
    ) -> Result<BTreeSet<CallId>> {
        let mut plans = BTreeMap::new();
        let mut lent = Lent::default();
        let mut returned = Lent::default();
        // Newest first, so each is reached after all that may have borrowed from it.
        for segment in segments {
            let name = name_of(&segment.path);
            let is_lender = returned.take(&name).iter().any(|key| !lent.has(&name, key));
            let mut loans = Loan::all_of(&Layer::Segment(segment.clone()), &name)?;
            if is_lender || holds_any(segment, episodes)? {
                let mut plan = Plan::of(segment, episodes)?;
                returned.extend(loans.extract_if(.., |loan| !plan.needed.contains(&loan.key)));
                plan.needed.extend(lent.take(&name));
                plans.insert(name, (segment, plan));
            }
            lent.extend(loans);
        }
        let mut calls = BTreeSet::new();
        // Oldest first: after a crash, the episode is still there to be erased again.
        for (segment, plan) in plans.into_values() {
            let kept = segment.clone().entries().filter_map(|entry| {
                entry.and_then(|entry| Ok(plan.keeps(&entry, episodes)?.then_some(entry))).transpose()
            });
            self.write_segment(&segment.path, segment.sealed_at(), kept)?;
            calls.extend(plan.erased_calls);
        }
        Ok(calls)
    }
}

/// Each call is written together with its episode.
fn holds_any(segment: &Segment, episodes: &BTreeSet<EpisodeId>) -> Result<bool> {
    let found = episodes.iter().find_map(|id| segment.get(&full_key::<Episode>(id.as_ref())).transpose());
    Ok(found.transpose()?.is_some())
}

impl Plan {
    fn of(segment: &Arc<Segment>, episodes: &BTreeSet<EpisodeId>) -> Result<Self> {
        let mut plan = Self { erased_calls: BTreeSet::new(), needed: BTreeSet::new() };
        // In this order, each preamble comes after the calls that may need it.
        let tables = [table_after::<Call>(""), table_after::<Episode>(""), table_after::<Preamble>("")];
        for entry in tables.into_iter().flat_map(|keys| segment.clone().range(keys)) {
            let (key, value) = entry?;
            let key = String::from_utf8_lossy(&key);
            match Needs::of(&key, &value)? {
                Needs { episode: Some(episode), .. } if episodes.contains(&episode) => {
                    plan.erased_calls.extend(key.strip_prefix("call/call-").map(CallId::with_suffix));
                }
                Needs { episode: None, .. } if !plan.needed.contains(&*key) => {}
                Needs { keys, .. } => plan.needed.extend(keys),
            }
        }
        Ok(plan)
    }

    fn keeps(&self, (key, value): &Entry, episodes: &BTreeSet<EpisodeId>) -> Result<bool> {
        let text = String::from_utf8_lossy(key);
        if let Some(loan) = Loan::of_entry(&text) {
            return Ok(self.needed.contains(&loan.key));
        }
        let calls = &self.erased_calls;
        Ok(match text.split_once('/').unwrap_or_default() {
            _ if text.starts_with(chunks::PREFIX) => self.needed.contains(&*text),
            (Preamble::TABLE, _) => self.needed.contains(&*text),
            (Link::TABLE, _) => {
                !episodes.contains(&EpisodeId::from_bits(decode::<Link>(key, value)?.episode))
            }
            (DeferredRequest::TABLE, _) => match decode::<DeferredRequest>(key, value)?.request {
                DeferredAction::Feedback(given) => {
                    !given.call.is_some_and(|id| calls.contains(id.as_str()))
                        && !given.episode.is_some_and(|id| episodes.contains(id.as_str()))
                }
                DeferredAction::Forget(_) => true,
            },
            // What else belongs to a call or an episode has a key that ends in its id.
            (_, key) => key.rsplit('/').next().is_none_or(|id| !calls.contains(id) && !episodes.contains(id)),
        })
    }
}
