//! One candidate's way through the gates. They share its rollouts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::paper::{Item, Standing};
use super::{Contest, Gate, eval_sets};
use crate::config::Config;
use crate::env::{Forecast, Playable, Policy};
use crate::model::*;
use crate::release::trace;
use crate::stats;
use crate::store::{self, Store};

pub(super) struct Exam<'a> {
    pub gate: Gate<'a>,
    pub store: &'a Store,
    pub config: &'a Config,
    pub contest: &'a Contest,
    pub items: Vec<Item>,
    /// The tasks of the operator's eval sets. They are stored only once it is sat, since a forecast writes nothing.
    of_sets: BTreeMap<TaskId, Task>,
    /// By task. None for one that cannot be played.
    played: BTreeMap<TaskId, Option<[Option<f64>; 2]>>,
}

impl<'a> Exam<'a> {
    pub fn new(gate: Gate<'a>, contest: &'a Contest) -> anyhow::Result<Self> {
        let (store, config) = (gate.releases.store, gate.releases.config);
        let (items, of_sets) = if contest.candidate.is_pilot {
            (gate.pilot_paper(contest)?, Vec::new())
        } else {
            let of_sets = eval_sets::read(config, &contest.candidate.target)?;
            (gate.paper(contest, &of_sets)?, of_sets)
        };
        let of_sets = of_sets.into_iter().map(|task| (task.id.clone(), task)).collect();
        Ok(Self { gate, store, config, contest, items, of_sets, played: BTreeMap::new() })
    }

    pub fn forecast(&self, forecast: &mut Forecast) -> store::Result<()> {
        let for_harm = self.tasks_for_harm();
        for item in
            self.items.iter().filter(|it| it.standing != Standing::Guard || for_harm.contains(&it.task))
        {
            let task =
                self.of_sets.get(&item.task).cloned().map_or_else(|| self.store.require(&item.task), Ok)?;
            for (policy, count) in self.policies(&task) {
                self.gate.learner.environment.forecast(&task, policy, count, count, forecast)?;
            }
            forecast.tasks += 1;
        }
        Ok(())
    }

    /// `earlier` is an undecided verdict with the same inputs.
    pub async fn sit(mut self, earlier: Option<Verdict>, run: &RunId) -> anyhow::Result<Verdict> {
        self.of_sets.values().try_for_each(|task| self.store.put(task))?;
        let Contest { candidate, incumbent, is_recheck } = self.contest;
        let inputs =
            super::standing::inputs(self.gate.learner, &candidate.target, incumbent.as_ref(), *is_recheck)?;
        let (at, version) =
            (chrono::Utc::now(), self.store.current_versions()?.remove(&candidate.target.agent));
        let gates = self.run_gates(earlier.as_ref()).await?;
        let (alpha, candidates_tried) = (self.config.gate.alpha.get(), self.candidates_tried(&inputs)?);
        let worn = self.items.iter().filter(|it| it.standing == Standing::Worn).map(|it| &it.source);
        let mut verdict = Verdict {
            candidate: candidate.id.clone(),
            incumbent: incumbent.clone(),
            target: candidate.target.clone(),
            version,
            run: run.clone(),
            at,
            inputs,
            is_recheck: *is_recheck,
            evidence: Evidence::new(
                gates,
                stats::scores(&self.pairs(|it| it.standing <= Standing::Unread), alpha),
            ),
            candidates_tried,
            repeated_alpha: (candidates_tried as f64 * alpha).min(1.0),
            unplayable: self.played.values().filter(|scores| scores.is_none()).count(),
            worn_sources: BTreeSet::from_iter(worn).len(),
            awaits_approval: false,
            trace_id: None,
            pairs: self.pairs(|_| true),
            earlier: Vec::new(),
        };
        if let Some(last) = self.store.get::<Verdict>(&candidate.id)? {
            verdict.trace_id = last.trace_id.clone().filter(|id| *id == trace::id_of(&verdict));
            verdict.earlier = if last.inputs == verdict.inputs { last.earlier } else { last.into_history() };
        }
        Ok(verdict)
    }

    async fn run_gates(&mut self, earlier: Option<&Verdict>) -> anyhow::Result<Vec<GateResult>> {
        let mut results: Vec<GateResult> = Vec::new();
        if let Some(fault) = self.load().await? {
            return Ok(vec![GateResult::new(GateKind::Sanity, Ruling::Blocked, fault.to_string())]);
        }
        for kind in self.config.gate.declared() {
            let is_due = match results.iter().max_by_key(|it| it.outcome).map(|it| (it.gate, it.outcome)) {
                None | Some((_, Ruling::Passed)) => true,
                Some((GateKind::Sanity, _) | (_, Ruling::Blocked)) => false,
                // Harm ends a candidate's wait, and what is live already must not hide behind a want of gain.
                _ => kind == GateKind::Harm || self.contest.is_recheck,
            };
            if !is_due || kind == GateKind::Approval && self.contest.is_recheck {
                continue;
            }
            let (started, known) =
                (Instant::now(), earlier.and_then(|verdict| verdict.evidence.gates.first()));
            let result = match kind {
                GateKind::Sanity => match known.filter(|known| known.outcome == Ruling::Passed) {
                    Some(known) => known.clone(),
                    None => self.sanity().await?,
                },
                GateKind::Improvement => self.improvement().await?,
                GateKind::Harm => self.harm().await?,
                GateKind::Behaviour => self.behaviour().await?,
                GateKind::Audit => self.audit().await?,
                GateKind::Approval => {
                    let reason = format!("it awaits approval by {}", self.config.gate.approvers.join(" or "));
                    GateResult::new(kind, Ruling::Undecided, reason)
                }
            };
            results.push(GateResult { seconds: started.elapsed().as_secs_f64(), ..result });
        }
        Ok(results)
    }

