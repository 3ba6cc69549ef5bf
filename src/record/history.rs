//! Digests of a conversation's beginnings, which is how a call is matched with the one before it.

use serde_json::Value;

use crate::model::{Message, digest};

/// One digest for each prefix of `messages`, from the empty one to the whole.
/// Two users' histories never match, and neither do those under two labels.
pub fn prefixes(user: Option<&str>, label: Option<&str>, messages: &[Message]) -> Vec<String> {
    let mut prefixes = vec![digest(&(user, label))];
    for (index, message) in messages.iter().enumerate() {
        prefixes.push(extended(&prefixes[index], message));
    }
    prefixes
}

/// Ignores what SDKs change when they send a reply back: empty fields, outer spaces, the spacing of JSON.
pub fn extended(history: &str, message: &Message) -> String {
    let parts = message.content.as_array().filter(|_| !message.is_assistant());
    let media: Vec<_> = parts.into_iter().flatten().filter(|part| part["text"].is_null()).collect();
    let tool_calls = message.tool_calls.iter().map(|call| {
        let arguments = call.function.arguments.trim();
        let mut arguments = serde_json::from_str(if arguments.is_empty() { "{}" } else { arguments })
            .unwrap_or(Value::from(arguments));
        arguments.sort_all_objects();
        (&call.id, &call.function.name, arguments)
    });
    digest(&(history, &message.role, message.text().trim(), media, tool_calls.collect::<Vec<_>>()))
}
