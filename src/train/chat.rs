//! A conversation in the form that chat templates take.

use std::ops::Deref;

use serde_json::{Map, Value, json};

use crate::model::{Message, ToolCall};

/// Content is text and arguments are objects. Calls are numbered in order, so that like replies are equal.
#[derive(Debug, PartialEq)]
pub struct Chat(Vec<Value>);

impl Chat {
    /// None if it would be untrue in this form: the model was shown more than text, or wrote arguments that
    /// are no JSON object.
    pub fn of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Option<Self> {
        let mut chat = Vec::new();
        let mut calls = 0;
        let mut unanswered = Vec::new();
        for message in messages {
            let mut parts = message.content.as_array().into_iter().flatten();
            if !message.is_assistant() && parts.any(|part| !part["text"].is_string()) {
                return None;
            }
            let mut plain = json!({"role": message.role, "content": message.text()});
            if let Some(reasoning) = message.other_fields.get("reasoning_content").filter(|it| it.is_string())
            {
                plain["reasoning_content"] = reasoning.clone();
            }
            if !message.tool_calls.is_empty() {
                // Mistral's templates want nine letters or digits.
                unanswered = message
                    .tool_calls
                    .iter()
                    .zip(calls..)
                    .map(|(call, number)| (call, format!("call{number:05}")))
                    .collect();
                calls += unanswered.len();
                plain["tool_calls"] =
                    unanswered.iter().map(|(call, id)| parsed(call, id)).collect::<Option<_>>()?;
            }
            if message.role == "tool" && !unanswered.is_empty() {
                let index =
                    unanswered.iter().position(|(call, _)| Some(&call.id) == message.tool_call_id.as_ref());
                let (call, id) = unanswered.remove(index.unwrap_or(0));
                plain["tool_call_id"] = id.into();
                plain["name"] = json!(call.function.name);
            }
            chat.push(plain);
        }
        Some(Self(chat))
    }

    /// How many messages both start with.
    pub fn shared_with(&self, other: &Self) -> usize {
        self.iter().zip(other.iter()).take_while(|(own, other)| own == other).count()
    }

    pub fn is_reply(&self, turn: usize) -> bool {
        self.get(turn).is_some_and(|message| message["role"] == "assistant")
    }

    /// Whether both make calls at `turn`, and the same ones.
    pub fn calls_alike(&self, other: &Self, turn: usize) -> bool {
        self[turn].get("tool_calls").is_some_and(|calls| *calls == other[turn]["tool_calls"])
    }

    pub fn ending_at(&self, turn: usize) -> Self {
        Self(self[..=turn].into())
    }
}

impl Deref for Chat {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

fn parsed(call: &ToolCall, id: &str) -> Option<Value> {
    let arguments: Map<String, Value> = match call.function.arguments.trim() {
        "" => Map::new(),
        text => serde_json::from_str(text).ok()?,
    };
    Some(
        json!({"id": id, "type": "function", "function": {"name": call.function.name, "arguments": arguments}}),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chat(messages: Value) -> Option<Chat> {
        Chat::of(&serde_json::from_value::<Vec<Message>>(messages).unwrap())
    }

    #[test]
    fn results_stay_with_their_calls_whatever_the_ids() {
        let exchange = |a: &str, b: &str| {
            chat(json!([
                {"role": "assistant", "tool_calls": [{"id": a, "name": "first"}, {"id": b, "name": "second"}]},
                {"role": "tool", "tool_call_id": b, "content": [{"type": "text", "text": "2"}]},
                {"role": "tool", "tool_call_id": a, "content": "1", "is_error": true},
            ]))
        };
        assert_eq!(exchange("a", "b"), exchange("y", "x"));
        assert_eq!(
            exchange("a", "b").unwrap()[1],
            json!({"role": "tool", "content": "2", "tool_call_id": "call00001", "name": "second"})
        );
    }

    #[test]
    fn images_and_broken_arguments_have_no_such_form() {
        assert_eq!(
            chat(json!([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}])),
            None
        );
        assert_eq!(
            chat(json!([{"role": "assistant", "tool_calls": [{"name": "a", "arguments": "{"}]}])),
            None
        );
    }
}
