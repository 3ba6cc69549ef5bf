//! One model server: its address, its key, and its replicas.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Context;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;

use super::http::{self, Backoff, LlmError};
use super::protocol::{url_of, written_for};
use crate::config::{Adapters, Config, Model, Prices, Upstream};
use crate::model::Api;
use crate::wire::{self, Protocol};

const LISTING_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct ModelServer {
    client: reqwest::Client,
    pub upstream: Upstream,
    pub adapters: Adapters,
    /// By a model's served name, the weights that the worker trains for it.
    pub weights: BTreeMap<String, String>,
    /// The route and the headers of our calls.
    pub api: Api,
    /// Set if it serves a model that is not the agent's.
    pub(super) model: Option<Model>,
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
            api: Api::usual(Protocol::Chat),
            model: None,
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

    /// The same, asked through chat completions.
    pub fn through_chat(&self) -> Self {
        Self { api: Api::usual(Protocol::Chat), ..self.clone() }
    }

    /// Whether chat completions are another way to ask it.
    pub(super) fn has_other_route(&self) -> bool {
        self.model.is_none() && self.api.path != Api::usual(Protocol::Chat).path
    }

    /// Its list of models. A hosted service may have that beside the agent's route, and want the agent's headers.
    pub(super) async fn listing(&self) -> Result<Value, LlmError> {
        let usual = self.get(&self.upstream.url("/v1/models")).await;
        if !self.has_other_route() || !matches!(usual, Ok(Value::Null) | Err(LlmError::Refused { .. })) {
            return usual;
        }
        let request = self.client.get(self.upstream.url(&self.api.listing_path()));
        json_from(http::with_headers(request, &self.api, self.api_key.as_deref())).await.or(usual)
    }

    /// Null if there is no such route.
    pub(super) async fn get(&self, url: &str) -> Result<Value, LlmError> {
        json_from(self.get_request(url)).await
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

    /// A request in the form of chat completions, as this server takes it.
    pub fn written(&self, mut request: Value) -> Value {
        if self.api.protocol() == Protocol::Chat {
            self.translate_thinking(&mut request);
        }
        match &self.model {
            Some(model) => written_for(model, request),
            None => wire::translate(self.api.protocol(), request),
        }
    }

    pub(super) fn call(&self, protocol: Protocol) -> RequestBuilder {
        let api = if self.api.protocol() == protocol { &self.api } else { &Api::usual(protocol) };
        let url = match self.model {
            Some(_) => url_of(&self.upstream, protocol),
            None => self.upstream.url(&api.path),
        };
        http::with_headers(self.client.post(url), api, self.api_key.as_deref())
    }

    fn with_key(&self, request: RequestBuilder) -> RequestBuilder {
        http::with_headers(request, &Api::usual(Protocol::Chat), self.api_key.as_deref())
    }
}

async fn json_from(request: RequestBuilder) -> Result<Value, LlmError> {
    match http::send(request.timeout(LISTING_LIMIT)).await {
        Err(LlmError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(Value::Null),
        body => Ok(serde_json::from_slice(&body?).unwrap_or_default()),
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
