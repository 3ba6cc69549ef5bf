//! The command line. A command that needs the store is a client of the admin API.

mod args;
mod charts;
mod choices;
mod client;
mod data;
mod demo;
mod detail;
mod eval;
mod evidence;
mod gate;
mod import;
mod inbox;
mod learn;
mod list;
mod plugin;
mod prime_rl;
mod progress;
mod python;
mod release;
mod report;
mod review;
mod setup;
mod show;
mod status;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use args::{Arguments, Command, Lookup, Serve};
use clap::Parser;
use client::Client;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::api::{Cancellation, Cancelled};
use crate::app::Sidecar;
use crate::config::Config;
use crate::model::{Job, Run, RunState};
use crate::release::Act;
use crate::telemetry::Telemetry;

/// The exit status of any error. 1 is left for a gate, a replay or a test that says no.
const FAILED: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs the `outrigger` command with this process's arguments.
pub fn main() -> ExitCode {
    let command = Arguments::parse().command;
    allow_many_files();
    if std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
    let _telemetry =
        Telemetry::start(if matches!(command, Command::Serve(_)) { "warn,outrigger=info" } else { "error" });
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(execute(command));
        // A job in progress would otherwise hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        show::aside(&format!("error: {error:#}"));
        FAILED.into()
    })
}

/// Each stream takes two sockets and each segment a file, and the usual soft limit is 1,024.
fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(1 << 16).max(limit.current.unwrap_or(0));
    // Where it is refused, the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.current.and(Some(wanted)), ..limit });
}

async fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(options) => serve(options).await,
        Command::Demo(options) => return demo::run(&options).await,
        Command::Learn(options) => return learn::run(&options).await,
        Command::Report(options) => report::run(&options).await,
        Command::Init(options) => setup::init(&options),
        Command::Doctor(options) => return setup::doctor(&options).await,
        Command::Completions { shell } => setup::completions(shell),
        Command::Review(place) => inbox::review(&place).await,
        Command::Inbox(view) => inbox::list(&view).await,
        Command::Answer(options) => inbox::answer(options).await,
        Command::Gate(options) => return gate::run(&options),
        Command::Plugin(command) => return plugin::run(command).await,
        Command::Replay(options) => return plugin::replay(&options).await,
        Command::Label(options) => review::label(&options).await,
        Command::Rubric(command) => review::rubric(command).await,
        Command::Eval(options) => eval::run(&options).await,
        Command::Rollout(options) => return eval::rollout(&options).await,
        Command::Run { job, place, json, dry_run: true } => {
            let forecast = async |client: &Client| client.get(&format!("jobs/{job}/dry-run")).await;
            eval::forecast(&Client::with(&place, forecast).await?, json)
        }
        Command::Run { job, place, json, dry_run: false } => {
            Client::with(&place, async |client| run(client, job, json).await).await
        }
        Command::Cancel { job, place } => {
            let cancelled = Client::with(&place, async |client| cancel(client, job).await).await?;
            show::line(
                &cancelled.map_or("nothing to stop is running".into(), |it| format!("{it} is stopping")),
            )
        }
        Command::Import { file, agent, place } => {
            Client::with_created(&place, async |client| import::run(client, &file, &agent).await).await
        }
        Command::Export(options) => data::export(&options).await,
        Command::Collect(options) => prime_rl::collect(&options).await,
        Command::Feedback(options) => {
            Client::with(&options.place, async |client| data::feedback(client, &options).await).await
        }
        Command::Forget(options) => {
            Client::with(&options.view.place, async |client| data::forget(client, &options).await).await
        }
        Command::Backup { file, place } => {
            Client::with(&place, async |client| data::backup(client, &file).await).await
        }
        Command::Restore { file, place } => {
            Client::with_created(&place, async |client| data::restore(client, &file).await).await
        }
        Command::Promote(options) => release::promote(options).await,
        Command::Rollback(options) => release::act(Act::Rollback, options).await,
        Command::Pin(options) => release::pin(Act::Pin, options).await,
        Command::Unpin(options) => release::pin(Act::Unpin, options).await,
        Command::Approve(options) => release::act(Act::Approve, options).await,
        Command::Decline(options) => release::act(Act::Decline, options).await,
        Command::Explain { id, view } => release::explain(&id, &view).await,
        Command::Status(view) => {
            Client::with(&view.place, async |client| status::print(&client.get("status").await?, view.json))
                .await
        }
        Command::Episodes { lookup, filter } => list::episodes(&lookup, &filter).await,
        Command::Calls(lookup) => list::look_up(&list::CALLS, &lookup).await,
        Command::Rollouts(lookup) => list::look_up(&list::ROLLOUTS, &lookup).await,
        Command::Doubts(lookup) => list::look_up(&list::DOUBTS, &lookup).await,
        Command::Fits(lookup) => list::look_up(&list::FITS, &lookup).await,
        Command::Judges(lookup) => list::look_up(&list::JUDGES, &lookup).await,
        Command::Modes(lookup) => list::look_up(&list::MODES, &lookup).await,
        Command::Rubrics(lookup) => list::look_up(&list::RUBRICS, &lookup).await,
        Command::Worlds(lookup) => list::look_up(&list::WORLDS, &lookup).await,
        Command::Timeline(options) => charts::timeline(&options).await,
        Command::Tasks { lookup, histogram: true, .. } => charts::histogram(&lookup.view).await,
        Command::Tasks { lookup, refused, .. } => {
            list::look_up(if refused { &list::REFUSED_TASKS } else { &list::TASKS }, &lookup).await
        }
        Command::Batches(lookup) => list::look_up(&list::BATCHES, &lookup).await,
        Command::Steps { batch, view } => list::look_up(&list::STEPS, &Lookup { id: batch, view }).await,
        Command::Pilots(lookup) => list::look_up(&list::PILOTS, &lookup).await,
        Command::Diff { checkpoint, place } => release::diff(&checkpoint, &place).await,
        Command::Checkpoints(lookup) => list::look_up(&list::CHECKPOINTS, &lookup).await,
        Command::Verdicts { lookup: Lookup { id: Some(id), view }, task: Some(task) } => {
            charts::side_by_side(&id, &task, &view).await
        }
        Command::Verdicts { lookup, .. } => list::look_up(&list::VERDICTS, &lookup).await,
        Command::Releases(lookup) => list::look_up(&list::RELEASES, &lookup).await,
        Command::Hacks(lookup) => list::look_up(&list::HACKS, &lookup).await,
        Command::Versions(lookup) => list::look_up(&list::VERSIONS, &lookup).await,
        Command::Runs(lookup) => list::look_up(&list::RUNS, &lookup).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn serve(options: Serve) -> anyhow::Result<()> {
    let Serve { upstream, listen, admin_listen, place } = options;
    let stop = stop_signal()?;
    let mut file = place.config_over(Default::default())?;
    // So that `learn` and the jobs find the server once this sidecar has stopped.
    file.overrides.extend(upstream.as_ref().map(|url| ("OUTRIGGER__UPSTREAM".into(), url.to_string())));
    let config = Config {
        upstream: upstream.or(file.upstream),
        listen: listen.or(file.listen),
        admin_listen: admin_listen.or(file.admin_listen),
        ..file
    };
    let sidecar = Sidecar::start(config, place.folder()?).await?;
    tracing::info!("the agent's base URL is http://{}/v1", sidecar.proxy_address);
    tracing::info!("the admin API is at {}", sidecar.admin_url());
    tracing::info!("`outrigger review` gives a link to the review pages");
    stop.await;
    sidecar.shut_down().await
}

/// Listens from now on, and resolves at the first request to stop.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Drops the work at Ctrl-C, or when the terminal closes, which kills the processes that it started.
async fn until_stopped(work: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let stop = stop_signal()?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        outcome = work => return outcome,
        () = stop => {}
        _ = hangup.recv() => {}
    }
    Ok(INTERRUPTED.into())
}

async fn cancel(client: &Client, job: Option<Job>) -> anyhow::Result<Option<String>> {
    let answer: Cancelled = client.send(client.post("cancel").json(&Cancellation { job })).await?;
    Ok(answer.cancelled)
}

async fn run(client: &Client, job: Job, json: bool) -> anyhow::Result<()> {
    let name = job.to_string();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let run: Run = tokio::select! {
        run = progress::following(client, &name, client.run(job)) => run?,
        _ = interrupt.recv() => match cancel(client, Some(job)).await? {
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
