//! Finds the episode of an imported chat that has gone on since it was last imported.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use crate::model::{Call, Episode, EpisodeId, Id, Message, Preamble, digest, growing_digests, unsigned};
use crate::store::{Archive, Result, StoreError};

/// How many chats with one id are compared. A log may give all its chats the same.
const MOST_NAMESAKES: usize = 8;

/// The imported chats that have an id. It holds the bits of digests and of episodes' ids, since there are many.
#[derive(Default)]
pub struct Chats(HashMap<u128, Vec<u128>>);

/// One that is being imported, as it would be stored.
#[derive(Clone, Copy)]
pub struct Chat<'a> {
    pub agent: &'a str,
    pub name: Option<&'a str>,
    pub fields: &'a Map<String, Value>,
    pub user: Option<&'a str>,
    pub model: Option<&'a String>,
    pub system: &'a [Message],
    /// Unsigned, as the first release stored them.
    pub messages: &'a [Message],
}

/// How a chat stands to one that is stored.
pub enum Earlier {
    /// That has all its messages.
    Whole,
    /// That is its start.
    Start(Box<Episode>),
}

impl Chats {
    pub fn load(archive: &Archive) -> Result<Self> {
        let mut chats = Self::default();
        archive.all().try_for_each(|episode| episode.map(|episode| chats.add(&episode)))?;
        Ok(chats)
    }

    pub fn add(&mut self, episode: &Episode) {
        if let Some(name) = episode.external_id.as_ref().filter(|_| episode.log_line.is_some()) {
            let namesakes = self.0.entry(key(&episode.agent, name, episode.user.as_deref())).or_default();
            namesakes.retain(|bits| *bits != episode.id.bits());
            namesakes.drain(..namesakes.len().saturating_sub(MOST_NAMESAKES - 1));
            namesakes.push(episode.id.bits());
        }
    }

    /// A chat with the same id that parts from this one is another chat.
    pub fn find(&self, archive: &Archive, name: &str, chat: &Chat) -> Result<Option<Earlier>> {
        for bits in self.0.get(&key(chat.agent, name, chat.user)).into_iter().flatten() {
            if let Some(episode) = archive.get::<Episode>(EpisodeId::from_bits(*bits))?
                && let Some(earlier) = chat.compare(archive, episode)?
            {
                return Ok(Some(earlier));
            }
        }
        Ok(None)
    }
}

impl Chat<'_> {
    /// From what is stored, so that importing an export adds nothing.
    pub fn id(&self) -> EpisodeId {
        EpisodeId::of(&self.identity(self.messages))
    }

    /// For a chat with no id. An episode keeps the id that it got from the messages it first came with.
    pub fn find_by_its_start(&self, archive: &Archive) -> Result<Option<Earlier>> {
        // Strangers may well say one thing alike, get one answer, and leave it at that.
        let is_anonymous = self.user.is_none() && other_ids(self.fields).is_empty();
        let mut replies = (0..self.messages.len()).filter(|at| self.messages[*at].is_assistant());
        let Some(shortest) = replies.nth(usize::from(is_anonymous)) else { return Ok(None) };
        for suffix in growing_digests(&self.identity(&[]), self.messages)[shortest..].iter().rev() {
            let Some(episode) = archive.get::<Episode>(EpisodeId::with_suffix(suffix))? else { continue };
            if episode.log_line.as_ref().is_some_and(|line| other_ids(&line.fields) == other_ids(self.fields))
                && let Some(earlier) = self.compare(archive, episode)?
            {
                return Ok(Some(earlier));
            }
        }
        Ok(None)
    }

    fn identity<'a>(&'a self, messages: &'a [Message]) -> impl serde::Serialize + 'a {
        (self.agent, self.name, self.user, self.model, self.system, messages)
    }

    fn compare(&self, archive: &Archive, episode: Episode) -> Result<Option<Earlier>> {
        match self.compare_with_stored(archive, episode) {
            // A part of it has gone with a segment, so it is imported anew.
            Err(StoreError::Missing { .. }) => Ok(None),
            compared => compared,
        }
    }

    fn compare_with_stored(&self, archive: &Archive, episode: Episode) -> Result<Option<Earlier>> {
        let last: Call = archive.require(&episode.last_call)?;
        if last.setup.model.as_ref() != self.model {
            return Ok(None);
        }
        let preamble: Preamble = archive.require(&last.preamble)?;
        let mut stored = archive.request(&last)?;
        stored.extend(last.output);
        stored.extend(episode.log_line.iter().flat_map(|line| line.unanswered.clone()));
        // A prompt may change as a chat goes on. Under another, the same messages are another chat.
        if stored.len() == self.messages.len() && digest(&preamble.system) != digest(&self.system) {
            return Ok(None);
        }
        let shared = stored.len().min(self.messages.len());
        if digest(&unsigned(&stored[..shared])) != digest(&&self.messages[..shared]) {
            return Ok(None);
        }
        Ok(Some(if shared == self.messages.len() { Earlier::Whole } else { Earlier::Start(episode.into()) }))
    }
}

/// Such as `conversation_id` or `threadId`.
fn other_ids(fields: &Map<String, Value>) -> BTreeMap<&String, &Value> {
    let is_an_id = |name: &str| ["_id", "Id", "ID", "uuid"].iter().any(|ending| name.ends_with(ending));
    fields.iter().filter(|(name, value)| is_an_id(name) && !value.is_null()).collect()
}

fn key(agent: &str, name: &str, user: Option<&str>) -> u128 {
    EpisodeId::of(&(agent, name, user)).bits()
}
