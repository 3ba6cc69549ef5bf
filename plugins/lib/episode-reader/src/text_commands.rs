//! Many coding agents have no tools. They write a command in a code block, and its output comes as a user's turn.

use std::borrow::Cow;

use outrigger_plugin::{Episode, Message, Role, ToolCall};
use rustc_hash::FxHashMap;
use serde_json::json;

const FENCE: &str = "```";
const TOOL: &str = "shell";
/// Clients wrap a person's words in these.
const REQUEST_TAGS: [&str; 7] =
    ["user_query", "user_message", "user_request", "feedback", "answer", "task", "question"];
/// A program frames each output alike. A person may do so twice by chance.
const FEWEST_FRAMED_ALIKE: usize = 3;

/// The episode with such commands as calls, and their outputs as results. Each turn keeps its number.
pub fn with_commands_as_calls(episode: &Episode) -> Cow<'_, Episode> {
    let outputs = outputs(episode);
    if outputs.is_empty() {
        return Cow::Borrowed(episode);
    }
    let mut episode = episode.clone();
    for turn in outputs {
        let arguments = json!({"command": command(&episode.messages[turn - 1])}).to_string();
        let call = ToolCall { id: turn.to_string(), name: TOOL.into(), arguments };
        episode.messages[turn] = Message::result(&call, std::mem::take(&mut episode.messages[turn].text));
        episode.messages[turn - 1].tool_calls.push(call);
    }
    Cow::Owned(episode)
}

/// The users' turns that follow a command, and that a program has framed.
fn outputs(episode: &Episode) -> Vec<usize> {
    let messages = &episode.messages;
    if !episode.tools.is_empty() || messages.iter().any(|it| !it.tool_calls.is_empty()) {
        return Vec::new();
    }
    let follows_a_command = |turn: &usize| {
        command(&messages[turn - 1]).is_some()
            && messages[*turn].persons_words().is_some_and(|words| words == messages[*turn].text)
    };
    let mut turns = Vec::from_iter((1..messages.len()).filter(follows_a_command));
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    for frame in turns.iter().flat_map(|turn| frames(&messages[*turn].text)) {
        *counts.entry(frame).or_default() += 1;
    }
    let mut prompt = messages.iter().take_while(|it| it.role != Role::Assistant);
    let is_asked_for_blocks = prompt.any(|it| it.text.contains(FENCE));
    turns.retain(|turn| {
        let text = &messages[*turn].text;
        is_in_tags(text) || is_asked_for_blocks && frames(text).any(|it| counts[it] >= FEWEST_FRAMED_ALIKE)
    });
    turns
}

/// The reply's last code block, if it is for a shell or names no language.
fn command(reply: &Message) -> Option<&str> {
    let mut parts = Some(reply).filter(|it| it.role == Role::Assistant)?.text.rsplitn(3, FENCE);
    let (language, lines) = parts.nth(1)?.split_once('\n')?;
    parts.next()?;
    let language = language.trim().to_lowercase();
    let is_shell = ["", "sh", "shell", "zsh"].contains(&language.as_str()) || language.contains("bash");
    is_shell.then(|| lines.trim())
}

/// A label that opens it, such as `Observation:`, and the last of several lines, such as a shell's prompt.
fn frames(text: &str) -> impl Iterator<Item = &str> {
    let label = text.split_whitespace().next().filter(|word| word.ends_with(':'));
    label.into_iter().chain(text.trim().rsplit_once('\n').map(|(_, last)| last))
}

/// A person who pastes markup has some words before it or after it.
fn is_in_tags(text: &str) -> bool {
    let text = text.trim();
    let name = text.strip_prefix('<').and_then(|rest| rest.split_once('>'));
    text.ends_with('>')
        && name
            .is_some_and(|(name, rest)| !REQUEST_TAGS.contains(&name) && rest.contains(&format!("</{name}>")))
}
