//! Compares each target's newest checkpoint with its live one, on held-out tasks.

use std::collections::BTreeMap;

use tracing::{Instrument, info_span};

use super::{LiveRouting, load, unload};
use crate::config::Config;
use crate::env::{Environment, Forecast, Playable, Policy, Sampler};
use crate::learn::Originals;
use crate::llm::ModelServers;
use crate::model::{
    Batch, Checkpoint, CheckpointId, Decision, Evidence, Pair, RunId, Split, Task, TaskId, Verdict,
};
use crate::stats;
use crate::store::{self, DataFolder, Store};

pub struct Gate<'a> {
    pub store: &'a Store,
    pub folder: &'a DataFolder,
    pub routing: &'a LiveRouting,
    pub servers: &'a ModelServers<'a>,
    pub sampler: &'a Sampler<'a>,
    pub config: &'a Config,
}

impl Gate<'_> {
    pub async fn run(&self, run: &RunId) -> anyhow::Result<String> {
        let (mut notes, mut has_failed) = (Vec::new(), false);
        for candidate in self.candidates()? {
            let span = info_span!("gate", outrigger.candidate = %candidate.id, outrigger.batch = %candidate.batch, outrigger.agent = candidate.target.agent, outrigger.model = candidate.target.model);
            // One agent's trouble must not keep the others from their verdicts.
            let note = self.judge(&candidate, run).instrument(span).await.inspect_err(|_| has_failed = true);
            notes.push(format!("{}: {}", candidate.id, note.unwrap_or_else(|error| format!("{error:#}"))));
        }
        anyhow::ensure!(!has_failed, "{}", notes.join("; "));
        Ok(if notes.is_empty() { "no checkpoint is waiting for a verdict".into() } else { notes.join("; ") })
    }

    pub fn forecast(&self, environment: &Environment) -> store::Result<Forecast> {
        let (routing, mut forecast) = (self.routing.current(), Forecast::default());
        for candidate in self.candidates()? {
            for id in self.held_out(&candidate)? {
                let task: Task = self.store.require(id)?;
                for checkpoint in [routing.get(&candidate.target), Some(&candidate.id)] {
                    let policy = self.policy(&task, checkpoint);
                    let count = policy.worthwhile(&task, self.config.gate.rollouts.get());
                    environment.forecast(&task, policy, count, count, &mut forecast)?;
                }
                forecast.tasks += 1;
            }
        }
        Ok(forecast)
    }

    /// An undecided candidate stays one, since its test may be read again when there are more tasks.
    fn candidates(&self) -> store::Result<Vec<Checkpoint>> {
        let mut checkpoints = self.store.all().collect::<store::Result<Vec<Checkpoint>>>()?;
        checkpoints.sort_by_key(|checkpoint| checkpoint.created_at);
        let newest: BTreeMap<_, _> =
            checkpoints.into_iter().map(|checkpoint| (checkpoint.target.clone(), checkpoint)).collect();
        let mut candidates = Vec::new();
        for (target, checkpoint) in newest {
            let verdict = self.store.get::<Verdict>(&checkpoint.id)?;
            let rejected = verdict.is_some_and(|verdict| verdict.evidence.verdict == Decision::Reject);
            if !rejected
                && !checkpoint.rolled_back
                && self.routing.current().get(&target) != Some(&checkpoint.id)
            {
                candidates.push(checkpoint);
            }
        }
        Ok(candidates)
    }

    async fn judge(&self, candidate: &Checkpoint, run: &RunId) -> anyhow::Result<String> {
        let incumbent = self.routing.current().get(&candidate.target).cloned();
        let server = self.servers.for_rollouts(candidate.target.upstream.as_deref())?;
        load(&server, self.folder, &candidate.id).instrument(info_span!("load checkpoint")).await?;
        let played =
            self.pairs(candidate, incumbent.as_ref()).instrument(info_span!("sample held-out tasks")).await?;
        let (held_out, pairs) = (played.len(), played.into_iter().flatten().collect::<Vec<_>>());
        let unplayable = held_out - pairs.len();
        let evidence = stats::compare(&pairs, self.config.gate.alpha.get());
        trace(&evidence);
        let (decision, mut note) =
            (evidence.verdict, format!("{}, as {}", evidence.verdict, evidence.reason));
        self.store.put(&Verdict {
            candidate: candidate.id.clone(),
            incumbent: incumbent.clone(),
            run: run.clone(),
            evidence,
            unplayable,
            pairs,
        })?;
        if unplayable > 0 {
            note += &format!("; {unplayable} unplayable tasks were left out");
        }
        if let Some(failure) = self.sampler.failure() {
            note += &format!("; {failure}");
        }
        if decision == Decision::Promote && self.config.gate.promote {
            load(&self.servers.live(candidate.target.upstream.as_deref())?, self.folder, &candidate.id)
                .await?;
            self.store.flush()?;
            info_span!("promote").in_scope(|| {
                self.routing.switch(&candidate.target, incumbent.as_ref(), Some(candidate.id.clone()))
            })?;
            return Ok(note + "; it is now live");
        }
        unload(&server, &candidate.id).await;
        if decision == Decision::Promote {
            note += "; it goes live once gate.promote is true";
        }
        Ok(note)
    }

    /// None for a task that cannot be played.
    async fn pairs(
        &self,
        candidate: &Checkpoint,
        incumbent: Option<&CheckpointId>,
    ) -> anyhow::Result<Vec<Option<Pair>>> {
        let pair = async |task: Task| {
            let (incumbent, candidate) = match self.sampler.playable(&task, self.policy(&task, None)).await? {
                Playable::Yes => {
                    tokio::try_join!(self.score(&task, incumbent), self.score(&task, Some(&candidate.id)))?
                }
                // That depends on neither checkpoint, so leaving the task out favours neither.
                Playable::No(_) => return Ok(None),
                Playable::NotNow => (None, None),
            };
            Ok(Some(Pair {
                task: task.id.to_string(),
                source: task.side.split_key,
                slice: Some(task.slice),
                incumbent,
                candidate,
            }))
        };
        self.sampler.map(&self.held_out(candidate)?, pair).await
    }

    /// Without those that came later than a like task that the candidate was trained on.
    fn held_out(&self, candidate: &Checkpoint) -> store::Result<Vec<TaskId>> {
        let (mut held_out, mut trained, mut ancestor) =
            (Vec::new(), Originals::default(), Some(candidate.clone()));
        while let Some(Checkpoint { batch, parent, .. }) = ancestor {
            for task in self.store.require::<Batch>(batch)?.tasks {
                self.store.get(task)?.inspect(|task| trained.add(task));
            }
            ancestor = parent.map(|parent| self.store.require(parent)).transpose()?;
        }
        for task in self.store.current_tasks()? {
            let task = task?;
            if task.side.split == Split::HeldOut
                && task.setup.target().as_ref() == Some(&candidate.target)
                && trained.refuse(&task).is_none()
            {
                held_out.push(task.id);
            }
        }
        Ok(held_out)
    }

    /// Sampled as the agent samples.
    fn policy<'a>(&'a self, task: &Task, checkpoint: Option<&'a CheckpointId>) -> Policy<'a> {
        Policy { checkpoint, program: self.config.gate_program_of(&task.setup.agent), ..Policy::default() }
    }

    /// The mean reward. It is missing if any rollout's is, since the rollouts that fail to be scored may
    /// well be the bad ones.
    async fn score(&self, task: &Task, checkpoint: Option<&CheckpointId>) -> anyhow::Result<Option<f64>> {
        let policy = self.policy(task, checkpoint);
        let rewards = self
            .sampler
            .rewards(task, policy, 0..policy.worthwhile(task, self.config.gate.rollouts.get()))
            .await?;
        Ok(rewards.into_iter().collect::<Option<Vec<_>>>().and_then(|rewards| stats::mean(&rewards)))
    }
}

fn trace(evidence: &Evidence) {
    let _test = info_span!(
        "paired test",
        outrigger.verdict = %evidence.verdict,
        outrigger.reason = evidence.reason,
        outrigger.sources = evidence.sources as i64,
        outrigger.missing = evidence.missing,
        outrigger.gain = evidence.gain,
        outrigger.gain.lower = evidence.interval[0],
        outrigger.gain.upper = evidence.interval[1],
        outrigger.e_value = evidence.e_value,
        outrigger.threshold = evidence.threshold,
    )
    .entered();
    for slice in &evidence.slices {
        info_span!(
            "harm test",
            outrigger.slice = slice.slice,
            outrigger.sources = slice.sources as i64,
            outrigger.gain = slice.gain,
            outrigger.e_value = slice.harm_e_value,
            outrigger.threshold = evidence.harm_threshold,
        )
        .in_scope(|| ());
    }
}
