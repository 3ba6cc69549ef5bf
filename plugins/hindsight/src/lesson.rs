//! What one episode teaches: at this turn, that action was wanted.

use outrigger_plugin::{Exchange, Feedback, Finding, Message, MinedEpisode, Role, ToolCall, mentions};
use rule_checks::{AppliedRule, KEPT_RULE};
use serde_json::Value;

use crate::arguments::{facts, text_of};
use crate::{HEAVY, KEY_BYTES, clip};

pub struct Lesson<'a> {
    /// Where the action should have come.
    pub turn: u32,
    /// Where it came, or was last asked for.
    pub latest: u32,
    /// The messages before `turn`.
    pub opening: &'a [Message],
    /// The reply that the user accepted or asked for, or the team's correction. It calls at least one tool.
    pub action: &'a Message,
    /// Whether the agent first did something else.
    pub failed: bool,
}

impl<'a> Lesson<'a> {
    /// There is none unless a tool call was wanted, since rules cannot judge prose, and none whose
    /// action breaks a standing rule, or may do so because the rule cannot be read.
    pub fn of(source: &'a MinedEpisode) -> Option<Self> {
        let rules = AppliedRule::all(&source.episode).ok()?;
        Self::from_correction(source, &rules).or_else(|| Self::from_acceptance(source, &rules))
    }

    fn from_correction(source: &'a MinedEpisode, rules: &[AppliedRule]) -> Option<Self> {
        let episode = &source.episode;
        let lesson = |feedback: &'a Feedback| {
            let action = feedback.correction.as_ref().filter(|reply| !reply.tool_calls.is_empty())?;
            let turn = episode.turn_of(feedback).filter(|turn| is_allowed(rules, *turn, action))?;
            Some(Self {
                turn,
                latest: turn,
                opening: &episode.messages[..turn as usize],
                action,
                failed: true,
            })
        };
        let standing = episode.feedback.iter().filter(|_| !is_labelled_good(source));
        standing.filter_map(lesson).min_by_key(|lesson| lesson.turn)
    }

    fn from_acceptance(source: &'a MinedEpisode, rules: &[AppliedRule]) -> Option<Self> {
        let messages = &source.episode.messages;
        let accepted = source
            .findings
            .iter()
            .filter(|finding| finding.weight <= -HEAVY && finding.kind != KEPT_RULE)
            .map(|finding| finding.turn)
            .max()?;
        let action = messages.get(accepted as usize).filter(|reply| !reply.tool_calls.is_empty())?;
        let lesson = Self::wanted_at(source, rules, accepted, action)?;
        Some(Self { failed: lesson.turn < accepted, ..lesson })
    }

    /// The action was wanted at `latest`, and so at the first of the failures that led there.
    pub fn wanted_at(
        source: &'a MinedEpisode,
        rules: &[AppliedRule],
        latest: u32,
        action: &'a Message,
    ) -> Option<Self> {
        let messages = &source.episode.messages;
        if !is_allowed(rules, latest, action) {
            return None;
        }
        let could_have_acted = |&turn: &u32| {
            let (opening, later) = messages[..latest as usize].split_at(turn as usize);
            // If it did act so, and that failed, then the action was not at fault.
            later[0].tool_calls.iter().map(signature).ne(action.tool_calls.iter().map(signature))
                && !needs_later_facts(action, opening, later)
                && is_allowed(rules, turn, action)
        };
        let failing = failing_turns(&source.episode.exchanges(), &source.findings, latest)
            .into_iter()
            .find(could_have_acted);
        let turn = failing.unwrap_or(latest);
        Some(Self { turn, latest, opening: &messages[..turn as usize], action, failed: true })
    }

    /// The names of the accepted tools, sorted.
    pub fn tools(&self) -> Vec<&'a str> {
        let mut tools: Vec<_> = self.action.tool_calls.iter().map(|call| call.name.as_str()).collect();
        tools.sort_unstable();
        tools.dedup();
        tools
    }

    pub fn failure_mode(&self) -> String {
        clip(&format!("missed {}", self.tools().join(", ")), KEY_BYTES).into()
    }
}

/// A correction or a breach would have kept that label from it, unless a person overruled them.
pub fn is_labelled_good(source: &MinedEpisode) -> bool {
    source.failure_score <= 0.0
}

fn is_allowed(rules: &[AppliedRule], turn: u32, action: &Message) -> bool {
    !rules.iter().any(|rule| rule.forbids(turn, action))
}

fn signature(call: &ToolCall) -> (&str, Option<serde_json::Map<String, Value>>) {
    (&call.name, call.parsed_arguments())
}

/// The blamed turns in the unbroken run of failed exchanges that led to `latest`, earliest first.
/// Failures before a break belong to another request.
fn failing_turns(exchanges: &[Exchange], findings: &[Finding], latest: u32) -> Vec<u32> {
    let mut turns = Vec::new();
    for exchange in exchanges.iter().rev().skip_while(|exchange| !exchange.contains(latest)) {
        let blames = |finding: &&Finding| {
            finding.weight >= HEAVY && finding.turn < latest && exchange.contains(finding.turn)
        };
        let before = turns.len();
        turns.extend(findings.iter().filter(blames).map(|finding| finding.turn));
        if turns.len() == before && !exchange.contains(latest) {
            break;
        }
    }
    turns.sort_unstable();
    turns
}

/// Whether the action uses a value that the user or a tool supplied only after the opening.
fn needs_later_facts(action: &Message, opening: &[Message], later: &[Message]) -> bool {
    let known = text_of(opening.iter());
    let learnt = text_of(later.iter().filter(|message| message.role != Role::Assistant));
    let arguments = action.tool_calls.iter().filter_map(ToolCall::parsed_arguments).flatten();
    arguments
        .flat_map(|(_, value)| facts(&value))
        .any(|fact| !mentions(&known, &fact) && mentions(&learnt, &fact))
}
