//! Whether each model server answers, and could serve what is trained for it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::adapters::{self, Loading};
use super::check::{Check, Health};
use crate::config::{AdapterProtocol, Config};
use crate::llm::{ModelCard, ModelServer, ModelServers};
use crate::model::*;
use crate::release;
use crate::store::Store;
use crate::train::CONFIG_FILE;

/// Of the bundled worker.
const USUAL_RANK: u16 = 16;
const RECENT_CALLS: usize = 200;
const MOST_TARGETS_TRIED: usize = 5;

pub(super) async fn checks(
    store: &Store,
    config: &Config,
    servers: &ModelServers<'_>,
    rank: Option<u16>,
) -> anyhow::Result<Vec<Check>> {
    let default = (config.upstream.is_some() || config.upstreams.is_empty()).then_some(None);
    let mut checks = Vec::new();
    for name in default.into_iter().chain(config.upstreams.keys().map(|name| Some(name.as_str()))) {
        let part = name.map_or("upstream".into(), |name| format!("upstream {name}"));
        let targets = recent_targets(store, name)?;
        let server = targets.first().map_or_else(|| servers.live(name), |it| servers.live_as_agent(it));
        let server_checks = ServerChecks { store, config, servers, upstream: name, targets, part };
        checks.extend(server_checks.run(server, rank).await?);
    }
    if config.rollouts.server.is_some() {
        let targets = recent_targets(store, None)?;
        let server_checks =
            ServerChecks { store, config, servers, upstream: None, targets, part: "rollouts.server".into() };
        checks.extend(server_checks.run(servers.for_rollouts(None), rank).await?);
    }
    Ok(checks)
}

fn recent_targets(store: &Store, upstream: Option<&str>) -> anyhow::Result<BTreeSet<Target>> {
    let calls = store.archive().latest::<Call>(RECENT_CALLS)?.into_iter().map(|call| call.setup);
    Ok(calls
        .filter(|setup| setup.upstream.as_deref() == upstream)
        .filter_map(|setup| setup.target())
        .collect())
}

type Finding = (&'static str, (Health, String));

struct ServerChecks<'a> {
    store: &'a Store,
    config: &'a Config,
    servers: &'a ModelServers<'a>,
    upstream: Option<&'a str>,
    /// Those of its latest calls.
    targets: BTreeSet<Target>,
    part: String,
}

