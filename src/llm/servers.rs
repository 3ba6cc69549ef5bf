//! The upstreams, as we call them ourselves for rollouts.

use anyhow::Context;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;

use super::Courtesy;
use super::http::{self, Backoff, LlmError};
use crate::config::{Config, Upstream};
use crate::model::Message;
use crate::wire::{Protocol, Reply};

pub struct ModelServers<'a> {
    client: reqwest::Client,
    config: &'a Config,
    pub courtesy: &'a Courtesy,
}

impl<'a> ModelServers<'a> {
    pub fn new(config: &'a Config, courtesy: &'a Courtesy) -> reqwest::Result<Self> {
        Ok(Self { client: http::client(config.rollouts.timeout)?, config, courtesy })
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
        Ok(ModelServer {
            client: self.client.clone(),
            upstream: upstream.clone(),
            api_key: http::api_key(key_variable.as_ref())?,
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

    pub(super) async fn post(&self, path: &str, body: &Value) -> Result<Vec<u8>, LlmError> {
        let mut backoff = Backoff::default();
        loop {
            match http::send(self.request(Method::POST, path).json(body)).await {
                Ok(reply) => return Ok(reply),
                Err(error) => backoff.wait(error).await?,
            }
        }
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, self.upstream.url(path));
        match &self.api_key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }
}
