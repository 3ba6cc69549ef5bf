//! Asks for easier variants of the tasks that are too hard, and harder ones of those that are too easy.

use super::assembly::{TaskSource, assemble};
use super::checks::TaskChecker;
use super::copies::{Originals, held_out_originals};
use super::holds::Holds;
use super::ranking::live_calibration;
use crate::config::Config;
use crate::model::*;
use crate::plugin::{Material, MinedTranscript, Session};
use crate::rollout::Environment;
use crate::store::{Changes, Store};

/// Of one task, in one direction.
const MOST_VARIANTS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Variants<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
}

impl Variants<'_> {
    /// Gives the new variants that passed their checks. It stops once there are `room` of them.
    pub async fn make(self, routing: &Routing, room: usize) -> anyhow::Result<Vec<TaskId>> {
        let mut variants = Vec::new();
        let mut held_out = None;
        let rubrics = self.store.rubrics_in_use()?;
        let holds = Holds::read(self.store, self.config, self.session)?;
        for task in self.store.current_tasks()? {
            let task = task?;
            if variants.len() >= room {
                break;
            }
            let is_wanted = |it: &Calibration| !it.varied && matches!(it.band, Band::TooHard | Band::TooEasy);
            let may_vary = task.generation() < self.config.calibrate.generations && holds.on(&task).is_none();
            let Some(calibration) =
                live_calibration(self.store, routing, &task)?.filter(|it| may_vary && is_wanted(it))
            else {
                continue;
            };
            let held_out = match &mut held_out {
                Some(held_out) => held_out,
                none => none.insert(held_out_originals(self.store)?),
            };
            let rubrics = rubrics.get(&task.setup.agent).map_or(&[][..], Vec::as_slice);
            variants.extend(self.vary_one(&task, calibration, rubrics, held_out).await?);
        }
        Ok(variants)
    }

    /// Only an episode's tasks are varied, and only while the episode is kept.
    async fn vary_one(
        self,
        parent: &Task,
        calibration: Calibration,
        rubrics: &[Rubric],
        held_out: &Originals,
    ) -> anyhow::Result<Vec<TaskId>> {
        let Self { store, config, session, environment } = self;
        let checker = TaskChecker { store, config, session, environment };
        let harder = calibration.band == Band::TooEasy;
        let plugin = session
            .all_with(Export::Synthesize)
            .into_iter()
            .find(|it| it.reference.name == parent.plugin.name);
        let Some((plugin, source)) =
            plugin.zip(MinedTranscript::of(self.store, self.config, &parent.source)?)
        else {
            return Ok(Vec::new());
        };
        let origin = TaskSource {
            id: &parent.source,
            material: Material::Episode(&source),
            side: &parent.side,
            rubrics,
        };
        let Ok(drafts) =
            session.synthesize(plugin, origin.material, rubrics, Some((parent, harder)), true).await
        else {
            return Ok(Vec::new());
        };
        let ancestors =
            parent.variant.iter().flat_map(|it| &it.ancestors).chain([&parent.id]).cloned().collect();
        let variant = Some(Variant { ancestors, harder });
        let mut family = store.require::<Synthesized>(&parent.source)?;
        let mut changes = Changes::default();
        let before = family.tasks.len();
        for draft in drafts.into_iter().take(MOST_VARIANTS) {
            let task =
                Task { variant: variant.clone(), ..assemble(store, draft, origin, &plugin.reference)? };
            if family
                .tasks
                .iter()
                .chain(family.refused.iter().map(|it| &it.task))
                .any(|known| *known == task.id)
            {
                continue;
            }
            changes.put(&task);
            match checker.check(&task).await?.or_else(|| held_out.refuse(&task)) {
                Some(refused) => family.refused.push(refused),
                None => family.tasks.push(task.id),
            }
        }
        changes.put(&family);
        changes.put(&Calibration { varied: true, ..calibration });
        store.commit(changes)?;
        Ok(family.tasks.split_off(before))
    }
}
