//! The commands for getting started: `init` and `doctor`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use console::style;

use crate::api::Page;
use crate::cli::client::Client;
use crate::cli::options::View;
use crate::cli::output::{progress, show};
use crate::config::{Config, Upstream};
use crate::status::{Check, Checkup, Health};
use crate::store::DataFolder;

const CONFIG: &str = include_str!("init.toml");
const USUAL_UPSTREAM: &str = "http://127.0.0.1:8000";

#[derive(Args)]
pub struct Init {
    /// It must not exist yet
    #[arg(default_value = "outrigger.toml")]
    file: PathBuf,
    /// The model server that the agent calls today
    #[arg(long, value_name = "URL", default_value = USUAL_UPSTREAM)]
    upstream: Upstream,
}

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    checkup: Checkup,
    #[command(flatten)]
    view: View,
}

pub fn init(Init { file, upstream }: &Init) -> anyhow::Result<()> {
    let text = CONFIG.replacen(
        &format!("{USUAL_UPSTREAM:?}"),
        &toml::Value::from(upstream.to_string()).to_string(),
        1,
    );
    std::fs::File::create_new(file)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot create {}; name another file", file.display()))?;
    let file = file.display();
    show::line(&format!("wrote {file}. Read it, and then:"))?;
    show::indented(&format!("outrigger doctor --config {file}\noutrigger serve --config {file}"))?;
    show::line("When the agent's traffic has come through, `outrigger learn` takes it to a verdict.")
}

pub async fn doctor(Doctor { checkup, view }: &Doctor) -> anyhow::Result<ExitCode> {
    let examine = async |client: &Client| {
        let _spinner = progress::spinner("trying each part");
        client.send::<Page<Check>>(client.post("doctor").json(checkup)).await
    };
    let Page { items, .. } = if view.place.admin_url.is_some() || view.place.folder()?.format().exists() {
        Client::with(&view.place, examine).await?
    } else {
        // Beside the data folder to be, so that the model server sees as much of it.
        let beside = view.place.folder()?.path().with_file_name("");
        let scratch =
            tempfile::tempdir_in(&beside).with_context(|| format!("cannot write in {}", beside.display()))?;
        Client::on_folder(
            &DataFolder::new(scratch.path())?,
            || Config::load(view.place.config.as_deref()),
            examine,
        )
        .await?
    };
    for check in &items {
        let (word, colour) = match check.health {
            Health::Ok => ("ok", console::Color::Green),
            Health::Skipped => ("skipped", console::Color::Cyan),
            Health::Warning => ("warning", console::Color::Yellow),
            Health::Failed => ("FAILED", console::Color::Red),
        };
        let text = format!("{}: {}", check.part, check.note).replace('\n', " ");
        if view.json {
            show::json(check)
        } else {
            show::labelled(style(format!("{word:<9}")).fg(colour), &text)
        }?;
    }
    Ok(if items.iter().any(|check| check.health == Health::Failed) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
