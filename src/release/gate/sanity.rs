//! The checkpoint loads, is what its hash says, and behaves differently from its parent.

use anyhow::Context;

use super::Contest;
use super::exam::Exam;
use crate::env::Probe;
use crate::model::*;
use crate::release::delivery;
use crate::release::loader::{self, LoadError};
use crate::stats;

const PROBES: usize = 8;
/// A log-probability moves by less than this from rounding alone.
const ROUNDING: f64 = 1e-3;

/// One task's probes.
struct Probes {
    candidate: Probe,
    /// Twice, for the server's own noise.
    base: [Probe; 2],
    parent: Option<Probe>,
}

impl Exam<'_> {
    /// Gives a fault of the candidate's own. A server's is an error, and so is any in a recheck, since a
    /// passing fault must not roll back what is live.
    pub(super) async fn load(&self) -> anyhow::Result<Option<LoadError>> {
        let Contest { candidate, incumbent, is_recheck } = self.contest;
        let server = self.gate.releases.servers.for_rollouts(candidate.target.upstream.as_deref())?;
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
        let (Checkpoint { parent, target, .. }, releases) = (&self.contest.candidate, self.gate.releases);
        if let Some(prompt) = &self.contest.candidate.prompt {
            let earlier = parent.as_ref().map(|id| self.store.require::<Checkpoint>(id)).transpose()?;
            return Ok(
                match prompt.changes_nothing() || earlier.is_some_and(|it| it.prompt.as_ref() == Some(prompt))
                {
                    true => GateResult::new(
                        GateKind::Sanity,
                        Ruling::Blocked,
                        "the optimiser found no better prompt",
                    ),
                    false => GateResult::new(
                        GateKind::Sanity,
                        Ruling::Passed,
                        "it rewrites the agent's present template",
                    ),
                },
            );
        }
        if let Some(id) = parent {
            let server = releases.servers.for_rollouts(target.upstream.as_deref())?;
            delivery::load(self.store, &server, id)
                .await
                .with_context(|| format!("cannot load its parent, {id}"))?;
        }
        let tasks = self.tasks_to_probe()?;
        let probes = self.gate.sampler.map(&tasks, async |task| self.probes(&task).await).await;
        if let Some(id) = parent {
            releases.unload_if_idle(target, id, false).await;
        }
        let probes: Vec<_> = probes?.into_iter().flatten().collect();
        if probes.is_empty() {
            let reason = format!("it loads, but none of {} probes was answered", tasks.len());
            return Ok(GateResult::new(GateKind::Sanity, Ruling::Undecided, reason));
        }
        let mut measures = vec![difference("the base model", &probes, |it| Some(&it.base[0]))];
        measures.extend(parent.as_ref().map(|_| difference("its parent", &probes, |it| it.parent.as_ref())));
        let reason = format!("it loads and matches its hash; {}", measures[measures.len() - 1].reason);
        Ok(GateResult::of(GateKind::Sanity, measures, reason))
    }

    /// From its batch, where training should show most.
    fn tasks_to_probe(&self) -> anyhow::Result<Vec<TaskId>> {
        let mut trained = Vec::new();
        for id in self.store.require::<Batch>(&self.contest.candidate.batch)?.tasks {
            trained.extend(self.store.get::<Task>(&id)?.map(|task| (task.slice, id)));
        }
        let others = self.items.iter().map(|item| item.task.clone());
        Ok(stats::in_turns(trained).into_iter().chain(others).take(PROBES).collect())
    }

    /// None if the server failed, as the sampler then says.
    async fn probes(&self, task: &Task) -> anyhow::Result<Option<Probes>> {
        let (sampler, Checkpoint { id, parent, .. }) = (self.gate.sampler, &self.contest.candidate);
        let asking = async {
            let of_parent = async {
                let Some(parent) = parent else { return Ok(None) };
                sampler.probe(task, Some(parent)).await.map(Some)
            };
            let (candidate, base, parent) =
                tokio::try_join!(sampler.probe(task, Some(id)), sampler.probe(task, None), of_parent)?;
            Ok(Probes { candidate, parent, base: [base, sampler.probe(task, None).await?] })
        };
        Ok(sampler.noting(task, asking.await)?)
    }
}

/// Like replies with no log-probabilities show nothing either way, so they do not block.
fn difference(other: &str, probes: &[Probes], of: fn(&Probes) -> Option<&Probe>) -> Measure {
    let distances: Vec<_> = probes.iter().filter_map(|it| Some(it.candidate.distance(of(it)?))).collect();
    let mut noise: Vec<_> = probes.iter().map(|it| it.base[0].distance(&it.base[1])).collect();
    noise.sort_by(f64::total_cmp);
    let (floor, count) = (ROUNDING + 3.0 * noise[noise.len() / 2], distances.len());
    let [moved, shaken] = [&distances, &noise].map(|all| all.iter().filter(|it| **it > floor).count());
    let (outcome, reason) = if moved > shaken {
        (Ruling::Passed, format!("it differs from {other} on {moved} of {count} probes"))
    } else if floor >= 1.0 {
        (Ruling::Passed, format!("the server is too noisy for probes to tell it from {other}"))
    } else if probes.iter().any(|it| it.candidate.has_logprobs()) {
        (
            Ruling::Blocked,
            format!("it has no effect: its log-probabilities on {count} probes are those of {other}"),
        )
    } else {
        (
            Ruling::Passed,
            format!(
                "it replies to {count} probes as {other} does, and the server gives no log-probabilities"
            ),
        )
    };
    let (name, effect) = (format!("distance from {other}"), stats::mean(&distances));
    Measure {
        name,
        outcome,
        reason,
        effect,
        sample_size: count,
        threshold: Some(floor),
        ..Measure::default()
    }
}
