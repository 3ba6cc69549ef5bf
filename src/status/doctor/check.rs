//! The result of trying one part.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    /// It is not set up, or could not be tried.
    Skipped,
    Warning,
    Failed,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub part: String,
    pub health: Health,
    /// With the fix, unless all is well.
    pub note: String,
}

impl Health {
    pub(super) fn of(self, part: impl Into<String>, note: impl Into<String>) -> Check {
        Check { part: part.into(), health: self, note: note.into() }
    }
}
