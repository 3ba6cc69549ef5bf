//! The model servers that we call ourselves, for rollouts and to load checkpoints.

use std::time::Instant;

use reqwest::StatusCode;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;

use super::budget::{Allowance, Bill};
use super::http::{self, LlmError};
use super::model_lock::ModelLock;
use super::server::{ModelServer, retrying};
use super::{Models, Refusal};
use crate::config::{AdapterProtocol, Config, Prices, Upstream};
use crate::model::{Effort, Message, ROLLOUTS, estimated_tokens};
use crate::wire::{Protocol, Reply};

/// What a reply is expected to take, if its request sets no limit.
const USUAL_REPLY_TOKENS: u64 = 1000;

/// A server's answer to one request.
pub struct Completion {
    /// Its own bytes.
    pub body: Vec<u8>,
    /// At least one.
    pub replies: Vec<Message>,
    /// For each of them.
    pub effort: Effort,
}

pub struct ModelServers<'a> {
    client: reqwest::Client,
    config: &'a Config,
    models: &'a Models,
    in_flight: Semaphore,
    model_lock: ModelLock,
}

impl<'a> ModelServers<'a> {
    pub fn new(config: &'a Config, models: &'a Models) -> reqwest::Result<Self> {
        let in_flight = Semaphore::new(config.rollouts.concurrency.get().min(Semaphore::MAX_PERMITS));
        Ok(Self {
            client: http::client(config.rollouts.timeout)?,
            config,
            models,
            in_flight,
            model_lock: ModelLock::default(),
        })
    }

    /// The upstream of this name, or the default one.
    pub fn live(&self, name: Option<&str>) -> anyhow::Result<ModelServer> {
        ModelServer::live(self.config, &self.client, name)
    }

    /// The server that samples for that upstream's agents.
    pub fn for_rollouts(&self, upstream: Option<&str>) -> anyhow::Result<ModelServer> {
        match &self.config.rollouts.server {
            Some(own) => ModelServer::new(
                self.config,
                &self.client,
                &own.url,
                own.api_key_env.as_ref(),
                own.adapters.as_ref(),
            ),
            None => self.live(upstream),
        }
    }

    /// A model that is not the agent's, at the base URL that OpenAI's SDK would take.
    pub fn endpoint(
        &self,
        url: &Upstream,
        key_variable: Option<&String>,
        prices: Prices,
    ) -> anyhow::Result<ModelServer> {
        let mut server = ModelServer::new(self.config, &self.client, url, key_variable, None)?;
        server.is_base_url = true;
        server.prices = prices;
        Ok(server)
    }

    /// At least one reply to a chat request, and up to `count`. A server that lacks `n` gives one, and
    /// one that lacks `seed`, or says that it does not know a setting, is asked without it.
    pub async fn sample(
        &self,
        server: &ModelServer,
        mut request: Value,
        count: usize,
    ) -> anyhow::Result<Completion> {
        request["n"] = count.into();
        loop {
            let error = match self.ask(server, Protocol::Chat, &request).await? {
                Ok(completion) => return Ok(completion),
                Err(error) => error,
            };
            // The model failed, and an unknown score would hide that. Of several replies, any may be the one.
            if error.is_garbled_reply() {
                if request["n"] == 1 {
                    let replies = vec![Message::assistant(String::new(), Vec::new())];
                    return Ok(Completion { body: Vec::new(), replies, effort: Effort::default() });
                }
                request["n"] = 1.into();
                continue;
            }
            let LlmError::Refused {
                status: StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY,
                body,
                ..
            } = &error
            else {
                return Err(error.into());
            };
            let lacked = lacked_setting(&request, body);
            if lacked.and_then(|key| request.as_object_mut()?.remove(&key)).is_none() {
                anyhow::ensure!(request["n"] != 1, error);
                request["n"] = 1.into();
            }
        }
    }

    /// Sends a request as it is.
    pub async fn relay(
        &self,
        server: &ModelServer,
        protocol: Protocol,
        request: &Value,
    ) -> anyhow::Result<Completion> {
        Ok(self.ask(server, protocol, request).await??)
    }

    /// Sends one request in its turn, within the budget. The inner error is the server's.
    async fn ask(
        &self,
        server: &ModelServer,
        protocol: Protocol,
        request: &Value,
    ) -> Result<Result<Completion, LlmError>, Refusal> {
        let settings = &self.config.rollouts;
        let limits = ["max_completion_tokens", "max_tokens", "max_output_tokens"];
        let reply_tokens = limits.iter().find_map(|key| request[key].as_u64()).unwrap_or(USUAL_REPLY_TOKENS);
        let bill = Bill {
            spender: ROLLOUTS,
            allowance: Allowance { daily_tokens: settings.daily_tokens, daily_cost: settings.daily_cost },
            prices: server.prices,
            input_tokens: estimated_tokens(request),
            output_tokens: reply_tokens.saturating_mul(request["n"].as_u64().unwrap_or(1)),
        };
        let _same_model = match server.adapters.protocol {
            AdapterProtocol::Ollama => {
                Some(self.model_lock.acquire(request["model"].as_str().unwrap_or_default()).await)
            }
            _ => None,
        };
        let _in_flight = self.in_flight.acquire().await;
        let _permit = self.models.yield_if_upstream(&server.upstream).await;
        let send = async {
            let started = Instant::now();
            let body = retrying(|| server.call(protocol).json(request)).await?;
            let Reply { output, usage, complete, failed, .. } = Reply::parse(protocol, &body);
            let effort = Effort {
                replies: 1,
                seconds: started.elapsed().as_secs_f64(),
                input_tokens: usage.input_tokens.unwrap_or_else(|| estimated_tokens(request)),
                output_tokens: usage.output_tokens.unwrap_or_else(|| estimated_tokens(&output))
                    / output.len().max(1) as u64,
            };
            let completion =
                Some(Completion { body, replies: output, effort }).filter(|_| complete && !failed);
            Ok((completion.ok_or(LlmError::Unreadable), usage))
        };
        self.models.budget.pay(bill, send).await
    }
}

/// The field of a request that a server's complaint says it has no such thing as.
fn lacked_setting(request: &Value, complaint: &str) -> Option<String> {
    let lower = complaint.to_lowercase();
    let is_unknown = ["unknown", "unrecognized", "not permitted"].iter().any(|words| lower.contains(words));
    let is_named =
        |key: &str| complaint.split(|it: char| !it.is_alphanumeric() && it != '_').any(|it| it == key);
    let is_lacked = |key: &&String| match key.as_str() {
        "seed" => complaint.contains("seed"),
        "model" | "messages" | "tools" | "tool_choice" | "response_format" | "n" => false,
        key => is_unknown && is_named(key),
    };
    request.as_object()?.keys().find(is_lacked).cloned()
}

/// It lacks only the `model`.
pub fn chat_request<'a>(
    sampling: Map<String, Value>,
    messages: impl Iterator<Item = &'a Message>,
    tools: Vec<Value>,
) -> Value {
    // Chat completions have no mark for an error, and strict servers refuse a field that they do not know.
    let in_chat_form = |message: &Message| {
        let mut message = message.clone();
        message.other_fields.remove("is_error");
        json!(message)
    };
    let mut request = Value::Object(sampling);
    request["messages"] = messages.map(in_chat_form).collect();
    if !tools.is_empty() {
        request["tools"] = tools.into();
    }
    request
}
