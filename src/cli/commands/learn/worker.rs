//! Gets a batch trained: by a worker that is running already, or else by one that is started for it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::display::{Display, POLL_EVERY, Stage};
use crate::api::Readiness;
use crate::cli::client::Client;
use crate::cli::python::{Packages, Python};
use crate::model::{BatchId, MethodName, Target, TrainingStep};
use crate::stats;
use crate::status::Queue;
use crate::telemetry::Tally;
use crate::train::Training;

/// There is one cycle at a time, so by this one name each takes over the lease of an interrupted one.
const OWN_NAME: &str = "outrigger learn";
/// How long a worker that asked for a batch lately has to take this one. As a rule it asks every 10 s.
const TAKING_PATIENCE: Duration = Duration::from_secs(30);
const POINTS_OF_CURVE: usize = 6;

pub struct Worker<'a> {
    pub python: &'a Python,
    /// Where it keeps its progress.
    pub state: PathBuf,
    pub flags: &'a [String],
}

/// The one that our worker would be given, or else one that another has.
pub(super) fn next_batch(queue: Queue) -> Option<Training> {
    queue.batches.into_iter().min_by_key(|it| (it.worker.as_deref() != Some(OWN_NAME), holder(it).is_some()))
}

/// Another worker, whose lease keeps ours out.
fn holder(training: &Training) -> Option<&str> {
    training.worker.as_deref().filter(|name| *name != OWN_NAME && training.leased_until.is_some())
}

/// Another worker that is asking for batches, and has failed on none.
fn running_worker(queue: &Queue) -> Option<&str> {
    let has_failed = |name: &str| queue.batches.iter().flat_map(|it| &it.failure).any(|it| it.worker == name);
    queue.worker.as_deref().filter(|name| *name != OWN_NAME && !has_failed(name))
}

impl Worker<'_> {
    /// Installs and downloads what ours needs, unless another is running.
    pub(super) async fn prepare(
        &self,
        queue: &Queue,
        target: &Target,
        needs: Readiness,
    ) -> anyhow::Result<()> {
        let is_any_held = queue.batches.iter().any(|it| holder(it).is_some());
        if needs.method == MethodName::Examples || running_worker(queue).is_some() || is_any_held {
            return Ok(());
        }
        let Some(weights) = needs.weights else { return self.python.install(Packages::WithoutTorch).await };
        self.python.install(Packages::All).await?;
        self.python.download(&weights).await.with_context(|| {
            format!(
                "cannot get the weights of {0:?}. If they have another name on Hugging Face, or are in a folder, \
                 add `{0:?} = \"org/model\"` under [train.weights]; a closed model needs `--method examples`",
                target.model
            )
        })?;
        if let Some(teacher) = &needs.teacher {
            self.python.download(teacher).await.context("cannot get the weights of train.teacher")?;
        }
        Ok(())
    }

    /// Returns once the batch no longer waits.
    pub(super) async fn train(
        &self,
        client: &Client,
        batch: &Training,
        display: &impl Display,
    ) -> anyhow::Result<()> {
        display.begin(Stage::Train);
        while !follow_other(client, batch, display).await? {
            if self.run_own(client, batch, display).await? {
                break;
            }
        }
        display.finish(client, Stage::Train, &summary(client, &batch.batch).await).await
    }

    /// False if the batch still waits, as it does when another worker was the first to take it.
    async fn run_own(
        &self,
        client: &Client,
        batch: &Training,
        display: &impl Display,
    ) -> anyhow::Result<bool> {
        self.python.install(if batch.needs_weights { Packages::All } else { Packages::WithoutTorch }).await?;
        let mut arguments =
            Vec::from(["outrigger_trainer.train", "--once", "--worker", OWN_NAME].map(OsString::from));
        arguments.extend([
            "--admin-url".into(),
            client.url().into(),
            "--state-dir".into(),
            self.state.clone().into(),
        ]);
        arguments.extend(self.flags.iter().map(OsString::from));
        let mut child = self.python.spawn_with_token("trainer", arguments, client.token())?;
        display.say(&format!(
            "A worker is training on {}. Its log is {}",
            batch.batch,
            child.log().display()
        ));
        let mut tally = None;
        let mut has_registered = false;
        let outcome = loop {
            match tokio::time::timeout(POLL_EVERY, child.next_event()).await {
                Ok(Ok(Some(event))) => {
                    has_registered |= event.get("checkpoint").is_some();
                    tally = serde_json::from_value(event).ok().or(tally);
                }
                Ok(outcome) => break outcome,
                Err(_) => {}
            }
            display.advance(tally);
        };
        let after = client.get::<Queue>("cycle/queue").await.map(|queue| waiting(queue, &batch.batch));
        let Err(error) = outcome else {
            anyhow::ensure!(has_registered, "the worker gave no checkpoint; read {}", child.log().display());
            return Ok(after?.is_none());
        };
        match after {
            Ok(Some(after)) if holder(&after).is_some() => return Ok(false),
            Ok(None) if is_trained(client, &batch.batch).await => return Ok(true),
            // It was killed, or had no time to say why.
            Ok(Some(after)) if new_failure(batch, &after).is_none() => {
                let report = json!({"worker": OWN_NAME, "message": format!("{error:#}")});
                let request = client.post(&format!("batches/{}/failure", batch.batch)).json(&report);
                // It is refused if the worker never took the batch, and then there is no lease to end.
                let _ = client.send::<Value>(request).await;
            }
            _ => {}
        }
        Err(error.context(format!("{} was not trained", batch.batch)))
    }
}

