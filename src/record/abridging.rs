//! Parses only the new part of a request. An agent sends its whole history with every call, and of what it has sent
//! before, the recorder needs only the digests.

use std::sync::Arc;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::digests::{Digests, MessageDigest, Role, ToolDigests};
use crate::model::Message;
use crate::recent::Recent;
use crate::wire::{Dialect, Layout, Protocol, REFERENCES, Request, Section};

/// At least so many parts are remembered, and at most twice as many.
const REMEMBERED: usize = 50_000;
/// The length of a tool list is guessed from so much of its start.
const START_BYTES: usize = 256;

type Messages = Arc<[MessageDigest]>;

/// What recent requests held, by the hash of its bytes, and without any of its text.
#[derive(Default)]
pub(super) struct Abridger {
    parts: Recent<Messages, REMEMBERED>,
    tools: Recent<ToolDigests, REMEMBERED>,
    /// By the hash of all that came before it, how long the next part was. A right guess saves scanning it.
    lengths: Recent<usize, REMEMBERED>,
}

/// What was left out of a request. Messages with no content stand in its place.
pub(super) struct Omitted {
    body: Bytes,
    layout: Layout,
    /// The index of each such part, and the place of its first message, counting the system's.
    parts: Vec<(usize, usize)>,
    /// The place after the last such message.
    end: usize,
    system_messages: usize,
    has_tools: bool,
}

impl Abridger {
    /// None if the body must be parsed whole.
    pub fn read(&mut self, dialect: Dialect, body: &Bytes) -> Option<(Request, Digests, Omitted)> {
        let layout = self.lay_out(dialect, body)?;
        let known_tools = layout.tools.as_ref().and_then(|tools| self.tools.get(tools.hash));
        let known = Vec::from_iter(layout.parts.iter().map(|part| self.parts.get(part.hash)));
        let mut request = layout.frame(body, known_tools.is_none()).filter(|it| it.messages.is_empty())?;
        let has_tools = known_tools.is_some();
        let tools = known_tools.unwrap_or_else(|| {
            let tools = ToolDigests::of(&request.tools);
            layout.tools.iter().for_each(|stretch| self.tools.insert(stretch.hash, tools.clone()));
            tools
        });

        // Linking reads the last reply with what follows it, and the user's last message.
        let last_with =
            |role| known.iter().rposition(|it| it.iter().flat_map(|it| &it[..]).any(|it| it.role == role));
        let [last_reply, last_asked] = [Role::Assistant, Role::User].map(last_with);
        let is_only_system = |known: &Messages| known.iter().all(|it| it.role == Role::System);
        let mut messages = std::mem::take(&mut request.system);
        let mut digests = Vec::from_iter(messages.iter().map(MessageDigest::of));
        let mut parts = Vec::new();
        let mut end = 0;
        for (index, known) in known.iter().enumerate() {
            let is_past = Some(index) < last_reply && Some(index) != last_asked;
            let is_in_preamble =
                |it: &Messages| is_only_system(it) && messages.iter().all(Message::is_system);
            if let Some(known) = known.as_ref().filter(|it| is_past || is_in_preamble(it)) {
                parts.push((index, messages.len()));
                messages.extend(known.iter().map(MessageDigest::stand_in));
                digests.extend_from_slice(known);
                end = messages.len();
                continue;
            }
            let part = layout.part(body, index)?;
            let own = known.clone().unwrap_or_else(|| part.messages.iter().map(MessageDigest::of).collect());
            digests.extend_from_slice(&own);
            if known.is_none() && !part.is_summarised && stands_alone(layout.protocol, &part.messages) {
                self.parts.insert(layout.parts[index].hash, own);
            }
            request.is_summarised |= part.is_summarised;
            messages.extend(part.messages);
        }

        let system_messages = messages.iter().take_while(|message| message.is_system()).count();
        request.system = messages.drain(..system_messages).collect();
        request.messages = messages;
        let digests = Digests::new(&digests[..system_messages], &digests[system_messages..], &tools);
        Some((
            request,
            digests,
            Omitted { body: body.clone(), layout, parts, end, system_messages, has_tools },
        ))
    }

    fn lay_out(&mut self, dialect: Dialect, body: &[u8]) -> Option<Layout> {
        let mut so_far = 0;
        Layout::of(dialect, body, &mut |section, rest, scan| {
            let key = match section {
                Section::Tools(_) => xxh3_64_with_seed(&rest[..rest.len().min(START_BYTES)], 0),
                Section::History(_) => so_far,
            };
            // The same bytes mean something else in another protocol.
            let (Section::Tools(protocol) | Section::History(protocol)) = section;
            let hashed = |length| Some((length, xxh3_64_with_seed(rest.get(..length)?, protocol as u64)));
            let guessed = self.lengths.get(key).and_then(hashed).filter(|(_, hash)| match section {
                Section::Tools(_) => self.tools.has(*hash),
                Section::History(_) => self.parts.has(*hash),
            });
            let (length, hash) = match guessed {
                Some(guessed) => guessed,
                None => hashed(scan()?).inspect(|(length, _)| self.lengths.insert(key, *length))?,
            };
            if let Section::History(_) = section {
                so_far = xxh3_64_with_seed(&hash.to_le_bytes(), so_far);
            }
            Some((length, hash))
        })
    }
}

