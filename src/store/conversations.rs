//! Conversations, put together from the archive's calls.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::archive::Archive;
use super::chunks::Outline;
use super::codec::{full_key, parse, table_after};
use super::error::{Result, StoreError};
use super::layers::Layers;
use crate::model::{Call, CallId, Episode, EpisodeId, Message, Outcome, Preamble, Transcript};

/// A call whose long texts have not been read yet.
struct Step {
    call: Call,
    /// None if it has none.
    outline: Option<Outline>,
}

impl Step {
    fn read(layers: &Layers, id: &CallId) -> Result<Option<Self>> {
        let key = full_key::<Call>(id.as_ref());
        let Some(value) = layers.value(&key)? else { return Ok(None) };
        let outline = Outline::read(key.as_bytes(), &value)?;
        let call = parse(key.as_bytes(), &outline.json)?;
        Ok(Some(Self { call, outline: Some(outline).filter(|it| !it.chunks.is_empty()) }))
    }

    /// The call without its first `unread` added messages. None if a segment with a part of the rest is gone.
    fn without(self, layers: &Layers, unread: usize) -> Result<Option<Call>> {
        Ok(self.filled(layers, unread)?.map(|mut call| {
            call.added.drain(..unread);
            call.added.shrink_to_fit();
            call.kept += unread;
            call
        }))
    }

    /// The long texts of its first `unread` added messages stay out.
    fn filled(self, layers: &Layers, unread: usize) -> Result<Option<Call>> {
        #[derive(Deserialize)]
        struct Added<'a> {
            #[serde(borrow)]
            added: Vec<&'a RawValue>,
        }
        let Some(mut outline) = self.outline else { return Ok(Some(self.call)) };
        let key = self.call.id.as_ref().as_bytes();
        if unread > 0 {
            let Added { added } = parse(key, &outline.json)?;
            let start = |message: &RawValue| message.get().as_ptr().addr() - outline.json.as_ptr().addr();
            let left_out =
                added.first().zip(added.get(unread)).map(|(first, next)| start(first)..start(next));
            outline.chunks.retain(|(place, _)| !left_out.as_ref().is_some_and(|range| range.contains(place)));
        }
        layers.fill(outline)?.map(|json| parse(key, &json)).transpose()
    }
}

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

    /// False if a part of the request or of its preamble has gone with a segment that was moved away.
    pub fn has_request_of(&self, call: &Call) -> Result<bool> {
        match self.require::<Preamble>(&call.preamble).and_then(|_| self.request(call)) {
            Err(StoreError::Missing { .. }) => Ok(false),
            read => read.map(|_| true),
        }
    }

    /// The episode as it stood at `last_call`, from as far back as retention has kept. None if that call is gone.
    pub fn transcript(&self, episode: &EpisodeId, last_call: &CallId) -> Result<Option<Transcript>> {
        let layers = self.layers();
        let Some(path) = path_to(&layers, last_call)? else { return Ok(None) };
        let mut system = None;
        let mut tools = Vec::new();
        let mut seen = BTreeSet::new();
        for call in path.iter().filter(|call| seen.insert(&call.preamble)) {
            let Some(mut preamble) = layers.get::<Preamble>(call.preamble.as_ref())? else { return Ok(None) };
            system.get_or_insert(preamble.system);
            // The tool list can change on the way, and a tool that was once offered is no invention.
            preamble.tools.retain(|tool| !tools.contains(tool));
            tools.extend(preamble.tools);
        }
        let episode = layers.get::<Episode>(episode.as_ref())?;
        Ok(system.zip(episode).map(|(system, episode)| Transcript::new(episode, system, tools, path)))
    }

    /// Goes through the calls and the episodes, the latest written first, and parses only those whose JSON
    /// matches. Each gives a place to go on `after`, and its episode if it matches.
    pub fn sift(
        &self,
        pattern: regex::bytes::Regex,
        after: &str,
    ) -> impl Iterator<Item = Result<(String, Option<EpisodeId>)>> + use<> {
        let calls = full_key::<Call>("");
        let layers = self.layers();
        self.by_layer(calls.clone()..table_after::<Episode>("").end, after).map(move |entry| {
            let (place, (key, value)) = entry?;
            let episode = match layers
                .fill(Outline::read(&key, &value)?)?
                .filter(|json| pattern.is_match(json))
            {
                None => None,
                Some(json) if key.starts_with(calls.as_bytes()) => Some(parse::<Call>(&key, &json)?.episode),
                Some(json) => Some(parse::<Episode>(&key, &json)?.id),
            };
            Ok((place, episode))
        })
    }
}

/// The calls that lead up to and include this one, for a transcript. None if a segment with a part of them is gone.
fn path_to(layers: &Layers, last_call: &CallId) -> Result<Option<Vec<Call>>> {
    // Newest first. An agent that edits its history repeats some at every turn, so that is let go of at once.
    let mut path = Vec::new();
    let mut last_whole = None;
    let mut next = Step::read(layers, last_call)?;
    while let Some(step) = next {
        next = step.call.previous.as_ref().map(|id| Step::read(layers, id)).transpose()?.flatten();
        if step.call.kept == 0 {
            last_whole = Some((path.len(), step.call.id.clone()));
        }
        let follows_a_reply =
            next.as_ref().is_some_and(|it| it.call.outcome == Outcome::Ok && !it.call.output.is_empty());
        let unread = if follows_a_reply { step.call.repeated() } else { 0 };
        path.push(step.without(layers, unread)?);
    }
    // A delta says nothing without the call before it, so the path starts at its oldest whole call.
    let Some((start, id)) = last_whole else { return Ok(Some(Vec::new())) };
    if start + 1 < path.len() {
        path.truncate(start);
        path.push(layers.get(id.as_ref())?);
    }
    Ok(path.into_iter().rev().collect())
}
