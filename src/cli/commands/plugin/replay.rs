//! `outrigger replay`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::Value;

use super::component::Component;
use crate::cli::client::Client;
use crate::cli::options::View;
use crate::cli::output::show;
use crate::plugin::Replayed;

#[derive(Args)]
pub struct Replay {
    /// A run's id, from `outrigger runs`
    run: String,
    /// Show what another build would have changed: a plugin's folder, or a .wasm file
    #[arg(long, value_name = "PATH")]
    plugin: Option<PathBuf>,
    /// The plugin that it stands in for [default: the one of its own name]
    #[arg(long, requires = "plugin")]
    name: Option<String>,
    #[command(flatten)]
    view: View,
}

pub async fn replay(Replay { run, plugin, name, view }: &Replay) -> anyhow::Result<ExitCode> {
    let build = plugin.as_ref().map(|path| Component::read(path, name.clone())).transpose()?;
    let replay = async |client: &Client| {
        let request = client.post(&format!("runs/{}/replay", client.id_segment("run", run).await?));
        client
            .send(
                build
                    .into_iter()
                    .fold(request, |request, it| request.query(&[("plugin", it.name)]).body(it.bytes)),
            )
            .await
    };
    let replayed: Replayed = Client::with(&view.place, replay).await?;
    if view.json { show::json(&replayed) } else { print(&replayed) }?;
    Ok(u8::from(replayed.different > 0).into())
}

fn print(Replayed { calls, different, differences }: &Replayed) -> anyhow::Result<()> {
    for difference in differences {
        show::line(&format!("{} {} {}", difference.plugin, difference.export, difference.subject))?;
        let [before, after] = [&difference.before, &difference.after].map(items);
        for (sign, these, others) in [('-', before, after), ('+', after, before)] {
            these
                .iter()
                .filter(|it| !others.contains(it))
                .try_for_each(|it| show::indented(&format!("{sign} {it}")))?;
        }
    }
    let listed = if differences.len() < *different {
        format!("; the first {} are shown", differences.len())
    } else {
        String::new()
    };
    show::line(&format!("{calls} calls replayed, {different} different{listed}"))
}

fn items(result: &Value) -> &[Value] {
    result.as_array().map_or(std::slice::from_ref(result), Vec::as_slice)
}
