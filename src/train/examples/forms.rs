//! Chooses where examples go, how many, and how alike they must be, by trying them on training tasks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};

use super::form_trials::{Played, best, is_clearly_behind, keeps_anchors, trials};
use super::lessons::Lesson;
use crate::model::*;
use crate::rollout::{Environment, Playable, Policy, Sampler};
use crate::stats;

const MOST_PROBES: usize = 96;
const MOST_ANCHOR_PROBES: usize = 48;
/// One probe in this many stands for a kind of request that the traffic lacks.
const ABSENT_EVERY: usize = 3;
/// Shapes race on one real probe in this many.
const RACED_EVERY: usize = 2;
const ROUNDS: usize = 3;
/// A placement is raced with the usual count, and the best then with fewer. More are tried only if fewer lose.
const USUAL_COUNT: usize = 3;
const FEWER: usize = 1;
const MORE: usize = 5;
/// Three placements, and two further counts.
const MOST_SHAPES: usize = 5;
/// All the probes are played with no examples and with up to two finalists, whose rollouts include those of the races.
pub const MOST_FORM_ROLLOUTS: usize =
    3 * (MOST_PROBES + MOST_ANCHOR_PROBES) + (MOST_SHAPES - 2) * MOST_PROBES / RACED_EVERY;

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
        let mut tried = Vec::new();
        let mut race =
            async |shapes: &[Shape], max_cost| self.race(shapes, &without, max_cost, &mut tried).await;
        let usual = Vec::from_iter(placements.iter().map(|placement| (*placement, USUAL_COUNT)));
        // Fewer examples may make the best placement cheap enough.
        let (placement, _) = race(&usual, f64::INFINITY).await?;
        let mut winner = race(&[(placement, FEWER), (placement, USUAL_COUNT)], max_cost).await?;
        if winner.1 == USUAL_COUNT {
            winner = race(&[winner, (placement, MORE)], max_cost).await?;
        }
        tried.retain(|it| shape_of(it) != winner);
        // The races play no anchors, so the runner-up is kept in reserve.
        let mut finalists = Vec::new();
        for shape in [Some(winner), best(&tried, max_cost).as_ref().map(shape_of)].into_iter().flatten() {
            finalists.extend(self.finalist(shape, &without, max_cost).await?);
            tried.retain(|it| shape_of(it) != shape);
            if finalists.iter().any(keeps_anchors) {
                break;
            }
        }
        let chosen = best(&finalists, max_cost).with_context(|| self.too_few())?;
        Ok((chosen, [finalists, tried].concat()))
    }

    /// The shape's best form on all the probes.
    async fn finalist(
        &self,
        shape: Shape,
        without: &BTreeMap<TaskId, Played>,
        max_cost: f64,
    ) -> anyhow::Result<Option<FormTrial>> {
        let (anchors, real): (Vec<_>, Vec<_>) =
            without.keys().cloned().partition(|task| without[task].is_anchor);
        let mut with = self.play(Some(shape), &real).await?;
        let trials = |with: &_| trials(shape.0, shape.1, without, with);
        let Some(FormTrial { form, .. }) = best(&trials(&with), max_cost) else { return Ok(None) };
        // Only an anchor that passes can be lost, and only to a form that gives it examples.
        let passing = anchors.into_iter().filter(|task| without[task].reward == Some(1.0));
        let is_served = |task: &TaskId| {
            self.nearest(&self.probes[task], shape.1).is_some_and(|(nearest, _)| form.serves(nearest))
        };
        let (served, others): (Vec<_>, Vec<_>) = passing.partition(is_served);
        with.extend(self.play(Some(shape), &served).await?);
        with.extend(self.play(None, &others).await?);
        if let Some(trial) = trials(&with).into_iter().find(|it| it.form == form && keeps_anchors(it)) {
            return Ok(Some(trial));
        }
        with.extend(self.play(Some(shape), &others).await?);
        Ok(best(&trials(&with), max_cost))
    }

    /// Plays further probes while more than one shape may be the best. Of equals, the first wins.
    async fn race(
        &self,
        shapes: &[Shape],
        without: &BTreeMap<TaskId, Played>,
        max_cost: f64,
        tried: &mut Vec<FormTrial>,
    ) -> anyhow::Result<Shape> {
        let mut left = shapes.to_vec();
        let mut leader = None;
        for round in 1..=ROUNDS {
            let tasks = self.raced(round);
            let mut bests = Vec::new();
            for shape in &left {
                let with = self.play(Some(*shape), &tasks).await?;
                bests.extend(best(&trials(shape.0, shape.1, without, &with), max_cost));
            }
            tried.retain(|it| !left.contains(&shape_of(it)));
            tried.extend(&bests);
            leader = best(&bests, max_cost);
            let Some(leader) = &leader else { continue };
            let stays = |it: &&FormTrial| match it.form.count {
                // Its rollouts are the slowest, and its calls would cost the most.
                MORE => leader.form.count == MORE,
                _ => !is_clearly_behind(it, leader, max_cost),
            };
            left = bests.iter().filter(stays).map(shape_of).collect();
            if left.len() == 1 {
                break;
            }
        }
        leader.as_ref().map(shape_of).with_context(|| self.too_few())
    }

    fn too_few(&self) -> String {
        match self.sampler.failure() {
            Some(failure) => format!("too few rollouts were scored to choose a form: {failure}"),
            None => "too few rollouts were scored to choose a form; `outrigger rollouts` says why".into(),
        }
    }

    /// The probes of the first `rounds` rounds. Each round has its share of those that stand for absent kinds.
    fn raced(&self, rounds: usize) -> Vec<TaskId> {
        let mut real = Vec::from_iter(self.probes.values().filter(|it| !it.lesson.is_anchor));
        real.sort_by_key(|it| it.is_absent);
        let raced = real.iter().step_by(RACED_EVERY).enumerate().filter(|(index, _)| index % ROUNDS < rounds);
        raced.map(|(_, it)| it.lesson.task.clone()).collect()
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

fn shape_of(trial: &FormTrial) -> Shape {
    (trial.form.placement, trial.form.count)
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
