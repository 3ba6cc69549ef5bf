//! Many agents have no tools. They write a command as text, and its output comes as a user's turn.

use std::borrow::Cow;

use outrigger_plugin::{Episode, Message, Role, ToolCall};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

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
        let Some((name, arguments)) = command(&episode.messages[turn - 1]) else { continue };
        let call = ToolCall { id: turn.to_string(), name, arguments: arguments.to_string() };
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
        is_in_tags(text)
            || is_an_observation(text)
            || is_asked_for_blocks && frames(text).any(|it| counts[it] >= FEWEST_FRAMED_ALIKE)
    });
    turns
}

/// The name of a tool, and its arguments.
fn command(reply: &Message) -> Option<(String, Value)> {
    let text = Some(reply).filter(|it| it.role == Role::Assistant)?.text.trim();
    let in_shell = || Some((TOOL.into(), json!({"command": code_block(text)?})));
    closing_element(text).or_else(in_shell).or_else(|| action_line(text))
}

/// As in `<search>tides</search>`, or a `<tool_call>` that holds a call in JSON.
fn closing_element(text: &str) -> Option<(String, Value)> {
    let (before, tag) = text.strip_suffix('>')?.rsplit_once("</")?;
    let (attribute, inner) = before.rsplit_once(&format!("<{tag}"))?.1.split_once('>')?;
    let call: Value = serde_json::from_str(inner).unwrap_or_default();
    let name = attribute.strip_prefix('=').unwrap_or(tag);
    Some(match call["name"].as_str() {
        Some(name) if call["arguments"].is_object() => (name.into(), call["arguments"].clone()),
        _ if name.contains("bash") || name.contains("command") => {
            (TOOL.into(), json!({"command": inner.trim()}))
        }
        _ => (name.into(), json!({"input": inner.trim()})),
    })
}

/// As in `Action 2: Search[tides]`, or `Action: search` above `Action Input: tides`.
fn action_line(text: &str) -> Option<(String, Value)> {
    let is_action =
        |label: &str| label.trim_end_matches(|it: char| it.is_ascii_digit() || it == ' ') == "Action";
    let lines = text.lines().rev().filter_map(|line| line.split_once(':'));
    let action = lines.clone().find(|(label, _)| is_action(label))?.1.trim();
    let (name, input) = action.split_once(['[', '(', ' ']).unwrap_or((action, ""));
    let input = lines.clone().find(|(label, _)| *label == "Action Input").map_or(input, |(_, input)| input);
    Some((name.into(), json!({"input": input.trim().trim_end_matches([']', ')'])})))
}

fn is_an_observation(text: &str) -> bool {
    let label = text.trim_start().split_once(':').map_or("", |(label, _)| label);
    label.trim_end_matches(|it: char| it.is_ascii_digit() || it == ' ').eq_ignore_ascii_case("observation")
}

/// The last code block, if it is for a shell or names no language.
fn code_block(text: &str) -> Option<&str> {
    let mut parts = text.rsplitn(3, FENCE);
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
