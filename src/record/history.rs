//! Digests of a call, and the keys under which other calls look for it.
//!
//! The system prompt is in none of the keys that continue an episode, so editing it breaks no link.
//! Links are stored, so a change to any digest here breaks the episodes that are open during an upgrade.
//! A fleet's sidecars ship these digests, so its learner links calls by what they held before redaction.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::digests::{Digests, fingerprint, mix, mix_text, mix_value};
use super::observed::Observed;
use crate::model::{EpisodeId, Id, Link, Message, Outcome, PreambleId, UserKey, text_of};
use crate::wire::REFERENCES;

/// A tool's argument that is shorter than this is too common to be taken for a sub-agent's task.
const TASK_CHARS: usize = 20;
const MAX_KEYS: usize = 64;
/// A summary is known by how its last long lines end, since clients put words of their own before it.
const SUMMARY_END_BYTES: usize = 48;
const SUMMARY_LINES: usize = 3;
/// A request that opens with a summary keeps few messages beside it.
const MOST_MESSAGES_WITH_A_SUMMARY: usize = 8;
/// A request with fewer messages costs little to store again.
const FEWEST_MESSAGES_WITH_STARTS: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct History {
    /// The one that its label names.
    pub episode: Option<EpisodeId>,
    pub user: Option<UserKey>,
    /// For the call that it goes on from, if the provider holds its history.
    pub provider_key: Option<u64>,
    /// For a call that handed its last user's message to a tool.
    pub task_keys: Vec<u64>,
    /// The place of each reply that the request only refers to, with the key for the call that gave it.
    #[serde(default)]
    pub references: Vec<(usize, u64)>,
    /// For a call that wrote a summary which this request holds.
    #[serde(default)]
    pub summary_keys: Vec<u64>,
    #[serde(default)]
    pub session: Option<Session>,
    #[serde(default)]
    pub is_side_call: bool,
    pub preamble: PreambleId,
    /// All of the request that a retry repeats.
    pub request: u64,
    agent: u64,
    /// The agent, and the label or else the user. Calls that differ in these never continue each other.
    scope: u64,
    trace: Option<u64>,
    /// Each message's digest, and whether it is the assistant's.
    messages: Vec<(u64, bool)>,
    /// For each number of messages, the digest of the scope and those. It is worked out at first need.
    #[serde(skip)]
    prefixes: OnceLock<Vec<u64>>,
    keys: Vec<u64>,
    has_failed: bool,
}

/// The keys for the other calls of a client's session.
#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    /// For one that had the same tools.
    pub own_key: u64,
    /// For one that had any. A call with none, such as for a title, is nobody's parent.
    pub with_tools_key: u64,
    pub is_summarised: bool,
}

impl History {
    pub fn of(call: &Observed) -> Self {
        Self::new(call, Digests::of(&call.request))
    }

    pub fn new(call: &Observed, digests: Digests) -> Self {
        let request = &call.request;
        let agent = mix_text(0, &call.agent);
        let scope = match &call.label {
            Some(label) => key("label", agent, mix_text(0, label)),
            None => key("user", agent, mix_text(0, request.user.as_deref().unwrap_or_default())),
        };
        let Digests { preamble, messages, tool_names } = digests;
        let preamble = PreambleId::from_bits(preamble.into_iter().fold(agent, mix).into());
        let prefixes = prefixes(scope, &messages);
        let whole =
            mix_text(prefixes[messages.len()], request.previous_response.as_deref().unwrap_or_default());
        let mut history = Self {
            episode: call.label.as_ref().map(|label| EpisodeId::labelled(&call.agent, label)),
            user: request.user.as_deref().map(UserKey::named),
            provider_key: None,
            task_keys: Vec::new(),
            references: Vec::new(),
            summary_keys: Vec::new(),
            session: request.session.as_ref().map(|id| {
                let session = mix_text(scope, id);
                Session {
                    // Descriptions hold dates and paths.
                    own_key: key("session", session, tool_names.unwrap_or(0)),
                    with_tools_key: key("session with tools", session, 0),
                    is_summarised: request.is_summarised,
                }
            }),
            is_side_call: request.is_side_call,
            request: mix_text(whole, preamble.as_ref()),
            preamble,
            agent,
            scope,
            trace: (call.trace_id.as_ref().map(|trace| mix_text(0, trace)))
                .or_else(|| request.session.as_ref().map(|session| mix_text(scope, session))),
            messages,
            prefixes: prefixes.into(),
            keys: Vec::new(),
            has_failed: call.outcome != Outcome::Ok,
        };
        let response = request.previous_response.as_ref().map(|id| history.response_key(id));
        history.provider_key =
            response.or_else(|| request.conversation.as_ref().map(|id| history.conversation_key(id)));
        if let Some(task) = request.messages.iter().rfind(|message| message.role == "user") {
            let parts =
                task.content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
            let keys = parts.filter_map(Self::task_key).chain(Self::task_key(&text_of(&task.content)));
            history.task_keys = keys.chain(history.waiting_key()).collect();
        }
        for (index, message) in request.messages.iter().enumerate() {
            let id = message.other_fields.get(REFERENCES).and_then(|ids| ids[0].as_str());
            history.references.extend(id.map(|id| (index, key("item", agent, mix_text(0, id)))));
        }
        if request.messages.len() <= MOST_MESSAGES_WITH_A_SUMMARY {
            let texts = request.messages.iter().filter(|message| message.role != "tool").map(Message::text);
            history.summary_keys = texts.flat_map(|text| summary_keys(scope, &text, MAX_KEYS / 4)).collect();
        }
        if !history.has_failed {
            history.keys = history.keys_left_by(call, tool_names.is_some());
        }
        history
    }

