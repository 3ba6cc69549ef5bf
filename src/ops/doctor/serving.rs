//! Whether each model server answers, and could serve what is trained for it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Check, Health};
use crate::config::AdapterProtocol;
use crate::llm::{LlmError, ModelCard, ModelServer, ModelServers};
use crate::model::*;
use crate::release;
use crate::schedule::Runner;
use crate::store::Store;
use crate::train::{CONFIG_FILE, WEIGHTS_FILE};

/// Of the bundled worker.
const USUAL_RANK: u64 = 8;
const NO_TENSORS: &[u8] = b"\x08\0\0\0\0\0\0\0{}      ";
const RECENT_CALLS: usize = 200;
/// The probe's tool as the bundled worker writes it, up to the first space.
const WORKERS_FORM: &str = "get_weather(city:";

pub(super) async fn checks(runner: &Runner, rank: Option<u16>) -> anyhow::Result<Vec<Check>> {
    let (Runner { config, .. }, servers) = (runner, runner.servers()?);
    let default = (config.upstream.is_some() || config.upstreams.is_empty()).then_some(None);
    let mut checks = Vec::new();
    for name in default.into_iter().chain(config.upstreams.keys().map(|name| Some(name.as_str()))) {
        let part = name.map_or("upstream".into(), |name| format!("upstream {name}"));
        let exam = Exam { runner, servers: &servers, upstream: name, part };
        checks.extend(exam.run(servers.live(name), rank).await?);
    }
    if config.rollouts.server.is_some() {
        let exam = Exam { runner, servers: &servers, upstream: None, part: "rollouts.server".into() };
        checks.extend(exam.run(servers.for_rollouts(None), rank).await?);
    }
    Ok(checks)
}

struct Exam<'a> {
    runner: &'a Runner,
    servers: &'a ModelServers<'a>,
    upstream: Option<&'a str>,
    part: String,
}

