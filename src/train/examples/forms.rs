//! Chooses where examples go, how many, and how alike they must be, by trying them on training tasks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail, ensure};

use super::lessons::Lesson;
use crate::model::*;
use crate::rollout::{Environment, Playable, Policy, Sampler};
use crate::stats;

const MOST_PROBES: usize = 96;
/// One probe in this many stands for a kind of request that the traffic lacks.
const ABSENT_EVERY: usize = 3;
/// Each placement is tried with the first, and the best one with the others too.
const COUNTS: [usize; 3] = [3, 1, 5];
/// Highest first, since of two that gain as much the higher adds fewer tokens.
const LEAST_LIKENESSES: [f32; 8] = [0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.0];
/// With more of its probes unscored, a trial shows nothing.
const MOST_UNSCORED_SHARE: f64 = 0.2;
/// For each probe: one with no examples, one for each of three placements, and one for each further count.
pub const MOST_FORM_ROLLOUTS: usize = MOST_PROBES * (1 + 3 + COUNTS.len() - 1);

/// A training task that gets none of its own user's examples.
struct Probe<'a> {
    lesson: &'a Lesson,
    /// Whether it gets no real example of its kind either.
    is_absent: bool,
}

/// What one probe earned.
struct Played {
    reward: Option<f64>,
    /// Of its nearest example.
    likeness: f32,
    tokens: f64,
}

pub(super) struct FormSearch<'a> {
    environment: &'a Environment,
    sampler: &'a Sampler<'a>,
    beneath: Option<&'a CheckpointId>,
    /// Those that have an example, in the order of `set`.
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
        let any_form = Form { placement: Placement::NoteAfter, count: 0, least_likeness: 0.0 };
        let set = ExampleSet::new(any_form, None, entries);
        Self { environment, sampler, beneath, probes: probes(lessons, trained), shown, set }
    }

    /// The best form, and the best of each placement and count. One that costs over `max_cost` would be blocked.
    pub async fn run(
        self,
        placements: &[Placement],
        max_cost: f64,
    ) -> anyhow::Result<(FormTrial, Vec<FormTrial>)> {
        let without = self.play(None).await?;
        let mut tried = Vec::new();
        for placement in placements {
            tried.push(trials(
                *placement,
                COUNTS[0],
                &without,
                &self.play(Some((*placement, COUNTS[0]))).await?,
            ));
        }
        // Fewer examples may make the best placement cheap enough.
        let Some(FormTrial { form: Form { placement, .. }, .. }) = best(&tried.concat(), f64::INFINITY)
        else {
            match self.sampler.failure() {
                Some(failure) => bail!("too few rollouts were scored to choose a form: {failure}"),
                None => bail!("too few rollouts were scored to choose a form; `outrigger rollouts` says why"),
            }
        };
        for count in &COUNTS[1..] {
            tried.push(trials(placement, *count, &without, &self.play(Some((placement, *count))).await?));
        }
        let bests = Vec::from_iter(tried.iter().filter_map(|trials| best(trials, max_cost)));
        Ok((best(&bests, max_cost).context("no form was tried")?, bests))
    }

    /// One rollout of each probe that can be played, sampled as the agent samples.
    async fn play(&self, shape: Option<(Placement, usize)>) -> anyhow::Result<BTreeMap<TaskId, Played>> {
        let play = async |task: Task| {
            let picked = shape.and_then(|(placement, count)| {
                let (likeness, examples) = self.nearest(&self.probes[&task.id], count)?;
                Some((likeness, Addition { placement, examples }))
            });
            let (likeness, addition) = picked.unzip();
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
            Ok(Some((task.id, Played { reward, likeness: likeness.unwrap_or(0.0), tokens })))
        };
        let tasks = Vec::from_iter(self.probes.keys().cloned());
        let played = self.sampler.map(&tasks, play).await?;
        // The forms that were tried first would win.
        ensure!(
            !self.sampler.is_over_budget(),
            "today's budget is spent; raise rollouts.daily_tokens or daily_cost, or run `curate` tomorrow"
        );
        Ok(played.into_iter().flatten().collect())
    }

    fn nearest(&self, Probe { lesson, is_absent }: &Probe, count: usize) -> Option<(f32, Vec<&Example>)> {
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
    real.into_iter().enumerate().map(probe).map(|probe| (probe.lesson.task.clone(), probe)).collect()
}

