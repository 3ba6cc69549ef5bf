//! What the agent's own model is asked, to write anchors.

use super::kinds::{Kind, Tool, bare};
use super::survey::Survey;
use crate::model::{Message, Task};

/// Of the agent's prompt, of a tool's description, and of a user's words in an example.
const MOST_QUOTED: usize = 600;

const ORDINARY_TOPICS: [&str; 4] = [
    "a greeting, with no request",
    "what the assistant is able to do",
    "thanks and goodbye",
    "a fact of general knowledge",
];

/// A chat in which each earlier answer is a real user's request. A small model then writes in their manner,
/// so that training cannot tell anchors from lessons by their style.
pub(super) fn request_for(survey: &Survey, kind: &Kind, round: usize, examples: &[Task]) -> Vec<Message> {
    let mut messages = Vec::new();
    for example in examples {
        let answer = example.answer();
        let shown = survey.kinds.0.iter().rfind(|it| **it != Kind::NoTool && it.is_shown_by(&answer));
        if let Some(shown) = shown {
            let said = example.opening.iter().skip(survey.preamble).filter(|it| it.role == "user");
            let said = Vec::from_iter(said.map(Message::text)).join(" ");
            messages.push(Message::user(instruction(shown, round)));
            messages.push(Message::assistant(beginning(&said), Vec::new()));
        }
    }
    messages.push(Message::user(instruction(kind, round)));
    let prompt = survey.template.opening.first().filter(|it| it.role != "user").map(Message::text);
    let prompt =
        prompt.map(|text| format!("Its instructions begin: {:?}\n", beginning(&text))).unwrap_or_default();
    messages[0] = Message::user(format!(
        "You write test messages for an assistant. {prompt}Each message is what one of its users might type, in \
         their own words. Reply with the message alone.\n\n{}",
        messages[0].text()
    ));
    messages
}

/// None if the task does not open with a short message of its user's.
pub(super) fn rewording_of(task: &Task) -> Option<Vec<Message>> {
    let last = task.opening.last().filter(|it| it.role == "user" && it.content.is_string())?.text();
    let ask = |text: &str| {
        Message::user(format!("Say this in other words. Keep each name and number.\n\n{text:?}"))
    };
    (last.chars().count() <= MOST_QUOTED).then(|| {
        vec![
            ask("Can you move my lesson with Coach 7 to Friday?"),
            Message::assistant("Friday would suit me better for the lesson with Coach 7.".into(), Vec::new()),
            ask(&last),
        ]
    })
}

/// The request in a writer's reply. None if that is empty, or too long to be one.
pub(super) fn request_in(reply: &Message) -> Option<String> {
    let text = reply.text();
    let text = text.rsplit("</think>").next().unwrap_or_default().trim();
    let text = text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text);
    (1..=2 * MOST_QUOTED).contains(&text.chars().count()).then(|| text.into())
}

fn instruction(kind: &Kind, round: usize) -> String {
    let topic = match kind {
        Kind::NoTool => ORDINARY_TOPICS[round % ORDINARY_TOPICS.len()].into(),
        Kind::Tool(tool) => purpose(tool, None),
        Kind::Value { tool, value, .. } if kind.is_a_label() => {
            format!("{} ({})", spaced(&bare(value)), spaced(&tool.name))
        }
        Kind::Value { tool, argument, value } => {
            format!("{} The {} is {}.", purpose(tool, Some(argument)), spaced(argument), spaced(&bare(value)))
        }
    };
    format!("Write a user's message about: {topic}")
}

fn purpose(tool: &Tool, settled: Option<&String>) -> String {
    let details = Vec::from_iter(tool.required.iter().filter(|it| Some(*it) != settled).map(|it| spaced(it)));
    let details =
        if details.is_empty() { String::new() } else { format!(" It names the {}.", details.join(", ")) };
    format!("{}. {}{details}", spaced(&tool.name), beginning(&tool.description))
}

fn spaced(name: &str) -> String {
    name.replace(['_', '.'], " ")
}

fn beginning(text: &str) -> String {
    text.chars().take(MOST_QUOTED).collect()
}
