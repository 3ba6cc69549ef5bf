//! Every command. `help` groups them.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::commands::{
    charts, data, demo, eval, gate, import, inbox, learn, plugin, prime_rl, release, report, review, serve,
    setup,
};
use super::options::{Lookup, Place, View};
use crate::model::Job;
use crate::status::EpisodeFilter;

#[derive(Parser)]
#[command(version, about)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Improve a small real model from an example agent's traffic, on this machine
    Demo(demo::Demo),
    /// Make one HTML page of the failure modes in some logs, with no server, key or model
    Report(report::Report),
    /// Write a commented config
    Init(setup::Init),
    /// Try the model servers, judges, trainer, plugins and exporter; exits with 1 if any fails
    Doctor(setup::Doctor),
    /// Forward and record an agent's calls, and run the scheduled jobs
    Serve(serve::Serve),
    /// Learn from the failures so far, and test the result; exits with 0 only if it is fit to promote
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
    /// Show each agent's failure rate over time, with promotions and rollbacks
    Timeline(charts::Timeline),
    /// Give the address of the review pages, and serve them if no sidecar does
    Review(Place),
    /// List the questions whose answers would change most
    Inbox(View),
    /// Answer a question of the inbox
    Answer(inbox::Answering),
    /// Add episodes from logs, traces or transcripts
    Import(import::Import),
    /// Print every episode as a line that `import` reads, or export data or tasks for another trainer
    Export(data::Export),
    /// Register the adapter that prime-rl trained on an exported batch
    Collect(prime_rl::Collect),
    /// Attach a score, a correction or an outcome to a call or an episode
    Feedback(data::Feedback),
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
    Forget(data::Forget),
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
    Gate(gate::Gate),
    /// Put a checkpoint into service, on a share of the traffic first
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
    /// Show how much labels have improved each agent's failure score
    Fits(Lookup),
    /// List the judges, with their agreement and biases
    Judges(Lookup),
    /// List failure modes
    Modes(Lookup),
    /// List every version of each rubric
    Rubrics(Lookup),
    /// Show how well each of the agent's tools is simulated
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
    /// List rollouts: a model's attempts at tasks
    Rollouts(Lookup),
    /// List the batches of tasks for training
    Batches(Lookup),
    /// List each step of training, of all batches or of one
    Steps {
        batch: Option<String>,
        #[command(flatten)]
        view: View,
    },
    /// List the short trial runs that precede training on a new kind of task
    Pilots(Lookup),
    /// Show what a checkpoint changes in the agent's system prompt, or which examples it adds
    Diff {
        checkpoint: String,
        #[command(flatten)]
        place: Place,
    },
    /// Show the rules of a prompt, each with its lessons and its effect
    Playbook {
        checkpoint: String,
        /// Print only the rules, for a system prompt, AGENTS.md or CLAUDE.md
        #[arg(long, conflicts_with = "json")]
        markdown: bool,
        #[command(flatten)]
        view: View,
    },
    /// List checkpoints: trained adapters, sets of examples and prompts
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
    /// List the reward hacks: ways to pass a task without doing it
    Hacks(Lookup),
    /// List the changes to each agent's prompt, tools and model
    Versions(Lookup),
    /// List the runs of jobs
    Runs(Lookup),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}
