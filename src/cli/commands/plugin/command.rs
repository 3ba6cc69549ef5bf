//! The subcommands of `plugin`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use reqwest::Method;

use super::component::{self, Component};
use super::project::Language;
use super::{build, new, test};
use crate::cli::client::{Client, segment};
use crate::cli::commands::list;
use crate::cli::options::{Place, View};
use crate::cli::output::show;
use crate::model::Added;
use crate::plugin::Logged;

#[derive(Subcommand)]
pub enum Command {
    /// Start a plugin from a working miner
    New {
        /// A new or empty folder. The plugin is named after it
        folder: PathBuf,
        #[arg(long, ignore_case = true)]
        lang: Language,
    },
    /// Build a plugin's folder into a component
    Build { folder: PathBuf },
    /// Run a plugin's cases, or mine stored episodes with it and save nothing; exits with 1 if any fails
    Test(test::Test),
    /// Show a component's hash, exports and imports, and the config that grants them
    Inspect {
        #[command(flatten)]
        component: component::Named,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Copy a component into the data folder, and use it from the next run on
    Add {
        #[command(flatten)]
        component: component::Named,
        #[command(flatten)]
        place: Place,
    },
    /// List the plugins, in the order in which they apply
    List(View),
    /// Stop using a plugin that was added. The next `mine` drops its findings
    Remove {
        name: String,
        #[command(flatten)]
        place: Place,
    },
    /// Show what plugins logged in a run, and their errors
    Log {
        /// A run's id, from `outrigger runs`
        run: String,
        #[command(flatten)]
        view: View,
    },
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::New { folder, lang } => new::create(&folder, lang),
        Command::Build { folder } => build::build(&folder),
        Command::Test(options) => return test::run(&options).await,
        Command::Inspect { component, json } => component.read()?.inspect(json),
        Command::Add { component, place } => add(component.read()?, &place).await,
        Command::List(view) => list::plugins(&view).await,
        Command::Remove { name, place } => {
            let path = format!("plugins/{}", segment(&name));
            Client::with(&place, async |client| {
                client.send::<Added>(client.request(Method::DELETE, &path)).await
            })
            .await?;
            show::line(&format!("removed {name}"))
        }
        Command::Log { run, view } => {
            Client::with(&view.place, async |client| {
                let path = format!("runs/{}/log", client.id_segment("run", &run).await?);
                client.for_each(&path, |it| print_log(&it, view.json)).await
            })
            .await
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn add(Component { name, bytes }: Component, place: &Place) -> anyhow::Result<()> {
    let put = async |client: &Client| {
        client.send(client.request(Method::PUT, &format!("plugins/{name}")).body(bytes)).await
    };
    let Added { plugin, exports, .. } = Client::with_created(place, put).await?;
    show::line(&format!(
        "added {name}, which exports {}, with SHA-256 {}",
        show::joined(exports),
        plugin.hash
    ))
}

fn print_log(logged: &Logged, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return show::json(logged);
    }
    let Logged { plugin, export, subject, log, error } = logged;
    show::line(&format!("{plugin} {export} {subject}"))?;
    show::indented(log)?;
    error.iter().try_for_each(|error| show::indented(&format!("it {error}")))
}
