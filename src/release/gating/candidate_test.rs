//! One candidate's way through the gates. They share its rollouts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::comparisons::Comparison;
use super::test_set::{Role, TestSet, TestTask};
use super::verdicts::Verdicts;
use super::{eval_sets, test_set};
use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::release::stages::Releases;
use crate::release::trace;
use crate::rollout::{Environment, Forecast, Playable, Policy, Sampler};
use crate::store::{self, Store};
use crate::{gate, stats};

pub(super) struct CandidateTest<'a> {
    pub releases: Releases<'a>,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub sampler: &'a Sampler<'a>,
    pub store: &'a Store,
    pub config: &'a Config,
    pub comparison: &'a Comparison,
    pub tasks: Vec<TestTask>,
    /// Those that should be tested.
    pub kinds: BTreeSet<String>,
    /// How many sources the test of improvement had to play at its first reading.
    pub planned_sources: usize,
    /// The tasks that get more rollouts than usual, if the agent samples.
    pub repeated: BTreeSet<TaskId>,
    /// The tasks of the operator's eval sets. They are stored only once it runs, since a forecast writes nothing.
    of_sets: BTreeMap<TaskId, Task>,
    /// By task. None for one that cannot be played.
    pub played: BTreeMap<TaskId, Option<Both<Option<f64>>>>,
}

impl<'a> CandidateTest<'a> {
    pub fn new(
        comparison: &'a Comparison,
        releases: Releases<'a>,
        session: &'a Session<'a>,
        environment: &'a Environment,
        sampler: &'a Sampler<'a>,
    ) -> anyhow::Result<Self> {
        let Releases { store, config, .. } = releases;
        let (TestSet { tasks, kinds }, of_sets) = if comparison.candidate.is_pilot {
            (test_set::for_pilot(store, comparison)?, Vec::new())
        } else {
            let of_sets = eval_sets::read(config, &comparison.candidate.target)?;
            (test_set::for_candidate(store, config, session, comparison, &of_sets)?, of_sets)
        };
        let of_sets = of_sets.into_iter().map(|task| (task.id.clone(), task)).collect();

        Ok(Self {
            releases,
            session,
            environment,
            sampler,
            store,
            config,
            comparison,
            tasks,
            kinds,
            planned_sources: 0,
            repeated: BTreeSet::new(),
            of_sets,
            played: BTreeMap::new(),
        })
    }

    pub fn forecast(&self, forecast: &mut Forecast) -> store::Result<()> {
        let for_harm = self.tasks_for_harm();
        for item in self.tasks.iter().filter(|it| it.role != Role::Regression || for_harm.contains(&it.task))
        {
            let task =
                self.of_sets.get(&item.task).cloned().map_or_else(|| self.store.require(&item.task), Ok)?;
            let Both { incumbent, candidate } = self.policies(&task);
            for (policy, count) in [incumbent, candidate] {
                self.environment.forecast(&task, policy, count, count, forecast)?;
            }
            forecast.tasks += 1;
        }
        Ok(())
    }

    /// `earlier` is an undecided verdict with the same inputs.
    pub async fn run(mut self, earlier: Option<Verdict>, run: &RunId) -> anyhow::Result<Verdict> {
        self.of_sets.values().try_for_each(|task| self.store.put(task))?;
        let Comparison { candidate, incumbent, is_recheck } = self.comparison;
        let inputs = self.comparison.inputs(Verdicts {
            store: self.store,
            config: self.config,
            session: self.session,
        })?;
        let at = chrono::Utc::now();
        let version = self.store.current_versions()?.remove(&candidate.target.agent);
        let plan = self.settle_plan(earlier.as_ref()).await?;
        let gates = self.run_gates(earlier.as_ref()).await?;
        let alpha = self.config.gate.alpha.get();
        let mut scores = gate::scores(&self.pairs(|it| it.role <= Role::Unread), alpha, self.planned_sources);
        if gates.iter().any(|it| it.gate == GateKind::Harm) {
            scores.not_covered = self.not_covered();
        }
        let candidates_tried = self.candidates_tried(&inputs)?;
        let worn = self.tasks.iter().filter(|it| it.role == Role::Overused).map(|it| &it.source);
        let mut verdict = Verdict {
            candidate: candidate.id.clone(),
            incumbent: incumbent.clone(),
            target: candidate.target.clone(),
            version,
            run: run.clone(),
            at,
            inputs,
            is_recheck: *is_recheck,
            evidence: gate::decide(gates, scores),
            candidates_tried,
            repeated_alpha: (candidates_tried as f64 * alpha).min(1.0),
            unplayable: self.played.values().filter(|scores| scores.is_none()).count(),
            worn_sources: BTreeSet::from_iter(worn).len(),
            awaits_approval: false,
            trace_id: None,
            pairs: self.pairs(|_| true),
            plan,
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
            return Ok(vec![GateResult::new(GateKind::Sanity, GateOutcome::Blocked, fault.to_string())]);
        }
        for kind in self.config.gate.declared() {
            if !gate::is_due(kind, &results, self.comparison.is_recheck) {
                continue;
            }
            let started = Instant::now();
            let known = earlier.and_then(|verdict| verdict.evidence.gates.first());
            let result = match kind {
                GateKind::Sanity => match known.filter(|known| known.outcome == GateOutcome::Passed) {
                    Some(known) => known.clone(),
                    None => self.sanity().await?,
                },
                GateKind::Improvement => self.improvement().await?,
                GateKind::Harm => self.harm().await?,
                GateKind::Behaviour => self.behaviour().await?.result(),
                GateKind::Audit => self.audit().await?,
                GateKind::Approval => gate::approval_awaited(&self.config.gate.approvers),
            };
            results.push(GateResult { seconds: started.elapsed().as_secs_f64(), ..result });
        }
        Ok(results)
    }

