//! The `[agents]` and `[upstreams]` tables, which claim requests by path or by model.

use serde::Deserialize;

use super::{Adapters, Upstream};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentTable {
    pub path_prefix: Option<PathPrefix>,
    #[serde(default)]
    pub models: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UpstreamTable {
    pub url: Upstream,
    pub path_prefix: Option<PathPrefix>,
    #[serde(default)]
    pub models: Vec<String>,
    pub api_key_env: Option<String>,
    pub adapters: Option<Adapters>,
}

/// One or more whole segments of a path, with a slash before and none after.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct PathPrefix(pub(super) String);

impl TryFrom<String> for PathPrefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let segments = text.trim_matches('/');
        let is_plain = !segments.is_empty()
            && segments.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte));
        is_plain
            .then(|| Self(format!("/{segments}")))
            .ok_or("a path prefix is made of letters, digits and /-._~, such as \"/support\"")
    }
}
