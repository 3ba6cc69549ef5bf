//! Hands each job's stage the parts that it needs.
//!
//! A stage asks the store for its `Backlog`. Work on one episode is done for just those that changed. Work
//! that weighs them all, such as choosing a batch, reads them all if any has changed.

use std::sync::Arc;

use super::cycle::Cycles;
use super::notes;
use super::notes::Note;
use crate::config::Config;
use crate::llm::{ModelServers, Parallel};
use crate::mine::{Judging, Miner, Qualifier};
use crate::model::{Evaluation, Job, OwnModel, RunId, Step};
use crate::plugin::{Plugins, Session};
use crate::release::{GateJob, LiveRouting, Releases};
use crate::rollout::{Environment, Eval, Sampler};
use crate::rubric::{Auditor, Drafter};
use crate::store::{self, Store};
use crate::task::{Calibrator, Curator, Methods, Precision, Synthesizer};
use crate::telemetry::Progress;
use crate::train::{self, ExampleTrainer};
use crate::world::WorldFitter;

#[derive(Clone)]
pub struct Stages {
    pub store: Store,
    pub config: Arc<Config>,
    pub routing: Arc<LiveRouting>,
    pub plugins: Arc<Plugins>,
    pub environment: Arc<Environment>,
    pub progress: Arc<Progress>,
    pub cycles: Arc<Cycles>,
}

impl Stages {
    pub(super) async fn run(&self, job: Job, run: &RunId, session: &Session<'_>) -> anyhow::Result<Note> {
        let store = &self.store.written_by(job);
        let config = &*self.config;
        let environment = &*self.environment;
        let parallel = Parallel::new(&self.progress, config.llm.concurrency);
        Ok(match job {
            Job::Mine => {
                // Somebody who runs `outrigger learn` means all the traffic so far.
                let closed_at = self.cycles.current().map(|cycle| cycle.began_at);
                notes::mine(Miner { store, config, session, parallel, closed_at }.run().await?)
            }
            Job::Qualify => {
                notes::qualify(Qualifier { store, config, session, parallel }.run(self.own_model()?).await?)
            }
            Job::Judge => notes::judge(Judging { store, config, session, parallel }.run().await?),
            Job::Draft => notes::draft(Drafter { store, config, session, parallel }.run().await?),
            Job::Audit => notes::audit(Auditor { store, config, session, parallel }.run().await?),
            Job::Simulate => notes::simulate(WorldFitter { store, config, session, parallel }.run().await?),
            Job::Synthesize => {
                notes::synthesize(Synthesizer { store, config, session, environment, parallel }.run().await?)
            }
            Job::Calibrate => {
                let servers = &self.servers_for_rollouts().await?;
                let sampler = Sampler::new(environment, session, servers, &self.progress);
                let routing = &self.routing.current();
                let (methods, precision) = (&self.methods()?, self.precision());
                let calibrator =
                    Calibrator { store, config, session, environment, routing, methods, precision };
                notes::calibrate(calibrator.run(&sampler).await?)
            }
            Job::Curate => {
                let routing = &self.routing.current();
                let methods = &self.methods()?;
                let report = Curator { store, config, session, environment, routing, methods }.run().await?;
                let mut trained = Vec::new();
                for batch in train::waiting_examples(store, report.untrained_batches())? {
                    let servers = &self.servers_for_rollouts().await?;
                    let sampler = &Sampler::new(environment, session, servers, &self.progress);
                    trained.push(ExampleTrainer { store, config, environment, sampler }.train(&batch).await);
                }
                notes::curate(report, trained)
            }
            Job::Gate => {
                let servers = &self.servers_for_rollouts().await?;
                let sampler = &Sampler::new(environment, session, servers, &self.progress);
                notes::gate(
                    GateJob { releases: self.releases(servers), session, environment, sampler }
                        .run(run)
                        .await?,
                )
            }
        })
    }

    /// Only the rollouts are stored. No job may run meanwhile.
    pub async fn evaluate(&self, eval: &Eval<'_>) -> anyhow::Result<Evaluation> {
        let servers = &self.servers_for_rollouts().await?;
        let session = self.plugins.session(None)?;
        let sampler = Sampler::new(&self.environment, &session, servers, &self.progress);
        self.releases(servers)
            .with_loaded(&Vec::from_iter(eval.checkpoints_to_load()), eval.run(&sampler))
            .await
    }

    /// Moves on or ends each trial that is at this stage.
    pub(super) async fn watch_trials(&self, stage: Step) -> anyhow::Result<()> {
        let session = &self.plugins.session(None)?;
        let servers = &self.plugins.model_servers()?;
        let parallel = Parallel::new(&self.progress, self.config.llm.concurrency);
        let miner = Miner { store: &self.store, config: &self.config, session, parallel, closed_at: None };
        Ok(self.releases(servers).watch(&self.environment, miner, stage).await?)
    }

    /// That of a running `outrigger learn` holds, lest a scheduled run withdraw its batch.
    pub fn methods(&self) -> store::Result<Methods> {
        Methods::read(
            &self.store,
            self.cycles.current().map_or(self.config.train.method, |cycle| cycle.method),
        )
    }

    /// Only `outrigger learn` tries it, since it says beforehand what it will spend.
    fn own_model(&self) -> store::Result<Option<OwnModel>> {
        let Some(target) = self.store.busiest_target()?.filter(|_| self.cycles.current().is_some()) else {
            return Ok(None);
        };
        Ok(Some(OwnModel { api: self.store.api_of(&target)?, model: target.model }))
    }

    /// Somebody waits for `outrigger learn`, so it samples no more than a batch needs.
    pub(super) fn precision(&self) -> Precision {
        if self.cycles.current().is_some() { Precision::Rough } else { Precision::Full }
    }

    pub fn releases<'a>(&'a self, servers: &'a ModelServers<'a>) -> Releases<'a> {
        Releases { store: &self.store, config: &self.config, routing: &self.routing, servers }
    }

    /// With the live checkpoints loaded where rollouts are sampled.
    async fn servers_for_rollouts(&self) -> anyhow::Result<ModelServers<'_>> {
        let servers = self.plugins.model_servers()?;
        self.releases(&servers).load_for_rollouts().await;
        Ok(servers)
    }
}
