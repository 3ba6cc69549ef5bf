//! Reads a pilot's checkpoint, to decide whether its environment joins the mix.
//!
//! That shapes training, so it is read on the pilot's own tasks and on no held-out one.

use anyhow::Context;

use super::exam::Exam;
use super::paper::{Item, Standing};
use super::{Contest, Gate};
use crate::model::*;
use crate::{stats, store};

impl Gate<'_> {
    /// Those that are trained, and have not been read.
    pub(super) fn pilots(self) -> anyhow::Result<Vec<Contest>> {
        let (store, mut contests) = (self.releases.store, Vec::new());
        for candidate in store.all::<Checkpoint>() {
            let candidate = candidate?;
            if candidate.is_pilot && store.get::<Pilot>(&candidate.batch)?.is_none() {
                contests.push(Contest { incumbent: candidate.parent.clone(), candidate, is_recheck: false });
            }
        }
        Ok(contests)
    }

    pub(super) fn pilot_paper(self, contest: &Contest) -> store::Result<Vec<Item>> {
        let (store, mut items) = (self.releases.store, Vec::new());
        for id in store.require::<Batch>(&contest.candidate.batch)?.tasks {
            let item = |task: Task| Item {
                task: task.id,
                source: task.side.split_key,
                slices: Vec::new(),
                standing: Standing::Unread,
            };
            items.extend(store.get(id)?.map(item));
        }
        Ok(items)
    }

    pub(super) async fn review_pilot(self, contest: &Contest) -> anyhow::Result<String> {
        let (store, Checkpoint { id, target, batch, .. }) = (self.releases.store, &contest.candidate);
        let environment = store.require::<Batch>(batch)?.pilot.context("its batch is no pilot")?.environment;
        let measures = async { Exam::new(self, contest)?.pilot_measures().await }.await;
        self.releases.unload_if_idle(target, id, false).await;
        let measures = measures?;
        let fallen =
            measures[1..].iter().find(|it| it.outcome == Ruling::Blocked && !SIZES.contains(&&it.name[..]));
        let steps = store.steps_of(batch).map(|step| Ok(step?.report)).collect::<store::Result<Vec<_>>>()?;
        let (held_back, reason) = match (fallen, measures.iter().find(|it| it.outcome == Ruling::Undecided)) {
            _ if measures[0].outcome == Ruling::Blocked => (true, measures[0].reason.clone()),
            (Some(fallen), _) if measures[0].effect > Some(0.0) => {
                (true, format!("its reward rises, but {}", fallen.reason))
            }
            (_, Some(open)) => {
                return Ok(format!("the pilot of {environment} is undecided, as {}", open.reason));
            }
            _ => (false, "its reward does not rise at the cost of any independent check".into()),
        };
        let share = |counts: fn(&StepReport) -> Option<(u32, u32)>| {
            let (part, whole) = steps
                .iter()
                .filter_map(counts)
                .fold((0.0, 0.0), |sum, it| (sum.0 + f64::from(it.0), sum.1 + f64::from(it.1)));
            (whole > 0.0).then(|| part / whole)
        };
        let note = format!(
            "{environment} {}, as {reason}",
            if held_back { "is held back" } else { "joins the mix" }
        );
        store.put(&Pilot {
            batch: batch.clone(),
            target: target.clone(),
            environment,
            at: chrono::Utc::now(),
            held_back,
            reason,
            rewards: steps.iter().map(|step| step.reward).collect(),
            tied_groups: share(|it| it.tied_groups.zip(it.groups)),
            cut_replies: share(|it| it.cut_replies.zip(it.replies)),
            measures,
        })?;
        Ok(note)
    }
}

/// The measures that a sound environment may well move when it is trained on alone.
const SIZES: [&str; 4] = ["length", "cost", "latency", "tool mix"];

impl Exam<'_> {
    async fn pilot_measures(mut self) -> anyhow::Result<Vec<Measure>> {
        let failed = |reason| {
            vec![Measure { name: "reward".into(), outcome: Ruling::Blocked, reason, ..Measure::default() }]
        };
        if let Some(fault) = self.load().await? {
            return Ok(failed(format!("its checkpoint cannot be tried: {fault}")));
        }
        self.play(Vec::from_iter(self.items.iter().map(|item| item.task.clone()))).await?;
        let pairs = self.pairs(|_| true);
        if pairs.is_empty() {
            return Ok(failed("none of its tasks can be played".into()));
        }
        let means = |of: fn(&Pair) -> Option<f64>| {
            stats::by_source(pairs.iter().map(|pair| (&pair.source[..], of(pair))))
        };
        let gains = means(|pair| Some(pair.candidate? - pair.incumbent?));
        let is_seen = 2 * self.scored_tasks().len() >= pairs.len();
        let reward = Measure {
            outcome: if is_seen { Ruling::Passed } else { Ruling::Undecided },
            reason: format!("{} of {} tasks have scores", self.scored_tasks().len(), pairs.len()),
            incumbent: stats::mean(&means(|pair| pair.incumbent)),
            candidate: stats::mean(&means(|pair| pair.candidate)),
            ..Measure::estimated("reward", stats::mean_difference(&gains), gains.len())
        };
        Ok([vec![reward], self.audit().await?.measures, self.behaviour().await?.measures].concat())
    }
}
