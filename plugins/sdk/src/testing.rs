//! Episodes written as short scripts, for plugins' unit tests.

use crate::{Episode, Message, Role, ToolCall};

/// Each line is `user: TEXT`, `say: TEXT`, `call: TOOL JSON`, `tool: TEXT`, or `example: TEXT`
/// for an assistant message that the model did not write.
pub fn episode(script: &[&str]) -> Episode {
    let is_reply = |line: &str| line.starts_with("say:") || line.starts_with("call:");
    Episode {
        id: "episode".into(),
        agent: "default".into(),
        tools: Vec::new(),
        rules: Vec::new(),
        feedback: Vec::new(),
        messages: script.iter().map(|line| message(line)).collect(),
        replies: (0..).zip(script).filter(|(_, line)| is_reply(line)).map(|(turn, _)| turn).collect(),
    }
}

/// One line of a script.
pub fn message(line: &str) -> Message {
    let (speaker, text) = line.split_once(": ").expect("a line starts with its speaker");
    let role = match speaker {
        "user" => Role::User,
        "tool" => Role::Tool,
        _ => Role::Assistant,
    };
    let mut message = Message::new(role, text);
    if speaker == "call" {
        let (name, arguments) = text.split_once(' ').unwrap_or((text, ""));
        message.text.clear();
        message.tool_calls.push(ToolCall {
            id: "call".into(),
            name: name.into(),
            arguments: arguments.into(),
        });
    }
    message
}
