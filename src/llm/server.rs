//! One model server: its address, its key, and its replicas.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;

use super::http::{self, Backoff, LlmError};
use super::protocol::as_anthropic;
use crate::config::{Adapters, Config, Prices, Upstream};
use crate::wire::Protocol;

const LISTING_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct ModelServer {
    client: reqwest::Client,
    pub upstream: Upstream,
    pub adapters: Adapters,
    /// By a model's served name, the weights that the worker trains for it.
    pub weights: BTreeMap<String, String>,
    pub(super) is_base_url: bool,
    api_key: Option<String>,
    pub(super) prices: Prices,
}

impl ModelServer {
    /// The upstream of this name, or the default one.
    pub fn live(config: &Config, client: &reqwest::Client, name: Option<&str>) -> anyhow::Result<Self> {
        let Some(name) = name else {
            let unset =
                "no model server is set; pass --config with an `upstream`, or start `outrigger serve`";
            let url = config.upstream.as_ref().context(unset)?;
            return Self::new(
                config,
                client,
                url,
                config.rollouts.api_key_env.as_ref(),
                Some(&config.adapters),
            );
        };
        let table = config
            .upstreams
            .get(name)
            .with_context(|| format!("the config has no upstreams.{name}; add it again"))?;
        Self::new(config, client, &table.url, table.api_key_env.as_ref(), table.adapters.as_ref())
    }

    pub(super) fn new(
        config: &Config,
        client: &reqwest::Client,
        url: &Upstream,
        key_variable: Option<&String>,
        adapters: Option<&Adapters>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            client: client.clone(),
            upstream: url.clone(),
            weights: config.train.weights.clone(),
            is_base_url: false,
            api_key: http::api_key(key_variable)?,
            prices: config.rollouts.prices(),
            adapters: config.adapters_for(url, adapters),
        })
    }

    /// Each of them as it is known now, or else this server alone.
    pub async fn replicas(&self) -> anyhow::Result<Vec<Self>> {
        if !self.adapters.has_replicas() {
            return Ok(vec![self.clone()]);
        }
        let mut urls = self.adapters.replicas.clone();
        if let Some(service) = &self.adapters.replica_service {
            let (host, port) = service.host_and_port();
            let found = tokio::net::lookup_host(format!("{host}:{port}")).await;
            let found =
                found.with_context(|| format!("cannot resolve {host}; check adapters.replica_service"))?;
            urls.extend(BTreeSet::from_iter(found.map(|it| it.ip())).into_iter().map(|ip| service.at(ip)));
        }
        Ok(urls.into_iter().map(|upstream| Self { upstream, ..self.clone() }).collect())
    }

    /// Its answer to `/v1/models`.
    pub(super) async fn listing(&self) -> Result<Value, LlmError> {
        self.get(&self.upstream.url("/v1/models")).await
    }

    /// Null if there is no such route.
    pub(super) async fn get(&self, url: &str) -> Result<Value, LlmError> {
        match http::send(self.get_request(url).timeout(LISTING_LIMIT)).await {
            Err(LlmError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(Value::Null),
            body => Ok(serde_json::from_slice(&body?).unwrap_or_default()),
        }
    }

    pub(super) async fn post(&self, url: &str, body: &Value) -> Result<Vec<u8>, LlmError> {
        retrying(|| self.with_key(self.client.post(url)).json(body)).await
    }

    pub(super) fn get_request(&self, url: &str) -> RequestBuilder {
        self.with_key(self.client.get(url))
    }

    /// For a route that is not under `/v1`.
    pub(super) fn beside_version(&self, method: Method, route: &str) -> RequestBuilder {
        self.with_key(self.client.request(method, self.upstream.beside_version(route)))
    }

    pub(super) fn call(&self, protocol: Protocol) -> RequestBuilder {
        match protocol {
            Protocol::Chat => self.request(Method::POST, "/v1/chat/completions"),
            Protocol::Responses => self.request(Method::POST, "/v1/responses"),
            Protocol::Messages => {
                as_anthropic(self.client.post(self.upstream.url("/v1/messages")), self.api_key.as_deref())
            }
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let route = path.strip_prefix("/v1/").filter(|_| self.is_base_url);
        let url = route.map_or_else(|| self.upstream.url(path), |route| self.upstream.as_openai_base(route));
        self.with_key(self.client.request(method, url))
    }

    fn with_key(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.api_key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }
}

pub(super) async fn retrying(request: impl Fn() -> RequestBuilder) -> Result<Vec<u8>, LlmError> {
    let mut backoff = Backoff::default();
    loop {
        match http::send(request()).await {
            Ok(reply) => return Ok(reply),
            Err(error) => backoff.wait(error).await?,
        }
    }
}
