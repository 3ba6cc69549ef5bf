//! The commands by which a person labels episodes and rules on rubrics.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Subcommand, ValueEnum};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::client::Client;
use crate::cli::options::{Place, read_text};
use crate::cli::output::show;
use crate::model::{Count, Criterion, CriterionTest, Rubric, RubricState};

#[derive(Args)]
pub struct Label {
    /// An episode's id, or its name in `x-outrigger-episode` or in a log
    episode: String,
    #[arg(ignore_case = true)]
    ending: Ending,
    /// The agent whose episode it is
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Ending {
    Good,
    Failed,
    /// Take the label away
    None,
}

#[derive(Subcommand)]
pub enum RubricCommand {
    /// Print a rubric in the form that `edit` reads, with how each criterion fared
    Show(Chosen),
    /// Show what a version changes from another
    Diff {
        /// The other version's id
        from: String,
        #[command(flatten)]
        chosen: Chosen,
    },
    /// Make a new, approved version from a file that `show` printed
    Edit {
        #[command(flatten)]
        chosen: Chosen,
        file: PathBuf,
    },
    /// Use this version, whatever is drafted later
    Approve(Chosen),
    /// Retire this version. If it is in use, its failure mode has no rubric and gets no draft until one is approved
    Retire(Chosen),
}

#[derive(Args)]
pub struct Chosen {
    /// A rubric's id, from `outrigger rubrics`
    rubric: String,
    #[command(flatten)]
    place: Place,
}

#[derive(serde::Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RubricFile {
    criteria: Vec<Criterion>,
}

pub async fn label(Label { episode, ending, agent, place }: &Label) -> anyhow::Result<()> {
    let failed = (*ending != Ending::None).then_some(*ending == Ending::Failed);
    let post = async |client: &Client| {
        let episode = match agent {
            Some(_) => episode.clone(),
            None => client.whole_id(Some("episode"), episode).await?,
        };
        let request = json!({"episode": episode, "agent": agent, "failed": failed});
        client.send(client.post("labels").json(&request)).await
    };
    let label: Value = Client::with(place, post).await?;
    show::line(&format!(
        "the next `mine` takes in the label of {}",
        label["episode"].as_str().unwrap_or(episode)
    ))
}

pub async fn rubric(command: RubricCommand) -> anyhow::Result<()> {
    let (Chosen { rubric, place }, action, body) = match command {
        RubricCommand::Show(Chosen { rubric, place }) => {
            return print(Client::with(&place, async |client| fetch(client, &rubric).await).await?);
        }
        RubricCommand::Diff { from, chosen } => return diff(&from, &chosen).await,
        RubricCommand::Edit { chosen, file } => (chosen, "edit", json!(read(&file)?)),
        RubricCommand::Approve(chosen) => (chosen, "approve", json!({})),
        RubricCommand::Retire(chosen) => (chosen, "retire", json!({})),
    };
    let post = async |client: &Client| {
        let path = format!("rubrics/{}/{action}", client.id_segment("rubric", &rubric).await?);
        client.send(client.post(&path).json(&body)).await
    };
    let rubric: Rubric = Client::with(&place, post).await?;
    let state = if rubric.state == RubricState::Retired { "retired" } else { "in use" };
    show::line(&format!(
        "{}, version {}, is {state}; the next `audit` and `synthesize` take that in",
        rubric.id, rubric.version
    ))
}

async fn fetch(client: &Client, rubric: &str) -> anyhow::Result<Rubric> {
    client.get(&format!("rubrics/{}", client.id_segment("rubric", rubric).await?)).await
}

async fn diff(from: &str, Chosen { rubric, place }: &Chosen) -> anyhow::Result<()> {
    let both = async |client: &Client| Ok([fetch(client, from).await?, fetch(client, rubric).await?]);
    let [before, after] = Client::with(place, both).await?.map(|it| it.criteria);
    let gone = before.iter().filter(|it| !after.contains(it)).map(|it| ('-', it));
    let kept = after.iter().map(|it| (if before.contains(it) { ' ' } else { '+' }, it));
    gone.chain(kept).try_for_each(|(mark, it)| show::line(&format!("{mark} {it}").replace('\n', " ")))
}

fn read(path: &Path) -> anyhow::Result<RubricFile> {
    toml::from_str(&read_text(path)?)
        .with_context(|| format!("{} is not a rubric, such as `rubric show` prints", path.display()))
}

fn print(Rubric { failure_mode, version, criteria, trials, audit, .. }: Rubric) -> anyhow::Result<()> {
    let failures = |count: Count| format!("{} of {}", count.failed, count.failed + count.passed);
    let mut comments = vec![format!(
        "{failure_mode}, version {version}. In audits, {} episodes failed it.",
        failures(audit)
    )];
    for CriterionTest { criterion, on_failed, on_good, dropped } in trials {
        let kept =
            || format!("caught {} failed episodes and {} good ones", failures(on_failed), failures(on_good));
        let verdict = if dropped.is_some() { "Dropped" } else { "Kept" };
        comments.push(format!("{verdict}: {criterion}. It {}.", dropped.unwrap_or_else(kept)));
    }
    comments.iter().try_for_each(|comment| show::line(&format!("# {}", comment.replace('\n', " "))))?;
    show::line(&format!("\n{}", toml::to_string(&RubricFile { criteria })?.trim_end()))
}
