//! `outrigger run` and `outrigger cancel`.

use tokio::signal::unix::{SignalKind, signal};

use crate::api::{Cancellation, Cancelled};
use crate::cli::client::Client;
use crate::cli::options::Place;
use crate::cli::output::{forecast, progress, show};
use crate::model::{Job, Run, RunState};

pub async fn run(client: &Client, job: Job, json: bool) -> anyhow::Result<()> {
    let name = job.to_string();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let run: Run = tokio::select! {
        run = progress::following(client, &name, client.run(job)) => run?,
        _ = interrupt.recv() => match request_cancellation(client, Some(job)).await? {
            Some(_) => anyhow::bail!("{job} was stopped; the next run resumes it"),
            None => anyhow::bail!("{job} has not begun, and stays in the queue"),
        },
    };
    if json {
        show::json(&run)?;
    }
    anyhow::ensure!(run.state == RunState::Done, "{job} failed: {}", run.note);
    if json { Ok(()) } else { show::line(&format!("{job}: {}", run.note)) }
}

pub async fn dry_run(job: Job, place: &Place, json: bool) -> anyhow::Result<()> {
    let estimate = async |client: &Client| client.get(&format!("jobs/{job}/dry-run")).await;
    forecast::print(&Client::with(place, estimate).await?, json)
}

pub async fn cancel(job: Option<Job>, place: &Place) -> anyhow::Result<()> {
    match Client::with(place, async |client| request_cancellation(client, job).await).await? {
        Some(name) => show::line(&format!("{name} is stopping")),
        None => show::line("nothing to stop is running"),
    }
}

/// Gives the name of what is stopping.
async fn request_cancellation(client: &Client, job: Option<Job>) -> anyhow::Result<Option<String>> {
    let answer: Cancelled = client.send(client.post("cancel").json(&Cancellation { job })).await?;
    Ok(answer.cancelled)
}
