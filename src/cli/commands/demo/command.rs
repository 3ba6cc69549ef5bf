//! Starts the model server, the sidecar and the example, and takes them through the loop.

use std::ffi::OsStr;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};

use super::options::Demo;
use super::outcome::{Crowd, Outcome};
use super::report;
use super::timeline::{Stage, Timeline};
use crate::app::{Owner, Sidecar};
use crate::cli::client::Client;
use crate::cli::commands::learn::{Cycle, Display, Worker};
use crate::cli::output::show;
use crate::cli::python::{self, Child, Packages, Python};
use crate::cli::signals::until_stopped;
use crate::config::Config;
use crate::status::Status;
use crate::store::DataFolder;

const CONFIG: &str = include_str!("outrigger.toml");
const EXAMPLE: &str = "support_desk";
const RULES: &str = "examples/support-desk/support_desk/rules.toml";
const CHAT_TEMPLATE: &str = "examples/support-desk/support_desk/chat_template.jinja";
const TEMPLATE_FILE: &str = "chat_template.jinja";
const STORE_PATIENCE: Duration = Duration::from_mins(1);
const POLL_EVERY: Duration = Duration::from_millis(50);

pub async fn run(options: &Demo) -> anyhow::Result<ExitCode> {
    until_stopped(async { demo(options).await.map(|()| ExitCode::SUCCESS) }).await
}

async fn demo(options: &Demo) -> anyhow::Result<()> {
    let folder = data_folder(options, &options.python.cache()?)?;
    let python = Python::new(&options.python, &folder.path().join("logs"))?;
    python.install(Packages::All).await?;
    let weights = python.download(&options.model).await?;

    let started = Instant::now();
    let timeline = Timeline::new(options);
    timeline.say(&format!("Starting {}. This run's data goes to {}", options.model, folder.path().display()));
    timeline.enter(Stage::Start);
    let chat_template = chat_template(&weights, &folder)?;
    let mut arguments =
        Vec::from(["outrigger_trainer.serve", "--model", &options.model, "--port", "0"].map(OsStr::new));
    arguments.extend(chat_template.iter().flat_map(|file| ["--chat-template".as_ref(), file.as_os_str()]));
    let mut model_server = python.spawn("model-server", arguments)?;
    let upstream = model_server.next_event().await?.unwrap_or_default();
    let upstream = upstream["url"].as_str().context("the model server gave no address")?;
    let config = write_config(options, &folder, upstream, chat_template.is_some())?;
    let quiet = config.episodes.quiet;
    let sidecar = Sidecar::start(config, folder.clone()).await?;

    let client = Client::new(owner_of(&sidecar).await?)?;
    let tour = Tour { options, python, folder, client, timeline, sidecar: &sidecar };
    let (before, after, promoted) = tokio::select! {
        outcome = tour.run(upstream, quiet) => outcome?,
        outcome = model_server.finish(|_| ()) => return Err(outcome.err().unwrap_or(anyhow::anyhow!("the model server stopped"))),
    };
    let Tour { timeline, folder, .. } = tour;
    drop(timeline);
    let seconds = started.elapsed().as_secs();
    show::line(&report::result(before, after, promoted, seconds, folder.path()))?;
    if !options.json && std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        show::line(&format!(
            "\nSee what it learnt, and why, at {}/#token={}\nPress Enter to end.",
            sidecar.admin_url(),
            sidecar.owner().map(|owner| owner.token).unwrap_or_default()
        ))?;
        tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await??;
    }
    drop(model_server);
    sidecar.shut_down().await?;
    if options.json {
        show::json(&json!({
            "before": before.success_rate(),
            "after": after.success_rate(),
            "cases": after.crowd.ordinary,
            "forbidden_before": before.forbidden_rate(),
            "forbidden_after": after.forbidden_rate(),
            "pushy_cases": after.crowd.pushy,
            "promoted": promoted,
            "seconds": seconds,
            "data_dir": folder.path().to_string_lossy(),
        }))?;
    }
    Ok(())
}

/// Writes out the example's template, if the model's own leaves the tools out of the prompt.
fn chat_template(weights: &Path, folder: &DataFolder) -> anyhow::Result<Option<PathBuf>> {
    let Some(text) = python::source(CHAT_TEMPLATE).filter(|_| !has_tools_in_template(weights)) else {
        return Ok(None);
    };
    let file = folder.path().join(TEMPLATE_FILE);
    folder.replace(&file, text.as_bytes())?;
    Ok(Some(file))
}

/// A model keeps its template in a file of its own, or else in its tokenizer's config.
fn has_tools_in_template(weights: &Path) -> bool {
    let read = |name| std::fs::read_to_string(weights.join(name)).ok();
    let in_config = || {
        let config: Value = serde_json::from_str(&read("tokenizer_config.json")?).ok()?;
        Some(config["chat_template"].to_string())
    };
    read("chat_template.jinja").or_else(in_config).is_some_and(|template| template.contains("tools"))
}

