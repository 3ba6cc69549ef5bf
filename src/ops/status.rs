//! How much has reached each stage, and what needs a person.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::outlook::{Outlook, outlooks};
use crate::learn;
use crate::model::*;
use crate::schedule::Runner;
use crate::store::Result;

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub calls: usize,
    pub episodes: usize,
    pub mined: usize,
    pub rubrics: usize,
    pub tasks: usize,
    pub batches: usize,
    pub checkpoints: usize,
    pub reviews: usize,
    /// By the judges' random sample.
    pub failure_rate: Option<Estimate>,
    /// Today's, by plugin and for rollouts.
    pub spend: Vec<Spend>,
    /// Plugins, judges and rules that are not in service, each with the reason.
    pub warnings: Vec<String>,
    pub gates: Vec<Outlook>,
    pub live: Vec<Route>,
    pub last_runs: BTreeMap<Job, Run>,
}

pub fn status(runner: &Runner) -> Result<Status> {
    let store = &runner.store;
    let last_runs = store.all::<Run>().map(|run| run.map(|run| (run.job, run))).collect::<Result<_>>()?;
    let (mut mined, mut reviews) = (0, 0);
    for one in store.all::<Mined>() {
        mined += 1;
        reviews += usize::from(super::review(store, one?)?.is_some());
    }
    Ok(Status {
        calls: store.archive().count::<Call>(),
        episodes: store.archive().all::<Episode>().count(),
        mined,
        rubrics: store.rubrics_in_use()?.values().map(Vec::len).sum(),
        tasks: store.current_task_ids()?.len(),
        batches: store.count::<Batch>(),
        checkpoints: store.count::<Checkpoint>(),
        reviews,
        failure_rate: learn::judged_failure_rate(store)?,
        spend: store.with_prefix(&format!("{}/", chrono::Utc::now().date_naive())).collect::<Result<_>>()?,
        warnings: warnings(runner)?,
        gates: outlooks(store, chrono::Utc::now())?,
        live: routes(&runner.routing.current()),
        last_runs,
    })
}

fn warnings(runner: &Runner) -> Result<Vec<String>> {
    let session = runner.plugins.session(None)?;
    let troubled = runner.plugins.list()?.into_iter();
    let mut warnings: Vec<_> =
        troubled.filter_map(|it| Some(format!("plugin {} {}", it.name, it.trouble?))).collect();
    warnings.extend(session.config_fault());
    for panelist in session.judges() {
        match runner.store.get::<Judge>(&panelist.name)?.filter(|judge| judge.setup == panelist.setup) {
            Some(judge) if judge.qualified => {}
            Some(judge) => warnings.push(format!("judge {} is benched: {}", judge.name, judge.reason)),
            None => warnings.push(format!(
                "judge {} is new or has changed; `outrigger run qualify` measures it",
                panelist.name
            )),
        }
    }
    if session.qualified_judges()?.is_empty() {
        let unread = runner.config.rules_without_checks();
        warnings.extend(unread.map(|rule| {
            format!("rule {rule} cannot be applied: it has no check, and no judge has qualified")
        }));
    }
    Ok(warnings)
}
