//! Commands and flags.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Context;
use clap::{ArgGroup, Args, Parser, Subcommand};

use super::python::PythonOptions;
use super::{charts, data, eval, gate, inbox, learn, plugin, prime_rl, release, report, review, setup};
use crate::config::{Config, Overrides, Upstream};
use crate::model::{DEFAULT_AGENT, Job, MethodName};
use crate::status::EpisodeFilter;
use crate::store::DataFolder;

#[derive(Parser)]
#[command(version, about)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Improve a small real model from an example agent's traffic, on this machine
    Demo(Demo),
    /// Make one HTML page of the failure modes in some logs, with no server, key or model
    Report(report::Report),
    /// Write a commented config
    Init(setup::Init),
    /// Try the model servers, judges, trainer, plugins and exporter; exits with 1 if any fails
    Doctor(setup::Doctor),
    /// Forward and record an agent's calls, and run the scheduled jobs
    Serve(Serve),
    /// Go once from episodes to a verdict, with a worker of its own if none runs; exits with 0 only for "promote"
    Learn(learn::Learn),
    /// Run one job now
    Run {
        job: Job,
        #[command(flatten)]
        place: Place,
        /// Print the run as JSON
        #[arg(long)]
        json: bool,
        /// Estimate its calls to models, with their tokens and cost, and run nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop the job or the evaluation that is running; its next run resumes it
    Cancel {
        /// Only if it is this job
        job: Option<Job>,
        #[command(flatten)]
        place: Place,
    },
    /// Run a model or a checkpoint on a set of tasks, or compare two
    Eval(eval::Eval),
    /// Show a rollout, or replay it
    Rollout(eval::ShowRollout),
    /// Show how much has reached each stage, and the next step
    Status(View),
    /// Show the failure rate over time, with promotions and rollbacks
    Timeline(charts::Timeline),
    /// Give the address of the review pages, and serve them if no sidecar does
    Review(Place),
    /// List the questions whose answers would change most
    Inbox(View),
    /// Answer one of them
    Answer(inbox::Answering),
    /// Add episodes from a log
    Import {
        /// JSON Lines of chats, of request and response pairs, or of OTLP traces
        file: PathBuf,
        /// The agent whose log it is
        #[arg(long, value_name = "NAME", default_value = DEFAULT_AGENT)]
        agent: String,
        #[command(flatten)]
        place: Place,
    },
    /// Print every episode as a line that `import` reads, or export data or tasks for another trainer
    Export(data::Export),
    /// Register the adapter that prime-rl trained on an exported batch
    Collect(prime_rl::Collect),
    /// Attach a score, a correction or an outcome to a call or an episode
    Feedback(Feedback),
    /// Say how an episode really ended; this outranks every finding
    Label(review::Label),
    /// Edit, approve or retire a rubric
    #[command(subcommand)]
    Rubric(review::RubricCommand),
    /// Write, try and manage plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Make a past run's plugin calls again, with no model; exits with 1 if any result differs
    Replay(plugin::Replay),
    /// Erase a user or an episode from the disk, with all that was derived from it
    Forget(Forget),
    /// Write everything in the data folder to one file
    Backup {
        file: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// Add what a backup holds and the data folder lacks
    Restore {
        file: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// Test your own scores for improvement and harm; exits with 0 only for "promote"
    Gate(Gate),
    /// Release a checkpoint: shadow, canary, and then all the traffic
    Promote(release::Promote),
    /// Take a checkpoint that is live or on trial out of service, and put back what it replaced
    Rollback(release::Signed),
    /// Keep what is live as it is, until a person changes it
    Pin(release::Pin),
    /// Let the gates change what is live again
    Unpin(release::Pin),
    /// Pass a checkpoint that awaits approval
    Approve(release::Signed),
    /// Reject a checkpoint that awaits approval
    Decline(release::Signed),
    /// Show where a checkpoint, a task, a call or any other record came from, and what it led to
    Explain {
        /// Any id, or a promotion's trace id
        id: String,
        #[command(flatten)]
        view: View,
    },
    /// List episodes, with their findings
    Episodes {
        #[command(flatten)]
        lookup: Lookup,
        #[command(flatten)]
        filter: EpisodeFilter,
    },
    /// List the recorded calls
    Calls(Lookup),
    /// List the episodes that a person should label
    Doubts(Lookup),
    /// List each agent's fit of weights to labels
    Fits(Lookup),
    /// List the judges, with their agreement and biases
    Judges(Lookup),
    /// List failure modes
    Modes(Lookup),
    /// List every version of each rubric
    Rubrics(Lookup),
    /// Show each agent's worlds, and how true they are to each real tool
    Worlds(Lookup),
    /// List the tasks in use
    Tasks {
        /// List those that failed a check instead
        #[arg(long)]
        refused: bool,
        /// Draw how many pass at each rate instead
        #[arg(long, conflicts_with_all = ["refused", "id"])]
        histogram: bool,
        #[command(flatten)]
        lookup: Lookup,
    },
    /// List rollouts
    Rollouts(Lookup),
    /// List batches
    Batches(Lookup),
    /// List each step of training, of all batches or of one
    Steps {
        batch: Option<String>,
        #[command(flatten)]
        view: View,
    },
    /// List the pilots of new environments
    Pilots(Lookup),
    /// Show a prompt checkpoint as a diff of the agent's system prompt
    Diff {
        checkpoint: String,
        #[command(flatten)]
        place: Place,
    },
    /// List checkpoints
    Checkpoints(Lookup),
    /// List the gate's verdicts
    Verdicts {
        #[command(flatten)]
        lookup: Lookup,
        /// Show the incumbent's and the candidate's rollouts of this task
        #[arg(long, value_name = "ID", requires = "id")]
        task: Option<String>,
    },
    /// List each step of each release, with who took it and why
    Releases(Lookup),
    /// List the confirmed ways to be paid without doing a task
    Hacks(Lookup),
    /// List each agent's versions
    Versions(Lookup),
    /// List the runs of jobs
    Runs(Lookup),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Clone)]
pub struct Place {
    /// Where the store and the checkpoints are kept
    #[arg(long, value_name = "DIR", env = "OUTRIGGER_DATA_DIR", default_value = "outrigger-data")]
    data_dir: PathBuf,
    /// A TOML config [default: the one that the data folder was last served with]. A running sidecar's own applies
    #[arg(long, value_name = "FILE", env = "OUTRIGGER_CONFIG")]
    pub config: Option<PathBuf>,
    /// Ask the sidecar at this address instead, with the secret in OUTRIGGER_TOKEN
    #[arg(long, value_name = "URL", env = "OUTRIGGER_ADMIN_URL")]
    pub admin_url: Option<url::Url>,
}

impl Place {
    pub fn folder(&self) -> std::io::Result<DataFolder> {
        DataFolder::new(&self.data_dir)
    }

    /// Without the sidecar's config, an import would skip its privacy settings.
    pub fn config(&self) -> anyhow::Result<Config> {
        let served = std::fs::read(self.folder()?.overrides()).ok().filter(|_| self.config.is_none());
        let overrides = served.map(|json| serde_json::from_slice(&json)).transpose();
        self.config_over(
            overrides.context("the data folder's overrides.json is damaged; delete it")?.unwrap_or_default(),
        )
    }

    /// With these under the environment's own overrides.
    pub fn config_over(&self, overrides: Overrides) -> anyhow::Result<Config> {
        let served = std::fs::read(self.folder()?.config_path()).ok().filter(|path| !path.is_empty());
        match (&self.config, served) {
            (None, Some(path)) => Config::load_over(Some(OsStr::from_bytes(&path).as_ref()), overrides)
                .context("this data folder was last served with that config; pass --config to use another"),
            (given, _) => Config::load_over(given.as_deref(), overrides),
        }
    }
}

/// A file's text, without the mark that some editors put first.
pub fn read_text(path: &std::path::Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Where a command keeps what it can make again.
pub fn cache_folder(given: Option<PathBuf>) -> Option<PathBuf> {
    std::path::absolute(given.or_else(|| Some(dirs::cache_dir()?.join("outrigger")))?).ok()
}

#[derive(Args)]
pub struct View {
    #[command(flatten)]
    pub place: Place,
    /// Print JSON, one object to a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Lookup {
    /// Show this one in full instead
    pub id: Option<String>,
    #[command(flatten)]
    pub view: View,
}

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
#[command(mut_arg("admin_url", |flag| flag.hide(true)))]
pub struct Serve {
    /// The model server that the agent calls today
    #[arg(long, value_name = "URL")]
    pub upstream: Option<Upstream>,
    /// Where the agent's calls come in [default: 127.0.0.1:7410]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<SocketAddr>,
    /// Where the admin API listens [default: 127.0.0.1:7411]
    #[arg(long, value_name = "ADDR")]
    pub admin_listen: Option<SocketAddr>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Gate {
    /// JSON Lines of `task`, `source`, `slice`, `incumbent` and `candidate`
    pub file: PathBuf,
    /// Require proof that this slice loses less than this; may be repeated
    #[arg(long, value_name = "SLICE=MARGIN", value_parser = gate::protected_slice)]
    pub protect: Vec<(String, f64)>,
    /// The agent whose protected slices in the config apply
    #[arg(long, value_name = "NAME", default_value = DEFAULT_AGENT)]
    pub agent: String,
    /// A TOML config, for `gate.alpha` and `gate.protected`
    #[arg(long, value_name = "FILE", env = "OUTRIGGER_CONFIG")]
    pub config: Option<PathBuf>,
    /// Print the evidence as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Demo {
    /// A chat model's name on Hugging Face, or its folder
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    pub model: String,
    /// Picks the customers, and seeds the trainer
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u32,
    /// How the model is improved
    #[arg(long, default_value = "grpo")]
    pub method: MethodName,
    /// How many customers' traffic to learn from
    #[arg(long, value_name = "N", default_value_t = 340, value_parser = clap::value_parser!(u32).range(1..))]
    pub customers: u32,
    /// How many new customers the success rate is measured on
    #[arg(long, value_name = "N", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    pub cases: u32,
    /// Training steps [default: the trainer's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub steps: Option<u32>,
    /// Have customers name an item, so that the agent must look up its order and then act
    #[arg(long)]
    pub lookups: bool,
    /// A control: train on shuffled rewards, which the gate should not promote
    #[arg(long)]
    pub shuffle_rewards: bool,
    /// An empty folder for this run's data [default: a new one in the cache folder]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    #[command(flatten)]
    pub python: PythonOptions,
    /// End with the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}
