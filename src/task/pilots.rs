//! An environment is trained on alone, briefly, before it joins a mix that has been trained without it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::store::{self, Store};

pub(super) enum Admission {
    Joins,
    NeedsPilot(PilotPlan),
    Waits(PilotWait),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum PilotWait {
    /// The gate has yet to read its pilot, or is undecided.
    Unread,
    HeldBack,
}

/// Its table of documents or commits, or else its failure mode, or else its slice.
pub(super) fn environment_of(store: &Store, task: &Task) -> store::Result<String> {
    Ok(match (&task.location, task.drafted_rubric()) {
        (Some(location), _) => location.table(),
        (None, Some(rubric)) => store.require::<Rubric>(rubric)?.slice(),
        (None, None) => task.slice.clone(),
    })
}

/// Whether the last pilot of the task's environment held it back.
pub fn failed_its_pilot(
    store: &Store,
    config: &Config,
    task: &Task,
    pilots: &[Pilot],
) -> store::Result<bool> {
    let environment = environment_of(store, task)?;
    let target = task.setup.target();
    let own = pilots.iter().filter(|it| it.environment == environment && Some(&it.target) == target.as_ref());
    Ok(own.max_by_key(|it| it.at).is_some_and(|it| it.held_back)
        && !config.pilots.skip.contains(&environment))
}

#[derive(Clone, Copy)]
pub(super) struct Admissions<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub method: MethodName,
}

impl Admissions<'_> {
    /// By environment. `ready` has each one's tasks that could join a batch, with their rubrics, and
    /// `earlier` the target's batches.
    pub fn decide(
        self,
        agent: &str,
        ready: BTreeMap<&String, Vec<(&TaskId, &Option<RubricId>)>>,
        earlier: &[Batch],
    ) -> store::Result<BTreeMap<String, Admission>> {
        let settings = &self.config.pilots;
        let mut mixed = BTreeMap::<_, BTreeSet<_>>::new();
        for id in earlier.iter().filter(|batch| batch.pilot.is_none()).flat_map(|batch| &batch.tasks) {
            if let Some(task) = self.store.get::<Task>(id)? {
                mixed.entry(environment_of(self.store, &task)?).or_default().insert(id);
            }
        }
        let is_off = settings.steps == 0 || mixed.is_empty() || !self.method.trains_weights();
        let mut admissions = BTreeMap::new();
        for (environment, tasks) in ready {
            let (tasks, rubrics): (BTreeSet<_>, BTreeSet<_>) = tasks.into_iter().unzip();
            let trained = mixed.remove(environment).unwrap_or_default();
            let is_new = trained.len() < settings.min_tasks.get()
                && (&trained | &tasks).len() >= settings.min_tasks.get();
            let plan = PilotPlan {
                environment: environment.clone(),
                steps: settings.steps,
                scoring: digest(&(rubrics, self.session.reward_setup(agent)?)),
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
            None => Admission::Waits(PilotWait::Unread),
            Some(_) => Admission::Waits(PilotWait::HeldBack),
        })
    }
}
