//! Where a request has its tools and the parts of its history, so that those which came before need not be parsed.

use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Request;
use crate::model::Message;
use crate::wire::{Dialect, Protocol, blocks, items, json};

/// In Responses, the calls whose results end a part.
const CALLS: [&str; 3] = ["function_call", "custom_tool_call", "computer_call"];

/// Some bytes of the body.
pub struct Stretch {
    place: Range<usize>,
    pub hash: u64,
}

pub struct Layout {
    pub protocol: Protocol,
    /// Between the brackets.
    history: Range<usize>,
    /// Each gives the same messages, whatever is around it. In Responses, the last may not.
    pub parts: Vec<Stretch>,
    pub tools: Option<Stretch>,
}

#[derive(Clone, Copy)]
pub enum Section {
    Tools(Protocol),
    History(Protocol),
}

/// The messages of one part.
pub struct Part {
    pub messages: Vec<Message>,
    /// Whether a summary that only the provider can read is among its items.
    pub is_summarised: bool,
}

/// Gives the length and a hash of the stretch that the rest of the body starts with. Unless it knows those bytes, it
/// calls its last argument, which scans for their end.
type Measure<'a> = dyn FnMut(Section, &[u8], &dyn Fn() -> Option<usize>) -> Option<(usize, u64)> + 'a;

impl Layout {
    /// None for a body that is not plain JSON of the usual shape, or a dialect whose messages depend on each other.
    pub fn of(dialect: Dialect, body: &[u8], measure: &mut Measure) -> Option<Self> {
        let (protocol, history_key) = match dialect {
            Dialect::Plain(Protocol::Chat) => (Protocol::Chat, "messages"),
            Dialect::Plain(Protocol::Messages) | Dialect::ClaudeOnCloud => (Protocol::Messages, "messages"),
            Dialect::Plain(Protocol::Responses) | Dialect::ResponsesOverWebSocket => {
                (Protocol::Responses, "input")
            }
            Dialect::Converse | Dialect::Gemini | Dialect::Ollama => return None,
        };
        let mut reader = Reader { body, at: 0 };
        let mut history = None;
        let mut tools = None;
        let mut parts = Vec::new();
        reader.take(b'{')?;
        loop {
            let key: &str = reader.value()?;
            reader.take(b':')?;
            if key == history_key && history.is_none() {
                reader.take(b'[')?;
                let start = reader.at;
                while reader.peek()? != b']' {
                    if !parts.is_empty() {
                        reader.take(b',')?;
                    }
                    parts.push(reader.stretch(Section::History(protocol), measure)?);
                }
                history = Some(start..reader.at);
                reader.take(b']')?;
            } else if key == "tools" && tools.is_none() {
                tools = Some(reader.stretch(Section::Tools(protocol), measure)?);
            } else if key == history_key || key == "tools" {
                return None;
            } else {
                reader.skip()?;
            }
            if reader.take(b',').is_none() {
                return Some(Self { protocol, history: history?, parts, tools });
            }
        }
    }

    /// All but its history.
    pub fn frame(&self, body: &[u8], has_tools: bool) -> Option<Request> {
        let tools = self.tools.as_ref().filter(|_| !has_tools).map(|tools| (tools.place.clone(), "[]"));
        let mut cuts = Vec::from_iter(tools.into_iter().chain([(self.history.clone(), "")]));
        cuts.sort_by_key(|(place, _)| place.start);
        let mut rest = Vec::new();
        let mut copied = 0;
        for (place, filler) in cuts {
            rest.extend_from_slice(&body[copied..place.start]);
            rest.extend_from_slice(filler.as_bytes());
            copied = place.end;
        }
        rest.extend_from_slice(&body[copied..]);
        Request::parse(self.protocol, &rest).ok()
    }

    pub fn part(&self, body: &[u8], index: usize) -> Option<Part> {
        let written = &body[self.parts[index].place.clone()];
        let mut part = Part { messages: Vec::new(), is_summarised: false };
        match self.protocol {
            Protocol::Chat => part.messages.push(json::parse(written).ok()?),
            Protocol::Messages => {
                let mut message: Value = json::parse(written).ok()?;
                let content = json::take(&mut message, "content");
                blocks::add_message(&mut part.messages, message["role"].as_str()?, content);
            }
            Protocol::Responses => {
                let list: Vec<Value> = json::parse(&[b"[", written, b"]"].concat()).ok()?;
                // The result of such a call is not the agent's, and may be in a later part.
                if list
                    .iter()
                    .any(|item| items::is_hosted(item) && CALLS.iter().any(|kind| item["type"] == *kind))
                {
                    return None;
                }
                part.is_summarised = list.iter().any(items::is_compaction);
                part.messages = items::to_messages(list);
            }
        }
        Some(part)
    }
}

struct Reader<'a> {
    body: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    /// Goes past any spaces.
    fn peek(&mut self) -> Option<u8> {
        self.at += self.body[self.at..].iter().position(|byte| !b" \t\r\n".contains(byte))?;
        Some(self.body[self.at])
    }

    fn take(&mut self, mark: u8) -> Option<()> {
        (self.peek()? == mark).then(|| self.at += 1)
    }

    fn value<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_slice(&self.body[self.at..]).into_iter();
        let value = values.next()?.ok()?;
        self.at += values.byte_offset();
        Some(value)
    }

    fn skip(&mut self) -> Option<()> {
        self.value::<IgnoredAny>().map(drop)
    }

    fn stretch(&mut self, section: Section, measure: &mut Measure) -> Option<Stretch> {
        self.peek()?;
        let start = self.at;
        let rest = &self.body[start..];
        let scan = || {
            let mut reader = Reader { body: rest, at: 0 };
            match section {
                Section::History(Protocol::Responses) => reader.skip_items()?,
                _ => reader.skip()?,
            }
            Some(reader.at)
        };
        let (length, hash) = measure(section, rest, &scan)?;
        self.at += length;
        Some(Stretch { place: start..self.at, hash })
    }

    /// In Responses the model's items make one message together, so a part runs to the next that is the agent's.
    fn skip_items(&mut self) -> Option<()> {
        #[derive(Deserialize)]
        struct Item {
            role: Option<String>,
            #[serde(rename = "type")]
            kind: Option<String>,
        }
        let is_a_result =
            |kind: String| kind.strip_suffix("_output").is_some_and(|call| CALLS.contains(&call));
        loop {
            let Item { role, kind } = self.value()?;
            let is_the_agents = role.is_some_and(|role| role != "assistant") || kind.is_some_and(is_a_result);
            let end = self.at;
            if is_the_agents || self.take(b',').is_none() {
                self.at = end;
                return Some(());
            }
        }
    }
}
