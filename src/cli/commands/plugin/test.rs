//! `plugin test`: on the author's cases, or on stored episodes.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;

use super::component::{Component, Named};
use crate::api::Page;
use crate::cli::client::Client;
use crate::cli::options::{Place, read_text};
use crate::cli::output::show;
use crate::mine::Tried;
use crate::model::Finding;

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    component: Named,
    /// A folder of .json and .wave cases [default: `cases` in the plugin's folder]
    #[arg(long, value_name = "DIR", conflicts_with = "stored")]
    cases: Option<PathBuf>,
    /// Mine the latest N stored episodes instead, and print the findings
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "100")]
    stored: Option<usize>,
    /// Print one line of JSON for each stored episode
    #[arg(long, requires = "stored")]
    json: bool,
    #[command(flatten)]
    place: Place,
}

pub async fn run(options: &Test) -> anyhow::Result<ExitCode> {
    let component = options.component.read()?;
    let failures = match options.stored {
        Some(count) => on_stored(component, count, options).await?,
        None => {
            on_cases(&component, options.cases.as_ref().unwrap_or(&options.component.plugin.join("cases")))
                .await?
        }
    };
    Ok(u8::from(failures > 0).into())
}

async fn on_cases(component: &Component, folder: &Path) -> anyhow::Result<usize> {
    let listing =
        std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        listing.with_context(|| format!("cannot read {}; pass --cases or --stored", folder.display()))?;
    let is =
        |file: &Path, kind| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(kind));
    files.retain(|file| is(file, "json") || is(file, "wave"));
    files.sort();
    ensure!(!files.is_empty(), "{} holds no .json or .wave case; add one", folder.display());

    let bench = component.bench()?;
    let mut failures = 0;
    for file in &files {
        let mut log = String::new();
        let outcome = match read_text(file) {
            Ok(text) if is(file, "json") => bench.json_case(&text, &mut log).await,
            Ok(text) => bench.wave_case(&text, &mut log).await,
            Err(error) => Err(error),
        };
        show::line(&format!("{}  {}", if outcome.is_ok() { "passed" } else { "FAILED" }, file.display()))?;
        show::indented(&log)?;
        if let Err(error) = outcome {
            failures += 1;
            show::indented(&format!("{error:#}"))?;
        }
    }
    show::line(&format!("{} of {} cases passed", files.len() - failures, files.len()))?;
    Ok(failures)
}

async fn on_stored(
    Component { name, bytes }: Component,
    count: usize,
    options: &Test,
) -> anyhow::Result<usize> {
    let path = format!("plugins/{name}/test?episodes={count}");
    let Page::<Tried> { items, .. } =
        Client::with(&options.place, async |client| client.send(client.post(&path).body(bytes)).await)
            .await?;
    let failures = items.iter().filter(|tried| tried.error.is_some()).count();
    if options.json {
        return items.iter().try_for_each(show::json).map(|()| failures);
    }
    for Tried { episode, external_id, findings, log, error } in &items {
        if findings.is_empty() && log.is_empty() && error.is_none() {
            continue;
        }
        show::line(format!("{episode} {}", external_id.as_deref().unwrap_or_default()).trim_end())?;
        for Finding { turn, kind, weight, quote, .. } in findings {
            show::indented(&format!("turn {turn}  {kind}  {weight:+}  {quote:?}"))?;
        }
        [log].into_iter().chain(error).try_for_each(|text| show::indented(text))?;
    }
    let findings: usize = items.iter().map(|tried| tried.findings.len()).sum();
    show::line(&format!(
        "{findings} findings in {} episodes, and {failures} failed calls; nothing was saved",
        items.len()
    ))?;
    Ok(failures)
}