impl ServerChecks<'_> {
    async fn run(
        &self,
        server: anyhow::Result<ModelServer>,
        rank: Option<u16>,
    ) -> anyhow::Result<Vec<Check>> {
        let listing = async {
            let server = server?;
            let cards = server.models().await.map_err(|error| {
                anyhow::anyhow!(
                    "{}: {:#}; check its URL, and that it runs",
                    server.upstream,
                    anyhow::Error::from(error)
                )
            })?;
            anyhow::Ok((server, cards))
        };
        let (server, cards) = match listing.await {
            Ok(listed) => listed,
            Err(error) => return Ok(vec![Health::Failed.of(&self.part, format!("{error:#}"))]),
        };
        let without_adapters = self.config.train.method.filter(|method| !method.trains_weights());
        let mut checks = vec![match cards.len() {
            // Some hosted services have no such list, and the agent's calls have shown the path to be right.
            0 if without_adapters.is_some() && !self.targets.is_empty() => {
                Health::Ok.of(&self.part, format!("{} answers", server.upstream))
            }
            0 => Health::Warning
                .of(&self.part, format!("{} lists no model; check its URL's path", server.upstream)),
            count => {
                Health::Ok.of(&self.part, format!("{} answers, and lists {count} models", server.upstream))
            }
        }];
        let mut newest = self.store.candidates()?;
        newest.retain(|it| it.is_adapter() && it.target.upstream.as_deref() == self.upstream);
        let newest = newest.pop();
        let model = newest
            .as_ref()
            .map(|it| &it.target.model)
            .or(self.targets.first().map(|it| &it.model))
            .or(cards.first().map(|it| &it.id));
        let findings = match (without_adapters, model) {
            (Some(method), _) => {
                self.with_rollouts((Health::Skipped, format!("the method `{method}` makes none"))).await
            }
            (None, None) => vec![(
                "adapters",
                (Health::Skipped, "no model is known until the agent has made a call".into()),
            )],
            (None, Some(model)) => {
                let rank = rank.or(newest.as_ref().and_then(|it| rank_of(self.store, it)));
                self.findings(&server, model, newest.as_ref(), rank.unwrap_or(USUAL_RANK)).await?
            }
        };
        checks.extend(
            findings
                .into_iter()
                .map(|(what, (health, note))| health.of(format!("{}: {what}", self.part), note)),
        );
        Ok(checks)
    }

    async fn findings(
        &self,
        server: &ModelServer,
        model: &str,
        newest: Option<&Checkpoint>,
        rank: u16,
    ) -> anyhow::Result<Vec<Finding>> {
        // The other checks would only mislead.
        if server.adapters.load_command.is_empty()
            && let Some(fault) = server.protocol_fault().await
        {
            return Ok(vec![("adapters", (Health::Failed, fault))]);
        }
        let method = self.config.train.method;
        let loading = adapters::loading(self.store.folder(), server, model, rank.into()).await?;
        if method.is_none() && matches!(loading, Loading::NoRoute(_)) {
            return Ok(self.with_rollouts(loading.finding(method)).await);
        }
        let base_weights = match server.models_with(model).await {
            Ok(cards) => self.base_weights(server, model, newest, &cards),
            Err(error) => (Health::Failed, error.to_string()),
        };
        let mut findings = vec![
            ("adapters", loading.finding(method)),
            ("base weights", base_weights),
            ("chat template", self.chat_template(server, model).await),
        ];
        let release = &self.config.release;
        let has_trial = release.shadow_calls > 0 || release.canary_sources > 0;
        findings.extend(adapters::room(server, has_trial).await.map(|it| ("room for adapters", it)));
        if server.adapters.protocol == AdapterProtocol::Sglang {
            let note = "SGLang ignores adapters on /v1/responses, so the base model answers those calls";
            findings.push(("protocols", (Health::Skipped, note.into())));
        }
        Ok(findings)
    }

    /// For a server that is to load no adapter.
    async fn with_rollouts(&self, of_adapters: (Health, String)) -> Vec<Finding> {
        let mut findings = vec![("adapters", of_adapters)];
        for target in self.targets.iter().take(MOST_TARGETS_TRIED) {
            findings.push(("rollouts", self.rollouts(target).await));
        }
        findings
    }

    fn base_weights(
        &self,
        server: &ModelServer,
        model: &str,
        newest: Option<&Checkpoint>,
        cards: &[ModelCard],
    ) -> (Health, String) {
        let Some(card) = cards.iter().find(|card| card.id == model) else {
            let note = format!("it does not list {model:?}, which the agent calls; serve it by that name");
            return (Health::Failed, note);
        };
        // A GGUF file is nothing that the worker could load.
        let root = card.root.as_deref().filter(|_| !server.adapters.protocol.takes_gguf());
        match newest {
            Some(it) => match release::check_base(self.store, server, it, cards) {
                Ok(()) => (Health::Ok, format!("they are those that {} was trained on", it.id)),
                Err(error) => (Health::Failed, format!("{}: {error}", it.id)),
            },
            None => weights_to_train(model, server.weights.get(model), root),
        }
    }

    async fn rollouts(&self, target: &Target) -> (Health, String) {
        let asking = async {
            let server = self.servers.for_sampling(target)?;
            self.servers.sample(&server, chat_with_a_tool(&target.model), 1).await?;
            anyhow::Ok(server.api.path)
        };
        match asking.await {
            Ok(path) => (Health::Ok, format!("{target} takes a tool, at {path}")),
            Err(error) => (Health::Failed, format!("a request to {target} with a tool fails: {error:#}")),
        }
    }

    async fn chat_template(&self, server: &ModelServer, model: &str) -> (Health, String) {
        let request = chat_with_a_tool(model);
        let rendered = server.rendered(request.clone()).await.ok().flatten();
        if let Err(error) = self.servers.sample(server, request, 1).await {
            let fix = match server.adapters.protocol {
                AdapterProtocol::Vllm => {
                    "vLLM needs --enable-auto-tool-choice, --tool-call-parser and a template with tools"
                }
                AdapterProtocol::Sglang => "SGLang needs --tool-call-parser and a template with tools",
                AdapterProtocol::Ollama => "the model's TEMPLATE must use .Tools",
                AdapterProtocol::LlamaCpp => "llama-server needs --jinja and a template with tools",
            };
            return (Health::Failed, format!("a chat with a tool fails: {error:#}; {fix}"));
        }
        let (health, note) = match rendered {
            None => (Health::Warning, "it takes tools, but does not show whether its prompts have them"),
            Some(text) if !text.contains("get_weather") => (
                Health::Failed,
                "it leaves the tools out of the prompt; give the server a template that has them",
            ),
            Some(_) if server.adapters.protocol == AdapterProtocol::Ollama => (
                Health::Ok,
                "it shows the model its tools, by Ollama's own template; the worker trains with the model's",
            ),
            Some(_) => (Health::Ok, "it shows the model its tools"),
        };
        (health, note.into())
    }
}

