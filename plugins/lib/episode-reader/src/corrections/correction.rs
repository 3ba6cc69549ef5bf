//! One argument that was put right, and how that is known.

use serde_json::Value;

use crate::field::Field;
use crate::values::written;

/// A call had a wrong value, and what came next shows the right one.
#[derive(Clone, Debug, PartialEq)]
pub struct Correction {
    /// The reply that drew it.
    pub turn: u32,
    pub tool: String,
    /// With the value that was wanted.
    pub field: Field,
    pub made: Value,
    pub evidence: Evidence,
    pub quote: String,
}

/// Why a value is taken to be the wanted one, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// The user only objected, and the agent tried this.
    Guessed,
    /// The tool refused the call, and took the next one.
    Mended,
    /// The user said something, and the agent called again with this.
    CalledAgain,
    /// The user said it.
    Named,
}

impl Correction {
    /// "`team` is `it` when it should be `hr`".
    pub fn describe(&self) -> String {
        let name = self.field.name();
        let wanted = written(&self.field.value);
        match &self.made {
            Value::Null => format!("`{name}` is missing when it should be `{wanted}`"),
            made => format!("`{name}` is `{}` when it should be `{wanted}`", written(made)),
        }
    }
}
