//! Between the host's records and the contract's, so that the two can change apart.

use super::MinedTranscript;
use super::bindings::outrigger::plugin::types as wit;
use crate::model::{Criterion, Feedback, Finding, Function, Message, Rubric, ToolCall, Transcript};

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
        let tool_calls = message.tool_calls.iter().map(tool_call).collect();
        let is_error = message.other_fields.get("is_error").is_some_and(|flag| *flag == true);
        Self { role, text: message.text(), tool_calls, tool_call_id: message.tool_call_id.clone(), is_error }
    }
}

/// The only message that a plugin writes is a reference, which is the assistant's.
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
pub fn episode(transcript: &Transcript, feedback: &[Feedback]) -> wit::Episode {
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
    wit::Episode {
        id: transcript.episode.to_string(),
        messages: transcript.messages.iter().map(Into::into).collect(),
        replies: transcript.replies.iter().map(|(turn, _)| *turn).collect(),
        feedback: feedback.iter().filter_map(convert).collect(),
    }
}

impl From<&MinedTranscript> for wit::MinedEpisode {
    fn from(source: &MinedTranscript) -> Self {
        let finding = |Finding { turn, kind, weight, quote, .. }| wit::Finding { turn, kind, weight, quote };
        Self {
            episode: episode(&source.transcript, &source.feedback),
            findings: source.findings.iter().cloned().map(finding).collect(),
        }
    }
}

impl From<&Rubric> for wit::Rubric {
    fn from(rubric: &Rubric) -> Self {
        let criteria = rubric.criteria.iter().map(Into::into).collect();
        Self { id: rubric.id.to_string(), failure_mode: rubric.failure_mode.clone(), criteria }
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
        }
    }
}
