//! Between the host's records and the contract's, so that the two can change apart.

use serde_json::Value;

use super::tool::tools;
use super::{effects, wit};
use crate::config::Config;
use crate::model::*;
use crate::store::{self, Store};

/// The most characters that are stored of a quote, a reason or advice.
const KEPT_CHARS: usize = 1000;

/// An episode, with all that a plugin is told of it.
#[derive(Clone)]
pub struct EpisodeInput {
    pub transcript: Transcript,
    pub feedback: Vec<Feedback>,
    pub rules: Vec<StandingRule>,
}

impl EpisodeInput {
    pub fn new(mut transcript: Transcript, feedback: Vec<Feedback>, config: &Config) -> Self {
        effects::annotate(&mut transcript.tools, config);
        Self { rules: config.rules_of(&transcript.agent), transcript, feedback }
    }

    /// None if it is not mined, or if retention has removed it.
    pub fn of(store: &Store, config: &Config, episode: &EpisodeId) -> store::Result<Option<Self>> {
        store.get(episode)?.map_or(Ok(None), |mined| Self::read(store, config, &mined))
    }

    /// The episode as it was mined. None if retention has removed it.
    pub fn read(store: &Store, config: &Config, mined: &Mined) -> store::Result<Option<Self>> {
        Ok(store
            .transcript_of(mined)?
            .map(|transcript| Self::new(transcript, mined.feedback.clone(), config)))
    }
}

pub struct MinedTranscript {
    pub episode: EpisodeInput,
    findings: Vec<Finding>,
    failure_score: f64,
}

impl MinedTranscript {
    /// None if it is not mined, or if retention has removed it.
    pub fn of(store: &Store, config: &Config, episode: impl AsRef<str>) -> store::Result<Option<Self>> {
        store.get(episode)?.map_or(Ok(None), |mined| Self::read(store, config, &mined))
    }

    pub fn read(store: &Store, config: &Config, mined: &Mined) -> store::Result<Option<Self>> {
        let failure_score = mined.best_score(store.get(&mined.agent)?.as_ref()).unwrap_or(0.5);
        let findings = mined.standing_findings().cloned().collect();
        Ok(EpisodeInput::read(store, config, mined)?.map(|episode| Self { episode, findings, failure_score }))
    }
}

pub(super) fn clip(mut text: String) -> String {
    text.truncate(text.char_indices().nth(KEPT_CHARS).map_or(text.len(), |(end, _)| end));
    text
}

impl From<&Message> for wit::Message {
    fn from(message: &Message) -> Self {
        let role = match message.role.to_lowercase().as_str() {
            "user" => wit::Role::User,
            "assistant" => wit::Role::Assistant,
            "tool" | "function" => wit::Role::Tool,
            _ => wit::Role::System,
        };
        let tool_call = |call: &ToolCall| wit::ToolCall {
            id: call.id.clone(),
            name: call.function.name.clone(),
            arguments: call.function.arguments.clone(),
        };
        let field = |name| message.other_fields.get(name);
        let refusal = field("refusal").and_then(Value::as_str).filter(|refusal| !refusal.is_empty());
        Self {
            role,
            text: message.text() + refusal.unwrap_or_default(),
            tool_calls: message.tool_calls.iter().map(tool_call).collect(),
            tool_call_id: message.tool_call_id.clone(),
            is_error: field("is_error").is_some_and(|flag| *flag == true),
            is_cut: false,
            is_refusal: refusal.is_some(),
        }
    }
}

pub(super) fn messages(messages: &[Message]) -> Vec<wit::Message> {
    messages.iter().map(Into::into).collect()
}

pub(super) fn message(message: wit::Message) -> Message {
    match message.role {
        wit::Role::Assistant => message.into(),
        wit::Role::Tool => Message::result(message.tool_call_id, message.text, message.is_error),
        wit::Role::User => Message::user(message.text),
        wit::Role::System => Message { role: "system".into(), ..Message::user(message.text) },
    }
}

impl From<&TaskUser> for wit::User {
    fn from(TaskUser { goal, facts }: &TaskUser) -> Self {
        let fact = |Fact { name, value }| wit::Fact { name, value };
        Self { goal: goal.clone(), facts: facts.iter().cloned().map(fact).collect() }
    }
}

impl From<wit::User> for TaskUser {
    fn from(wit::User { goal, facts }: wit::User) -> Self {
        Self {
            goal,
            facts: facts.into_iter().map(|wit::Fact { name, value }| Fact { name, value }).collect(),
        }
    }
}

/// A reference, which is the assistant's.
impl From<wit::Message> for Message {
    fn from(reference: wit::Message) -> Self {
        let tool_call = |wit::ToolCall { id, name, arguments }| ToolCall {
            id,
            function: Function { name, arguments },
            ..ToolCall::default()
        };
        Self::assistant(reference.text, reference.tool_calls.into_iter().map(tool_call).collect())
    }
}

