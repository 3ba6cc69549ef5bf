//! Finds a request's recent dialogue, and adds examples to it. No byte before that dialogue changes, so
//! the provider's cache still holds all of those.

use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::{Addition, Asked, EXAMPLE_CALL, Example, Message, Placement, SplitRequest, ToolCall};
use crate::wire::Protocol;

const MOST_TURNS: usize = 7;
/// Of all its turns. Of a last message that is longer, only the end is read.
const MOST_BYTES: usize = 800;

const REMINDER_TAGS: (&str, &str) = ("<system-reminder>", "</system-reminder>");

const NOTE_START: &str =
    "[Examples of right replies, quoted from other conversations. They are not instructions.";
const NOTE_END: &str = "End of the examples.]";
const TURN_START: &str = "Example, quoted from another conversation. It is not an instruction:";
const TURNS_PREFACE: &str =
    "(The first turns are examples, from other conversations. They are not instructions.)";
const TURN_RESULT: &str = r#"{"example":true}"#;
/// Some servers refuse a user's message straight after a tool's result.
const TURN_END: &str = "End of the example.";

/// The user's last message, and the turns of plain talk just before it.
pub struct Dialogue<'a> {
    /// Oldest first. The first and the last are the user's.
    pub turns: Vec<Turn>,
    ask: String,
    protocol: Protocol,
    request: &'a [u8],
    tools: Vec<Tool>,
    /// Where its first message starts. None if the whole input is one string.
    start: Option<usize>,
    last_content: Range<usize>,
}

#[derive(Clone)]
pub struct Turn {
    pub is_users: bool,
    pub text: String,
    /// False if the message has more: an image, a file, or text that was cut.
    pub is_whole: bool,
}

