//! `outrigger demo`: one pass through the loop, with an example agent and a real model.
//!
//! The sidecar here is the ordinary one, and knows the example only by its traffic and its
//! standing rule. The example's own count of its successes is printed, and goes nowhere else.

mod child;
mod outcome;
mod python;
mod report;
mod timeline;

use std::ffi::OsStr;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use child::Child;
use outcome::{Crowd, Outcome};
use python::Python;
use serde_json::{Value, json};
use timeline::{Stage, Timeline};
use tokio::signal::unix::{SignalKind, signal};

use super::args::{Demo, cache_folder};
use super::{Client, show, stop_signal};
use crate::app::{Owner, Sidecar};
use crate::config::Config;
use crate::model::{Job, Run, RunState};
use crate::ops::Status;
use crate::store::DataFolder;
use crate::telemetry::Tally;

const CONFIG: &str = include_str!("outrigger.toml");
const STORE_PATIENCE: Duration = Duration::from_mins(1);
const INTERRUPTED: u8 = 130;
const POLL_EVERY: Duration = Duration::from_millis(500);

pub async fn run(options: Demo) -> anyhow::Result<ExitCode> {
    let (stop, mut hangup) = (stop_signal()?, signal(SignalKind::hangup())?);
    // Dropping the demo kills its children.
    tokio::select! {
        outcome = demo(&options) => return outcome.map(|()| ExitCode::SUCCESS),
        () = stop => {}
        _ = hangup.recv() => {}
    }
    Ok(INTERRUPTED.into())
}

async fn demo(options: &Demo) -> anyhow::Result<()> {
    let cache =
        cache_folder(options.cache_dir.clone()).context("there is no cache folder; pass --cache-dir")?;
    let folder = data_folder(options, &cache)?;
    let python = Python::prepare(&options.python, &cache, &folder.path().join("logs")).await?;
    python.download(&options.model).await?;

    let started = Instant::now();
    let timeline = Timeline::new(options);
    timeline.say(&format!(
        "Starting {}. This run's data goes to {}",
        options.model,
        folder.path().display()
    ))?;
    timeline.begin(Stage::Start);
    let mut model_server = python
        .spawn("model-server", ["outrigger_trainer.serve", "--model", &options.model, "--port", "0"])?;
    let upstream = model_server.next_event().await?.unwrap_or_default();
    let upstream = upstream["url"].as_str().context("the model server gave no address")?;
    let config_path = folder.path().join("outrigger.toml");
    let rules = python::example_rules();
    let method = options.method;
    folder.replace(
        &config_path,
        format!("upstream = {upstream:?}\ntrain.method = \"{method}\"\n{CONFIG}\n{rules}").as_bytes(),
    )?;
    let config = Config::load(Some(&config_path))?;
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
            "\nSee what it learnt, and why, at {}\nPress Enter to end.",
            sidecar.admin_url()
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

async fn owner_of(sidecar: &Sidecar) -> anyhow::Result<Owner> {
    let opening = async {
        loop {
            match sidecar.owner() {
                Some(owner) => return owner,
                None => tokio::time::sleep(POLL_EVERY / 10).await,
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

        self.job(Job::Mine).await?;
        timeline.say(&report::failures(client).await?)?;
        self.job(Job::Draft).await?;
        timeline.say(&report::rubrics(client).await?)?;
        if self.options.lookups {
            self.job(Job::Simulate).await?;
        }
        self.job(Job::Synthesize).await?;
        timeline.begin(Stage::Calibrate);
        self.job(Job::Calibrate).await?;
        let curated = self.job(Job::Curate).await?;
        let batches = client.get::<Status>("status").await?.batches;
        anyhow::ensure!(
            batches > 0,
            "there is too little to train on ({}); try more --customers or another --model",
            curated.note
        );
        timeline.say(&report::batch(client).await?)?;

        self.train().await?;
        timeline.begin(Stage::Gate);
        self.job(Job::Gate).await?;
        timeline.say(&report::verdict(client).await?)?;
        let promoted = !client.get::<Status>("status").await?.live.is_empty();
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
        let arguments = [python::EXAMPLE, "--wordings", wordings]
            .into_iter()
            .chain(lookups)
            .chain(flags.iter().map(String::as_str));
        let arguments = arguments.map(OsStr::new).chain(["--db".as_ref(), database.as_os_str()]);
        let mut events = self.follow(stage, self.python.spawn(&name, arguments)?).await?;
        let counts = serde_json::from_value(events.pop().unwrap_or_default());
        let outcome = Outcome { crowd, counts: counts.context("the example gave no result")? };
        self.timeline.say(&format!("\n{stage}: {}", report::customers(outcome)))?;
        Ok(outcome)
    }

    async fn train(&self) -> anyhow::Result<()> {
        let Demo { seed, steps, shuffle_rewards, .. } = self.options;
        let admin_url = format!("--admin-url={}", self.sidecar.admin_url());
        let mut arguments =
            vec!["outrigger_trainer.train".into(), admin_url, "--once".into(), format!("--seed={seed}")];
        arguments.push(format!("--state-dir={}", self.folder.path().join("worker").display()));
        arguments.extend(steps.map(|steps| format!("--steps={steps}")));
        arguments.extend(shuffle_rewards.then(|| "--shuffle-rewards".into()));
        let events = self.follow(Stage::Train, self.python.spawn("trainer", arguments)?).await?;
        self.timeline.say(&report::training(&events))
    }

    /// Shows a child's progress until it ends, and gives all that it reported.
    async fn follow(&self, stage: Stage, mut child: Child) -> anyhow::Result<Vec<Value>> {
        self.timeline.begin(stage);
        let mut events = Vec::new();
        let collect = |event: Value| {
            if let Ok(tally) = serde_json::from_value(event.clone()) {
                self.timeline.advance(tally);
            }
            events.push(event);
        };
        child.finish(collect).await?;
        Ok(events)
    }

    async fn job(&self, job: Job) -> anyhow::Result<Run> {
        let mut running = std::pin::pin!(self.client.run(job));
        let run = loop {
            match tokio::time::timeout(POLL_EVERY, &mut running).await {
                Ok(run) => break run?,
                Err(_) => self
                    .client
                    .get::<Option<Tally>>("progress")
                    .await?
                    .into_iter()
                    .for_each(|tally| self.timeline.advance(tally)),
            }
        };
        anyhow::ensure!(run.state == RunState::Done, "{job} failed: {}", run.note);
        self.timeline.say(&format!("\n{job}: {}", run.note))?;
        Ok(run)
    }
}