impl Exam<'_> {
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
        let mut checks = vec![match cards.len() {
            0 => Health::Warning
                .of(&self.part, format!("{} lists no model; check its URL's path", server.upstream)),
            count => {
                Health::Ok.of(&self.part, format!("{} answers, and lists {count} models", server.upstream))
            }
        }];
        let mut newest = self.runner.store.candidates()?;
        newest.retain(|it| it.prompt.is_none() && it.target.upstream.as_deref() == self.upstream);
        let (newest, models) = (newest.pop(), self.agents_models()?);
        let model =
            newest.as_ref().map(|it| &it.target.model).or(models.first()).or(cards.first().map(|it| &it.id));
        let findings = match model {
            _ if self.runner.config.train.method == MethodName::Prompt => {
                vec![("adapters", (Health::Skipped, "the method `prompt` makes none".into()))]
            }
            None => vec![(
                "adapters",
                (Health::Skipped, "no model is known until the agent has made a call".into()),
            )],
            Some(model) => {
                let rank =
                    rank.map(u64::from).or(newest.as_ref().and_then(|it| rank_of(&self.runner.store, it)));
                vec![
                    ("adapters", self.adapters(&server, model, rank.unwrap_or(USUAL_RANK)).await?),
                    ("base weights", self.base_weights(&server, model, newest.as_ref(), &cards)),
                    ("chat template", self.chat_template(&server, model).await),
                ]
            }
        };
        checks.extend(
            findings
                .into_iter()
                .map(|(what, (health, note))| health.of(format!("{}: {what}", self.part), note)),
        );
        Ok(checks)
    }

    fn agents_models(&self) -> anyhow::Result<BTreeSet<String>> {
        let calls =
            self.runner.store.archive().latest::<Call>(RECENT_CALLS)?.into_iter().map(|call| call.setup);
        Ok(calls
            .filter(|setup| setup.upstream.as_deref() == self.upstream)
            .filter_map(|setup| setup.model)
            .collect())
    }

    /// Loads an adapter with no weights, where checkpoints are kept, and takes it out again.
    async fn adapters(
        &self,
        server: &ModelServer,
        model: &str,
        rank: u64,
    ) -> anyhow::Result<(Health, String)> {
        if !server.adapters.load_command.is_empty() {
            return Ok((
                Health::Skipped,
                "adapters.load_command loads them, and is not run for a test".into(),
            ));
        }
        let (id, data) = (CheckpointId::fresh(), &self.runner.folder);
        let config = json!({
            "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": model,
            "r": rank, "lora_alpha": 2 * rank, "target_modules": ["q_proj"], "bias": "none",
        });
        let folder = data.checkpoint(&id);
        data.replace(&folder.join(CONFIG_FILE), config.to_string().as_bytes())?;
        data.replace(&folder.join(WEIGHTS_FILE), NO_TENSORS)?;
        let seen_at = server.adapters.folder.as_ref().map_or(folder.clone(), |it| it.join(id.as_ref()));
        let loaded = server.load_adapter(&id, &seen_at).await;
        let unloaded = if loaded.is_ok() { server.unload_adapter(&id).await } else { Ok(()) };
        std::fs::remove_dir_all(folder)?;
        Ok(match (loaded, unloaded) {
            (Ok(()), Ok(())) => (Health::Ok, format!("it loads and unloads an adapter of rank {rank}")),
            (Ok(()), Err(error)) => {
                (Health::Warning, format!("it took {id} and does not unload it: {error}"))
            }
            (Err(error), _) => refusal(error, rank, server.adapters.protocol),
        })
    }

    fn base_weights(
        &self,
        server: &ModelServer,
        model: &str,
        newest: Option<&Checkpoint>,
        cards: &[ModelCard],
    ) -> (Health, String) {
        let root =
            cards.iter().find(|card| card.id == model).map(|card| card.root.as_deref().unwrap_or(model));
        match (newest, root) {
            (Some(it), _) => match release::check_base(&self.runner.store, server, it, cards) {
                Ok(()) => (Health::Ok, format!("they are those that {} was trained on", it.id)),
                Err(error) => (Health::Failed, format!("{}: {error}", it.id)),
            },
            (None, Some(root)) if root == model => {
                (Health::Ok, format!("the worker will train {model}, which it serves"))
            }
            (None, Some(root)) => (
                Health::Warning,
                format!("it serves {root:?} as {model:?}; the worker must find those weights by that name"),
            ),
            (None, None) => (
                Health::Failed,
                format!("it does not list {model:?}, which the agent calls; serve it by that name"),
            ),
        }
    }

    async fn chat_template(&self, server: &ModelServer, model: &str) -> (Health, String) {
        let parameters =
            json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
        let mut request = json!({
            "model": model,
            "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Is it raining in Oslo?"}],
            "tools": [{"type": "function", "function": {"name": "get_weather", "description": "Forecast.", "parameters": parameters}}],
        });
        let rendered = server.rendered(request.clone()).await.ok().flatten();
        request["max_tokens"] = 16.into();
        if let Err(error) = self.servers.sample(server, request, 1).await {
            let fix = "vLLM needs --enable-auto-tool-choice, --tool-call-parser and a template with tools";
            return (Health::Failed, format!("a chat with a tool fails: {error:#}; {fix}"));
        }
        let (health, note) = match rendered {
            None => (
                Health::Warning,
                "it takes tools, but does not show its prompts, so they cannot be compared with the worker's",
            ),
            Some(text) if text.contains(WORKERS_FORM) => {
                (Health::Ok, "it writes tools as the bundled worker does")
            }
            Some(text) if text.contains("get_weather") => (
                Health::Warning,
                "it writes tools in another form than the bundled worker trains on, so less of a gain may carry over; \
                 the gates measure on this server, and `export --as verifiers` trains in its form",
            ),
            Some(_) => (
                Health::Failed,
                "it leaves the tools out of the prompt; give the server a template that has them",
            ),
        };
        (health, note.into())
    }
}

fn rank_of(store: &Store, checkpoint: &Checkpoint) -> Option<u64> {
    let config = std::fs::read(store.folder().checkpoint(&checkpoint.id).join(CONFIG_FILE)).ok()?;
    serde_json::from_slice::<Value>(&config).ok()?["r"].as_u64()
}

/// Servers give these faults no codes of their own, so it goes by their words.
fn refusal(error: LlmError, rank: u64, protocol: AdapterProtocol) -> (Health, String) {
    let flags = match protocol {
        AdapterProtocol::Vllm => "start vLLM with --enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=True",
        AdapterProtocol::Sglang => {
            "start SGLang with --enable-lora, --max-lora-rank and --lora-target-modules all"
        }
    };
    let LlmError::Refused { body, .. } = &error else { return (Health::Failed, format!("{error}; {flags}")) };
    let says = |words: &[&str]| words.iter().any(|word| body.to_lowercase().contains(word));
    let fix = if says(&["rank"]) {
        format!("start the server with --max-lora-rank {rank} or more")
    } else if says(&["no adapter found", "no such file", "does not exist"]) {
        "share the data folder's `checkpoints` with the server, and say where in adapters.folder".into()
    } else if says(&["tensors"]) {
        return (
            Health::Ok,
            format!("it reads an adapter of rank {rank}, and refuses only its want of weights"),
        );
    } else {
        format!("{flags}; for a closed model, set train.method = \"prompt\"")
    };
    (Health::Failed, format!("{error}; {fix}"))
}
