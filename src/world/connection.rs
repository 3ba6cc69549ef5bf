//! Requests to a sandbox.

use std::time::Duration;

use anyhow::ensure;
use reqwest::{Method, RequestBuilder, StatusCode};

use crate::config::Sandbox;

pub(super) const MOST_REPLY_BYTES: usize = 16 << 20;

/// A sandbox, and the way to it.
pub(super) struct Connection<'a> {
    /// It follows no redirect, and gives up on a request after `timeout`.
    pub client: &'a reqwest::Client,
    pub sandbox: &'a Sandbox,
    pub api_key: Option<String>,
    pub timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ReplyFault {
    #[error("it answered {0}; check its url, protocol and api_key_env, and its own log")]
    Status(StatusCode),
    #[error("its reply is over {} MiB", MOST_REPLY_BYTES >> 20)]
    TooLarge,
}

impl Connection<'_> {
    pub fn request(&self, method: Method) -> RequestBuilder {
        let request = self.client.request(method, self.sandbox.url.clone());
        self.api_key.iter().fold(request, RequestBuilder::bearer_auth)
    }
}

/// Gives the reply's body. No error quotes the URL or the body, where a key may be.
pub(super) async fn send(request: RequestBuilder) -> anyhow::Result<Vec<u8>> {
    let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
    ensure!(response.status().is_success(), ReplyFault::Status(response.status()));
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend(chunk);
        ensure!(body.len() <= MOST_REPLY_BYTES, ReplyFault::TooLarge);
    }
    Ok(body)
}