    /// With this one.
    fn candidates_tried(&self, inputs: &str) -> store::Result<usize> {
        let Comparison { candidate, incumbent, is_recheck } = self.comparison;
        let mut count = 1;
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
        let test = &*self;
        let sampler = self.sampler;
        let both = async |task: Task| {
            let Both { incumbent, candidate } = test.policies(&task);
            let scores = match sampler.playable(&task, Policy { checkpoint: None, ..incumbent.0 }).await? {
                Playable::Yes => {
                    let (incumbent, candidate) = (test.score(&task, incumbent), test.score(&task, candidate));
                    let (incumbent, candidate) = match test.comparison.candidate.examples {
                        // Where the task gets no examples, the incumbent's reply may serve for both.
                        Some(_) => (incumbent.await?, candidate.await?),
                        None => tokio::try_join!(incumbent, candidate)?,
                    };
                    Some(Both { incumbent, candidate })
                }
                // That depends on neither checkpoint, so leaving the task out favours neither.
                Playable::No(_) => None,
                Playable::NotNow => Some(Both::default()),
            };
            Ok((task.id, scores))
        };
        let played = sampler.map(&tasks, both).await?;
        self.played.extend(played);
        Ok(())
    }

    /// Plays them with more rollouts, where those can differ.
    pub async fn play_closely(&mut self, tasks: BTreeSet<TaskId>) -> anyhow::Result<()> {
        self.played.retain(|task, _| !tasks.contains(task));
        self.repeated.extend(tasks.iter().cloned());
        self.play(tasks).await
    }

    pub fn is_scored(&self, task: &TaskId) -> bool {
        matches!(self.played.get(task), Some(Some(scores)) if scores.known().is_some())
    }

    /// Of the tasks that are wanted and have been played.
    pub fn pairs(&self, is_wanted: impl Fn(&TestTask) -> bool) -> Vec<Pair> {
        self.tasks.iter().filter(|item| is_wanted(item)).filter_map(|item| self.pair(item)).collect()
    }

    pub fn pair(&self, item: &TestTask) -> Option<Pair> {
        let Both { incumbent, candidate } = (*self.played.get(&item.task)?)?;
        let task = item.task.to_string();
        Some(Pair { task, source: item.source.clone(), slices: item.slices.clone(), incumbent, candidate })
    }

    /// The held-out tasks on which both have a score.
    pub fn scored_tasks(&self) -> Vec<TaskId> {
        let held_out = self.tasks.iter().filter(|it| it.role != Role::Regression);
        held_out.filter(|it| self.is_scored(&it.task)).map(|it| it.task.clone()).collect()
    }

    /// Of a task that has been played.
    pub fn rollouts(&self, task: &Task) -> store::Result<Both<Vec<Rollout>>> {
        let Both { incumbent, candidate } = self.policies(task).map(|policy| self.rollouts_of(task, policy));
        Ok(Both { incumbent: incumbent?, candidate: candidate? })
    }

    pub fn rollouts_of(&self, task: &Task, (policy, count): (Policy, usize)) -> store::Result<Vec<Rollout>> {
        self.environment.stored_rollouts(task, policy, count)
    }

    /// They sample as the agent does. Each has its number of rollouts.
    pub fn policies(&self, task: &Task) -> Both<(Policy<'a>, usize)> {
        let checkpoints = Both {
            incumbent: self.comparison.incumbent.as_ref(),
            candidate: Some(&self.comparison.candidate.id),
        };
        // A few steps of training may not yet show in the likeliest reply.
        let temperature = self.comparison.candidate.is_pilot.then_some(self.config.calibrate.temperature);
        let repeats = if self.repeated.contains(&task.id) { Policy::REPEATS_IN_DOUBT } else { 1 };
        checkpoints.map(|checkpoint| {
            let (policy, count) = Policy::at_gate(self.config, task, checkpoint, temperature);
            (policy, policy.worthwhile(task, repeats * count))
        })
    }

    /// The mean reward. It is missing if any rollout's is, since the rollouts that fail to be scored may
    /// well be the bad ones.
    pub async fn score(
        &self,
        task: &Task,
        (policy, count): (Policy<'_>, usize),
    ) -> anyhow::Result<Option<f64>> {
        let rewards = self.sampler.rewards(task, policy, 0..count).await?;
        Ok(rewards.into_iter().collect::<Option<Vec<_>>>().and_then(|rewards| stats::mean(&rewards)))
    }
}
