//! Requests to a sandbox.

use anyhow::{bail, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};

use crate::config::Sandbox;

const MOST_REPLY_BYTES: usize = 16 << 20;

/// A sandbox, and the way to it.
pub(super) struct Connection<'a> {
    pub client: &'a reqwest::Client,
    pub sandbox: &'a Sandbox,
    pub api_key: Option<String>,
}

impl Connection<'_> {
    pub fn request(&self, method: Method) -> RequestBuilder {
        let request = self.client.request(method, self.sandbox.url.clone());
        self.api_key.iter().fold(request, RequestBuilder::bearer_auth)
    }
}

/// Reads to the end of the reply, or until it `is_whole`. No error quotes the URL or the body, where a key may be.
pub(super) async fn send(
    request: RequestBuilder,
    is_whole: impl Fn(&[u8]) -> bool,
) -> anyhow::Result<(HeaderMap, Vec<u8>)> {
    let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
    if !response.status().is_success() {
        bail!("it answered {}; check its url, protocol and api_key_env, and its own log", response.status());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend(chunk);
        ensure!(body.len() <= MOST_REPLY_BYTES, "its reply is over {} MiB", MOST_REPLY_BYTES >> 20);
        if is_whole(&body) {
            break;
        }
    }
    Ok((std::mem::take(response.headers_mut()), body))
}
