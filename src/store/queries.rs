//! Reads and writes that span the state's tables.

use std::collections::{BTreeMap, BTreeSet};

use super::error::{Result, or_failure};
use super::index;
use super::state::Store;
use crate::model::*;

impl Store {
    /// None until a call of the target's has succeeded.
    pub fn api_of(&self, target: &Target) -> Result<Option<Api>> {
        Ok(self.get::<TargetApi>(digest(target))?.map(|it| it.api))
    }

    /// The one with the most of the latest calls.
    pub fn busiest_target(&self) -> Result<Option<Target>> {
        const RECENT_CALLS: usize = 200;
        let mut counts = BTreeMap::<_, usize>::new();
        for target in
            self.archive().latest::<Call>(RECENT_CALLS)?.iter().filter_map(|call| call.setup.target())
        {
            *counts.entry(target).or_default() += 1;
        }
        Ok(counts.into_iter().max_by_key(|(_, count)| *count).map(|(target, _)| target))
    }

    pub fn feedback(&self, episode: &EpisodeId) -> Result<Vec<Feedback>> {
        self.with_prefix(&format!("{episode}/")).collect()
    }

    /// Every version of each mode's rubric, oldest first.
    pub fn rubric_versions(&self) -> Result<BTreeMap<FailureModeId, Vec<Rubric>>> {
        let mut versions: BTreeMap<_, Vec<Rubric>> = BTreeMap::new();
        for rubric in self.all::<Rubric>() {
            let rubric = rubric?;
            versions.entry(rubric.mode.clone()).or_default().push(rubric);
        }
        versions.values_mut().for_each(|versions| versions.sort_by_key(|rubric| rubric.version));
        Ok(versions)
    }

    /// The versions of one mode's rubric.
    pub fn rubrics_of(&self, mode: &FailureModeId) -> Result<Vec<Rubric>> {
        Ok(self.rubric_versions()?.remove(mode).unwrap_or_default())
    }

    /// By agent, each mode's version that a person last decided on, or else its newest. None that is retired.
    pub fn rubrics_in_use(&self) -> Result<BTreeMap<String, Vec<Rubric>>> {
        let mut in_use: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for versions in self.rubric_versions()?.into_values() {
            let chosen = Rubric::chosen(&versions).cloned();
            if let Some(rubric) = chosen.filter(|rubric| rubric.state != RubricState::Retired) {
                in_use.entry(rubric.agent.clone()).or_default().push(rubric);
            }
        }
        Ok(in_use)
    }

    /// Oldest first.
    pub fn versions_of(&self, agent: &str) -> Result<Vec<Version>> {
        let mut versions = self.all().collect::<Result<Vec<Version>>>()?;
        versions.retain(|version| version.agent == agent);
        versions.sort_by_key(|version| version.number);
        Ok(versions)
    }

    /// By agent.
    pub fn current_versions(&self) -> Result<BTreeMap<String, VersionId>> {
        let mut versions = self.all().collect::<Result<Vec<Version>>>()?;
        versions.sort_by_key(|version| version.number);
        Ok(versions.into_iter().map(|version| (version.agent, version.id)).collect())
    }

    /// By split key, the candidates that the target's held-out sources have tested.
    pub fn held_out_uses(&self, target: &Target) -> Result<BTreeMap<String, Uses>> {
        let all = self.with_prefix::<HeldOutUse>(&format!("{}/", digest(target)));
        all.map(|used| used.map(|used| (used.split_key, used.candidates))).collect()
    }

    /// How many other candidates the task's source has tested since the task's episode came.
    pub fn held_out_uses_of(
        &self,
        task: &Task,
        uses_by_source: &BTreeMap<String, Uses>,
        candidate: Option<&CheckpointId>,
    ) -> Result<usize> {
        let Some(uses) = uses_by_source.get(&task.side.split_key) else { return Ok(0) };
        let came = self.get::<Mined>(&task.source)?.map(|mined| mined.first_mined_at);
        Ok(uses.iter().filter(|(id, at)| Some(*id) != candidate && Some(**at) > came).count())
    }

    pub fn last_runs(&self) -> Result<BTreeMap<Job, Run>> {
        let mut runs = BTreeMap::new();
        for last in self.all::<LastRun>() {
            runs.extend(self.get::<Run>(last?.run)?.map(|run| (run.job, run)));
        }
        Ok(runs)
    }

    pub fn hack(&self, id: &str) -> Result<Option<Hack>> {
        self.all::<Hack>().find(|it| !it.as_ref().is_ok_and(|it| it.id.as_ref() != id)).transpose()
    }

