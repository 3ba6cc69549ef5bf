//! How the loop shows what it is doing.

use std::cell::RefCell;
use std::fmt;
use std::time::{Duration, Instant};

use humantime_serde::re::humantime::format_duration;
use indicatif::ProgressBar;

use crate::cli::client::Client;
use crate::cli::output::{progress, show};
use crate::model::Job;
use crate::telemetry::Tally;

/// How often a display hears how far a stage has come.
pub const POLL_EVERY: Duration = Duration::from_millis(500);

/// How often progress is logged when there is no terminal to draw on.
const LOG_EVERY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Job(Job),
    Train,
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Job(job) => job.fmt(formatter),
            Self::Train => formatter.write_str("train"),
        }
    }
}

pub trait Display {
    fn begin(&self, stage: Stage);

    /// Called often while a stage runs, with None while its work is not counted.
    fn advance(&self, tally: Option<Tally>);

    /// A reader that has gone is no reason to stop learning, so it cannot fail.
    fn say(&self, text: &str);

    /// Says what the stage did.
    async fn finish(&self, client: &Client, stage: Stage, note: &str) -> anyhow::Result<()>;
}

/// A line for each stage. Its progress is a bar on a terminal, and elsewhere a line now and then.
#[derive(Default)]
pub struct Lines {
    running: RefCell<Option<Running>>,
}

struct Running {
    stage: Stage,
    bar: ProgressBar,
    began: Instant,
    logged: Instant,
}

impl Display for Lines {
    fn begin(&self, stage: Stage) {
        let now = Instant::now();
        let bar = progress::announced(&stage.to_string());
        self.running.replace(Some(Running { stage, bar, began: now, logged: now }));
    }

    fn advance(&self, tally: Option<Tally>) {
        let Some(Running { stage, bar, began, logged }) = &mut *self.running.borrow_mut() else { return };
        progress::draw(bar, tally);
        if bar.is_hidden() && logged.elapsed() >= LOG_EVERY {
            let count = tally.map(|Tally { done, total }| format!(" {done} of {total}")).unwrap_or_default();
            let elapsed = format_duration(Duration::from_secs(began.elapsed().as_secs()));
            show::aside(&format!("[{stage}{count}, after {elapsed}]"));
            *logged = Instant::now();
        }
    }

    fn say(&self, text: &str) {
        let print = || drop(show::line(text));
        match &*self.running.borrow() {
            Some(running) => running.bar.suspend(print),
            None => print(),
        }
    }

    async fn finish(&self, _: &Client, stage: Stage, note: &str) -> anyhow::Result<()> {
        self.running.take();
        self.say(&format!("{stage}: {note}"));
        Ok(())
    }
}
