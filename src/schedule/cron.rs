//! Runs jobs at the times of their cron lines.

use std::sync::Arc;
use std::time::Duration;

use super::runner::Runner;
use crate::config::Config;
use crate::model::{Job, ScheduleMark, Time};
use crate::store::{self, Store};

/// Runs each job at the times of its cron line, for ever.
///
/// Jobs that are due together run in the order of the loop. Times that pass during a run, or while the
/// sidecar is down, are made up once.
pub async fn follow(runner: Arc<Runner>, store: &Store, config: &Config) {
    let zone = config.time_zone;
    let start = chrono::Utc::now();
    report(store.remove_if(|it: &ScheduleMark| Ok(!config.schedule.contains_key(&it.job))));
    let since = |job| report(followed_until(store, job, start)).unwrap_or(start);
    let lines = config.schedule.iter();
    let mut timetable: Vec<_> =
        lines.map(|(job, line)| (*job, line, line.next_after(since(*job), zone))).collect();
    while let Some(next) = timetable.iter().filter_map(|(.., due)| *due).min() {
        // Short sleeps, because the wall clock can jump.
        let wait = (next - chrono::Utc::now()).to_std().unwrap_or_default();
        tokio::time::sleep(wait.min(Duration::from_mins(1))).await;
        let now = chrono::Utc::now();
        for (job, line, due) in timetable.iter_mut().filter(|(.., due)| due.is_some_and(|due| due <= now)) {
            let until = chrono::Utc::now();
            *due = line.next_after(now, zone);
            match runner.clone().run(*job, true).await {
                Ok(_) => {
                    report(store.put(&ScheduleMark { job: *job, until }).and_then(|()| store.flush()));
                }
                Err(error) => tracing::error!("cannot run {job}: {error:#}"),
            }
        }
    }
}

/// A line that is new is owed nothing from before `start`.
fn followed_until(store: &Store, job: Job, start: Time) -> store::Result<Time> {
    let until = store.get::<ScheduleMark>(job.to_string())?.map_or(start, |it| it.until.min(start));
    store.put(&ScheduleMark { job, until })?;
    store.flush().map(|()| until)
}

/// Without its record, the schedule only fails to make up a run.
fn report<T>(outcome: store::Result<T>) -> Option<T> {
    outcome.map_err(|error| tracing::warn!("cannot keep the schedule: {:#}", anyhow::Error::from(error))).ok()
}
