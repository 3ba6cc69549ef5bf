//! Chooses where examples go, how many, and how alike they must be, by trying them on training tasks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};

use super::form_trials::{Played, best, ranked, trials};
use super::lessons::Lesson;
use crate::model::*;
use crate::rollout::{Environment, Playable, Policy, Sampler};
use crate::stats;

const MOST_PROBES: usize = 96;
const MOST_ANCHOR_PROBES: usize = 48;
/// One probe in this many stands for a kind of request that the traffic lacks.
const ABSENT_EVERY: usize = 3;
/// Every shape is screened on one real probe in this many.
const SCREENED_EVERY: usize = 2;
/// The shapes that go on to all the probes.
const FINALISTS: usize = 2;
/// Each placement is tried with the first, and the best one with the others too.
const COUNTS: [usize; 3] = [3, 1, 5];
const MOST_SHAPES: usize = 3 + COUNTS.len() - 1;
/// A finalist's rollouts include those of its screening.
pub const MOST_FORM_ROLLOUTS: usize = (1 + FINALISTS) * (MOST_PROBES + MOST_ANCHOR_PROBES)
    + (MOST_SHAPES - FINALISTS) * MOST_PROBES / SCREENED_EVERY;

/// A placement and a count.
type Shape = (Placement, usize);

/// A training task that gets none of its own user's examples.
struct Probe<'a> {
    lesson: &'a Lesson,
    /// Whether it gets no real example of its kind either.
    is_absent: bool,
}

pub(super) struct FormSearch<'a> {
    environment: &'a Environment,
    sampler: &'a Sampler<'a>,
    beneath: Option<&'a CheckpointId>,
    /// Those that have an entry, in the order of `set`.
    shown: Vec<&'a Lesson>,
    set: ExampleSet,
    probes: BTreeMap<TaskId, Probe<'a>>,
}

impl<'a> FormSearch<'a> {
    /// What `beneath` was `trained` on says nothing of new requests.
    pub fn new(
        environment: &'a Environment,
        sampler: &'a Sampler<'a>,
        beneath: Option<&'a CheckpointId>,
        trained: &BTreeSet<TaskId>,
        lessons: &'a [Lesson],
    ) -> Self {
        let shown = Vec::from_iter(lessons.iter().filter(|lesson| lesson.entry.is_some()));
        let entries = shown.iter().filter_map(|lesson| lesson.entry.clone()).collect();
        let any_form = Form {
            placement: Placement::NoteAfter,
            count: 0,
            least_likeness: 0.0,
            least_lead: -1.0,
            near_anchors: true,
        };
        let set = ExampleSet::new(any_form, None, entries);
        Self { environment, sampler, beneath, probes: probes(lessons, trained), shown, set }
    }

    /// The best form, and the best of each placement and count. One that costs over `max_cost` would be blocked.
    pub async fn run(
        self,
        placements: &[Placement],
        max_cost: f64,
    ) -> anyhow::Result<(FormTrial, Vec<FormTrial>)> {
        let all = Vec::from_iter(self.probes.keys().cloned());
        let without = self.play(None, &all).await?;
        let try_on = async |shape: Shape, tasks: &[TaskId]| {
            anyhow::Ok(trials(shape.0, shape.1, &without, &self.play(Some(shape), tasks).await?))
        };
        let screen = self.screen();
        let mut screened = Vec::new();
        for placement in placements {
            screened.push(try_on((*placement, COUNTS[0]), &screen).await?);
        }
        // Fewer examples may make the best placement cheap enough.
        let placement =
            best(&screened.concat(), f64::INFINITY).with_context(|| self.too_few())?.form.placement;
        for count in &COUNTS[1..] {
            screened.push(try_on((placement, *count), &screen).await?);
        }
        let mut bests = ranked(screened.iter().filter_map(|it| best(it, max_cost)).collect(), max_cost);
        let mut finalists = Vec::new();
        for FormTrial { form, .. } in bests.drain(..FINALISTS.min(bests.len())) {
            finalists.extend(best(&try_on((form.placement, form.count), &all).await?, max_cost));
        }
        Ok((best(&finalists, max_cost).with_context(|| self.too_few())?, [finalists, bests].concat()))
    }

