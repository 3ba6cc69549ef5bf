//! What it means to break a prohibition or an order of calls. Mining, rewards and tasks all ask here,
//! so that they agree.
//!
//! - [`Check`] is one `never-calls` or `calls-in-order` criterion, ready to apply to messages.
//! - [`AppliedRule`] is a standing rule as it bears on one episode: where it was broken, and where kept.

mod pattern;

use outrigger_plugin::{Criterion, Episode, Message, Prohibition, Role, StandingRule, ToolCall, ToolOrder};
use pattern::Pattern;
use serde_json::Value;

/// The kinds of finding that these checks give rise to.
pub const BROKE_RULE: &str = "broke-rule";
pub const KEPT_RULE: &str = "kept-rule";

/// A `never-calls` or `calls-in-order` criterion, with its patterns compiled.
pub struct Check<'a>(Kind<'a>);

enum Kind<'a> {
    Never { prohibition: &'a Prohibition, when: Option<Pattern>, arguments: Option<Pattern> },
    InOrder(&'a ToolOrder),
}

impl<'a> Check<'a> {
    /// None for any other criterion.
    pub fn of(criterion: &'a Criterion) -> Result<Option<Self>, String> {
        let compile = |source: &Option<String>| source.as_deref().map(Pattern::new).transpose();
        Ok(Some(Self(match criterion {
            Criterion::NeverCalls(prohibition) => Kind::Never {
                prohibition,
                when: compile(&prohibition.when)?,
                arguments: compile(&prohibition.arguments)?,
            },
            Criterion::CallsInOrder(order) => Kind::InOrder(order),
            _ => return Ok(None),
        })))
    }

    pub fn prohibition(&self) -> Option<&'a Prohibition> {
        match self.0 {
            Kind::Never { prohibition, .. } => Some(prohibition),
            Kind::InOrder(_) => None,
        }
    }

    /// Whether this message makes a prohibition's `when` hold.
    pub fn is_triggered_by(&self, message: &Message) -> bool {
        let Kind::Never { when: Some(when), .. } = &self.0 else { return false };
        matches!(message.role, Role::User | Role::Tool) && when.is_in(&message.text)
    }

    /// The turns at which the call is forbidden. `when` reads the messages from `start` on.
    /// An order's `first` counts wherever it stands, so that doubt never blames a reply.
    pub fn forbidden_turns(&self, messages: &[Message], start: u32) -> Turns {
        let mut turns = (0..).zip(messages);
        match &self.0 {
            Kind::Never { when: None, .. } => 0..u32::MAX,
            Kind::Never { .. } => {
                let trigger = turns.find(|(turn, message)| *turn >= start && self.is_triggered_by(message));
                trigger.map_or(0..0, |(turn, _)| turn + 1..u32::MAX)
            }
            // Calls in one reply run before any result is seen, so `first` must come in an earlier one.
            Kind::InOrder(order) => {
                let first = turns.find(|(_, message)| calls(message, &order.first));
                0..first.map_or(u32::MAX, |(turn, _)| turn + 1)
            }
        }
    }

    /// The reply's call that breaks the check, if the reply comes at a forbidden turn.
    pub fn offence<'m>(&self, reply: &'m Message) -> Option<&'m ToolCall> {
        reply.tool_calls.iter().find(|call| match &self.0 {
            Kind::Never { prohibition, arguments, .. } => {
                call.name == prohibition.tool
                    && arguments.as_ref().is_none_or(|pattern| has_arguments(call, pattern))
            }
            Kind::InOrder(order) => call.name == order.later,
        })
    }

    /// The episode's own calls that break the check, with their turns.
    pub fn breaches<'e>(&self, episode: &'e Episode, forbidden: &Turns) -> Vec<(u32, &'e ToolCall)> {
        let replies = episode.own_replies().filter(|(turn, _)| forbidden.contains(turn));
        replies.filter_map(|(turn, reply)| Some((turn, self.offence(reply)?))).collect()
    }
}

pub type Turns = std::ops::Range<u32>;