/// The same rollouts serve for every least likeness: below it, a probe earns what it did with no examples.
fn trials(
    placement: Placement,
    count: usize,
    without: &BTreeMap<TaskId, Played>,
    with: &BTreeMap<TaskId, Played>,
) -> Vec<FormTrial> {
    let pair = |(task, own)| Some((without.get(task).filter(|it| it.reward.is_some())?, own));
    let pairs: Vec<(&Played, &Played)> = with.iter().filter_map(pair).collect();
    let scored = pairs.iter().filter(|(_, own)| own.reward.is_some()).count();
    if (with.len() - scored) as f64 > MOST_UNSCORED_SHARE * with.len() as f64 {
        return Vec::new();
    }
    let trial = |least_likeness| {
        let sum = |is_with: bool, figure: fn(&Played) -> f64| {
            let served = pairs
                .iter()
                .map(|(plain, own)| if is_with && own.likeness >= least_likeness { *own } else { *plain });
            served.map(figure).sum::<f64>()
        };
        // A rollout that goes unscored only with examples may be one that they broke.
        let reward = |it: &Played| it.reward.unwrap_or(0.0);
        FormTrial {
            form: Form { placement, count, least_likeness },
            gain: (sum(true, reward) - sum(false, reward)) / pairs.len().max(1) as f64,
            cost: sum(true, |it| it.tokens) / sum(false, |it| it.tokens).max(1.0),
            tasks: pairs.len(),
        }
    };
    LEAST_LIKENESSES.map(trial).into()
}

/// The first of those that gain most, within `max_cost` if any is.
fn best(trials: &[FormTrial], max_cost: f64) -> Option<FormTrial> {
    trials
        .iter()
        .copied()
        .min_by(|a, b| (a.cost > max_cost).cmp(&(b.cost > max_cost)).then(b.gain.total_cmp(&a.gain)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tried(probes: &[(f32, Option<f64>, Option<f64>)]) -> Option<(f32, f64)> {
        let mut without = BTreeMap::new();
        let mut with = BTreeMap::new();
        for (likeness, before, after) in probes.iter().copied() {
            let task = TaskId::fresh();
            without.insert(task.clone(), Played { reward: before, likeness: 0.0, tokens: 1.0 });
            with.insert(task, Played { reward: after, likeness, tokens: 4.0 });
        }
        best(&trials(Placement::Turns, 3, &without, &with), 3.0).map(|it| (it.form.least_likeness, it.gain))
    }

    #[test]
    fn the_least_likeness_leaves_out_the_far_examples_that_do_harm() {
        let helped = |likeness| (likeness, Some(0.0), Some(1.0));
        let harmed = |likeness| (likeness, Some(1.0), Some(0.0));
        assert_eq!(tried(&[helped(0.6), helped(0.31), harmed(0.22), harmed(0.05)]), Some((0.3, 0.5)));
        assert_eq!(tried(&[harmed(0.6), harmed(0.05)]), Some((0.5, -0.5)));
    }

    #[test]
    fn a_form_that_the_gate_would_block_for_its_cost_is_passed_over() {
        let helped = |likeness| (likeness, Some(0.0), Some(1.0));
        assert_eq!(tried(&[helped(0.6), helped(0.45), helped(0.22), helped(0.05)]), Some((0.4, 0.5)));
    }

    #[test]
    fn a_form_that_the_server_refuses_is_not_chosen() {
        assert_eq!(tried(&[(0.6, Some(0.0), Some(1.0)), (0.6, Some(0.0), None)]), None);
    }
}
