//! What a brief shows of the ways in which its task can be solved.

use episode_reader::prose::Content;
use episode_reader::{Step, declining_sentences};
use outrigger_plugin::{Brief, Criterion, Message, Tool, ToolCall};
use serde_json::Value;

pub struct Task<'a> {
    /// Its place among the briefs.
    pub index: u32,
    pub brief: &'a Brief,
    /// All of the reference's.
    pub calls: Vec<&'a ToolCall>,
}

impl<'a> Task<'a> {
    pub fn new(index: u32, brief: &'a Brief) -> Self {
        Self { index, brief, calls: brief.reference.iter().flat_map(|reply| &reply.tool_calls).collect() }
    }

    pub fn has_one_turn(&self) -> bool {
        self.brief.turns <= 1
    }

    /// Whether an answer or a test run decides it, so that a solution need not be like the reference.
    pub fn is_decided_by_outcome(&self) -> bool {
        let decides = |criterion: &Criterion| match criterion {
            Criterion::Custom(name) => Content::named(name).is_some(),
            other => matches!(other, Criterion::Says(_) | Criterion::PassesTests),
        };
        self.brief.criteria.iter().any(decides)
    }

    /// With turns to spare, a look-up is only a means.
    pub fn needed_calls(&self) -> impl Iterator<Item = &'a ToolCall> {
        self.calls.iter().copied().filter(|call| self.has_one_turn() || alters(call))
    }

    /// Whether words alone cannot solve it.
    pub fn needs_a_call(&self) -> bool {
        !self.is_decided_by_outcome() && self.needed_calls().next().is_some()
    }

    /// Whether holding back may be all that it asks.
    pub fn may_decline(&self) -> bool {
        let declines = |reply: &Message| declining_sentences(&reply.text).next().is_some();
        self.brief.criteria.iter().any(|it| matches!(it, Criterion::NeverCalls(_)))
            || self.brief.reference.iter().any(declines)
    }

    /// The offered tools that the reference does not call.
    pub fn other_tools(&self) -> impl Iterator<Item = &'a Tool> {
        self.brief.tools.iter().filter(|tool| self.calls.iter().all(|call| call.name != tool.name))
    }

    /// Null if the tool has none.
    pub fn schema(&self, tool: &str) -> Value {
        let tool = self.brief.tools.iter().find(|it| it.name == tool);
        tool.and_then(|tool| serde_json::from_str(&tool.parameters).ok()).unwrap_or_default()
    }
}

pub fn alters(call: &ToolCall) -> bool {
    Step::unanswered(call).alters()
}

pub fn makes_calls(messages: &[Message]) -> bool {
    messages.iter().any(|message| !message.tool_calls.is_empty())
}
