//! Where people review, and how they are called there.

use std::time::Duration;

use serde::Deserialize;
use url::Url;

pub(super) const TRACE_ID: &str = "{trace_id}";

table! {
    Review {
        /// The admin port, as people reach it.
        url: Option<Url> = None,
        trace_url: Option<String> = None,
    }
}

table! {
    Webhook {
        url: Option<Url> = None,
        api_key_env: Option<String> = None,
        #[serde(with = "humantime_serde")]
        inbox_every: Duration = Duration::from_hours(1),
    }
}

impl Review {
    pub fn link_to_trace(&self, id: &str) -> Option<String> {
        Some(self.trace_url.as_ref()?.replace(TRACE_ID, id))
    }
}