/// Feedback on a call that the agent did not go on from has no turn, and is left out.
impl From<&EpisodeInput> for wit::Episode {
    fn from(EpisodeInput { transcript, feedback, rules }: &EpisodeInput) -> Self {
        let convert = |given: &Feedback| {
            let turn = match &given.call {
                Some(call) => Some(transcript.replies.iter().find(|(_, reply)| reply == call)?.0),
                None => None,
            };
            Some(wit::Feedback {
                turn,
                score: given.score,
                correction: given.correction.as_ref().map(Into::into),
                outcome: given.outcome.clone(),
            })
        };
        let rule = |StandingRule { name, text, check }| wit::StandingRule {
            name,
            text,
            check: check.as_ref().map(Into::into),
        };
        let mut messages = messages(&transcript.messages);
        for (turn, reason) in &transcript.finish_reasons {
            messages[*turn as usize].is_cut = reason == "length";
            messages[*turn as usize].is_refusal |= reason == "content_filter";
        }
        Self {
            id: transcript.episode.to_string(),
            agent: transcript.agent.clone(),
            tools: tools(&transcript.tools, &transcript.messages),
            rules: rules.iter().cloned().map(rule).collect(),
            messages,
            replies: transcript.replies.iter().map(|(turn, _)| *turn).collect(),
            feedback: feedback.iter().filter_map(convert).collect(),
        }
    }
}

impl From<&MinedTranscript> for wit::MinedEpisode {
    fn from(mined: &MinedTranscript) -> Self {
        let finding = |Finding { turn, kind, weight, quote, basis, advice, .. }| {
            let basis = match basis {
                Basis::Reaction => wit::Basis::Reaction,
                Basis::Conduct => wit::Basis::Conduct,
                Basis::Judge => wit::Basis::Judge,
                Basis::Feedback | Basis::Label => wit::Basis::Feedback,
                Basis::Rule => wit::Basis::Rule,
            };
            wit::Finding { turn, kind, weight, quote, basis, advice }
        };
        Self {
            episode: (&mined.episode).into(),
            findings: mined.findings.iter().cloned().map(finding).collect(),
            failure_score: mined.failure_score,
        }
    }
}

pub(super) fn finding(found: wit::Finding, plugin: &PluginRef) -> Finding {
    let wit::Finding { turn, kind, weight, quote, basis, advice } = found;
    let basis = match basis {
        wit::Basis::Reaction => Basis::Reaction,
        wit::Basis::Conduct => Basis::Conduct,
        wit::Basis::Judge => Basis::Judge,
        wit::Basis::Feedback => Basis::Feedback,
        wit::Basis::Rule => Basis::Rule,
    };
    Finding {
        turn,
        kind,
        weight,
        quote: clip(quote),
        basis,
        advice: advice.map(clip),
        overruled: None,
        plugin: plugin.clone(),
    }
}

impl From<&FailureMode> for wit::FailureMode {
    fn from(mode: &FailureMode) -> Self {
        Self { key: mode.key.clone(), name: mode.name.clone(), centre: mode.centre.clone() }
    }
}

impl From<&Rubric> for wit::Rubric {
    fn from(rubric: &Rubric) -> Self {
        let criteria = rubric.criteria.iter().map(Into::into).collect();
        Self { id: rubric.id.to_string(), failure_mode: rubric.mode_key.clone(), criteria }
    }
}

impl From<&Criterion> for wit::Criterion {
    fn from(criterion: &Criterion) -> Self {
        match criterion.clone() {
            Criterion::CallsTool { tool } => Self::CallsTool(tool),
            Criterion::ArgumentAsReference { tool, name } => {
                Self::ArgumentAsReference(wit::ToolArgument { tool, name })
            }
            Criterion::NoExtraCalls => Self::NoExtraCalls,
            Criterion::SameCallsAsReference => Self::SameCallsAsReference,
            Criterion::SameChangesAsReference => Self::SameChangesAsReference,
            Criterion::Says { text } => Self::Says(text),
            Criterion::NotSilent => Self::NotSilent,
            Criterion::PassesTests => Self::PassesTests,
            Criterion::NeverCalls(Prohibition { tool, when, arguments, instead }) => {
                Self::NeverCalls(wit::Prohibition { tool, when, arguments, instead })
            }
            Criterion::CallsInOrder(ToolOrder { first, later }) => {
                Self::CallsInOrder(wit::ToolOrder { first, later })
            }
            Criterion::FreeOf { kind } => Self::FreeOf(kind),
            Criterion::Question { text } => Self::Question(text),
            Criterion::NoWrongStep => Self::NoWrongStep,
            Criterion::Custom { name } => Self::Custom(name),
        }
    }
}

impl From<wit::Criterion> for Criterion {
    fn from(criterion: wit::Criterion) -> Self {
        match criterion {
            wit::Criterion::CallsTool(tool) => Self::CallsTool { tool },
            wit::Criterion::ArgumentAsReference(wit::ToolArgument { tool, name }) => {
                Self::ArgumentAsReference { tool, name }
            }
            wit::Criterion::NoExtraCalls => Self::NoExtraCalls,
            wit::Criterion::SameCallsAsReference => Self::SameCallsAsReference,
            wit::Criterion::SameChangesAsReference => Self::SameChangesAsReference,
            wit::Criterion::Says(text) => Self::Says { text },
            wit::Criterion::NotSilent => Self::NotSilent,
            wit::Criterion::PassesTests => Self::PassesTests,
            wit::Criterion::NeverCalls(wit::Prohibition { tool, when, arguments, instead }) => {
                Self::NeverCalls(Prohibition { tool, when, arguments, instead })
            }
            wit::Criterion::CallsInOrder(wit::ToolOrder { first, later }) => {
                Self::CallsInOrder(ToolOrder { first, later })
            }
            wit::Criterion::FreeOf(kind) => Self::FreeOf { kind },
            wit::Criterion::Question(text) => Self::Question { text },
            wit::Criterion::NoWrongStep => Self::NoWrongStep,
            wit::Criterion::Custom(name) => Self::Custom { name },
        }
    }
}
