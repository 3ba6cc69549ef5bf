//! Tries the models, the trainer, the plugins and the exporter.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check::{Check, Health};
use super::serving;
use crate::config::{Config, Model};
use crate::llm::{Allowance, Caller, Prompt};
use crate::model::*;
use crate::plugin::Plugins;
use crate::store::Store;
use crate::telemetry::{self, BackdatedTrace};
use crate::train::{self, Leases};

const EMBEDDER_ROLE: &str = "embedder";

#[derive(Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Checkup {
    /// The LoRA rank that the model server must take [default: the newest checkpoint's, or the worker's 16]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub rank: Option<u16>,
}

pub async fn doctor(
    store: &Store,
    config: &Config,
    plugins: &Plugins,
    leases: &Leases,
    webhook_fault: Option<&str>,
    checkup: &Checkup,
) -> anyhow::Result<Vec<Check>> {
    let mut checks = serving::checks(store, config, &plugins.model_servers()?, checkup.rank).await?;
    for (name, model) in &config.models {
        checks.push(model_check(plugins, name, model).await?);
    }
    if plugins.models.with_role(JUDGE_ROLE).is_empty() {
        checks.push(
            Health::Skipped.of("judges", "none is set; add a table under [models] with roles = [\"judge\"]"),
        );
    }
    checks.push(trainer(store, leases)?);
    checks.extend(plugin_checks(plugins)?);
    checks.push(exporter().await);
    checks.extend(webhook_fault.map(|fault| Health::Failed.of("webhook", fault)));
    Ok(checks)
}

async fn model_check(plugins: &Plugins, name: &str, model: &Model) -> anyhow::Result<Check> {
    let is_judge = model.roles.contains(JUDGE_ROLE);
    let part = format!("{} {name}", if is_judge { "judge" } else { "model" });
    let models = &plugins.models;
    let allowance = Allowance { daily_tokens: u64::MAX, daily_cost: None };
    // New each time, so that no cached reply stands in for the model.
    let text = format!("This is test {}. Say yes.", uuid::Uuid::new_v4().simple());
    let caller = &Caller { plugin: "doctor", allowance, about: &[] };
    let outcome = if model.roles.contains(EMBEDDER_ROLE) {
        models.embed(caller, model, &[text]).await.map(drop)
    } else {
        let system = "Answer in one word.".into();
        let prompt =
            Prompt { system, prompt: text, schema: None, max_tokens: 256, temperature: 0.0, draw: 0 };
        models.complete(caller, model, &prompt).await.map(drop)
    };
    let is_qualified = plugins.session(None)?.qualified_judges()?.iter().any(|judge| judge.name == name);
    Ok(match outcome {
        Err(error) => Health::Failed.of(part, format!("{error}; check [models.{name}]")),
        Ok(()) if is_judge && !is_qualified => {
            Health::Warning.of(part, "it answers, but has not qualified; `outrigger run qualify` measures it")
        }
        Ok(()) => Health::Ok.of(part, if is_judge { "it answers, and has qualified" } else { "it answers" }),
    })
}

fn trainer(store: &Store, leases: &Leases) -> anyhow::Result<Check> {
    let fix = "`outrigger learn` starts one, as does `python -m outrigger_trainer.train --admin-url URL`";
    let is_needed = train::untrained_batches(store)?.iter().any(|it| it.lacks_worker);
    Ok(match leases.recent_worker() {
        Some(worker) => Health::Ok.of("trainer", format!("the worker {worker:?} is asking for batches")),
        None if is_needed => {
            Health::Failed.of("trainer", format!("a batch waits, and no worker asks for it; {fix}"))
        }
        None => Health::Warning.of("trainer", format!("no worker has asked for a batch lately; {fix}")),
    })
}

fn plugin_checks(plugins: &Plugins) -> anyhow::Result<Vec<Check>> {
    let session = plugins.session(None)?;
    let mut checks = Vec::new();
    let mut sound = 0;
    for plugin in plugins.list()?.into_iter().filter(|it| it.enabled) {
        let trouble = plugin.trouble.or_else(|| plugins.compile_fault(&plugin.hash));
        sound += usize::from(trouble.is_none());
        checks
            .extend(trouble.map(|trouble| {
                Health::Failed.of(format!("plugin {}", plugin.name), format!("it {trouble}"))
            }));
    }
    checks.extend(session.config_fault().map(|fault| Health::Failed.of("plugins", fault)));
    checks.push(Health::Ok.of("plugins", format!("{sound} compile, and are in service")));
    Ok(checks)
}

async fn exporter() -> Check {
    let mut trace = BackdatedTrace::new(uuid::Uuid::new_v4().simple().to_string());
    let now = chrono::Utc::now();
    trace.add("doctor", None, "doctor".into(), now, now);
    let (health, note) = match (trace.export().await, telemetry::export_fault()) {
        (_, Some(fault)) => (Health::Failed, fault.clone()),
        (Ok(Some(id)), _) => (Health::Ok, format!("the collector took the trace {id}")),
        (Ok(None), _) => (Health::Skipped, "none is set; set OTEL_EXPORTER_OTLP_ENDPOINT for traces".into()),
        (Err(error), _) => (Health::Failed, format!("{error:#}; check OTEL_EXPORTER_OTLP_ENDPOINT")),
    };
    health.of("exporter", note)
}