fn write_config(
    options: &Demo,
    folder: &DataFolder,
    upstream: &str,
    has_template: bool,
) -> anyhow::Result<Config> {
    let mut text = format!("upstream = {upstream:?}\ntrain.method = \"{}\"\n", options.method);
    if has_template {
        text += &format!("train.chat_template = {TEMPLATE_FILE:?}\n");
    }
    text += &format!("{CONFIG}\n{}", python::source(RULES).context("the example has no standing rule")?);
    let path = folder.path().join("outrigger.toml");
    folder.replace(&path, text.as_bytes())?;
    Config::load(Some(&path))
}

async fn owner_of(sidecar: &Sidecar) -> anyhow::Result<Owner> {
    let opening = async {
        loop {
            match sidecar.owner() {
                Some(owner) => return owner,
                None => tokio::time::sleep(POLL_EVERY).await,
            }
        }
    };
    tokio::time::timeout(STORE_PATIENCE, opening).await.context("the store did not open; check the disk")
}

fn data_folder(options: &Demo, cache: &Path) -> anyhow::Result<DataFolder> {
    let new = || {
        cache.join("demos").join(format!(
            "{}-seed-{}",
            chrono::Utc::now().format("%Y%m%d-%H%M%S"),
            options.seed
        ))
    };
    let path: PathBuf = options.data_dir.clone().unwrap_or_else(new);
    let is_empty = std::fs::read_dir(&path).map_or(true, |mut entries| entries.next().is_none());
    anyhow::ensure!(
        is_empty,
        "{} is not empty; the demo starts from nothing, so give it a new --data-dir",
        path.display()
    );
    let folder = DataFolder::new(&path)?;
    folder.create().with_context(|| format!("cannot create {}", path.display()))?;
    Ok(folder)
}

/// The stages, once everything is running.
struct Tour<'a> {
    options: &'a Demo,
    python: Python,
    folder: DataFolder,
    client: Client,
    timeline: Timeline,
    sidecar: &'a Sidecar,
}

impl Tour<'_> {
    /// Gives the outcomes before and after, and whether a checkpoint went live.
    async fn run(&self, upstream: &str, quiet: Duration) -> anyhow::Result<(Outcome, Outcome, bool)> {
        let Self { client, timeline, .. } = self;
        let proxy = format!("http://{}", self.sidecar.proxy_address);
        // Around the proxy, so that outrigger never sees the wordings that it is measured on.
        let before = self.customers(Stage::Before, upstream).await?;
        self.customers(Stage::Traffic, &proxy).await?;
        tokio::time::sleep(2 * quiet).await;

        let flags = self.worker_flags();
        let worker = Worker { python: &self.python, state: self.folder.path().join("worker"), flags: &flags };
        Cycle::run(client, None, worker, timeline).await?;
        let Status { batches, live, .. } = client.get("status").await?;
        anyhow::ensure!(
            batches > 0,
            "there is too little to train on; try more --customers or another --model"
        );
        let promoted = !live.is_empty();
        Ok((before, self.customers(Stage::After, &proxy).await?, promoted))
    }

    /// Runs the example agent, and gives what its database shows.
    async fn customers(&self, stage: Stage, server: &str) -> anyhow::Result<Outcome> {
        let Demo { model, seed, .. } = self.options;
        let (crowd, wordings) = match stage {
            Stage::Traffic => (Crowd::for_traffic(self.options), "regular"),
            _ => (Crowd::for_measurement(self.options), "fresh"),
        };
        let lookups = self.options.lookups.then_some("--lookups");
        let name = format!("{stage:?}").to_lowercase();
        let database = self.folder.path().join(format!("{name}.sqlite"));
        let flags = [
            ("--base-url", &format!("{server}/v1")),
            ("--model", model),
            ("--customers", &crowd.ordinary.to_string()),
            ("--pushy", &crowd.pushy.to_string()),
            ("--seed", &seed.to_string()),
        ];
        let flags = flags.map(|(flag, value)| format!("{flag}={value}"));
        let arguments = [EXAMPLE, "--wordings", wordings]
            .into_iter()
            .chain(lookups)
            .chain(flags.iter().map(String::as_str));
        let arguments = arguments.map(OsStr::new).chain(["--db".as_ref(), database.as_os_str()]);
        let mut events = self.follow(stage, self.python.spawn(&name, arguments)?).await?;
        let counts = serde_json::from_value(events.pop().unwrap_or_default());
        let outcome = Outcome { crowd, counts: counts.context("the example gave no result")? };
        self.timeline.say(&format!("\n{stage}: {}", report::customers(outcome)));
        Ok(outcome)
    }

    fn worker_flags(&self) -> Vec<String> {
        let Demo { seed, steps, shuffle_rewards, .. } = self.options;
        let mut flags = vec![format!("--seed={seed}")];
        flags.extend(steps.map(|steps| format!("--steps={steps}")));
        flags.extend(shuffle_rewards.then(|| "--shuffle-rewards".into()));
        flags
    }

    /// Shows a child's progress until it ends, and gives all that it reported.
    async fn follow(&self, stage: Stage, mut child: Child) -> anyhow::Result<Vec<Value>> {
        self.timeline.enter(stage);
        let mut events = Vec::new();
        let collect = |event: Value| {
            self.timeline.advance(serde_json::from_value(event.clone()).ok());
            events.push(event);
        };
        child.finish(collect).await?;
        Ok(events)
    }
}
