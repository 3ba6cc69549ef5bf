//! Asks for easier variants of the tasks that are too hard, and harder ones of those that are too easy.

use super::Learner;
use super::copies::Originals;
use super::task::{Origin, assemble};
use crate::model::*;
use crate::plugin::Material;
use crate::store::Changes;

/// Of one task, in one direction.
const MOST_VARIANTS: usize = 4;

impl Learner<'_> {
    /// Gives the new variants that passed their checks. It stops once there are `room` of them.
    pub(super) async fn vary(self, routing: &Routing, room: usize) -> anyhow::Result<Vec<TaskId>> {
        let (mut variants, mut held_out) = (Vec::new(), None);
        let (rubrics, screen) = (self.store.rubrics_in_use()?, self.screen()?);
        for task in self.store.current_tasks()? {
            let task = task?;
            if variants.len() >= room {
                break;
            }
            let is_wanted = |it: &Calibration| !it.varied && matches!(it.band, Band::TooHard | Band::TooEasy);
            let may_vary = task.generation() < self.config.calibrate.generations && screen(&task).is_none();
            let Some(calibration) =
                self.live_calibration(routing, &task)?.filter(|it| may_vary && is_wanted(it))
            else {
                continue;
            };
            let held_out = match &mut held_out {
                Some(held_out) => held_out,
                none => none.insert(self.held_out()?),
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
        let Self { store, session, .. } = self;
        let harder = calibration.band == Band::TooEasy;
        let plugin = session
            .all_with(Export::Synthesize)
            .into_iter()
            .find(|it| it.reference.name == parent.plugin.name);
        let Some((plugin, source)) = plugin.zip(self.mined_transcript(&parent.source)?) else {
            return Ok(Vec::new());
        };
        let origin =
            Origin { id: &parent.source, material: Material::Episode(&source), side: &parent.side, rubrics };
        let Ok(drafts) =
            session.synthesize(plugin, origin.material, rubrics, Some((parent, harder)), true).await
        else {
            return Ok(Vec::new());
        };
        let ancestors =
            parent.variant.iter().flat_map(|it| &it.ancestors).chain([&parent.id]).cloned().collect();
        let variant = Some(Variant { ancestors, harder });
        let (mut family, mut changes) = (store.require::<Synthesized>(&parent.source)?, Changes::default());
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
            match self.check(&task).await?.or_else(|| held_out.refuse(&task)) {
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
