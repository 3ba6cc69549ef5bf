//! The commands that add to the data, copy it or erase it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{ArgGroup, Args, ValueEnum};
use serde_json::{Value, json};

use super::prime_rl;
use crate::cli::client::{Client, segment};
use crate::cli::options::{Place, View};
use crate::cli::output::show;
use crate::model::{self, FeedbackRequest};
use crate::privacy::Forgotten;
use crate::store::Restored;

const QUEUED: &str = "the fleet's learner does that once it has the calls";

#[derive(Args, Clone)]
#[command(group = ArgGroup::new("subject").required(true))]
pub struct Feedback {
    /// A call's id, from the `x-outrigger-call` header of its reply
    #[arg(long, value_name = "ID", group = "subject")]
    pub call: Option<String>,
    /// An episode's id, or its name in `x-outrigger-episode`
    #[arg(long, value_name = "ID", group = "subject")]
    pub episode: Option<String>,
    /// The agent that gave it that name
    #[arg(long, value_name = "NAME", requires = "episode")]
    pub agent: Option<String>,
    /// From 0 (bad) to 1 (good)
    #[arg(long, allow_negative_numbers = true)]
    pub score: Option<f64>,
    /// The reply that was wanted: its text, or a JSON message with `content` or `tool_calls`
    #[arg(long, value_name = "REPLY")]
    pub correction: Option<String>,
    /// What came of it, such as `ticket-reopened`; `[outcomes]` in the config gives it a score
    #[arg(long, value_name = "NAME")]
    pub outcome: Option<String>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true))]
pub struct Forget {
    /// The user, as the agent's requests name them
    #[arg(long, group = "subject")]
    pub user: Option<String>,
    /// An episode's id, or its name in `x-outrigger-episode`
    #[arg(long, value_name = "ID", group = "subject")]
    pub episode: Option<String>,
    /// A document's path within its folder, or a commit's hash
    #[arg(long, value_name = "PATH", group = "subject")]
    pub document: Option<String>,
    /// The agent that gave it that name
    #[arg(long, value_name = "NAME", requires = "episode")]
    pub agent: Option<String>,
    #[command(flatten)]
    pub view: View,
}

#[derive(Args)]
pub struct Export {
    /// Print a request and response pair for each call instead
    #[arg(long, conflicts_with = "form")]
    calls: bool,
    /// Export for another trainer instead
    #[arg(long = "as", value_name = "FORM")]
    form: Option<Form>,
    /// A new folder, for `--as verifiers`
    #[arg(
        value_name = "DIR",
        requires = "form",
        required_if_eq("form", "verifiers"),
        conflicts_with = "split"
    )]
    folder: Option<PathBuf>,
    /// Only this agent's tasks
    #[arg(long, value_name = "NAME", requires = "form")]
    agent: Option<String>,
    /// Held-out tasks are for measuring only: the gates cannot judge a model that was trained on them [default: train]
    #[arg(long, value_parser = ["train", "held-out"], requires = "form")]
    split: Option<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    /// Each reply of the references, and of the rollouts that passed
    Sft,
    /// Better replies against worse ones
    Preferences,
    /// Each task's opening, reference and criteria
    Tasks,
    /// Lease the next batch, and write a verifiers taskset and a prime-rl config for it
    Verifiers,
}

pub async fn feedback(client: &Client, options: &Feedback) -> anyhow::Result<()> {
    let Feedback { call, episode, agent, score, correction, outcome, .. } = options.clone();
    let is_message = |value: &Value| value.get("tool_calls").or(value.get("content")).is_some();
    let correction =
        correction.map(|text| serde_json::from_str(&text).ok().filter(is_message).unwrap_or(text.into()));
    let given = FeedbackRequest { call, episode, agent, score, correction, outcome };
    let answer: Value = client.send(client.post("feedback").json(&given)).await?;
    let Ok(stored) = serde_json::from_value::<model::Feedback>(answer) else { return show::line(QUEUED) };
    show::line(&format!("{} has the feedback; the next `mine` and `synthesize` take it in", stored.episode))
}

pub async fn export(options: &Export) -> anyhow::Result<()> {
    let Export { calls, form, folder, agent, split, place } = options;
    let what = match (form, folder) {
        (Some(Form::Verifiers), Some(folder)) => {
            return Client::with(place, async |client| {
                prime_rl::export(client, folder, agent.as_deref()).await
            })
            .await;
        }
        (Some(Form::Verifiers), None) | (_, Some(_)) => {
            bail!("only `--as verifiers` takes a folder; the other forms are printed")
        }
        (Some(Form::Sft), _) => "sft",
        (Some(Form::Preferences), _) => "preferences",
        (Some(Form::Tasks), _) => "tasks",
        (None, _) if *calls => "calls",
        (None, _) => "episodes",
    };
    let filters = [("agent", agent), ("split", split)].into_iter();
    let filters: Vec<_> =
        filters.filter_map(|(name, value)| Some(format!("{name}={}", segment(value.as_ref()?)))).collect();
    let path = format!("export/{what}?{}", filters.join("&"));
    let mut output = Printed::default();
    Client::with(place, async |client| client.download(&path, &mut output).await).await?;
    if form.is_some() && output.bytes == 0 {
        show::aside(
            "no task gave a row; `outrigger tasks` lists those in use, and `outrigger run calibrate` makes rollouts",
        );
    }
    Ok(())
}

/// Standard output, counted.
#[derive(Default)]
struct Printed {
    bytes: usize,
}

impl Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).inspect(|written| self.bytes += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

pub async fn forget(client: &Client, options: &Forget) -> anyhow::Result<()> {
    let request = json!({"user": options.user, "episode": options.episode, "document": options.document, "agent": options.agent});
    let answer: Value = client.send(client.post("forget").json(&request)).await?;
    if options.view.json {
        return show::json(&answer);
    }
    let Ok(Forgotten { episodes, calls, tasks, checkpoints, decided_rubrics }) =
        serde_json::from_value(answer)
    else {
        return show::line(QUEUED);
    };
    show::line(&format!("erased {episodes} episodes, with {calls} calls and {tasks} tasks"))?;
    for rubric in decided_rubrics {
        show::line(&format!(
            "{rubric} may quote them, so it went too; approve or retire the next draft of it"
        ))?;
    }
    if checkpoints.is_empty() {
        return show::line("no checkpoint was trained on them");
    }
    show::line("these checkpoints were trained on them, and are unchanged:")?;
    checkpoints.iter().try_for_each(|checkpoint| show::line(&format!("  {checkpoint}")))
}

/// The file appears whole or not at all, and only its owner can read it.
pub async fn backup(client: &Client, path: &Path) -> anyhow::Result<()> {
    let unwritable = || format!("cannot write {}", path.display());
    let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))
        .with_context(unwritable)?;
    client.download("backup", &mut file).await?;
    file.flush().and_then(|()| file.as_file().sync_all()).with_context(unwritable)?;
    file.persist(path).with_context(unwritable)?;
    show::line(&format!("backed up to {}", path.display()))
}

pub async fn restore(client: &Client, path: &Path) -> anyhow::Result<()> {
    let file =
        tokio::fs::File::open(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    let Restored { segments, records } =
        client.send(client.post("restore").body(file)).await.with_context(|| path.display().to_string())?;
    show::line(&format!(
        "restored {segments} segments of calls and {records} other records; the rest was there already"
    ))
}