/// True once the batch no longer waits, and false if no other worker will train it.
async fn follow_other(client: &Client, batch: &Training, display: &impl Display) -> anyhow::Result<bool> {
    let id = &batch.batch;
    let mut deadline = Instant::now() + TAKING_PATIENCE;
    let mut is_followed = false;
    loop {
        let queue: Queue = client.get("cycle/queue").await?;
        if queue.batches.iter().any(|it| holder(it).is_some() && !it.lacks_worker) {
            deadline = Instant::now() + TAKING_PATIENCE;
        }
        let may_be_taken = running_worker(&queue).is_some() && Instant::now() < deadline;
        let Some(now) = waiting(queue, id) else { return Ok(true) };
        if let Some((worker, message)) = new_failure(batch, &now) {
            bail!("the worker {worker:?} failed on {id}: {message}");
        }
        match (holder(&now), now.leased_until) {
            (Some(worker), Some(until)) if now.lacks_worker => bail!(
                "the worker {worker:?} has gone silent on {id}; start it again, or run `outrigger learn` after {}, \
                 when its lease ends",
                until.format("%T UTC")
            ),
            (Some(worker), _) if !is_followed => {
                display.say(&format!("The worker {worker:?} is training on {id}"));
                is_followed = true;
            }
            (Some(_), _) => {}
            (None, _) if is_followed => {
                bail!("the worker has gone silent on {id}; `outrigger learn` now starts one of its own")
            }
            (None, _) if may_be_taken => {}
            (None, _) => return Ok(false),
        }
        display.advance(now.last_step.map(|it| Tally { done: it.step.into(), total: it.total.into() }));
        tokio::time::sleep(POLL_EVERY).await;
    }
}

fn waiting(queue: Queue, id: &BatchId) -> Option<Training> {
    queue.batches.into_iter().find(|it| it.batch == *id)
}

/// Of a batch that no longer waits. The only other way for that is to be withdrawn.
async fn is_trained(client: &Client, id: &BatchId) -> bool {
    client.get::<Value>(&format!("batches/{id}")).await.is_ok()
}

/// The worker and its message.
fn new_failure<'a>(before: &Training, after: &'a Training) -> Option<(&'a str, &'a str)> {
    let known_at = before.failure.as_ref().map(|it| it.at);
    after.failure.as_ref().filter(|it| Some(it.at) != known_at).map(|it| (&it.worker[..], &it.message[..]))
}

async fn summary(client: &Client, id: &BatchId) -> String {
    let mut rewards = Vec::new();
    let collect = |step: TrainingStep| {
        rewards.push(step.report.reward);
        Ok(())
    };
    if client.for_each(&format!("batches/{id}/steps"), collect).await.is_err() {
        return format!("{id} was withdrawn");
    }
    let steps = rewards.len();
    let rewards = Vec::from_iter(rewards.into_iter().flatten());
    let means = rewards.chunks(rewards.len().div_ceil(POINTS_OF_CURVE).max(1)).filter_map(stats::mean);
    match Vec::from_iter(means.map(|mean| format!("{mean:.2}"))).as_slice() {
        _ if steps == 0 => format!("{id} is trained"),
        [] => format!("{steps} steps on {id}"),
        curve => format!("{steps} steps on {id}; mean reward {}", curve.join(" > ")),
    }
}
