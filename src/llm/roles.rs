//! The models that plugins ask by role. Each request is cached, limited, paid for and retried here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tracing::Instrument;

use super::budget::{Allowance, Bill, Budget};
use super::http::{self, Backoff, LlmError};
use super::own_model::{described, may_use_own_model};
use super::protocol::{self, Exchange, Prompt};
use super::schema::Schema;
use super::{Refusal, Throttle};
use crate::config::{Config, Model, ModelProtocol, Upstream};
use crate::model::{Cached, JUDGE_ROLE, OWN_MODEL, OwnModel, digest, estimated_tokens};
use crate::store::{Store, StoreError};
use crate::sync::lock;

/// At temperature 0, a reply that did not fit would only come again.
const RETRY_TEMPERATURE: f64 = 0.5;
const LEAST_REASONING_TOKENS: u32 = 500;
const WRITER_ROLE: &str = "writer";
const TOKEN_LIMITS: [&str; 2] = ["max_completion_tokens", "max_tokens"];

/// The plugin that pays for a request, and the ids of all that it may quote.
pub struct Caller<'a> {
    pub plugin: &'a str,
    pub allowance: Allowance,
    pub about: &'a [String],
}

pub struct Models {
    pub(super) store: Store,
    config: Arc<Config>,
    /// The agent's own, while it is measured as a judge.
    on_trial: Mutex<Option<OwnModel>>,
    upstreams: Vec<(String, u16)>,
    throttle: Arc<Throttle>,
    pub(super) budget: Budget,
    in_flight: Semaphore,
    timeout: Duration,
    client: OnceCell<reqwest::Client>,
    /// The digests of the models whose reasoning has used up a limit.
    known_to_reason: Mutex<BTreeSet<String>>,
}

pub struct Trial<'a>(&'a Mutex<Option<OwnModel>>);

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        *lock(self.0) = None;
    }
}

impl Models {
    pub fn new(config: &Arc<Config>, store: Store, throttle: Arc<Throttle>) -> Self {
        let upstreams = config.upstream.iter().chain(config.upstreams.values().map(|table| &table.url));
        let for_all = Allowance { daily_tokens: config.llm.daily_tokens, daily_cost: config.llm.daily_cost };
        Self {
            budget: Budget::new(store.clone(), for_all),
            store,
            config: config.clone(),
            on_trial: Mutex::default(),
            upstreams: upstreams.map(Upstream::host_and_port).collect(),
            throttle,
            in_flight: Semaphore::new(config.llm.concurrency.get().min(Semaphore::MAX_PERMITS)),
            timeout: config.llm.timeout,
            client: OnceCell::new(),
            known_to_reason: Mutex::default(),
        }
    }

    /// In the order of their names.
    pub fn with_role(&self, role: &str) -> Vec<(String, Model)> {
        let set = self.config.models.iter().filter(|(_, model)| model.roles.contains(role));
        let own = self.own_model(role).map(|model| (OWN_MODEL.to_owned(), model));
        set.map(|(name, model)| (name.clone(), model.clone())).chain(own).collect()
    }