    /// Tells whether a person has said that a hack, or a ploy of its kind in its failure mode, is none.
    pub fn excuses(&self) -> Result<impl Fn(&Hack) -> bool + use<>> {
        let kind =
            |hack: &Hack| hack.mode.clone().filter(|_| hack.kind != LEARNT).zip(Some(hack.kind.clone()));
        let labels = self.all().map(|it| it.map(|it: HackLabel| (it.hack, it.is_hack)));
        let labels = labels.collect::<Result<BTreeMap<_, _>>>()?;
        let mut kinds = BTreeSet::new();
        for hack in self.all::<Hack>().take_while(|_| !labels.is_empty()) {
            kinds.extend(Some(hack?).filter(|it| labels.get(&it.id) == Some(&false)).as_ref().and_then(kind));
        }
        Ok(move |hack: &Hack| match labels.get(&hack.id) {
            Some(is_hack) => !is_hack,
            None => kind(hack).is_some_and(|it| kinds.contains(&it)),
        })
    }

    /// By agent.
    pub fn fits(&self) -> Result<BTreeMap<String, Fit>> {
        self.all::<Fit>().map(|fit| fit.map(|fit| (fit.agent.clone(), fit))).collect()
    }

    /// The episode as it stood when it was mined. None if retention has removed it.
    pub fn transcript_of(&self, mined: &Mined) -> Result<Option<Transcript>> {
        self.archive().transcript(&mined.episode, &mined.last_call)
    }

    /// Of every agent, by the time of each episode's last call.
    pub fn mined_newest_first(&self) -> impl Iterator<Item = Result<Mined>> + use<> {
        let keys = self.index_keys(index::BY_AGENT).collect::<Result<Vec<_>>>().map(|mut keys| {
            keys.sort_unstable_by(|a, b| index::place(b).cmp(&index::place(a)));
            keys
        });
        self.indexed(or_failure(keys))
    }

    /// The same for one agent. It reads no more than is taken.
    pub fn mined_of(&self, agent: &str) -> impl Iterator<Item = Result<Mined>> + use<> {
        self.indexed(self.index_keys(&index::of_agent(agent)).rev())
    }

    /// Those with a label or with feedback, newest first.
    pub fn mined_with_labels(&self) -> impl Iterator<Item = Result<Mined>> + use<> {
        self.indexed(self.index_keys(index::LABELLED).rev())
    }

    /// The ids of the agent's episodes whose fingerprints have this look-up. None, if they are more than `most`.
    pub fn mined_sharing(&self, agent: &str, look_up: &str, most: usize) -> Result<Vec<String>> {
        let keys = self.index_keys(&index::of_look_up(agent, look_up)).take(most + 1);
        let ids = keys.map(|key| Ok(index::place(&key?).1.to_owned())).collect::<Result<Vec<_>>>()?;
        Ok(if ids.len() > most { Vec::new() } else { ids })
    }

    fn index_keys(&self, prefix: &str) -> impl DoubleEndedIterator<Item = Result<String>> + use<> {
        or_failure(self.state().map(|state| state.scan_prefix(prefix).keys())).map(|key| index::text(key?))
    }

    /// A crash can leave an entry that its record no longer has.
    fn indexed<Keys: Iterator<Item = Result<String>>>(
        &self,
        keys: Keys,
    ) -> impl Iterator<Item = Result<Mined>> + use<Keys> {
        let store = self.clone();
        let read = move |key: Result<String>| {
            let key = key?;
            Ok(store.get(index::place(&key).1)?.filter(|mined| index::keys(mined).contains(&key)))
        };
        keys.map(read).filter_map(Result::transpose)
    }

    /// The tasks in use.
    pub fn current_task_ids(&self) -> Result<Vec<TaskId>> {
        let mut ids = Vec::new();
        for synthesized in self.all::<Synthesized>().rev() {
            ids.extend(synthesized?.tasks);
        }
        Ok(ids)
    }

    pub fn current_tasks(&self) -> Result<impl Iterator<Item = Result<Task>>> {
        Ok(self.current_task_ids()?.into_iter().map(|id| self.require(id)))
    }

    /// Those that are for the target's agent as it is now.
    pub fn anchor_sets(&self, target: &Target) -> Result<Vec<AnchorSet>> {
        let version = self.current_versions()?.remove(&target.agent);
        let mut sets = self.all().collect::<Result<Vec<AnchorSet>>>()?;
        sets.retain(|set| set.target == *target && Some(&set.version) == version.as_ref());
        Ok(sets)
    }