    pub fn len(&self) -> usize {
        self.messages.len()
    }

    pub fn leave_key(&mut self, key: u64) {
        self.keys.push(key);
    }

    /// Whether the request holds all the ends of the summary that this call wrote. One line may be a set phrase.
    pub fn holds_the_summary_of(&self, link: &Link) -> bool {
        let held = Vec::from_iter(self.summary_keys.iter().copied().filter(|key| link.keys.contains(key)));
        link.keys.contains(&whole_summary_key(&held))
    }

    pub fn preamble_bits(&self) -> u32 {
        self.preamble.bits() as u32
    }

    /// The keys of this call's link. A failed call needs one only if it is the first: the retry of a
    /// later one finds the same link that it did.
    pub fn take_keys(&mut self, is_first: bool) -> Box<[u64]> {
        if self.has_failed && is_first && !self.is_side_call {
            [self.retry_key()].into()
        } else {
            std::mem::take(&mut self.keys).into()
        }
    }

    /// The places of the assistant's messages, last first.
    pub fn replies(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).rev().filter(|index| self.messages[*index].1)
    }

    pub fn prompt_before(&self, index: usize) -> u32 {
        index.checked_sub(1).map_or(0, |last| self.messages[last].0 as u32)
    }

    /// The assistant's last few messages before `index`, last first. Zero stands for none.
    pub fn replies_before(&self, index: usize) -> [u32; 3] {
        let mut replies = self.messages[..index].iter().rev().filter(|(_, is_reply)| *is_reply);
        std::array::from_fn(|_| replies.next().map_or(0, |(message, _)| *message as u32))
    }

    /// For a call whose request and reply were the messages up to `index`: within this trace, then in any.
    pub fn exact_keys(&self, index: usize) -> impl Iterator<Item = u64> + use<> {
        exact_keys(self.prefix(index + 1), self.trace)
    }

    /// For a call whose reply was the message at `index`, whatever came before.
    pub fn reply_key(&self, index: usize) -> u64 {
        key("reply", self.scope, self.messages[index].0)
    }

    /// For a call whose request was the messages before `index`, whatever its reply.
    pub fn request_key(&self, index: usize) -> u64 {
        key("request", self.prefix(index), 0)
    }

    /// For its link.
    pub fn starts(&self) -> Box<[u64]> {
        lengths_of_starts(self.len()).map(|length| self.prefix(length)).collect()
    }

    /// How many of the messages before `echo` are known to be those that the link's request began with.
    pub fn shared_with(&self, link: &Link, echo: usize) -> usize {
        let mut starts = lengths_of_starts(link.asked as usize).zip(&link.starts);
        let shared = starts.find(|(length, digest)| *length <= echo && self.prefix(*length) == **digest);
        // All references have one digest.
        shared.filter(|_| self.references.is_empty()).map_or(0, |(length, _)| length)
    }

    pub fn retry_key(&self) -> u64 {
        key("retry", self.request, 0)
    }

    fn prefix(&self, messages: usize) -> u64 {
        self.prefixes.get_or_init(|| prefixes(self.scope, &self.messages))[messages]
    }

    fn response_key(&self, id: &str) -> u64 {
        key("response", self.agent, mix_text(0, id))
    }

    fn conversation_key(&self, id: &str) -> u64 {
        key("conversation", self.agent, mix_text(0, id))
    }

    /// For a call in this trace whose tools are still running.
    fn waiting_key(&self) -> Option<u64> {
        self.trace.map(|trace| key("waiting", trace, 0))
    }

    /// For a call that handed this text to a tool.
    fn task_key(text: &str) -> Option<u64> {
        (text.trim().len() >= TASK_CHARS).then(|| key("task", mix_text(0, text.trim()), 0))
    }

    fn keys_left_by(&self, call: &Observed, has_tools: bool) -> Vec<u64> {
        let Observed { request, reply, .. } = call;
        let asked = request.messages.iter().rfind(|message| message.role == "user").map(Message::text);
        let asks_for_a_summary = request.history_kind().is_some()
            && asked
                .is_some_and(|text| ["summar", "Summar", "SUMMAR"].iter().any(|word| text.contains(word)));
        let summary = reply.output.first().filter(|it| asks_for_a_summary && it.tool_calls.is_empty());
        let mut keys =
            summary.map(|it| summary_keys(self.scope, &it.text(), SUMMARY_LINES)).unwrap_or_default();
        keys.extend((!keys.is_empty()).then(|| whole_summary_key(&keys)));
        if self.is_side_call {
            return keys;
        }
        keys.push(self.request_key(self.len()));
        if let Some(session) = &self.session {
            keys.push(session.own_key);
            keys.extend(has_tools.then_some(session.with_tools_key));
        }
        keys.extend(
            call.reply.id.as_ref().filter(|_| call.is_continued_by_id).map(|id| self.response_key(id)),
        );
        keys.extend(call.request.conversation.as_ref().map(|id| self.conversation_key(id)));
        for choice in call.reply.output.iter().map(fingerprint) {
            keys.extend(exact_keys(mix(self.prefix(self.len()), choice), self.trace));
            keys.push(key("reply", self.scope, choice));
        }
        for tool_call in call.reply.output.iter().flat_map(|choice| &choice.tool_calls) {
            keys.extend(self.waiting_key().filter(|waiting| !keys.contains(waiting)));
            let arguments: serde_json::Map<_, _> =
                serde_json::from_str(&tool_call.function.arguments).unwrap_or_default();
            keys.extend(arguments.values().filter_map(Value::as_str).filter_map(Self::task_key));
        }
        keys.truncate(MAX_KEYS);
        keys.extend(reply.item_ids.iter().take(MAX_KEYS).map(|id| key("item", self.agent, mix_text(0, id))));
        keys
    }
}

