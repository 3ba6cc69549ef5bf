//! The command line. A command that needs the store is a client of the admin API.

mod args;
mod client;
mod data;
mod demo;
mod eval;
mod evidence;
mod gate;
mod import;
mod list;
mod plugin;
mod prime_rl;
mod release;
mod review;
mod show;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use args::{Arguments, Command, Serve};
use clap::Parser;
use client::Client;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::app::Sidecar;
use crate::config::Config;
use crate::model::{Job, Run, RunState};
use crate::release::Act;
use crate::telemetry::Telemetry;

/// The exit status of any error. 1 is left for a gate, a replay or a test that says no.
const FAILED: u8 = 2;

/// Runs the `outrigger` command with this process's arguments.
pub fn main() -> ExitCode {
    let command = Arguments::parse().command;
    allow_many_files();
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
        eprintln!("error: {}", show::printable(&format!("{error:#}")));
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
        Command::Demo(options) => return demo::run(options).await,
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
            Client::with(&view.place, async |client| show::status(&client.get("status").await?, view.json))
                .await
        }
        Command::Episodes(view) => list::print(&list::EPISODES, &view).await,
        Command::Reviews(view) => list::print(&list::REVIEWS, &view).await,
        Command::Fits(view) => list::print(&list::FITS, &view).await,
        Command::Judges(view) => list::print(&list::JUDGES, &view).await,
        Command::Modes(view) => list::print(&list::MODES, &view).await,
        Command::Rubrics(view) => list::print(&list::RUBRICS, &view).await,
        Command::Worlds(view) => list::print(&list::WORLDS, &view).await,
        Command::Tasks { view, refused } => {
            list::print(if refused { &list::REFUSED_TASKS } else { &list::TASKS }, &view).await
        }
        Command::Batches(view) => list::print(&list::BATCHES, &view).await,
        Command::Steps(view) => list::print(&list::STEPS, &view).await,
        Command::Pilots(view) => list::print(&list::PILOTS, &view).await,
        Command::Diff { checkpoint, place } => release::diff(&checkpoint, &place).await,
        Command::Checkpoints(view) => list::print(&list::CHECKPOINTS, &view).await,
        Command::Verdicts(view) => list::print(&list::VERDICTS, &view).await,
        Command::Releases(view) => list::print(&list::RELEASES, &view).await,
        Command::Hacks(view) => list::print(&list::HACKS, &view).await,
        Command::Versions(view) => list::print(&list::VERSIONS, &view).await,
        Command::Runs(view) => list::print(&list::RUNS, &view).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn serve(options: Serve) -> anyhow::Result<()> {
    let Serve { upstream, listen, admin_listen, place } = options;
    let stop = stop_signal()?;
    let file = Config::load(place.config.as_deref())?;
    let config = Config {
        upstream: upstream.or(file.upstream),
        listen: listen.or(file.listen),
        admin_listen: admin_listen.or(file.admin_listen),
        ..file
    };
    let sidecar = Sidecar::start(config, place.folder()?).await?;
    tracing::info!("the agent's base URL is http://{}/v1", sidecar.proxy_address);
    tracing::info!("the admin API is at {}", sidecar.admin_url());
    stop.await;
    sidecar.shut_down().await
}

/// Listens from now on, and resolves at the first request to stop.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

async fn run(client: &Client, job: Job, json: bool) -> anyhow::Result<()> {
    let run: Run = client.run(job).await?;
    if json {
        show::json(&run)?;
    }
    anyhow::ensure!(run.state == RunState::Done, "{job} failed: {}", run.note);
    if json { Ok(()) } else { show::line(&format!("{job}: {}", run.note)) }
}