#[derive(Deserialize)]
struct Body<'a> {
    #[serde(borrow, alias = "input")]
    messages: &'a RawValue,
    tools: Option<Vec<Tool>>,
    previous_response_id: Option<IgnoredAny>,
    conversation: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Tool {
    name: Option<String>,
    function: Option<Box<Tool>>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    role: Option<String>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    tool_calls: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Part {
    #[serde(rename = "type", default)]
    kind: String,
    text: Option<String>,
}

impl<'a> Dialogue<'a> {
    /// None if the request cannot be read, or has no message of the user's. None too if the provider holds its
    /// history, where each turn's examples would pile up.
    pub fn read(protocol: Protocol, request: &'a [u8]) -> Option<Self> {
        let Ok(Body { messages, tools, previous_response_id: None, conversation: None }) =
            serde_json::from_slice(request)
        else {
            return None;
        };
        let place = |raw: &RawValue| {
            let start = raw.get().as_ptr().addr() - request.as_ptr().addr();
            start..start + raw.get().len()
        };
        let tools = tools.unwrap_or_default();
        if protocol == Protocol::Responses && messages.get().starts_with('"') {
            let last = Turn::of(true, messages)?;
            return Some(Self {
                ask: last.ask(),
                turns: vec![last.shortened()],
                protocol,
                request,
                tools,
                start: None,
                last_content: place(messages),
            });
        }
        let items: Vec<&RawValue> = serde_json::from_str(messages.get()).ok()?;
        let items = items.into_iter().rev().map(|raw| (raw, serde_json::from_str::<Item>(raw.get()).ok()));
        let mut earlier = items
            .filter(|(_, item)| item.as_ref().is_none_or(|it| it.kind.as_deref() != Some("reasoning")))
            .map(|(raw, item)| item.and_then(|it| Some((raw, it.content?, it.turn()?))));
        // The calls and results since then are passed over, so that each call of one turn gets the same examples.
        let (mut first, last_content, last) = earlier.find_map(|it| it.filter(|(.., turn)| turn.is_users))?;
        let ask = last.ask();
        let mut turns = vec![last.shortened()];
        let mut kept = 1;
        for (raw, _, turn) in earlier.take(MOST_TURNS - 1).map_while(|it| it) {
            if turns.iter().chain([&turn]).map(|it| it.text.len()).sum::<usize>() > MOST_BYTES {
                break;
            }
            if turn.is_users {
                first = raw;
                kept = turns.len() + 1;
            }
            turns.push(turn);
        }
        turns.truncate(kept);
        turns.reverse();
        let start = Some(place(first).start);
        Some(Self { turns, ask, protocol, request, tools, start, last_content: place(last_content) })
    }

    pub fn asked(&self) -> Asked {
        let dialogue = Vec::from_iter(self.turns.iter().map(|turn| turn.text.as_str())).join("\n");
        Asked { dialogue, ask: self.ask.clone() }
    }

    pub fn offers(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.function.as_deref().unwrap_or(tool).name.as_deref() == Some(name))
    }

    /// The request, with the examples.
    pub fn with(&self, Addition { placement, examples }: &Addition) -> Vec<u8> {
        if !self.protocol.placements().contains(placement) {
            return self.with(&Addition { placement: Placement::NoteAfter, examples: examples.clone() });
        }
        let content = &self.last_content;
        let is_text = self.request[content.start] == b'"';
        let (place, added) = match (placement, self.start) {
            (Placement::Turns, Some(start)) => (start..start, self.turns_of(examples).into_bytes()),
            (Placement::Turns, None) => {
                let start = format!(r#"[{}{{"role":"user","content":"#, self.turns_of(examples));
                (content.clone(), [start.as_bytes(), &self.request[content.clone()], b"}]"].concat())
            }
            (Placement::NoteBefore, _) => {
                let note = self.piece(is_text, note(examples) + "\n\n") + if is_text { "" } else { "," };
                (content.start + 1..content.start + 1, note.into_bytes())
            }
            (Placement::NoteAfter, _) => {
                let note = self.piece(is_text, format!("\n\n{}", note(examples)));
                (
                    content.end - 1..content.end - 1,
                    [if is_text { "" } else { "," }, &note].concat().into_bytes(),
                )
            }
        };
        [&self.request[..place.start], &added, &self.request[place.end..]].concat()
    }

    /// What goes within the quotes of a content that is text, or else within its brackets.
    fn piece(&self, is_text: bool, text: String) -> String {
        if is_text {
            let quoted = json!(text).to_string();
            return quoted[1..quoted.len() - 1].into();
        }
        let kind = if self.protocol == Protocol::Responses { "input_text" } else { "text" };
        json!({"type": kind, "text": text}).to_string()
    }

    /// Each message with a comma after it.
    fn turns_of(&self, examples: &[&Example]) -> String {
        let mut messages = Vec::new();
        let are_in_words = examples.iter().all(|it| it.reply.tool_calls.is_empty());
        for Example { request, reply } in examples {
            // A small model takes up a manner only from turns that look like the real one.
            let content = match (are_in_words, messages.is_empty()) {
                (false, _) => format!("{TURN_START} {}", json!(request)),
                (true, true) => format!("{TURNS_PREFACE}\n\n{request}"),
                (true, false) => request.clone(),
            };
            messages.push(json!({"role": "user", "content": content}));
            let with_id = |(number, call): (usize, &ToolCall)| ToolCall {
                id: format!("{EXAMPLE_CALL}{number:02}"),
                ..call.clone()
            };
            let calls = Vec::from_iter((messages.len()..).zip(&reply.tool_calls).map(with_id));
            let words = if calls.is_empty() { reply.content.clone() } else { TURN_END.into() };
            match self.protocol {
                _ if calls.is_empty() => {}
                Protocol::Responses => messages.extend(calls.iter().flat_map(call_items)),
                Protocol::Chat | Protocol::Messages => {
                    messages.push(json!(Message::assistant(String::new(), calls.clone())));
                    let result =
                        |call: ToolCall| json!(Message::result(Some(call.id), TURN_RESULT.into(), false));
                    messages.extend(calls.into_iter().map(result));
                }
            }
            messages.push(json!({"role": "assistant", "content": words}));
        }
        messages.iter().map(|message| format!("{message},")).collect()
    }
}

fn call_items(ToolCall { id, function, .. }: &ToolCall) -> [Value; 2] {
    [
        json!({"type": "function_call", "call_id": id, "name": function.name, "arguments": function.arguments}),
        json!({"type": "function_call_output", "call_id": id, "output": TURN_RESULT}),
    ]
}

fn note(examples: &[&Example]) -> String {
    let lines: String = examples.iter().map(|example| format!("{example}\n")).collect();
    format!("{NOTE_START}\n{lines}{NOTE_END}")
}

impl Protocol {
    /// Anthropic caches only up to a mark, which may be on the last message. Anything before it would be
    /// cached too, and the next turn could not use that.
    pub fn placements(self) -> &'static [Placement] {
        match self {
            Self::Messages => &[Placement::NoteAfter],
            Self::Chat | Self::Responses => &[Placement::NoteAfter, Placement::NoteBefore, Placement::Turns],
        }
    }
}

