//! Our own calls to the model server. They never pass through the proxy, so they are not recorded as traffic.

mod adapters;

use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::config::{Config, Upstream};
use crate::model::Message;
use crate::telemetry::Metrics;
use crate::wire::{MAX_BODY_BYTES, Protocol, Reply};

const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(4)];
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);
const QUOTED_CHARS: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum LlmError {
    #[error("the model server did not answer")]
    Unreachable(#[from] reqwest::Error),
    #[error("the model server answered {status}: {body}")]
    Refused { status: StatusCode, body: String },
    #[error("the model server's reply is not a whole chat completion of at most {} MiB", MAX_BODY_BYTES >> 20)]
    Unreadable,
}

impl LlmError {
    fn is_passing(&self) -> bool {
        match self {
            Self::Refused { status, .. } => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            Self::Unreachable(_) | Self::Unreadable => true,
        }
    }
}

/// The upstreams, as we call them ourselves.
pub struct ModelServers<'a> {
    client: reqwest::Client,
    config: &'a Config,
    metrics: &'a Metrics,
    beside_live_calls: Semaphore,
}

impl<'a> ModelServers<'a> {
    pub fn new(config: &'a Config, metrics: &'a Metrics) -> reqwest::Result<Self> {
        // Like the proxy, it goes straight to the upstream.
        Ok(Self {
            client: reqwest::Client::builder().no_proxy().timeout(config.rollouts.timeout).build()?,
            metrics,
            beside_live_calls: Semaphore::new(1),
            config,
        })
    }

    /// Hold the result during a request. While any live call is in flight, ours start one at a time.
    pub async fn yield_to_live_calls(&self) -> Option<SemaphorePermit<'_>> {
        while self.metrics.calls_in_flight.get() > 0 {
            if let Ok(permit) = tokio::time::timeout(LOOK_AGAIN_AFTER, self.beside_live_calls.acquire()).await
            {
                return permit.ok();
            }
        }
        None
    }

    /// The upstream of this name, or the default one.
    pub fn get(&self, name: Option<&str>) -> anyhow::Result<ModelServer> {
        let (upstream, key_variable) = match name {
            Some(name) => {
                let table = self
                    .config
                    .upstreams
                    .get(name)
                    .with_context(|| format!("the config has no upstreams.{name}; add it again"))?;
                (&table.url, &table.api_key_env)
            }
            None => {
                let unset =
                    "no model server is set; pass --config with an `upstream`, or start `outrigger serve`";
                (self.config.upstream.as_ref().context(unset)?, &self.config.rollouts.api_key_env)
            }
        };
        let read_key = |name| {
            std::env::var(name).with_context(|| format!("api_key_env names {name}; set that variable"))
        };
        Ok(ModelServer {
            client: self.client.clone(),
            upstream: upstream.clone(),
            api_key: key_variable.as_ref().map(read_key).transpose()?,
        })
    }
}

pub struct ModelServer {
    client: reqwest::Client,
    upstream: Upstream,
    api_key: Option<String>,
}

impl ModelServer {
    /// Up to `count` replies to one chat request. A server that lacks `n` gives one.
    pub async fn sample(&self, mut request: Value, count: usize) -> Result<Vec<Message>, LlmError> {
        request["n"] = count.into();
        let body = match self.post("/v1/chat/completions", &request).await {
            Err(LlmError::Refused { status: StatusCode::BAD_REQUEST, .. }) if count > 1 => {
                request["n"] = 1.into();
                self.post("/v1/chat/completions", &request).await
            }
            other => other,
        };
        let reply = Reply::parse(Protocol::Chat, &body?);
        if reply.complete && !reply.failed { Ok(reply.output) } else { Err(LlmError::Unreadable) }
    }

    async fn post(&self, path: &str, body: &Value) -> Result<Vec<u8>, LlmError> {
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            match (send(self.request(Method::POST, path).json(body)).await, delays.next()) {
                (Err(error), Some(delay)) if error.is_passing() => tokio::time::sleep(delay).await,
                (result, _) => return result,
            }
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, self.upstream.url(path));
        match &self.api_key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }
}

async fn send(request: RequestBuilder) -> Result<Vec<u8>, LlmError> {
    let mut response = request.send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MAX_BODY_BYTES {
            return Err(LlmError::Unreadable);
        }
    }
    let body = match response.status() {
        status if status.is_success() => return Ok(body),
        // Such a reply may quote the key, and ours are stored in runs' notes.
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "set api_key_env to a variable that holds its key".into()
        }
        _ => String::from_utf8_lossy(&body).chars().take(QUOTED_CHARS).collect(),
    };
    Err(LlmError::Refused { status: response.status(), body })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn our_calls_go_one_at_a_time_only_while_a_live_one_is_in_flight() {
        let (config, metrics) = (Config::default(), Metrics::default());
        let servers = ModelServers::new(&config, &metrics).unwrap();
        let may_start = async || {
            tokio::time::timeout(Duration::from_hours(1), servers.yield_to_live_calls()).await.is_ok()
        };
        metrics.calls_in_flight.inc();
        let _first = servers.yield_to_live_calls().await;
        assert!(!may_start().await);
        metrics.calls_in_flight.dec();
        assert!(may_start().await);
    }
}
