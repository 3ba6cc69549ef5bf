//! An environment is trained on alone, briefly, before it joins a mix that has been trained without it.

use std::collections::{BTreeMap, BTreeSet};

use super::Learner;
use crate::model::*;
use crate::store;

pub(super) enum Admission {
    Joins,
    NeedsPilot(PilotPlan),
    /// For this reason.
    Waits(String),
}

impl Learner<'_> {
    /// Its table of documents or commits, or else its failure mode, or else its slice.
    pub(super) fn environment_of(self, task: &Task) -> store::Result<String> {
        Ok(match (&task.location, task.drafted_rubric()) {
            (Some(location), _) => location.table(),
            (None, Some(rubric)) => self.store.require::<Rubric>(rubric)?.slice(),
            (None, None) => task.slice.clone(),
        })
    }

    /// Whether the last pilot of the task's environment held it back.
    pub fn failed_its_pilot(self, task: &Task, pilots: &[Pilot]) -> store::Result<bool> {
        let (environment, target) = (self.environment_of(task)?, task.setup.target());
        let own =
            pilots.iter().filter(|it| it.environment == environment && Some(&it.target) == target.as_ref());
        Ok(own.max_by_key(|it| it.at).is_some_and(|it| it.held_back)
            && !self.config.pilots.skip.contains(&environment))
    }

    /// By environment. `ready` has each one's tasks that could join a batch, with their rubrics, and
    /// `earlier` the target's batches.
    pub(super) fn admissions(
        self,
        agent: &str,
        ready: BTreeMap<&String, Vec<(&TaskId, &Option<RubricId>)>>,
        earlier: &[Batch],
    ) -> store::Result<BTreeMap<String, Admission>> {
        let (settings, mut mixed) = (&self.config.pilots, BTreeMap::<_, BTreeSet<_>>::new());
        for id in earlier.iter().filter(|batch| batch.pilot.is_none()).flat_map(|batch| &batch.tasks) {
            if let Some(task) = self.store.get::<Task>(id)? {
                mixed.entry(self.environment_of(&task)?).or_default().insert(id);
            }
        }
        let is_off =
            settings.steps == 0 || mixed.is_empty() || self.config.train.method == MethodName::Prompt;
        let mut admissions = BTreeMap::new();
        for (environment, tasks) in ready {
            let (tasks, rubrics): (BTreeSet<_>, BTreeSet<_>) = tasks.into_iter().unzip();
            let trained = mixed.remove(environment).unwrap_or_default();
            let is_new = trained.len() < settings.min_tasks.get()
                && (&trained | &tasks).len() >= settings.min_tasks.get();
            let plan = PilotPlan {
                environment: environment.clone(),
                steps: settings.steps,
                scoring: digest(&(rubrics, self.scoring(agent)?)),
            };
            let had_one =
                earlier.iter().flat_map(|batch| &batch.pilot).any(|it| it.environment == *environment);
            let is_due = (is_new || had_one) && !is_off && !settings.skip.contains(environment);
            admissions.insert(
                environment.clone(),
                if is_due { self.by_its_pilots(plan, earlier)? } else { Admission::Joins },
            );
        }
        Ok(admissions)
    }

    /// One that was held back gets another pilot when what pays it has changed.
    fn by_its_pilots(self, plan: PilotPlan, earlier: &[Batch]) -> store::Result<Admission> {
        let own = earlier
            .iter()
            .filter(|it| it.pilot.as_ref().is_some_and(|it| it.environment == plan.environment));
        let Some(Batch { id, pilot: Some(last), .. }) = own.max_by_key(|batch| batch.created_at) else {
            return Ok(Admission::NeedsPilot(plan));
        };
        Ok(match self.store.get::<Pilot>(id)? {
            Some(pilot) if !pilot.held_back => Admission::Joins,
            _ if last.scoring != plan.scoring => Admission::NeedsPilot(plan),
            None => Admission::Waits(
                "waits for `gate` to read its pilot; if that stays undecided, name it in pilots.skip".into(),
            ),
            Some(_) => Admission::Waits(
                "is held back by its pilot; mend its rubric, or name it in pilots.skip".into(),
            ),
        })
    }
}