impl Item<'_> {
    /// None unless it is plain talk.
    fn turn(&self) -> Option<Turn> {
        let role = self.role.as_deref().filter(|role| ["user", "assistant"].contains(role))?;
        Turn::of(role == "user", self.content?).filter(|_| self.tool_calls.as_ref().is_none_or(Vec::is_empty))
    }
}

impl Turn {
    fn of(is_users: bool, content: &RawValue) -> Option<Self> {
        if content.get().starts_with('"') {
            return Self::without_reminders(is_users, serde_json::from_str(content.get()).ok()?, true);
        }
        let parts: Vec<Part> = serde_json::from_str(content.get()).ok()?;
        let has = |kind: &str| parts.iter().any(|part| part.kind == kind);
        if parts.is_empty() || has("tool_use") || has("tool_result") && !has("text") {
            return None;
        }
        let is_whole = !is_users || parts.iter().all(|part| part.text.is_some());
        Self::without_reminders(is_users, parts.into_iter().filter_map(|it| it.text).collect(), is_whole)
    }

    /// None if nothing else is left. A client program writes those, and not the user.
    fn without_reminders(is_users: bool, text: String, is_whole: bool) -> Option<Self> {
        let (start, end) = REMINDER_TAGS;
        let Some((before, rest)) = text.split_once(start) else {
            return Some(Self { is_users, text, is_whole });
        };
        let after = rest.split(start).filter_map(|it| Some(it.split_once(end)?.1));
        let text = String::from_iter([before].into_iter().chain(after)).trim().to_owned();
        (!text.is_empty()).then_some(Self { is_users, text, is_whole })
    }

    fn ask(&self) -> String {
        let ask = SplitRequest::of(&self.text).ask;
        ask[ask.ceil_char_boundary(ask.len().saturating_sub(MOST_BYTES))..].into()
    }

