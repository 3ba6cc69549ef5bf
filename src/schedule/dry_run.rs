//! What a run would ask of models, worked out with no call to one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::stages::Stages;
use crate::config::Config;
use crate::model::{Charge, CheckpointId, Id, Job, Run, Split};
use crate::release::GateJob;
use crate::rollout::{Forecast, Policy, Sampler};
use crate::task::Calibrator;

#[derive(Serialize, Deserialize, ToSchema)]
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
    pub fn of_rollouts(config: &Config, rollouts: Forecast) -> Self {
        let rollouts_have_prices = config.rollouts.prices().are_known() || rollouts.charge.cost > 0.0;
        let plugins = config.models.is_empty().then(Charge::default);
        Self { rollouts: Some(rollouts), rollouts_have_prices, plugins }
    }
}

impl Stages {
    pub fn dry_run(&self, job: Job) -> anyhow::Result<DryRun> {
        let mut dry_run = match self.forecast(job)? {
            Some(forecast) => DryRun::of_rollouts(&self.config, forecast),
            None => DryRun { rollouts: None, ..DryRun::of_rollouts(&self.config, Forecast::default()) },
        };
        if job == Job::Curate {
            dry_run.plugins = Some(Charge::default());
        }
        for run in self.store.all::<Run>().rev() {
            let run = run?;
            if dry_run.plugins.is_none() && run.job == job && run.spent.plugins.calls > 0 {
                dry_run.plugins = Some(run.spent.plugins);
            }
        }
        Ok(dry_run)
    }

    /// What the gate would take for checkpoints that are not trained yet, if it played every held-out task.
    pub fn dry_run_of_next_gate(&self) -> anyhow::Result<DryRun> {
        let live = self.routing.current();
        let untrained = CheckpointId::fresh();
        let mut forecast = Forecast::default();
        for task in self.store.current_tasks()? {
            let task = task?;
            let Some(target) = task.setup.target().filter(|_| task.side.split == Split::HeldOut) else {
                continue;
            };
            for checkpoint in [live.get(&target), Some(&untrained)] {
                let (policy, count) = Policy::at_gate(&self.config, &task, checkpoint, None);
                self.environment.forecast(&task, policy, count, count, &mut forecast)?;
            }
            forecast.tasks += 1;
        }
        Ok(DryRun { rollouts: Some(forecast), ..self.dry_run(Job::Gate)? })
    }

    /// None for a job that samples no rollouts.
    fn forecast(&self, job: Job) -> anyhow::Result<Option<Forecast>> {
        let Self { store, config, environment, .. } = self;
        let session = &self.plugins.session(None)?;
        match job {
            Job::Calibrate => {
                let routing = &self.routing.current();
                let (methods, precision) = (&self.methods()?, self.precision());
                Calibrator { store, config, session, environment, routing, methods, precision }
                    .forecast()
                    .map(Some)
            }
            Job::Gate => {
                let servers = &self.plugins.model_servers()?;
                let sampler = &Sampler::new(environment, session, servers, &self.progress);
                GateJob { releases: self.releases(servers), session, environment, sampler }
                    .forecast()
                    .map(Some)
            }
            _ => Ok(None),
        }
    }
}
