//! Many sidecars and one learner, which know each other only through a bucket. `docs/fleet.md` has its keys.

mod bucket;
mod courier;
mod errands;
mod follow;
mod ingest;
mod publish;
mod roster;
mod ship;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use bucket::Bucket;
pub use courier::deliver;
pub use errands::queue;
pub use follow::Follower;
pub use ship::Shipper;

use crate::config::Fleet;
use crate::model::FleetReport;
use crate::record::Recorder;
use crate::schedule::Runner;
use crate::store::lock;

const POLL_EVERY: Duration = Duration::from_secs(1);
const WARN_EVERY: Duration = Duration::from_mins(1);

/// A learner's part, for ever.
pub async fn learn(bucket: &Bucket, settings: &Fleet, runner: &Arc<Runner>, recorder: &Arc<Recorder>) {
    *lock(&runner.fleet) = Some(FleetReport::default());
    let mut claiming = Chore::new("claim the bucket", Some(runner));
    while !claiming.succeeded(publish::claim(bucket, &runner.store).await) {
        tokio::time::sleep(POLL_EVERY).await;
    }
    tokio::join!(
        ingest::keep_ingesting(bucket, settings, runner, recorder),
        errands::keep_running(runner, recorder),
        publish::keep_manifest(bucket, runner),
        publish::keep_files(bucket, runner),
    );
}

/// Work that is tried until it succeeds. Its fault is logged now and then, and a learner's status shows it.
struct Chore<'a> {
    work: &'static str,
    learner: Option<&'a Runner>,
    warned_at: Option<Instant>,
}

impl<'a> Chore<'a> {
    fn new(work: &'static str, learner: Option<&'a Runner>) -> Self {
        Self { work, learner, warned_at: None }
    }

    fn succeeded(&mut self, outcome: anyhow::Result<()>) -> bool {
        let (work, fault) = (self.work, outcome.err().map(|error| format!("{error:#}")));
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
            report(learner, |report| {
                report.faults.remove(work);
                report.faults.extend(fault.map(|fault| (work.into(), fault)));
            });
        }
        has_succeeded
    }
}

fn report(learner: &Runner, change: impl FnOnce(&mut FleetReport)) {
    change(lock(&learner.fleet).get_or_insert_default());
}
