//! Where people review, and how they are called there.

use std::time::Duration;

use serde::Deserialize;
use url::Url;

use super::Config;

const TRACE_ID: &str = "{trace_id}";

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

impl Config {
    pub(super) fn check_review(&self) -> Result<(), String> {
        let urls = [
            ("review.url", self.review.url.as_ref().map(Url::as_str)),
            ("review.trace_url", self.review.trace_url.as_deref()),
            ("webhook.url", self.webhook.url.as_ref().map(Url::as_str)),
        ];
        let is_web = |url: &str| url.starts_with("http://") || url.starts_with("https://");
        if let Some((key, _)) = urls.iter().find(|(_, url)| url.is_some_and(|url| !is_web(url))) {
            return Err(format!("{key} must start with http:// or https://"));
        }
        match &self.review.trace_url {
            Some(url) if !url.contains(TRACE_ID) => {
                Err(format!("review.trace_url needs {TRACE_ID} where a trace's id goes"))
            }
            _ => Ok(()),
        }
    }
}