fn chat_with_a_tool(model: &str) -> Value {
    let parameters =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    json!({
        "model": model,
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Is it raining in Oslo?"}],
        "tools": [{"type": "function", "function": {"name": "get_weather", "description": "Forecast.", "parameters": parameters}}],
        "max_tokens": 16,
    })
}

fn rank_of(store: &Store, checkpoint: &Checkpoint) -> Option<u16> {
    let config = std::fs::read(store.folder().checkpoint(&checkpoint.id).join(CONFIG_FILE)).ok()?;
    serde_json::from_slice::<Value>(&config).ok()?["r"].as_u64()?.try_into().ok()
}

/// Whether transformers could take it for a model on Hugging Face, or a folder.
fn is_loadable(name: &str) -> bool {
    let is_word = |part: &str| {
        !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    let is_on_a_hub = name.split_once('/').is_some_and(|(owner, model)| is_word(owner) && is_word(model));
    (is_on_a_hub || name.starts_with(['/', '.'])) && !name.to_lowercase().ends_with("gguf")
}

/// `root` is what the server says it loaded.
fn weights_to_train(model: &str, mapped: Option<&String>, root: Option<&str>) -> (Health, String) {
    let weights = mapped.map_or(model, String::as_str);
    let fix = format!(
        "name the Hugging Face model or the folder that it was made from: [train.weights] {model:?} = {:?}",
        root.filter(|root| is_loadable(root)).unwrap_or("ORG/MODEL")
    );
    let is_served = |root: &str| release::short_name(root) == release::short_name(weights);
    match root {
        _ if !is_loadable(weights) && root != Some(weights) => {
            (Health::Failed, format!("the worker cannot load {weights:?}; {fix}"))
        }
        Some(root) if mapped.is_none() && !is_served(root) => (
            Health::Warning,
            format!("it serves {root:?}, and the worker will load {model:?}; if those differ, {fix}"),
        ),
        _ => (
            Health::Ok,
            format!("the worker will look for {weights}, which must be a causal model with a chat template"),
        ),
    }
}

pub struct Serving {
    pub checks: Vec<Check>,
    /// Whether a server has no route for adapters. None if they were not all tried.
    pub is_closed: Option<bool>,
}

/// What learning needs of the servers that will hold a target's checkpoints. `method` is the operator's.
pub async fn can_serve(
    store: &Store,
    config: &Config,
    servers: &ModelServers<'_>,
    target: &Target,
    method: Option<MethodName>,
) -> anyhow::Result<Serving> {
    let upstream = target.upstream.as_deref();
    let mut needed = vec![("upstream", servers.live_as_agent(target)?)];
    if config.rollouts.server.is_some() {
        needed.push(("rollouts.server", servers.for_rollouts(upstream)?));
    }
    let mut checks = Vec::new();
    let needs_adapters = method.is_none_or(MethodName::trains_weights);
    let mut is_closed = needs_adapters.then_some(false);
    for (part, server) in needed {
        if let Err(error) = server.models().await {
            let error = anyhow::Error::from(error);
            let note = format!("{}: {error:#}; check its URL, and that it runs", server.upstream);
            checks.push(Health::Failed.of(part, note));
            is_closed = None;
        } else if needs_adapters {
            let loading =
                adapters::loading(store.folder(), &server, &target.model, USUAL_RANK.into()).await?;
            is_closed = is_closed.map(|known| known || matches!(loading, Loading::NoRoute(_)));
            let (health, note) = loading.finding(method);
            checks.push(health.of(format!("{part}: adapters"), note));
        }
    }
    Ok(Serving { checks, is_closed })
}
