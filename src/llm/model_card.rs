//! The entries of a server's `/v1/models`.

use serde::Deserialize;
use serde_json::Value;

/// A model or an adapter that a server lists.
#[derive(Deserialize)]
pub struct ModelCard {
    pub id: String,
    /// Where its weights came from, if the server says.
    pub root: Option<String>,
}

impl ModelCard {
    /// Empty if the listing has another shape.
    pub(super) fn all_in(listing: &Value) -> Vec<Self> {
        Vec::deserialize(&listing["data"]).unwrap_or_default()
    }
}