    /// It is a judge, and no writer, until the result is dropped.
    pub fn try_as_judge(&self, own: OwnModel) -> Trial<'_> {
        *lock(&self.on_trial) = Some(own);
        Trial(&self.on_trial)
    }

    /// A store that cannot be read fails the job by itself.
    fn own_model(&self, role: &str) -> Option<Model> {
        let is_its_role = may_use_own_model(&self.config) && [JUDGE_ROLE, WRITER_ROLE].contains(&role);
        let on_trial = is_its_role.then(|| lock(&self.on_trial).clone().filter(|_| role == JUDGE_ROLE))?;
        described(&self.config, &on_trial.or_else(|| self.store.get(OWN_MODEL).ok()?)?)
    }

    pub async fn complete(
        &self,
        caller: &Caller<'_>,
        model: &Model,
        prompt: &Prompt,
    ) -> Result<String, Refusal> {
        if prompt.max_tokens == 0 || !(0.0..=2.0).contains(&prompt.temperature) {
            return Err(Refusal::BadRequest("give max-tokens above 0, and a temperature from 0 to 2".into()));
        }
        let key = digest(&(model.identity(), prompt));
        if let Some(cached) = self.store.get::<Cached>(&key)? {
            return Ok(cached.reply);
        }
        let schema = prompt.schema.as_deref().map(Schema::new).transpose().map_err(Refusal::BadRequest)?;
        let reply = self.ask(caller, model, &Exchange::Complete(prompt, schema.as_ref())).await?.concat();
        self.keep(caller, key, &reply)?;
        Ok(reply)
    }

    pub async fn embed(
        &self,
        caller: &Caller<'_>,
        model: &Model,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>, Refusal> {
        if model.protocol == ModelProtocol::Anthropic {
            return Err(Refusal::Unavailable(
                "Anthropic's protocol has no embeddings; give the role to another model".into(),
            ));
        }
        let key = |text: &String| digest(&(model.identity(), "embed", text));
        let mut known = BTreeMap::new();
        for text in texts {
            known.insert(text, self.store.get::<Cached>(key(text))?.map(|cached| cached.reply));
        }
        let missing: Vec<_> =
            known.iter().filter(|(_, reply)| reply.is_none()).map(|(text, _)| *text).collect();
        if !missing.is_empty() {
            for (text, reply) in
                missing.iter().zip(self.ask(caller, model, &Exchange::Embed(&missing)).await?)
            {
                self.keep(caller, key(text), &reply)?;
                known.insert(text, Some(reply));
            }
        }
        let embedding = |text| serde_json::from_str(known[text].as_ref()?).ok();
        let embeddings: Option<_> = texts.iter().map(embedding).collect();
        embeddings.ok_or_else(|| Refusal::Unavailable("a cached embedding is damaged".into()))
    }

    /// Hold the result during a request.
    pub(super) async fn yield_if_upstream(&self, server: &Upstream) -> Option<SemaphorePermit<'_>> {
        let is_upstream = self.upstreams.contains(&server.host_and_port());
        if is_upstream { self.throttle.yield_to_live_calls().await } else { None }
    }

    fn keep(&self, caller: &Caller, key: String, reply: &str) -> Result<(), StoreError> {
        self.store.put(&Cached {
            key,
            reply: reply.into(),
            about: caller.about.into(),
            at: chrono::Utc::now(),
        })
    }

    async fn ask(
        &self,
        caller: &Caller<'_>,
        model: &Model,
        exchange: &Exchange<'_>,
    ) -> Result<Vec<String>, Refusal> {
        let outage = |error: anyhow::Error| Refusal::Outage(format!("{}: {error:#}", model.model));
        let key = http::api_key(model.api_key_env.as_ref()).map_err(outage)?;
        let client = self.client.get_or_try_init(|| std::future::ready(http::client(self.timeout))).await;
        let client = client.map_err(|error| outage(error.into()))?;
        // It is held between tries, so that a server that asks for a pause gets one.
        let _in_flight = self.in_flight.acquire().await;
        let mut body = exchange.body(model);
        let mut reasoning_tokens = if self.reasons(model) { model.reasoning_tokens } else { 0 };
        let mut is_taken_to_reason = reasoning_tokens > 0;
        let mut backoff = Backoff::default();
        loop {
            let sent = with_room_to_reason(&body, model, reasoning_tokens);
            let request = exchange.request(client, model, key.as_deref(), &sent);
            let span = tracing::info_span!(
                "ask model",
                outrigger.plugin = caller.plugin,
                outrigger.model = model.model
            );
            let error = match self.pay_for(caller, model, exchange, request, &sent).instrument(span).await? {
                Ok(replies) => return Ok(replies),
                Err(error) => error,
            };
            if error.complaint().is_some_and(|complaint| protocol::adapt(&mut body, complaint)) {
                continue;
            }
            if matches!(error, LlmError::OnlyReasoned) && !is_taken_to_reason {
                lock(&self.known_to_reason).insert(digest(&model.identity()));
                (reasoning_tokens, is_taken_to_reason) = (model.reasoning_tokens, true);
                continue;
            }
            // The server's context may be shorter than the config says.
            if reasoning_tokens > 0 && error.complaint().is_some_and(|complaint| complaint.contains("tokens"))
            {
                reasoning_tokens =
                    Some(reasoning_tokens / 4).filter(|it| *it >= LEAST_REASONING_TOKENS).unwrap_or(0);
                continue;
            }
            if let (LlmError::Misfit(_), Some(temperature)) = (&error, body.get_mut("temperature")) {
                *temperature = temperature.as_f64().unwrap_or_default().max(RETRY_TEMPERATURE).into();
            }
            if let Err(error) = backoff.wait(error).await {
                let refusal = if error.would_recur() { Refusal::Unavailable } else { Refusal::Outage };
                let message = format!("{}: {:#}", model.model, anyhow::Error::from(error));
                // A server's complaint may quote the key, and a plugin must not see it.
                let keys = key.iter().filter(|key| !key.is_empty());
                return Err(refusal(keys.fold(message, |message, key| message.replace(key, "[key]"))));
            }
        }
    }

    fn reasons(&self, model: &Model) -> bool {
        model.reasoning_effort.as_ref().is_some_and(|effort| effort != "none")
            || model.extra_body.get("thinking").is_some_and(|thinking| thinking["type"] != "disabled")
            || lock(&self.known_to_reason).contains(&digest(&model.identity()))
    }

    /// Sends one request. The outer error is ours, and the inner one is the model's.
    async fn pay_for(
        &self,
        caller: &Caller<'_>,
        model: &Model,
        exchange: &Exchange<'_>,
        request: reqwest::RequestBuilder,
        body: &Value,
    ) -> Result<Result<Vec<String>, LlmError>, Refusal> {
        let _permit = self.yield_if_upstream(&model.url).await;
        let bill = Bill {
            spender: caller.plugin,
            allowance: caller.allowance,
            prices: model.prices(),
            input_tokens: estimated_tokens(body),
            output_tokens: TOKEN_LIMITS.iter().find_map(|key| body[key].as_u64()).unwrap_or_default(),
        };
        self.budget.pay(bill, async { Ok(exchange.read(model, &http::send(request).await?)) }).await
    }
}

/// A plugin's limit is for the answer, and providers count the reasoning in it.
fn with_room_to_reason(body: &Value, model: &Model, reasoning_tokens: u32) -> Value {
    let room = u64::from(model.context_tokens).saturating_sub(estimated_tokens(body));
    let mut body = body.clone();
    for key in TOKEN_LIMITS {
        if let Some(limit) = body[key].as_u64() {
            body[key] = (limit + u64::from(reasoning_tokens)).min(room).max(limit).into();
        }
    }
    body
}
