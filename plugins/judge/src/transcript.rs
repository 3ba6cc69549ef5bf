//! A subject as the JSON lines that a judge reads. Feedback is left out, since it is the label.

use outrigger_plugin::score::Subject;
use outrigger_plugin::{Criterion, Message, Role, StandingRule, as_data};

/// A run of base64 or hex this long tells a judge nothing.
const ENCODED_BYTES: usize = 200;
/// What the tools' results and descriptions are cut to, in turn, until a record fits.
const TOOL_BYTES: [(usize, usize); 4] = [(usize::MAX, usize::MAX), (8000, 400), (2000, 160), (600, 0)];

#[derive(Clone, PartialEq)]
pub struct Line {
    pub turn: Option<u32>,
    pub speaker: &'static str,
    pub text: String,
    /// Whether it is part of a reply that is being judged.
    pub is_judged: bool,
}

impl Line {
    pub fn note(speaker: &'static str, text: impl Into<String>) -> Self {
        Self { turn: None, speaker, text: text.into(), is_judged: false }
    }

    pub fn with_text(&self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..*self }
    }

    pub fn tokens(&self) -> usize {
        tokens(&self.render())
    }

    /// With at most `bytes` of its text, taken from both ends, and a note of what is missing.
    pub fn abridged(&self, bytes: usize) -> Self {
        let text = &self.text;
        if text.len() <= bytes.saturating_add(40) {
            return self.clone();
        }
        let (head, tail) =
            (text.floor_char_boundary(bytes * 2 / 3), text.ceil_char_boundary(text.len() - bytes / 3));
        self.with_text(format!("{}[{} bytes not shown]{}", &text[..head], tail - head, &text[tail..]))
    }

    fn render(&self) -> String {
        let turn = self.turn.map_or(String::new(), |turn| format!("\"turn\":{turn},"));
        format!("{{{turn}\"{}\":{}}}\n", self.speaker, as_data(&self.text.as_str().into()))
    }
}

pub fn render(lines: &[Line]) -> String {
    lines.iter().map(Line::render).collect()
}

pub fn size(lines: &[Line]) -> usize {
    lines.iter().map(Line::tokens).sum()
}

/// An estimate that errs high, since the model's tokenizer is not at hand.
pub fn tokens(text: &str) -> usize {
    let thirds = |byte: u8| match byte {
        b'a'..=b'z' | b' ' => 1,
        b'0'..=b'9' => 3,
        _ => 2,
    };
    text.bytes().map(thirds).sum::<usize>().div_ceil(3)
}

pub fn lines(subject: &Subject) -> Vec<Line> {
    let episode = &subject.episode;
    let mut lines: Vec<_> = episode.rules.iter().map(|rule| Line::note("rule", in_words(rule))).collect();
    lines.extend(
        episode.tools.iter().map(|t| Line::note("offered_tool", format!("{}: {}", t.name, t.description))),
    );
    for (turn, message) in (0..).zip(&episode.messages) {
        if let (Some(reference), true) = (&subject.reference, episode.replies.first() == Some(&turn)) {
            lines.extend(texts(reference).map(|(_, text)| Line::note("one_right_next_reply", text)));
        }
        let is_judged = episode.replies.binary_search(&turn).is_ok();
        for (is_call, text) in texts(message) {
            let speaker = match message.role {
                Role::System => "system",
                Role::User => "user",
                Role::Tool if message.is_error => "tool_error",
                Role::Tool => "tool_result",
                Role::Assistant if !is_judged => "earlier_reply",
                Role::Assistant if is_call => "agent_calls",
                Role::Assistant => "agent",
            };
            lines.push(Line { turn: Some(turn), speaker, text: without_encoded(&text), is_judged });
        }
        if is_judged && message.is_cut {
            lines.push(Line::note("note", "That reply hit the token limit."));
        }
    }
    lines.extend(subject.state.iter().map(|state| Line::note("final_state", without_encoded(state))));
    lines
}

/// A message's words and each of its calls, with whether it is a call.
pub fn texts(message: &Message) -> impl Iterator<Item = (bool, String)> {
    let has_words = !message.text.is_empty() || message.tool_calls.is_empty();
    let calls = message.tool_calls.iter().map(|call| (true, call.written()));
    has_words.then(|| (false, message.text.clone())).into_iter().chain(calls)
}

/// Ever shorter versions of some lines. Only what the tools wrote is cut.
pub fn shrinkers() -> impl Iterator<Item = impl Fn(&[Line]) -> Vec<Line>> {
    TOOL_BYTES.into_iter().map(|(result, description)| {
        let shrink = move |line: &Line| match line.speaker {
            "tool_result" | "tool_error" | "final_state" => line.abridged(result),
            "offered_tool" if description == 0 => line.with_text(line.text.split(':').next().unwrap_or("")),
            "offered_tool" => line.abridged(description),
            _ => line.clone(),
        };
        move |lines: &[Line]| lines.iter().map(shrink).collect()
    })
}

fn in_words(rule: &StandingRule) -> String {
    match &rule.check {
        _ if !rule.text.trim().is_empty() => rule.text.clone(),
        Some(Criterion::NeverCalls(ban)) => {
            let clause =
                |lead: &str, part: &Option<String>| part.iter().map(|p| format!("{lead}{p}")).collect();
            let clauses: [String; 3] = [
                clause(" with arguments that match ", &ban.arguments),
                clause(" once a user or a tool has matched ", &ban.when),
                clause("; call ", &ban.instead),
            ];
            format!("Never call {}{}.", ban.tool, clauses.concat())
        }
        Some(Criterion::CallsInOrder(order)) => format!("Call {} before {}.", order.first, order.later),
        _ => rule.name.clone(),
    }
}

fn without_encoded(text: &str) -> String {
    let ends_run = |c: char| !c.is_ascii_alphanumeric() && !"+/=_-".contains(c);
    let mut kept = String::new();
    for piece in text.split_inclusive(ends_run) {
        let run = piece.trim_end_matches(ends_run);
        // Words joined by dashes, as in a path, are no encoding.
        let joints = run.matches(['-', '_', '/', '+']).count();
        if run.len() >= ENCODED_BYTES && joints * 10 < run.len() {
            kept += &format!("[{} encoded bytes]{}", run.len(), &piece[run.len()..]);
        } else {
            kept += piece;
        }
    }
    kept
}