/// Whether a part means the same in any later request. A reference is looked up each time, and more of the model's
/// items may follow those that end a request.
fn stands_alone(protocol: Protocol, messages: &[Message]) -> bool {
    let is_open = protocol == Protocol::Responses && messages.last().is_none_or(Message::is_assistant);
    !is_open && messages.iter().all(|message| !message.other_fields.contains_key(REFERENCES))
}

impl Omitted {
    /// Whether any message after the system's was left out.
    pub fn has_history(&self) -> bool {
        self.end > self.system_messages
    }

    pub fn restore_preamble(&self, request: &mut Request) {
        if self.has_tools {
            request.tools = self.layout.frame(&self.body, true).expect("it was parsed before").tools;
        }
        self.restore(0, &mut request.system);
    }

    /// Of the messages after the system's, those from `first` on.
    pub fn restore_messages(&self, request: &mut Request, first: usize) {
        self.restore(self.system_messages + first, request.messages.get_mut(first..).unwrap_or_default());
    }

    /// `messages` start at the place `first`.
    fn restore(&self, first: usize, messages: &mut [Message]) {
        if first >= self.end {
            return;
        }
        // The part before may reach into them.
        let start = self.parts.partition_point(|(_, place)| *place <= first).saturating_sub(1);
        let end = self.parts.partition_point(|(_, place)| *place < first + messages.len());
        for (index, place) in self.parts.get(start..end).unwrap_or_default() {
            let part = self.layout.part(&self.body, *index).expect("it was parsed before");
            for (place, message) in (*place..).zip(part.messages) {
                if let Some(stand_in) = place.checked_sub(first).and_then(|at| messages.get_mut(at)) {
                    *stand_in = message;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn turn(protocol: Protocol, random: &mut fastrand::Rng) -> Vec<Value> {
        let text = ["yes", "a \"quoted\" ] text", "é\n"][random.usize(..3)].repeat(random.usize(1..3));
        let id = random.u8(..4).to_string();
        let said = |role| json!({"role": role, "content": text});
        match (protocol, random.u8(..5)) {
            (_, 0) => vec![said("assistant")],
            (_, 1) => vec![said("assistant"), said("user")],
            (Protocol::Chat | Protocol::Responses, 2) => vec![said("developer")],
            (Protocol::Chat, _) => vec![
                json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "f", "arguments": "{}"}}]}),
                json!({"role": "tool", "tool_call_id": id, "content": text}),
            ],
            (Protocol::Messages, _) => vec![
                json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "f", "input": {}}]}),
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}, {"type": "text", "text": text}]}),
            ],
            (Protocol::Responses, _) => vec![
                json!({"type": "reasoning", "summary": [{"text": text}]}),
                json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"}),
                json!({"type": "function_call_output", "call_id": id, "output": text}),
            ],
        }
    }

    #[test]
    fn an_abridged_request_has_the_digests_of_the_whole_one_and_is_restored_to_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut abridger = Abridger::default();
        let mut abridged = 0;
        for protocol in [Protocol::Chat, Protocol::Messages, Protocol::Responses].repeat(20) {
            let mut history = vec![json!({"role": "system", "content": "Be brief."})];
            for _ in 0..12 {
                history.extend(turn(protocol, &mut random));
                if random.u8(..6) == 0 {
                    history.remove(random.usize(..history.len()));
                }
                let key = if protocol == Protocol::Responses { "input" } else { "messages" };
                let tools = json!([{"name": "f", "input_schema": {"n": random.bool()}}]);
                let body = match random.bool() {
                    true => {
                        json!({"tools": tools, "system": "s", "instructions": "i", key: history}).to_string()
                    }
                    false => format!("{:#}", json!({key: history, "tools": tools, "temperature": 1})),
                };
                let whole = Request::parse(protocol, body.as_bytes()).unwrap();
                let (mut request, digests, omitted) = abridger.read(protocol.into(), &body.into()).unwrap();
                let expected = Digests::of(&whole);
                assert_eq!(
                    (digests.preamble, digests.messages, digests.tool_names),
                    (expected.preamble, expected.messages, expected.tool_names)
                );
                let last_reply = whole.messages.iter().rposition(Message::is_assistant).unwrap_or(0);
                assert_eq!(request.messages[last_reply..], whole.messages[last_reply..]);
                assert!(omitted.has_history() || request.messages == whole.messages);
                abridged += usize::from(request.messages != whole.messages);

                let first = random.usize(..=whole.messages.len());
                omitted.restore_messages(&mut request, first);
                assert_eq!(request.messages[first..], whole.messages[first..]);
                omitted.restore_messages(&mut request, 0);
                omitted.restore_preamble(&mut request);
                assert_eq!(format!("{request:?}"), format!("{whole:?}"));
            }
        }
        assert!(abridged > 400, "{abridged}");
    }

    #[test]
    fn an_odd_body_is_left_to_the_whole_parser() {
        for body in
            [r#"{"messages": [], "messages": []}"#, r#"{"messages": [NaN]}"#, r#"{"messages": [{}]}"#, "["]
        {
            assert!(Abridger::default().read(Protocol::Chat.into(), &body.into()).is_none(), "{body}");
        }
    }
}
