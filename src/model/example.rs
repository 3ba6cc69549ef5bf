//! An example, as it is added to a call.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Message;

/// The id of a call in an example's turn is this and two digits. Mistral takes only nine letters and digits.
pub const EXAMPLE_CALL: &str = "example";

/// A request and its right reply, with nothing left in them that is a user's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Example {
    /// One line, or two paragraphs if it has a passage.
    pub request: String,
    /// Calls, or else words.
    pub reply: Message,
}

impl fmt::Display for Example {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} ->", serde_json::json!(self.request))?;
        if self.reply.tool_calls.is_empty() {
            return write!(formatter, " says {}", self.reply.content);
        }
        for call in &self.reply.tool_calls {
            write!(formatter, " calls {} with {}", call.function.name, call.function.arguments)?;
        }
        Ok(())
    }
}

/// Where in a call its examples go.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    /// As earlier turns, just before the recent dialogue.
    Turns,
    /// As a note at the start of the user's last message.
    NoteBefore,
    /// As a note at its end.
    NoteAfter,
}

impl fmt::Display for Placement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Turns => "as earlier turns",
            Self::NoteBefore => "as a note before the request",
            Self::NoteAfter => "as a note after the request",
        })
    }
}

/// What one call gets.
#[derive(Debug, Serialize)]
pub struct Addition<'a> {
    pub placement: Placement,
    /// The most alike comes last.
    pub examples: Vec<&'a Example>,
}