/// The same for each span of one call. Tracers differ in ids, in spacing, and in how they split earlier replies.
pub fn twin_key(call: &Observed) -> Option<u64> {
    let trace = call.trace_id.as_ref().filter(|_| call.outcome == Outcome::Ok)?;
    let mut said = String::from_iter(
        [&call.request.model, &call.request.previous_response].into_iter().flatten().cloned(),
    );
    for message in call.request.system.iter().chain(&call.request.messages).chain(&call.reply.output) {
        said.extend(message.text().split_whitespace());
        said.extend(message.tool_calls.iter().map(|it| it.function.name.as_str()));
    }
    let calls = call.reply.output.iter().flat_map(|reply| &reply.tool_calls);
    let arguments =
        calls.flat_map(|it| serde_json::from_str(&it.function.arguments)).map(|it| mix_value(&it));
    let media = call.request.messages.iter().filter_map(|it| it.content.as_array()).flatten();
    let media = media.filter(|part| part["text"].is_null()).map(mix_value);
    Some(key(
        "twin",
        mix_text(mix_text(0, &call.agent), trace),
        arguments.chain(media).fold(mix_text(0, &said), mix),
    ))
}

/// For the calls that an exporter gave of this trace.
pub fn trace_key(agent: &str, trace_id: &str) -> u64 {
    key("trace", mix_text(0, agent), mix_text(0, trace_id))
}

fn whole_summary_key(ends: &[u64]) -> u64 {
    BTreeSet::from_iter(ends).into_iter().fold(0, |hash, end| key("whole summary", hash, *end))
}

/// For the last `most` of the text's long lines.
fn summary_keys(scope: u64, text: &str, most: usize) -> Vec<u64> {
    let ends = text.lines().rev().filter_map(|line| {
        let line = line.trim_end().trim_end_matches("</summary>");
        line.as_bytes().last_chunk::<SUMMARY_END_BYTES>()
    });
    ends.take(most).map(|end| key("summary", xxh3_64_with_seed(end, scope), 0)).collect()
}

/// Agents edit near the end, as when they clear all but the last few results, so the steps grow from there. A start
/// that is under half of the request would not be worth a longer chain.
fn lengths_of_starts(messages: usize) -> impl Iterator<Item = usize> {
    let left_out = std::iter::successors(Some(0), |count| Some(count + count / 2 + 1));
    left_out
        .take_while(move |count| messages >= FEWEST_MESSAGES_WITH_STARTS && *count <= messages / 2)
        .map(move |count| messages - count)
}

fn prefixes(scope: u64, messages: &[(u64, bool)]) -> Vec<u64> {
    let mut prefixes = Vec::with_capacity(messages.len() + 1);
    prefixes.push(scope);
    for (index, (message, _)) in messages.iter().enumerate() {
        prefixes.push(mix(prefixes[index], *message));
    }
    prefixes
}

fn exact_keys(history: u64, trace: Option<u64>) -> impl Iterator<Item = u64> {
    trace.into_iter().chain([0]).map(move |trace| key("exact", history, trace))
}

fn key(kind: &str, first: u64, second: u64) -> u64 {
    mix_text(mix(first, second), kind)
}
