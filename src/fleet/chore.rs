//! Work that is tried until it succeeds.

use std::time::{Duration, Instant};

use super::node::Node;

pub(super) const POLL_EVERY: Duration = Duration::from_secs(1);

const WARN_EVERY: Duration = Duration::from_mins(1);

/// Work that is tried until it succeeds. Its fault is logged now and then, and a learner's status shows it.
pub(super) struct Chore<'a> {
    work: &'static str,
    learner: Option<&'a Node>,
    warned_at: Option<Instant>,
}

impl<'a> Chore<'a> {
    pub fn new(work: &'static str, learner: Option<&'a Node>) -> Self {
        Self { work, learner, warned_at: None }
    }

    pub fn succeeded(&mut self, outcome: anyhow::Result<()>) -> bool {
        let work = self.work;
        let fault = outcome.err().map(|error| format!("{error:#}"));
        match (&fault, self.warned_at) {
            (Some(fault), at) if at.is_none_or(|at| at.elapsed() >= WARN_EVERY) => {
                tracing::warn!("cannot {work}, and keeps trying: {fault}");
                self.warned_at = Some(Instant::now());
            }
            (None, Some(_)) => {
                tracing::info!("can {work} again");
                self.warned_at = None;
            }
            _ => {}
        }
        let has_succeeded = fault.is_none();
        if let Some(learner) = self.learner {
            learner.report(|report| {
                report.faults.remove(work);
                report.faults.extend(fault.map(|fault| (work.into(), fault)));
            });
        }
        has_succeeded
    }
}
