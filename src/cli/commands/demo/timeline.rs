//! Progress through the demo's stages, with an estimate of the time left.

use std::cell::Cell;
use std::fmt;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::options::Demo;
use super::outcome::Crowd;
use super::report;
use crate::cli::client::Client;
use crate::cli::commands::learn::{self, Display};
use crate::cli::output::show;
use crate::model::Job;
use crate::telemetry::Tally;

/// How often progress is logged when there is no terminal to draw on.
const LOG_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Start,
    Before,
    Traffic,
    Calibrate,
    Train,
    Gate,
    After,
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Start => "Loading the model",
            Self::Before => "New customers, before",
            Self::Traffic => "Customers through the proxy",
            Self::Calibrate => "Calibrating",
            Self::Train => "Training",
            Self::Gate => "Gating",
            Self::After => "New customers, after",
        })
    }
}

pub struct Timeline {
    /// Each stage's rough seconds on two cores, in the order of `Stage`. Only their ratios last: the
    /// estimate is scaled by this machine's pace so far.
    costs: [f64; 7],
    stage: Cell<Stage>,
    started: Instant,
    logged: Cell<Instant>,
    bar: ProgressBar,
}

impl Timeline {
    pub fn new(options: &Demo) -> Self {
        let cases = Crowd::for_measurement(options).size();
        let customers = f64::from(options.customers);
        let training = 30.0 + 10.0 * f64::from(options.steps.unwrap_or(50));
        let costs =
            [15.0, 0.6 * cases, 0.6 * customers, 0.25 * customers, training, 0.3 * customers, 0.6 * cases];
        let style = ProgressStyle::with_template("{bar:24} {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new(costs.iter().sum::<f64>() as u64)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        let now = Instant::now();
        Self { costs, stage: Stage::Start.into(), started: now, logged: now.into(), bar }
    }

    pub fn enter(&self, stage: Stage) {
        self.stage.set(stage);
        self.draw(&stage.to_string(), 0.0, true);
    }

    fn draw(&self, label: &str, share_of_stage: f64, log: bool) {
        let stage = self.stage.get() as usize;
        let done = self.costs[..stage].iter().sum::<f64>() + share_of_stage * self.costs[stage];
        let seconds = seconds_left(done, self.costs.iter().sum(), self.started.elapsed().as_secs_f64());
        let message = format!("{label}, about {} min left", (seconds / 60.0).ceil().max(1.0));
        if log && self.bar.is_hidden() {
            eprintln!("[{message}]");
            self.logged.set(Instant::now());
        }
        self.bar.set_position(done as u64);
        self.bar.set_message(message);
    }
}

impl Display for Timeline {
    /// The other jobs take seconds.
    fn begin(&self, stage: learn::Stage) {
        match stage {
            learn::Stage::Job(Job::Calibrate) => self.enter(Stage::Calibrate),
            learn::Stage::Train => self.enter(Stage::Train),
            learn::Stage::Job(Job::Gate) => self.enter(Stage::Gate),
            learn::Stage::Job(_) => {}
        }
    }

    fn advance(&self, tally: Option<Tally>) {
        let Some(Tally { done, total }) = tally else { return };
        let is_due = self.logged.get().elapsed() >= LOG_EVERY;
        self.draw(&format!("{} {done}/{total}", self.stage.get()), done as f64 / total.max(1) as f64, is_due);
    }

    /// Prints above the bar.
    fn say(&self, text: &str) {
        self.bar.suspend(|| drop(show::line(text)));
    }

    async fn finish(&self, client: &Client, stage: learn::Stage, note: &str) -> anyhow::Result<()> {
        self.say(&format!("\n{stage}: {note}"));
        self.say(&match stage {
            learn::Stage::Job(Job::Mine) => report::failures(client).await?,
            learn::Stage::Job(Job::Draft) => report::rubrics(client).await?,
            learn::Stage::Job(Job::Curate) => report::batch(client).await?,
            _ => return Ok(()),
        });
        Ok(())
    }
}

/// Starts from the expected pace, and trusts the measured one more as work gets done.
fn seconds_left(done: f64, total: f64, elapsed: f64) -> f64 {
    const PRIOR_SECONDS: f64 = 30.0;
    (total - done) * (elapsed + PRIOR_SECONDS) / (done + PRIOR_SECONDS)
}
