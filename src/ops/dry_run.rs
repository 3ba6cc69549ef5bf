//! What a run would ask of models, worked out with no call to one.

use serde::{Deserialize, Serialize};

use crate::env::{Forecast, Sampler};
use crate::learn::Learner;
use crate::model::{Charge, Job, Run};
use crate::release::Gate;
use crate::schedule::Runner;

#[derive(Serialize, Deserialize)]
pub struct DryRun {
    /// None for a job that samples no rollouts.
    pub rollouts: Option<Forecast>,
    /// Whether `cost` counts the rollouts.
    pub rollouts_have_prices: bool,
    /// What plugins' requests to models took in the job's last run that made any. None if models are
    /// configured and no run tells.
    pub plugins: Option<Charge>,
}

impl DryRun {
    pub fn of_rollouts(runner: &Runner, rollouts: Forecast) -> Self {
        let rollouts_have_prices = runner.config.rollouts.prices().are_known() || rollouts.charge.cost > 0.0;
        let plugins = runner.config.models.is_empty().then(Charge::default);
        Self { rollouts: Some(rollouts), rollouts_have_prices, plugins }
    }
}

pub fn dry_run(runner: &Runner, job: Job) -> anyhow::Result<DryRun> {
    let (session, servers) = (runner.plugins.session(None)?, runner.servers()?);
    let mut dry_run = match job {
        Job::Calibrate => DryRun::of_rollouts(
            runner,
            Learner { config: &runner.config_of_cycle(), ..runner.learner(&session) }
                .forecast_calibration(&runner.routing.current(), runner.precision())?,
        ),
        Job::Gate => {
            let sampler = &Sampler::new(&runner.environment, &session, &servers, &runner.progress);
            let gate =
                Gate { releases: runner.releases(&servers), learner: runner.learner(&session), sampler };
            DryRun::of_rollouts(runner, gate.forecast()?)
        }
        _ => DryRun { rollouts: None, ..DryRun::of_rollouts(runner, Forecast::default()) },
    };
    if job == Job::Curate {
        dry_run.plugins = Some(Charge::default());
    }
    for run in runner.store.all::<Run>().rev() {
        let run = run?;
        if dry_run.plugins.is_none() && run.job == job && run.spent.plugins.calls > 0 {
            dry_run.plugins = Some(run.spent.plugins);
        }
    }
    Ok(dry_run)
}