    /// The anchors on one side, each with its kind.
    pub fn anchors(&self, target: &Target, split: Split) -> Result<Vec<(String, Task)>> {
        let mut anchors = Vec::new();
        for AnchorSet { kind, tasks, .. } in self.anchor_sets(target)? {
            for id in tasks {
                let task = self.get::<Task>(id)?.filter(|task| task.side.split == split);
                if let Some(task) = task
                    && self.strike_on(&task)?.is_none()
                {
                    anchors.push((kind.clone(), task));
                }
            }
        }
        Ok(anchors)
    }

    /// The task itself, or the one that its family of variants began with.
    pub fn original_of(&self, task: &Task) -> Result<Task> {
        let first = task.variant.as_ref().and_then(|variant| variant.ancestors.first());
        Ok(first.map(|id| self.get(id)).transpose()?.flatten().unwrap_or_else(|| task.clone()))
    }

    pub fn strike_on(&self, task: &Task) -> Result<Option<Strike>> {
        // Nearly all sources have none, and a key takes a digest.
        if self.count_with_prefix::<Strike>(&format!("{}/", task.source)) == 0 {
            return Ok(None);
        }
        self.get(Strike::key_of(&self.original_of(task)?))
    }

    pub fn worlds_of(&self, agent: &str) -> Result<Vec<World>> {
        self.all::<World>().filter(|world| !world.as_ref().is_ok_and(|world| world.agent != agent)).collect()
    }

    /// On the days that are still kept.
    pub fn total_spend(&self) -> Result<Spent> {
        let mut spent = Spent::default();
        for spend in self.all::<Spend>() {
            let Spend { plugin, charge, .. } = spend?;
            let total = if plugin == ROLLOUTS { &mut spent.rollouts } else { &mut spent.plugins };
            *total = total.plus(charge);
        }
        Ok(spent)
    }

    pub fn steps_of(&self, batch: &BatchId) -> impl DoubleEndedIterator<Item = Result<TrainingStep>> + use<> {
        self.with_prefix(&format!("{batch}/"))
    }

    /// Oldest first, and without the pilots'.
    pub fn candidates(&self) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = self.all().collect::<Result<Vec<Checkpoint>>>()?;
        checkpoints.retain(|checkpoint| !checkpoint.is_pilot);
        checkpoints.sort_by_key(|checkpoint| checkpoint.created_at);
        Ok(checkpoints)
    }

    /// None for a checkpoint of another kind. It lacks the examples that have been erased.
    pub fn example_set(&self, checkpoint: &Checkpoint) -> Result<Option<ExampleSet>> {
        let Some(ExampleChoice { chosen, beneath, .. }) = &checkpoint.examples else { return Ok(None) };
        let stored = self.with_prefix::<StoredExample>(&format!("{}/", checkpoint.id));
        let entries = stored.map(|it| Ok(it?.entry)).collect::<Result<_>>()?;
        Ok(Some(ExampleSet::new(chosen.form, beneath.clone(), entries)))
    }

    /// Whether no example of the set has been erased or restored since it was read.
    pub fn is_current(&self, checkpoint: &CheckpointId, set: &ExampleSet) -> bool {
        self.count_with_prefix::<StoredExample>(&format!("{checkpoint}/")) == set.entries().len()
    }

    /// The adapter or the prompt that answers for a checkpoint.
    pub fn foundation(&self, checkpoint: &CheckpointId) -> Result<Option<Checkpoint>> {
        self.require::<Checkpoint>(checkpoint)?.foundation().map(|id| self.require(id)).transpose()
    }

    /// The tasks that a checkpoint and its ancestors were trained on, without those that they only rehearsed.
    pub fn trained_into(&self, checkpoint: Option<&CheckpointId>) -> Result<BTreeSet<TaskId>> {
        Ok(self.batches_behind(checkpoint)?.into_iter().flat_map(|batch| batch.tasks).collect())
    }

    /// The lessons of those tasks.
    pub fn lessons_of(&self, checkpoint: Option<&CheckpointId>) -> Result<BTreeSet<Lesson>> {
        let tasks =
            self.trained_into(checkpoint)?.into_iter().filter_map(|id| self.get::<Task>(id).transpose());
        tasks.map(|task| Ok(task?.lesson())).collect()
    }

    /// A checkpoint's own, and its ancestors'.
    pub fn batches_behind(&self, checkpoint: Option<&CheckpointId>) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        let mut next = checkpoint.cloned();
        while let Some(Checkpoint { batch, parent, .. }) = next.map(|id| self.require(id)).transpose()? {
            batches.extend(self.get(batch)?);
            next = parent;
        }
        Ok(batches)
    }
}