    fn too_few(&self) -> String {
        match self.sampler.failure() {
            Some(failure) => format!("too few rollouts were scored to choose a form: {failure}"),
            None => "too few rollouts were scored to choose a form; `outrigger rollouts` says why".into(),
        }
    }

    fn screen(&self) -> Vec<TaskId> {
        let mut real = Vec::from_iter(self.probes.values().filter(|it| !it.lesson.is_anchor));
        real.sort_by_key(|it| it.is_absent);
        real.iter().step_by(SCREENED_EVERY).map(|it| it.lesson.task.clone()).collect()
    }

    /// One rollout of each of these probes that can be played, sampled as the agent samples.
    async fn play(&self, shape: Option<Shape>, tasks: &[TaskId]) -> anyhow::Result<BTreeMap<TaskId, Played>> {
        let play = async |task: Task| {
            let probe = &self.probes[&task.id];
            let picked = shape.and_then(|(placement, count)| {
                let (nearest, examples) = self.nearest(probe, count)?;
                Some((nearest, Addition { placement, examples }))
            });
            let (nearest, addition) = picked.unzip();
            let policy =
                Policy { checkpoint: self.beneath, addition: addition.as_ref(), ..Policy::default() };
            let reward = match self.sampler.playable(&task, policy).await? {
                Playable::Yes => self.sampler.rewards(&task, policy, 0..1).await?[0],
                Playable::NotNow => None,
                Playable::No(_) => return Ok(None),
            };
            let rollouts = self.environment.stored_rollouts(&task, policy, 1)?;
            let tokens = rollouts
                .iter()
                .map(|it| it.effort.input_tokens as f64 + it.effort.output_tokens as f64)
                .sum();
            Ok(Some((
                task.id,
                Played {
                    reward,
                    is_anchor: probe.lesson.is_anchor,
                    is_absent: probe.is_absent,
                    nearest,
                    tokens,
                },
            )))
        };
        let played = self.sampler.map(tasks, play).await?;
        // The forms that were tried first would win.
        ensure!(
            !self.sampler.is_over_budget(),
            "today's budget is spent; raise rollouts.daily_tokens or daily_cost, or run `curate` tomorrow"
        );
        Ok(played.into_iter().flatten().collect())
    }

    fn nearest(&self, Probe { lesson, is_absent }: &Probe, count: usize) -> Option<(Nearest, Vec<&Example>)> {
        self.set.nearest(&lesson.request, count, |index| {
            let other = self.shown[index];
            other.source != lesson.source && (!is_absent || other.is_anchor || other.kinds != lesson.kinds)
        })
    }
}

/// A kind that the traffic lacks has anchors, so kinds that have some stand for it best.
fn probes<'a>(lessons: &'a [Lesson], trained: &BTreeSet<TaskId>) -> BTreeMap<TaskId, Probe<'a>> {
    let mut real = Vec::from_iter(lessons.iter().filter(|it| !it.is_anchor && !trained.contains(&it.task)));
    real.sort_by_key(|lesson| &lesson.task);
    let mut real = stats::in_turns(real.into_iter().map(|lesson| (lesson.source, lesson)));
    real.truncate(MOST_PROBES);
    let anchored = BTreeSet::from_iter(lessons.iter().filter(|it| it.is_anchor).map(|it| &it.kinds));
    real.sort_by_key(|lesson| !anchored.contains(&lesson.kinds));
    // An agent with no tools has only one kind.
    let absent = real.iter().filter(|lesson| !lesson.kinds.is_empty()).count() / ABSENT_EVERY;
    let probe = |(index, lesson)| Probe { lesson, is_absent: index < absent };
    let anchors = lessons.iter().filter(|it| it.is_anchor).map(|lesson| (&lesson.kinds, lesson));
    let anchors = stats::in_turns(anchors).into_iter().take(MOST_ANCHOR_PROBES);
    let anchors = anchors.map(|lesson| Probe { lesson, is_absent: false });
    let all = real.into_iter().enumerate().map(probe).chain(anchors);
    all.map(|probe| (probe.lesson.task.clone(), probe)).collect()
}
