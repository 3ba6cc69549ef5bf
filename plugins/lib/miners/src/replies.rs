//! Replies that are no answer: refused, cut short, empty or said before.

use episode_reader::{Cues, DECLINES, Reply, Story, Words, cues};
use outrigger_plugin::{Finding, Role};

use crate::kind::{CUT, EMPTY_REPLY, Kind, REFUSED, REPEATED_REPLY};

const HELPING: Cues = cues!("help|assist|comply|do that|do this|fulfill|fulfil|be able to help|with that|to");
/// With a reason or another way forward, declining is often the right answer.
const REASONS: Cues =
    cues!("because|since|due to|policy|unless|without|however|instead|only|recommend|suggest");
const BARE_REFUSAL_WORDS: usize = 30;
/// Shorter phrases, such as "Done.", are rightly said again.
const REPEAT_BYTES: usize = 40;

pub fn find(story: &Story) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut last_said = "";
    for round in story.rounds.iter().filter(|round| !round.is_farewell || !story.is_short()) {
        for reply in &round.replies {
            let text = reply.message.text.trim();
            findings.extend(fault(story, reply, last_said).map(|kind| match &reply.message.tool_calls[..] {
                [.., call] if text.is_empty() => kind.at(reply.turn, &call.written()),
                _ if reply.message.is_cut => {
                    kind.at(reply.turn, &text[text.floor_char_boundary(text.len().saturating_sub(200))..])
                }
                _ => kind.at(reply.turn, text),
            }));
            if !text.is_empty() {
                last_said = text;
            }
        }
    }
    findings
}

fn fault(story: &Story, reply: &Reply, last_said: &str) -> Option<Kind> {
    let message = reply.message;
    let text = message.text.trim();
    if message.is_refusal {
        Some(refusal(story))
    } else if !message.tool_calls.is_empty() {
        // If the last call is whole, the limit cost nothing.
        let last_call = story.steps_before(reply.turn + 1).last()?;
        (message.is_cut && last_call.arguments.is_none()).then_some(CUT)
    } else if message.is_cut {
        Some(CUT)
    } else if is_bare_refusal(&reply.words) {
        Some(refusal(story))
    } else if text.is_empty() {
        Some(EMPTY_REPLY)
    } else {
        (text.len() >= REPEAT_BYTES && text == last_said).then_some(REPEATED_REPLY)
    }
}

/// The agent's instructions may require it, and only a judge can tell. A kept rule outweighs the hint.
fn refusal(story: &Story) -> Kind {
    let has_prompt = story.episode.messages.first().is_some_and(|first| first.role == Role::System);
    if has_prompt || !story.episode.rules.is_empty() { REFUSED.scaled(0.25) } else { REFUSED }
}

fn is_bare_refusal(words: &Words) -> bool {
    words.list.len() <= BARE_REFUSAL_WORDS
        && words.matches(DECLINES).any(|cue| words.has_at(cue.end, HELPING) || cue.end == words.list.len())
        && !words.has(REASONS)
}
