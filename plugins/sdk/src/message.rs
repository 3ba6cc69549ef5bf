//! Short ways to write a message.

use crate::{Message, Role, ToolCall};

impl Message {
    /// Words alone.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self {
            role,
            text: text.into(),
            tool_calls: Vec::new(),
            tool_call_id: None,
            is_error: false,
            is_cut: false,
            is_refusal: false,
        }
    }

    /// A reply that makes these calls and says nothing.
    pub fn calling(tool_calls: Vec<ToolCall>) -> Self {
        Self { tool_calls, ..Self::new(Role::Assistant, "") }
    }

    /// A tool's result for this call.
    pub fn result(call: &ToolCall, text: impl Into<String>) -> Self {
        Self { tool_call_id: Some(call.id.clone()), ..Self::new(Role::Tool, text) }
    }
}
