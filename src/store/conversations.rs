//! Conversations, put together from the archive's calls, and taken out of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::archive::Archive;
use super::codec::{Entry, decode, decode_entry, full_key, json_of, table_after};
use super::error::Result;
use super::record::Record;
use super::segment::Segment;
use crate::model::{
    Call, CallId, DeferredAction, DeferredRequest, Episode, EpisodeId, Id, Link, Message, Preamble,
    Transcript,
};

impl Archive {
    /// The messages of a call's request, after its preamble.
    pub fn request(&self, call: &Call) -> Result<Vec<Message>> {
        let mut deltas = vec![call.clone()];
        while let Some(Call { kept: 1.., previous: Some(previous), .. }) = deltas.last() {
            deltas.push(self.require(previous)?);
        }
        let mut messages = Vec::new();
        for delta in deltas.into_iter().rev() {
            messages.truncate(delta.kept);
            messages.extend(delta.added);
        }
        Ok(messages)
    }

    /// The episode as it stood at `last_call`, from as far back as retention has kept. None if that call is gone.
    pub fn transcript(&self, episode: &EpisodeId, last_call: &CallId) -> Result<Option<Transcript>> {
        let mut path = Vec::new();
        let mut next = Some(last_call.clone());
        while let Some(call) = next.take().map(|id| self.get::<Call>(id)).transpose()?.flatten() {
            next = call.previous.clone();
            path.push(call);
        }
        path.reverse();
        let mut system = None;
        let mut tools = Vec::new();
        let mut seen = BTreeSet::new();
        for call in path.iter().filter(|call| seen.insert(&call.preamble)) {
            let mut preamble: Preamble = self.require(&call.preamble)?;
            system.get_or_insert(preamble.system);
            // The tool list can change on the way, and a tool that was once offered is no invention.
            preamble.tools.retain(|tool| !tools.contains(tool));
            tools.extend(preamble.tools);
        }
        system.map(|system| Ok(Transcript::new(self.require(episode)?, system, tools, path))).transpose()
    }

    /// Goes through the calls and the episodes, the latest written first, and parses only those whose JSON
    /// matches. Each gives a place to go on `after`, and its episode if it matches.
    pub fn sift(
        &self,
        pattern: regex::bytes::Regex,
        after: &str,
    ) -> impl Iterator<Item = Result<(String, Option<EpisodeId>)>> + use<> {
        let calls = full_key::<Call>("");
        self.by_layer(calls.clone()..table_after::<Episode>("").end, after).map(move |entry| {
            let (place, (key, value)) = entry?;
            let episode = match pattern.is_match(&json_of(&key, &value)?) {
                false => None,
                true if key.starts_with(calls.as_bytes()) => Some(decode::<Call>(&key, &value)?.episode),
                true => Some(decode::<Episode>(&key, &value)?.id),
            };
            Ok((place, episode))
        })
    }

    /// Rewrites the segments that hold any of these episodes, without them. Gives their calls.
    pub fn erase(&self, episodes: &BTreeSet<EpisodeId>) -> Result<BTreeSet<CallId>> {
        self.with_all_sealed(|segments| {
            let mut calls = BTreeSet::new();
            // Oldest first: after a crash, the episode is still there to be erased again.
            for segment in segments.into_iter().rev() {
                // Each call is written together with its episode.
                let found =
                    episodes.iter().find_map(|id| segment.get(&full_key::<Episode>(id.as_ref())).transpose());
                if found.transpose()?.is_some() {
                    calls.extend(self.rewrite_without(segment, episodes)?);
                }
            }
            Ok(calls)
        })
    }

    fn rewrite_without(
        &self,
        segment: Arc<Segment>,
        episodes: &BTreeSet<EpisodeId>,
    ) -> Result<BTreeSet<CallId>> {
        let mut calls = BTreeSet::new();
        let mut preambles_in_use = BTreeSet::new();
        for entry in segment.clone().range(table_after::<Call>("")) {
            let call: Call = decode_entry(entry?)?;
            if episodes.contains(&call.episode) {
                calls.insert(call.id);
            } else {
                preambles_in_use.insert(call.preamble);
            }
        }
        let stays = |(key, value): &Entry| {
            let text = String::from_utf8_lossy(key);
            Ok(match text.split_once('/').unwrap_or_default() {
                (Call::TABLE, id) => !calls.contains(id),
                (Episode::TABLE, id) => !episodes.contains(id),
                (Preamble::TABLE, id) => preambles_in_use.contains(id),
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
                (_, key) => {
                    key.rsplit('/').next().is_none_or(|id| !calls.contains(id) && !episodes.contains(id))
                }
            })
        };
        let kept = segment.clone().entries().filter_map(|entry| {
            entry.and_then(|entry| stays(&entry).map(|stays: bool| stays.then_some(entry))).transpose()
        });
        self.write_segment(&segment.path, segment.sealed_at(), kept)?;
        Ok(calls)
    }
}
