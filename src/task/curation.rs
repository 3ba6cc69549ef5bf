//! Puts the training tasks that the live model can learn from into a batch, one for each agent and base model.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::holds::Holds;
use super::methods::Methods;
use super::mixing::{Candidate, balanced, is_rehearsed, mix};
use super::pilots::{Admission, Admissions, PilotWait, environment_of};
use super::prompt_template::seed_prompt;
use super::ranking::{Importance, live_calibration};
use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::rollout::Environment;
use crate::stats;
use crate::store::{self, Reader, Record, Store};

const MOST_PILOTED: usize = 64;

const READER: Reader = Reader {
    name: "curate",
    tables: &[
        Synthesized::TABLE,
        Calibration::TABLE,
        Rubric::TABLE,
        Version::TABLE,
        World::TABLE,
        Batch::TABLE,
        Checkpoint::TABLE,
        Pilot::TABLE,
        Release::TABLE,
        Verdict::TABLE,
    ],
};

#[derive(Clone, Serialize, Deserialize)]
pub struct CurateReport {
    /// Those that have a calibrated task.
    pub targets: Vec<CuratedTarget>,
    /// New ones, for a batch.
    pub tasks_needed: usize,
    pub on_hold: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CuratedTarget {
    pub target: Target,
    pub outcome: BatchOutcome,
    pub waiting_environments: Vec<(String, PilotWait)>,
}

/// `over_share` counts the tasks that were left out because one user has too many.
#[derive(Clone, Serialize, Deserialize)]
pub enum BatchOutcome {
    Made {
        batch: BatchId,
        tasks: usize,
        old_tasks: usize,
        #[serde(default)]
        rehearsed: usize,
        over_share: usize,
    },
    MadePilot {
        batch: BatchId,
        environment: String,
    },
    TooFewTasks {
        new_tasks: usize,
        over_share: usize,
    },
    AwaitsTrainer(BatchId),
    AwaitsGate(CheckpointId),
    AwaitsTrial(CheckpointId),
}

impl CurateReport {
    /// Those that have no checkpoint, as far as it knows.
    pub fn untrained_batches(&self) -> impl Iterator<Item = BatchId> {
        self.targets.iter().filter_map(|target| match &target.outcome {
            BatchOutcome::Made { batch, .. } | BatchOutcome::AwaitsTrainer(batch) => Some(batch.clone()),
            _ => None,
        })
    }

    fn while_idle(mut self) -> Self {
        for target in &mut self.targets {
            if let BatchOutcome::Made { batch, .. } | BatchOutcome::MadePilot { batch, .. } = &target.outcome
            {
                target.outcome = BatchOutcome::AwaitsTrainer(batch.clone());
                target.waiting_environments.clear();
            }
        }
        self
    }
}

#[derive(Clone, Copy)]
pub struct Curator<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub routing: &'a Routing,
    pub methods: &'a Methods,
}