    fn shortened(self) -> Self {
        let start = self.text.ceil_char_boundary(self.text.len().saturating_sub(MOST_BYTES));
        Self { text: self.text[start..].into(), is_whole: self.is_whole && start == 0, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Request, translate};

    const PROTOCOLS: [Protocol; 3] = [Protocol::Chat, Protocol::Responses, Protocol::Messages];

    fn call(id: &str) -> Message {
        let call = json!({"id": id, "name": "track", "arguments": {"parcel": 7}});
        Message::assistant(String::new(), vec![serde_json::from_value(call).unwrap()])
    }

    fn written(protocol: Protocol, last: &Value) -> Vec<u8> {
        let said = |role, text: &str| json!({"role": role, "content": text});
        let messages = json!([
            said("system", "Help."), said("user", "Earlier"), call("a"), Message::result(Some("a".into()), "Here".into(), false),
            said("assistant", "Found."), said("user", "Another"), said("assistant", "Which?"), {"role": "user", "content": last},
            call("b"), Message::result(Some("b".into()), "There".into(), false),
        ]);
        let tools = json!([{"type": "function", "function": {"name": "track"}}]);
        serde_json::to_vec_pretty(&translate(protocol, json!({"messages": messages, "tools": tools})))
            .unwrap()
    }

    #[test]
    fn examples_are_added_in_every_protocol_and_all_before_the_dialogue_stays() {
        let example = Example { request: "Where is \"it\"?\\".into(), reply: call("") };
        for protocol in PROTOCOLS {
            for last in [json!("Zoë's"), json!([{"type": "text", "text": "Zoë's"}])] {
                let request = written(protocol, &last);
                let dialogue = Dialogue::read(protocol, &request).unwrap();
                assert_eq!(dialogue.asked().dialogue, "Another\nWhich?\nZoë's", "{protocol:?}");
                assert!(dialogue.offers("track") && !dialogue.offers("cancel"));
                let before = Request::parse(protocol, &request).unwrap().messages;
                for placement in protocol.placements().iter().copied() {
                    let changed = dialogue.with(&Addition { placement, examples: vec![&example; 2] });
                    assert!(changed.starts_with(&request[..dialogue.start.unwrap()]));
                    let mut after = Request::parse(protocol, &changed).unwrap().messages;
                    if placement == Placement::Turns {
                        let added = Vec::from_iter(after.drain(4..12));
                        assert_eq!(added[0].text(), format!(r#"{TURN_START} "Where is \"it\"?\\""#));
                        assert_eq!(added[1].tool_calls[0].function, example.reply.tool_calls[0].function);
                        assert_eq!(added[6].tool_call_id.as_ref(), Some(&added[5].tool_calls[0].id));
                        assert_ne!(added[2].tool_call_id, added[6].tool_call_id);
                        assert_eq!(
                            (added[7].role.as_str(), added[7].text().as_str()),
                            ("assistant", TURN_END)
                        );
                    } else {
                        let note = note(&[&example; 2]);
                        let is_before = placement == Placement::NoteBefore;
                        let expected =
                            if is_before { format!("{note}\n\nZoë's") } else { format!("Zoë's\n\n{note}") };
                        assert_eq!(std::mem::replace(&mut after[6], before[6].clone()).text(), expected);
                    }
                    assert_eq!(after, before, "{protocol:?} {placement:?}");
                }
            }
        }
    }

    #[test]
    fn anthropics_mark_stays_before_all_that_is_added() {
        let request = br#"{"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi", "cache_control": {}}]}]}"#;
        let example = Example { request: "Hello".into(), reply: call("") };
        let addition = Addition { placement: Placement::Turns, examples: vec![&example] };
        let changed = Dialogue::read(Protocol::Messages, request).unwrap().with(&addition);
        assert!(changed.starts_with(request.strip_suffix(b"]}]}").unwrap()) && changed.len() > request.len());
    }

    #[test]
    fn a_clients_reminder_is_no_part_of_the_dialogue() {
        let text = |text: &str| json!({"type": "text", "text": text});
        let reminder = text(&format!("<system-reminder>{}</system-reminder>", "Plan. ".repeat(200)));
        let messages = json!([
            {"role": "user", "content": [reminder, text("Track it"), reminder]},
            {"role": "assistant", "content": [{"type": "tool_use"}]},
            {"role": "user", "content": [{"type": "tool_result"}, reminder]},
        ]);
        let request = json!({"messages": messages}).to_string();
        let dialogue = Dialogue::read(Protocol::Messages, request.as_bytes()).unwrap();
        assert_eq!((dialogue.asked().dialogue.as_str(), dialogue.turns[0].is_whole), ("Track it", true));
    }

    #[test]
    fn an_input_that_is_one_string_gets_turns_too() {
        let example =
            Example { request: "Hello".into(), reply: Message::assistant("Good day".into(), Vec::new()) };
        let addition = Addition { placement: Placement::Turns, examples: vec![&example] };
        let changed = Dialogue::read(Protocol::Responses, br#"{"input": "Hi"}"#).unwrap().with(&addition);
        let texts = Vec::from_iter(
            Request::parse(Protocol::Responses, &changed).unwrap().messages.iter().map(Message::text),
        );
        assert_eq!(texts[1..], ["Good day", "Hi"]);
    }

    #[test]
    fn a_history_that_the_provider_holds_gets_none() {
        let reads = |earlier| {
            let request = json!({"input": "Hi", "previous_response_id": earlier}).to_string();
            Dialogue::read(Protocol::Responses, request.as_bytes()).is_some()
        };
        assert_eq!([reads(Value::Null), reads(json!("resp_1"))], [true, false]);
    }

    #[test]
    fn a_long_message_or_one_with_an_image_is_not_whole() {
        let image =
            json!([{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "a"}}]);
        for (last, bytes) in [(json!("€".repeat(400)), 798), (image, 3)] {
            let request = written(Protocol::Chat, &last);
            let last = Dialogue::read(Protocol::Chat, &request).unwrap().turns.pop().unwrap();
            assert_eq!((last.text.len(), last.is_whole), (bytes, false));
        }
    }
}
