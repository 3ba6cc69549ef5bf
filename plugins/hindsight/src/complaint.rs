//! What went wrong in an episode that teaches no lesson.

use miners::SETTLES;
use outrigger_plugin::{Basis, Criterion, Finding, MinedEpisode, StandingRule};
use rule_checks::{AppliedRule, BROKE_RULE};
use serde_json::{Value, json};

use crate::limits::{KEY_BYTES, clip};

/// An episode counts towards at most this many modes.
const MOST_COMPLAINTS: usize = 3;
const EXCERPT_BYTES: usize = 400;

/// A heavy finding against one reply.
pub struct Complaint<'a> {
    pub source: &'a MinedEpisode,
    pub finding: &'a Finding,
    /// The standing rule whose check it broke.
    pub rule: Option<&'a StandingRule>,
    /// Its structure: the rule's name, or else its kind and the reply's tool.
    pub key: String,
}

impl<'a> Complaint<'a> {
    /// The heaviest complaints, and the earliest among equals, one for each key.
    pub fn all(source: &'a MinedEpisode) -> Vec<Self> {
        let rules = AppliedRule::all(&source.episode).unwrap_or_default();
        let mut heavy: Vec<_> = source.findings.iter().filter(|finding| finding.weight >= SETTLES).collect();
        heavy.sort_by(|a, b| b.weight.total_cmp(&a.weight).then(a.turn.cmp(&b.turn)));
        let mut complaints: Vec<Self> = Vec::new();
        for complaint in heavy.into_iter().filter_map(|finding| Self::new(source, finding, &rules)) {
            if complaints.len() < MOST_COMPLAINTS && complaints.iter().all(|c| c.key != complaint.key) {
                complaints.push(complaint);
            }
        }
        complaints
    }

    fn new(source: &'a MinedEpisode, finding: &'a Finding, rules: &[AppliedRule<'a>]) -> Option<Self> {
        let reply = source.episode.messages.get(finding.turn as usize)?;
        let is_broken = |rule: &&AppliedRule| {
            finding.kind == BROKE_RULE
                && rule.forbids(finding.turn, reply)
                && finding.advice == Some(rule.words())
        };
        let rule = rules.iter().find(is_broken).map(|applied| applied.rule);
        // A name that the model made up would give a mode for each spelling.
        let tools = &source.episode.tools;
        let is_offered = |name: &str| tools.is_empty() || tools.iter().any(|tool| tool.name == name);
        let key = match (rule, reply.tool_calls.first()) {
            (Some(rule), _) => mode_of_rule(rule),
            (None, Some(call)) if is_offered(&call.name) => format!("{} at {}", finding.kind, call.name),
            (None, Some(_)) => format!("{} at an unknown tool", finding.kind),
            (None, None) => format!("{} in words", finding.kind),
        };
        Some(Self { source, finding, rule, key: clip(&key, KEY_BYTES).into() })
    }

    /// A check that needs no judge and would have caught it. Reactions give none: a rollout has no user.
    pub fn check(&self) -> Option<Criterion> {
        match self.rule {
            Some(rule) => rule.check.clone(),
            None => {
                (self.finding.basis == Basis::Conduct).then(|| Criterion::FreeOf(self.finding.kind.clone()))
            }
        }
    }

    /// What is embedded.
    pub fn description(&self) -> String {
        let evidence = self.finding.advice.as_ref().unwrap_or(&self.finding.quote);
        format!("{}: {}", self.key, clip(evidence, EXCERPT_BYTES))
    }

    pub fn excerpt(&self) -> Value {
        excerpt(self.source, self.finding.turn)
    }
}

pub fn mode_of_rule(rule: &StandingRule) -> String {
    clip(&format!("broke rule {}", rule.name), KEY_BYTES).into()
}

/// One reply, what it answered and what was found in it, for a model to read as data.
pub fn excerpt(source: &MinedEpisode, turn: u32) -> Value {
    let written = |turn: u32| {
        let message = source.episode.messages.get(turn as usize)?;
        let calls = message.tool_calls.iter().map(|call| call.written());
        let text = [message.text.clone()].into_iter().chain(calls).collect::<Vec<_>>().join(" ");
        Some(clip(text.trim(), EXCERPT_BYTES).to_owned())
    };
    let mut excerpt = json!({"before": turn.checked_sub(1).and_then(written), "reply": written(turn)});
    let blames = source.findings.iter().filter(|finding| finding.turn == turn && finding.weight >= SETTLES);
    if let Some(blame) = blames.max_by(|a, b| a.weight.total_cmp(&b.weight)) {
        excerpt["fault"] = format!("{}: {}", blame.kind, clip(&blame.quote, EXCERPT_BYTES)).into();
        if let Some(advice) = &blame.advice {
            excerpt["should"] = clip(advice, EXCERPT_BYTES).into();
        }
    }
    excerpt
}