impl Curator<'_> {
    pub async fn run(self) -> anyhow::Result<CurateReport> {
        let Self { store, config, session, routing, methods, .. } = self;
        let backlog = store.backlog(&READER, &(session.setup()?, Vec::from_iter(routing), methods))?;
        if let Some(report) = backlog.idle_report() {
            return Ok(report);
        }
        store.withdraw_batches_if(|batch| !self.is_by_todays_method(batch))?;
        let importance = Importance::read(store)?;
        let holds = Holds::read(store, config, session)?;
        let mut report =
            CurateReport { targets: Vec::new(), tasks_needed: config.curate.min_tasks.get(), on_hold: 0 };
        let mut candidates: BTreeMap<Target, Vec<Candidate>> = BTreeMap::new();
        let mut has_every_world_answered = true;
        for task in store.current_tasks()? {
            let task = task?;
            if task.side.split != Split::Train {
                continue;
            }
            if holds.on(&task).is_some() {
                report.on_hold += 1;
                continue;
            }
            let calibration = live_calibration(store, routing, &task)?;
            let calibration =
                calibration.filter(|it| matches!(it.band, Band::Within | Band::TooHard | Band::TooEasy));
            let Some((calibration, target)) = calibration.zip(task.setup.target()) else { continue };
            let is_playable = self.is_still_playable(&task, &calibration).await?;
            has_every_world_answered &= is_playable.is_some();
            if is_playable == Some(true) {
                candidates.entry(target).or_default().push(Candidate {
                    environment: environment_of(store, &task)?,
                    is_unlearnt: calibration.band != Band::TooEasy,
                    importance: importance.of(&task),
                    gap: calibration.grounding.and_then(|grounding| grounding.gap).unwrap_or(0.0),
                    kind: (task.drafted_rubric().cloned(), task.slice),
                    id: task.id,
                    split_key: task.side.split_key,
                });
            }
        }
        for (target, candidates) in candidates {
            let mut waiting_environments = Vec::new();
            let outcome = self.batch(&target, candidates, &mut waiting_environments)?;
            report.targets.push(CuratedTarget { target, outcome, waiting_environments });
        }
        if has_every_world_answered {
            backlog.finish_with_report(&report.clone().while_idle())?;
        }
        Ok(report)
    }

    /// One that no worker can train by its method would otherwise hold up every later batch.
    fn is_by_todays_method(self, batch: &Batch) -> bool {
        match (&batch.method, self.methods.of(&batch.target)) {
            (Method::Distill { teacher }, MethodName::Distill) => *teacher == self.config.train.teacher,
            (Method::Grpo, MethodName::Grpo)
            | (Method::Echo { .. }, MethodName::Echo)
            | (Method::Sft, MethodName::Sft)
            | (Method::Examples, MethodName::Examples)
            | (Method::Prompt { .. }, MethodName::Prompt) => true,
            _ => false,
        }
    }

    /// A band outlasts the world that it was measured in, as long as the new one can play the task. None if
    /// the world does not answer.
    async fn is_still_playable(self, task: &Task, calibration: &Calibration) -> store::Result<Option<bool>> {
        if calibration.worlds == self.environment.worlds_setup(self.session, task)? {
            return Ok(Some(true));
        }
        let obstacle =
            self.environment.obstacle(self.session, task, self.environment.usual_conditions(task)).await;
        Ok(obstacle.ok().map(|obstacle| obstacle.is_none()))
    }

    fn batch(
        self,
        target: &Target,
        mut candidates: Vec<Candidate>,
        waiting_environments: &mut Vec<(String, PilotWait)>,
    ) -> store::Result<BatchOutcome> {
        let mut earlier = self.store.all().collect::<store::Result<Vec<Batch>>>()?;
        earlier.retain(|batch| batch.target == *target);
        if let Some(reason) = self.reason_to_wait(target, &earlier)? {
            return Ok(reason);
        }
        let mut ready = BTreeMap::<_, Vec<_>>::new();
        for candidate in candidates.iter().filter(|candidate| candidate.is_unlearnt) {
            ready.entry(&candidate.environment).or_default().push((&candidate.id, &candidate.kind.0));
        }
        let method = self.methods.of(target);
        let parent = match self.routing.get(target) {
            None => None,
            Some(live) if method == MethodName::Examples => Some(self.store.require::<Checkpoint>(live)?),
            // A prompt does not continue from weights, nor weights from a prompt.
            Some(live) => {
                self.store.foundation(live)?.filter(|it| it.is_adapter() == method.trains_weights())
            }
        };
        let admissions = Admissions { store: self.store, config: self.config, session: self.session, method };
        for (environment, admission) in admissions.decide(&target.agent, ready, &earlier)? {
            let own = candidates
                .extract_if(.., |it| it.environment == environment && !matches!(admission, Admission::Joins));
            let own: Vec<_> = own.filter(|candidate| candidate.is_unlearnt).collect();
            match admission {
                Admission::Joins => {}
                Admission::Waits(wait) => waiting_environments.push((environment, wait)),
                Admission::NeedsPilot(plan) => {
                    let tasks = balanced(own).into_iter().take(MOST_PILOTED).map(|it| it.id).collect();
                    let batch = self.store_batch(target, parent, tasks, Vec::new(), Some(plan))?;
                    return Ok(BatchOutcome::MadePilot { batch, environment });
                }
            }
        }
        self.mixed_batch(target, parent, candidates, &earlier)
    }

    /// A batch continues from what is live, so none is made while that may be about to change.
    fn reason_to_wait(self, target: &Target, earlier: &[Batch]) -> store::Result<Option<BatchOutcome>> {
        for batch in earlier {
            if self.store.get::<Lease>(&batch.id)?.is_none_or(|lease| lease.checkpoint.is_none()) {
                return Ok(Some(BatchOutcome::AwaitsTrainer(batch.id.clone())));
            }
        }
        let mut releases = self.store.all().collect::<store::Result<Vec<Release>>>()?;
        releases.retain(|it| {
            it.target == *target && !matches!(it.step, Step::Approve | Step::Decline | Step::Unpin)
        });
        if let Some(Release { checkpoint: Some(id), step: Step::Shadow | Step::Canary, .. }) = releases.last()
        {
            return Ok(Some(BatchOutcome::AwaitsTrial(id.clone())));
        }
        let newest = self.store.candidates()?.into_iter().rfind(|checkpoint| checkpoint.target == *target);
        Ok(
            match newest
                .filter(|it| releases.iter().all(|release| release.checkpoint.as_ref() != Some(&it.id)))
            {
                Some(it) if self.store.get::<Verdict>(&it.id)?.is_none() => {
                    Some(BatchOutcome::AwaitsGate(it.id))
                }
                _ => None,
            },
        )
    }

    fn mixed_batch(
        self,
        target: &Target,
        parent: Option<Checkpoint>,
        mut candidates: Vec<Candidate>,
        earlier: &[Batch],
    ) -> store::Result<BatchOutcome> {
        let settings = &self.config.curate;
        let learnt = self.store.trained_into(parent.as_ref().map(|it| &it.id))?;
        let tried: BTreeSet<_> =
            earlier.iter().filter(|it| it.pilot.is_none()).flat_map(|it| &it.tasks).collect();
        candidates.retain(|it| it.is_unlearnt || learnt.contains(&it.id) || is_rehearsed(&it.id));
        // What only a checkpoint that never went live was trained on has yet to be learnt.
        let (old, unlearnt): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|it| learnt.contains(&it.id) || !it.is_unlearnt);
        let is_old: BTreeSet<_> = old.iter().map(|candidate| candidate.id.clone()).collect();
        let (again, new): (Vec<_>, Vec<_>) = unlearnt.into_iter().partition(|it| tried.contains(&it.id));
        let mut unlearnt = balanced(new);
        let later = unlearnt.split_off(unlearnt.len().min(settings.min_tasks.get()));
        let piles = [later, balanced(again)].into_iter().enumerate();
        unlearnt.extend(stats::in_turns(
            piles.flat_map(|(pile, tasks)| tasks.into_iter().map(move |it| (pile, it))),
        ));
        let old = balanced(old);
        let earlier_lessons = old.iter().map(|it| it.id.clone()).collect();
        let chosen = mix(unlearnt, old, settings.old_share.0, settings.max_tasks.get());
        let room = chosen.len().min(settings.max_tasks.get());
        let by_source = chosen.into_iter().map(|candidate| (candidate.split_key, candidate.id));
        let tasks = stats::capped(by_source, self.config.split.max_source_share.get(), room);
        let size = tasks.len();
        let over_share = room - size;
        // Without new tasks, training again would only give the gate more chances to err.
        let new = tasks.iter().filter(|task| !tried.contains(*task) && !is_old.contains(*task)).count();
        if new < settings.min_tasks.get() {
            return Ok(BatchOutcome::TooFewTasks { new_tasks: new, over_share });
        }
        let old_tasks = tasks.iter().filter(|task| is_old.contains(*task)).count();
        let rehearsal = self.rehearsal(target, earlier_lessons, &tasks)?;
        let rehearsed = rehearsal.len();
        let batch = self.store_batch(target, parent, tasks, rehearsal, None)?;
        Ok(BatchOutcome::Made { batch, tasks: size, old_tasks, rehearsed, over_share })
    }

    /// Anchors, and the earlier lessons that the batch has no room for, with their kinds taking turns.
    fn rehearsal(
        self,
        target: &Target,
        lessons: Vec<TaskId>,
        batch: &[TaskId],
    ) -> store::Result<Vec<TaskId>> {
        let holds = Holds::read(self.store, self.config, self.session)?;
        let (lessons, most) = match self.methods.of(target) {
            MethodName::Examples => (self.all_lessons(target, &holds)?, MOST_EXAMPLES),
            _ => (lessons, self.config.curate.max_tasks.get()),
        };
        let anchors = self
            .store
            .anchors(target, Split::Train)?
            .into_iter()
            .filter(|(_, task)| holds.on(task).is_none());
        let mut rehearsal = stats::in_turns(anchors.map(|(kind, task)| (kind, task.id)));
        rehearsal.truncate(most);
        let batch = BTreeSet::from_iter(batch);
        rehearsal.extend(lessons.into_iter().filter(|task| !batch.contains(task)).take(most));
        rehearsal.sort();
        Ok(rehearsal)
    }

    /// A request that the model gets right needs its own examples too, or it is given those of a failure.
    fn all_lessons(self, target: &Target, holds: &Holds) -> store::Result<Vec<TaskId>> {
        let mut lessons = Vec::new();
        for task in self.store.current_tasks()? {
            let task = task?;
            let is_own = task.side.split == Split::Train && task.setup.target().as_ref() == Some(target);
            lessons.extend((is_own && holds.on(&task).is_none()).then_some((task.side.split_key, task.id)));
        }
        Ok(stats::capped(lessons, self.config.split.max_source_share.get(), MOST_EXAMPLES))
    }

    fn store_batch(
        self,
        target: &Target,
        parent: Option<Checkpoint>,
        mut tasks: Vec<TaskId>,
        rehearsal: Vec<TaskId>,
        pilot: Option<PilotPlan>,
    ) -> store::Result<BatchId> {
        let settings = &self.config.train;
        let (parent, prompt) = parent.map(|it| (it.id, it.prompt)).unzip();
        tasks.sort();
        let method = match self.methods.of(target) {
            MethodName::Grpo => Method::Grpo,
            MethodName::Echo => Method::Echo { weight: settings.echo_weight.0 },
            MethodName::Sft => Method::Sft,
            MethodName::Examples => Method::Examples,
            MethodName::Distill => Method::Distill { teacher: settings.teacher.clone() },
            MethodName::Prompt => {
                Method::Prompt { seed: seed_prompt(self.store, target, &tasks, prompt.flatten().as_ref())? }
            }
        };
        let id =
            batch_id(target, parent.as_ref(), &[&tasks[..], &rehearsal].concat(), &method, pilot.as_ref());
        let version = self.store.current_versions()?.remove(&target.agent);
        let created_at = chrono::Utc::now();
        self.store.put(&Batch {
            id: id.clone(),
            target: target.clone(),
            version,
            parent,
            tasks,
            rehearsal,
            method,
            pilot,
            created_at,
        })?;
        Ok(id)
    }
}
