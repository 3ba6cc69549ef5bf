//! When jobs run, and the record of each run.

mod runner;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

pub use runner::Runner;
pub use upkeep::keep_up;

/// Runs each job at the times of its cron line, for ever.
///
/// Jobs that are due together run in the order of the loop. Times that pass during a run are made up once.
pub async fn follow(runner: Arc<Runner>) {
    let start = chrono::Utc::now();
    let mut timetable: Vec<_> =
        runner.config.schedule.iter().map(|(job, line)| (*job, line, line.next_after(start))).collect();
    while let Some(next) = timetable.iter().filter_map(|(.., due)| *due).min() {
        // Short sleeps, because the wall clock can jump.
        let wait = (next - chrono::Utc::now()).to_std().unwrap_or_default();
        tokio::time::sleep(wait.min(Duration::from_mins(1))).await;
        let now = chrono::Utc::now();
        for (job, line, due) in timetable.iter_mut().filter(|(.., due)| due.is_some_and(|due| due <= now)) {
            *due = line.next_after(now);
            if let Err(error) = runner.clone().run(*job, true).await {
                tracing::error!("cannot run {job}: {error:#}");
            }
        }
    }
}
