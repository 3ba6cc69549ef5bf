//! The flags of `learn`, and its entry point.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::cycle::Cycle;
use super::display::{Display, Lines};
use super::spending;
use super::worker::Worker;
use crate::cli::client::Client;
use crate::cli::options::Place;
use crate::cli::python::{Python, PythonOptions};
use crate::cli::signals::until_stopped;
use crate::model::{MethodName, digest};

#[derive(Args)]
pub struct Learn {
    /// How the model is improved [default: train.method]
    #[arg(long, value_name = "NAME")]
    method: Option<MethodName>,
    /// Estimate its rollouts, tokens and cost, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    python: PythonOptions,
    #[command(flatten)]
    place: Place,
    /// For the worker that it starts, as in `-- --steps 100`
    #[arg(last = true, value_name = "WORKER FLAGS")]
    worker_flags: Vec<String>,
}

pub async fn run(options: &Learn) -> anyhow::Result<ExitCode> {
    let display = Lines::default();
    let folder = options.place.folder()?;
    if options.place.admin_url.is_none() && !folder.format().exists() {
        display.say(&format!(
            "nothing to learn: {} holds no outrigger data; pass --data-dir, or start with `outrigger serve` or \
             `outrigger import`",
            folder.path().display()
        ));
        return Ok(ExitCode::FAILURE);
    }
    let learn = async |client: &Client| {
        if options.dry_run {
            return spending::dry_run(client, options.method, &display).await.map(|()| ExitCode::SUCCESS);
        }
        let home = options.workers_home()?;
        let python = Python::new(&options.python, &home.join("logs"))?;
        let worker = Worker { python: &python, state: home.join("worker"), flags: &options.worker_flags };
        let is_promoted = Cycle::run(client, options.method, worker, &display).await?;
        Ok(if is_promoted { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    };
    // Stopped from within, so that a store that this command holds is still closed in order.
    Client::with(&options.place, async |client| until_stopped(learn(client)).await).await
}

impl Learn {
    /// Where the worker's log and its progress are kept.
    fn workers_home(&self) -> anyhow::Result<PathBuf> {
        Ok(match &self.place.admin_url {
            Some(url) => self.python.cache()?.join("learn").join(digest(url)),
            None => self.place.folder()?.path().into(),
        })
    }
}
