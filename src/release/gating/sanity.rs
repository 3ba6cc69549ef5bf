//! Loads the candidate, and probes it beside what it was made from.

use anyhow::Context;

use super::candidate_test::CandidateTest;
use super::comparisons::Comparison;
use crate::gate::{self, Probes};
use crate::model::*;
use crate::release::loader::LoadError;
use crate::release::{delivery, loader};
use crate::stats;

const PROBES: usize = 8;

impl CandidateTest<'_> {
    /// Gives a fault of the candidate's own. A server's is an error, and so is any in a recheck, since a
    /// passing fault must not roll back what is live.
    pub(super) async fn load(&self) -> anyhow::Result<Option<LoadError>> {
        let Comparison { candidate, incumbent, is_recheck } = self.comparison;
        let server = self.releases.servers.for_rollouts(candidate.target.upstream.as_deref())?;
        let loading = async {
            loader::check_files(self.store, candidate).await?;
            delivery::load(self.store, &server, &candidate.id).await
        };
        match loading.await {
            Err(error)
                if *is_recheck
                    || matches!(
                        error,
                        LoadError::Server(_)
                            | LoadError::Setup(_)
                            | LoadError::Replica(_)
                            | LoadError::Store(_)
                    ) =>
            {
                return Err(error.into());
            }
            Err(fault) => return Ok(Some(fault)),
            Ok(()) => {}
        }
        if let Some(id) = incumbent {
            delivery::load(self.store, &server, id)
                .await
                .with_context(|| format!("cannot load the incumbent, {id}"))?;
        }
        Ok(None)
    }

    pub(super) async fn sanity(&self) -> anyhow::Result<GateResult> {
        let Checkpoint { parent, target, .. } = &self.comparison.candidate;
        let releases = self.releases;
        if let Some(examples) = &self.comparison.candidate.examples {
            return Ok(gate::sanity_of_examples(examples));
        }
        if let Some(prompt) = &self.comparison.candidate.prompt {
            let earlier = parent.as_ref().map(|id| self.store.require::<Checkpoint>(id)).transpose()?;
            return Ok(gate::sanity_of_prompt(prompt, earlier.and_then(|it| it.prompt).as_ref()));
        }
        if let Some(id) = parent {
            let server = releases.servers.for_rollouts(target.upstream.as_deref())?;
            delivery::load(self.store, &server, id)
                .await
                .with_context(|| format!("cannot load its parent, {id}"))?;
        }
        let tasks = self.tasks_to_probe()?;
        let probes = self.sampler.map(&tasks, async |task| self.probes(&task).await).await;
        if let Some(id) = parent {
            releases.unload_if_idle(target, id, false).await;
        }
        let probes: Vec<_> = probes?.into_iter().flatten().collect();
        Ok(gate::sanity_of_adapter(&probes, tasks.len()))
    }

    /// From its batch, where training should show most.
    fn tasks_to_probe(&self) -> anyhow::Result<Vec<TaskId>> {
        let mut trained = Vec::new();
        for id in self.store.require::<Batch>(&self.comparison.candidate.batch)?.tasks {
            trained.extend(self.store.get::<Task>(&id)?.map(|task| (task.slice, id)));
        }
        let others = self.tasks.iter().map(|item| item.task.clone());
        Ok(stats::in_turns(trained).into_iter().chain(others).take(PROBES).collect())
    }

    /// None if the server failed, as the sampler then says.
    async fn probes(&self, task: &Task) -> anyhow::Result<Option<Probes>> {
        let sampler = self.sampler;
        let Checkpoint { id, parent, .. } = &self.comparison.candidate;
        let asking = async {
            let of_parent = async {
                let Some(parent) = parent else { return Ok(None) };
                sampler.probe(task, Some(parent)).await.map(Some)
            };
            let (candidate, base, parent) =
                tokio::try_join!(sampler.probe(task, Some(id)), sampler.probe(task, None), of_parent)?;
            Ok(Probes { candidate, parent, base, base_again: sampler.probe(task, None).await? })
        };
        Ok(sampler.noting(task, asking.await)?)
    }
}