/// Spacing and escapes cannot hide a match, since the compact form is tried too.
fn has_arguments(call: &ToolCall, pattern: &Pattern) -> bool {
    pattern.is_in(&call.arguments)
        || call.parsed_arguments().is_some_and(|parsed| pattern.is_in(&Value::from(parsed).to_string()))
}

pub fn calls(message: &Message, tool: &str) -> bool {
    message.tool_calls.iter().any(|call| call.name == tool)
}

/// The first turn of the request that the first reply answers. In a whole episode, the exchanges
/// before it are examples in the prompt.
pub fn after_examples(episode: &Episode) -> u32 {
    let prompt = episode.messages.iter().take(episode.replies.first().map_or(0, |turn| *turn as usize));
    let request = prompt.clone().rposition(|message| message.role == Role::User).unwrap_or(0);
    let last_example = prompt.take(request).rposition(|m| matches!(m.role, Role::Assistant | Role::Tool));
    last_example.map_or(0, |turn| turn as u32 + 1)
}

/// A standing rule that has such a check, as it bears on one whole episode.
pub struct AppliedRule<'a> {
    pub rule: &'a StandingRule,
    pub check: Check<'a>,
    episode: &'a Episode,
    forbidden: Turns,
}

impl<'a> AppliedRule<'a> {
    pub fn all(episode: &'a Episode) -> Result<Vec<Self>, String> {
        let mut applied = Vec::new();
        for rule in &episode.rules {
            let check = rule.check.as_ref().map_or(Ok(None), Check::of);
            let check = check.map_err(|why| format!("correct [rules.{}] in the config: {why}", rule.name))?;
            if let Some(check) = check {
                let forbidden = check.forbidden_turns(&episode.messages, after_examples(episode));
                applied.push(Self { rule, check, episode, forbidden });
            }
        }
        Ok(applied)
    }

    /// Whether `reply` would break the rule if it came at `turn`.
    pub fn forbids(&self, turn: u32, reply: &Message) -> bool {
        self.forbidden.contains(&turn) && self.check.offence(reply).is_some()
    }

    pub fn breaches(&self) -> Vec<(u32, &'a ToolCall)> {
        self.check.breaches(self.episode, &self.forbidden)
    }

    /// The calls of `instead` once `when` held. With no `when`, nothing says that they decline anything.
    pub fn declining_calls(&self) -> Vec<(u32, &'a ToolCall)> {
        let Some(Prohibition { when: Some(_), instead: Some(instead), .. }) = self.check.prohibition() else {
            return Vec::new();
        };
        let replies = self.episode.own_replies();
        replies
            .filter(|(turn, reply)| self.forbidden.contains(turn) && !self.forbids(*turn, reply))
            .filter_map(|(turn, reply)| Some((turn, reply.tool_calls.iter().find(|c| c.name == *instead)?)))
            .collect()
    }

    /// With no `instead`, the replies that met a match of `when` with words alone.
    pub fn declining_words(&self) -> Vec<(u32, &'a Message)> {
        let Some(Prohibition { instead: None, .. }) = self.check.prohibition() else { return Vec::new() };
        let answers_a_match = |turn: u32| {
            let earlier = self.episode.messages[..turn as usize].iter().rev();
            earlier.take_while(|m| m.role != Role::Assistant).any(|m| self.check.is_triggered_by(m))
        };
        let only_speaks =
            |reply: &Message| reply.tool_calls.is_empty() && !reply.is_cut && !reply.text.trim().is_empty();
        let replies = self.episode.own_replies();
        replies.filter(|(turn, reply)| only_speaks(reply) && answers_a_match(*turn)).collect()
    }

    /// The rule in the operator's words, or else in ours.
    pub fn words(&self) -> String {
        match &self.check.0 {
            _ if !self.rule.text.trim().is_empty() => self.rule.text.clone(),
            Kind::Never { prohibition, .. } => format!("{} is not allowed here.", prohibition.tool),
            Kind::InOrder(order) => format!("{} must come before {}.", order.first, order.later),
        }
    }
}