    /// With this one.
    fn candidates_tried(&self, inputs: &str) -> store::Result<usize> {
        let (Contest { candidate, incumbent, is_recheck }, mut count) = (self.contest, 1);
        for verdict in self.store.all::<Verdict>().filter(|_| !is_recheck) {
            let verdict = verdict?;
            if verdict.target == candidate.target {
                let is_this_one = verdict.candidate == candidate.id && verdict.inputs == inputs;
                count += verdict.into_history().iter().filter(|it| it.incumbent == *incumbent).count();
                count -= usize::from(is_this_one);
            }
        }
        Ok(count)
    }

    /// Plays those that have not been.
    pub async fn play(&mut self, tasks: impl IntoIterator<Item = TaskId>) -> anyhow::Result<()> {
        let tasks: Vec<_> = tasks.into_iter().filter(|task| !self.played.contains_key(task)).collect();
        let (exam, sampler) = (&*self, self.gate.sampler);
        let both = async |task: Task| {
            let [incumbent, candidate] = exam.policies(&task);
            let scores = match sampler.playable(&task, Policy { checkpoint: None, ..incumbent.0 }).await? {
                Playable::Yes => {
                    Some(tokio::try_join!(exam.score(&task, incumbent), exam.score(&task, candidate))?.into())
                }
                // That depends on neither checkpoint, so leaving the task out favours neither.
                Playable::No(_) => None,
                Playable::NotNow => Some([None; 2]),
            };
            Ok((task.id, scores))
        };
        let played = sampler.map(&tasks, both).await?;
        self.played.extend(played);
        Ok(())
    }

    /// Of the items that are wanted and have been played.
    pub fn pairs(&self, is_wanted: impl Fn(&Item) -> bool) -> Vec<Pair> {
        let pair = |item: &Item| {
            let [incumbent, candidate] = (*self.played.get(&item.task)?)?;
            let (task, source, slices) = (item.task.to_string(), item.source.clone(), item.slices.clone());
            Some(Pair { task, source, slices, incumbent, candidate })
        };
        self.items.iter().filter(|item| is_wanted(item)).filter_map(pair).collect()
    }

    /// The held-out tasks on which both have a score.
    pub fn scored_tasks(&self) -> Vec<TaskId> {
        let is_scored = |it: &&Item| matches!(self.played.get(&it.task), Some(Some([Some(_), Some(_)])));
        let held_out = self.items.iter().filter(|it| it.standing != Standing::Guard);
        held_out.filter(is_scored).map(|it| it.task.clone()).collect()
    }

    /// The incumbent's and the candidate's, of a task that has been played.
    pub fn rollouts(&self, task: &Task) -> store::Result<[Vec<Rollout>; 2]> {
        let [incumbent, candidate] = self.policies(task).map(|policy| self.rollouts_of(task, policy));
        Ok([incumbent?, candidate?])
    }

    pub fn rollouts_of(&self, task: &Task, (policy, count): (Policy, usize)) -> store::Result<Vec<Rollout>> {
        let ids = self.gate.learner.environment.series(task, policy, count);
        ids.into_iter().filter_map(|id| self.store.get(id).transpose()).collect()
    }

    /// The incumbent's and the candidate's, which sample as the agent does. Each has its number of rollouts.
    pub fn policies(&self, task: &Task) -> [(Policy<'a>, usize); 2] {
        [self.contest.incumbent.as_ref(), Some(&self.contest.candidate.id)].map(|checkpoint| {
            // A few steps of training may not yet show in the likeliest reply.
            let temperature = self.contest.candidate.is_pilot.then_some(self.config.calibrate.temperature);
            let policy = Policy {
                checkpoint,
                temperature,
                program: self.config.gate_program_of(&task.setup.agent),
                ..Policy::default()
            };
            (policy, policy.worthwhile(task, self.config.gate.rollouts.get()))
        })
    }

    /// The mean reward. It is missing if any rollout's is, since the rollouts that fail to be scored may
    /// well be the bad ones.
    pub async fn score(
        &self,
        task: &Task,
        (policy, count): (Policy<'_>, usize),
    ) -> anyhow::Result<Option<f64>> {
        let rewards = self.gate.sampler.rewards(task, policy, 0..count).await?;
        Ok(rewards.into_iter().collect::<Option<Vec<_>>>().and_then(|rewards| stats::mean(&rewards)))
    }
}
