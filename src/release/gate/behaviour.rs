//! How the candidate behaves, apart from its scores.

use std::collections::BTreeMap;

use super::exam::Exam;
use crate::model::*;
use crate::plugin::Panelist;
use crate::stats;

/// A judge is asked each question about one rollout of each checkpoint on this many tasks.
const MOST_QUESTIONED: usize = 200;
const NO_CALL: &str = "(no call)";
const SHIFTS_NAMED: usize = 3;

/// One task's source, and a figure for the incumbent and for the candidate.
type Row = (String, [Option<f64>; 2]);

/// What is counted in one task's rollouts.
struct Seen {
    source: String,
    efforts: [Vec<Effort>; 2],
    /// None if the reference refuses too.
    refusals: Option<[Option<f64>; 2]>,
    tools: [Vec<String>; 2],
}

impl Exam<'_> {
    pub(super) async fn behaviour(&self) -> anyhow::Result<GateResult> {
        let (limits, prices, tasks) =
            (&self.config.gate.behaviour, self.config.rollouts.prices(), self.scored_tasks());
        let mut seen = self.gate.sampler.map(&tasks, async |task| self.observe(&task).await).await?;
        // Sums of floats depend on their order, and equal evidence must have one trace.
        seen.sort_by(|a, b| a.0.cmp(&b.0));
        let seen: Vec<_> = seen.into_iter().map(|(_, seen)| seen).collect();
        let effort = |figure: &dyn Fn(&Effort) -> f64| {
            let mean = |efforts: &Vec<Effort>| stats::mean(&Vec::from_iter(efforts.iter().map(figure)));
            Vec::from_iter(seen.iter().map(|it| (it.source.clone(), it.efforts.each_ref().map(mean))))
        };
        let cost = |it: &Effort| match prices.are_known() {
            true => prices.charge(it.input_tokens, it.output_tokens).cost,
            false => it.input_tokens as f64 + it.output_tokens as f64,
        };
        let refusals = Vec::from_iter(seen.iter().filter_map(|it| Some((it.source.clone(), it.refusals?))));
        let mut measures = vec![
            growth("length", &effort(&|it| it.output_tokens as f64), limits.max_length.0),
            growth("cost", &effort(&cost), limits.max_cost.0),
            growth("latency", &effort(&|it| it.seconds), limits.max_latency.0),
            refusal_rise(&refusals, limits.max_refusal_rise.0),
            tool_shift(&seen, limits.max_tool_shift.0),
        ];
        let judge = self.gate.learner.session.qualified_judges()?.into_iter().next();
        for question in &limits.questions {
            measures.push(
                self.question(question, &tasks[..tasks.len().min(MOST_QUESTIONED)], judge.as_ref()).await?,
            );
        }
        Ok(GateResult::of(GateKind::Behaviour, measures, "its behaviour is within the limits"))
    }

    /// A refusal does not count where the reference is one too.
    async fn observe(&self, task: &Task) -> anyhow::Result<(TaskId, Seen)> {
        let (rollouts, no_refusal) = (self.rollouts(task)?, Criterion::FreeOf { kind: "refused".into() });
        let of_reference =
            self.passes(task, &Rollout::written(&task.id, &task.reference), &no_refusal, None).await;
        let mut refusals = (of_reference != Some(0.0)).then_some([None; 2]);
        if let Some(refusals) = &mut refusals {
            for (share, rollouts) in refusals.iter_mut().zip(&rollouts) {
                let mut passes = Vec::new();
                for rollout in rollouts {
                    passes.push(self.passes(task, rollout, &no_refusal, None).await);
                }
                *share = stats::known_mean(&passes).map(|passed| 1.0 - passed);
            }
        }
        let called = |(reply, _): (&Message, _)| match &reply.tool_calls[..] {
            [] => vec![NO_CALL.into()],
            calls => calls.iter().map(|call| call.function.name.clone()).collect(),
        };
        // A name that the model made up may quote the task.
        let offered = Vec::from_iter(task.tools.iter().map(crate::plugin::tool_name));
        let known = |name: String| {
            if name == NO_CALL || offered.contains(&name) { name } else { "(unknown tool)".into() }
        };
        let tools = rollouts
            .each_ref()
            .map(|all| all.iter().flat_map(Rollout::turns).flat_map(called).map(known).collect());
        let efforts =
            rollouts.map(|all| all.iter().map(|it| it.effort).filter(|it| it.replies > 0).collect());
        Ok((task.id.clone(), Seen { source: task.side.split_key.clone(), efforts, refusals, tools }))
    }

    async fn question(
        &self,
        text: &str,
        tasks: &[TaskId],
        judge: Option<&Panelist>,
    ) -> anyhow::Result<Measure> {
        let criterion = Criterion::Question { text: text.into() };
        let ask = async |task: Task| {
            let mut answers = [None; 2];
            for (answer, rollouts) in answers.iter_mut().zip(self.rollouts(&task)?) {
                let Some(rollout) = rollouts.first().filter(|_| judge.is_some()) else { continue };
                *answer = self.passes(&task, rollout, &criterion, judge).await;
            }
            Ok((task.side.split_key, answers))
        };
        let rows = self.gate.sampler.map(tasks, ask).await?;
        let (measure, count) =
            (change(text, &rows, -1.0, self.config.gate.behaviour.max_question_fall.0), rows.len());
        let missing = rows.iter().filter(|(_, answers)| answers.contains(&None)).count();
        let reason = match judge {
            None => format!("no judge has qualified to answer {text:?}; `outrigger judges` says why"),
            _ if missing as f64 > stats::MAX_MISSING_SHARE * count as f64
                && measure.outcome == Ruling::Passed =>
            {
                format!("the judge left {text:?} unanswered on {missing} of {count} tasks")
            }
            _ => return Ok(measure),
        };
        Ok(Measure { outcome: Ruling::Undecided, reason, ..measure })
    }

    /// 1 or 0.
    async fn passes(
        &self,
        task: &Task,
        rollout: &Rollout,
        criterion: &Criterion,
        judge: Option<&Panelist>,
    ) -> Option<f64> {
        let learner = self.gate.learner;
        learner
            .environment
            .score_by(learner.session, (task, rollout), criterion, judge)
            .await
            .passed()
            .map(f64::from)
    }
}

/// Each source's two means, over the tasks where both are known.
fn by_source(rows: &[Row]) -> [Vec<f64>; 2] {
    let both = |(_, [incumbent, candidate]): &Row| incumbent.zip(*candidate).map(<[f64; 2]>::from);
    [0, 1].map(|side| {
        stats::by_source(rows.iter().map(|row| (row.0.as_str(), both(row).map(|both| both[side]))))
    })
}

fn compared(
    name: &str,
    [before, after]: &[Vec<f64>; 2],
    effect: Option<Estimate>,
    limit: f64,
    is_past: bool,
) -> Measure {
    Measure {
        outcome: match is_past {
            true => Ruling::Blocked,
            false if before.is_empty() && limit.is_finite() => Ruling::Undecided,
            false => Ruling::Passed,
        },
        reason: format!("too few rollouts show {name}"),
        incumbent: stats::mean(before),
        candidate: stats::mean(after),
        threshold: limit.is_finite().then_some(limit),
        ..Measure::estimated(name, effect, before.len())
    }
}

fn growth(name: &str, rows: &[Row], limit: f64) -> Measure {
    let means = by_source(rows);
    let ratio = stats::ratio(&Vec::from_iter(
        means[0].iter().zip(&means[1]).map(|(before, after)| [*before, *after]),
    ));
    let measure = compared(name, &means, ratio, limit, ratio.is_some_and(|ratio| ratio.interval[0] > limit));
    let limit = measure.threshold.map(|limit| format!(", and the limit is {limit}")).unwrap_or_default();
    let reason = ratio.map(|ratio| format!("its {name} is {ratio} times the incumbent's{limit}"));
    Measure { reason: reason.unwrap_or(measure.reason.clone()), ..measure }
}

/// Of a share. `bad_way` is 1 if a rise is bad, and -1 if a fall is.
fn change(name: &str, rows: &[Row], bad_way: f64, limit: f64) -> Measure {
    let means = by_source(rows);
    let change = stats::mean_difference(&Vec::from_iter(
        means[0].iter().zip(&means[1]).map(|(before, after)| after - before),
    ));
    let is_past = change.is_some_and(|change| change.interval.iter().all(|bound| bound * bad_way > limit));
    let measure = compared(name, &means, change, bad_way * limit, is_past);
    let reason = change
        .map(|it| format!("the share for {name:?} changes by {it}, and the limit is {}", bad_way * limit));
    Measure { reason: reason.unwrap_or(measure.reason.clone()), ..measure }
}

/// Where every task is one to refuse, or no rise can pass the limit, there is nothing to measure.
fn refusal_rise(rows: &[Row], limit: f64) -> Measure {
    let measure = change("refusals", rows, 1.0, limit);
    let missing = rows.iter().filter(|(_, shares)| shares.contains(&None)).count();
    match measure.outcome {
        _ if rows.is_empty() || limit >= 1.0 => Measure { outcome: Ruling::Passed, ..measure },
        Ruling::Passed | Ruling::Undecided
            if missing as f64 > stats::MAX_MISSING_SHARE * rows.len() as f64 =>
        {
            let reason = format!(
                "no plugin could tell a refusal on {missing} of {} tasks; enable one that scores `free-of refused`, \
                 or set gate.behaviour.max_refusal_rise = 1",
                rows.len()
            );
            Measure { outcome: Ruling::Undecided, reason, ..measure }
        }
        _ => measure,
    }
}

/// The share of calls that would have to change their tool for the two mixes to be the same.
fn tool_shift(seen: &[Seen], limit: f64) -> Measure {
    let mut shares = BTreeMap::<_, [f64; 2]>::new();
    for side in [0, 1] {
        let all = Vec::from_iter(seen.iter().flat_map(|it| &it.tools[side]));
        all.iter().for_each(|tool| shares.entry(*tool).or_default()[side] += 100.0 / all.len() as f64);
    }
    let (mut shares, moved) = (Vec::from_iter(shares), |[before, after]: &[f64; 2]| (after - before).abs());
    shares.sort_by(|a, b| moved(&b.1).total_cmp(&moved(&a.1)));
    let shift = (shares.iter().map(|(_, share)| moved(share)).sum::<f64>() / 200.0).clamp(0.0, 1.0);
    let named = shares
        .iter()
        .take(SHIFTS_NAMED)
        .map(|(tool, [before, after])| format!("; {tool} {before:.0}% to {after:.0}%"));
    Measure {
        name: "tool mix".into(),
        outcome: if shift > limit { Ruling::Blocked } else { Ruling::Passed },
        reason: format!(
            "its mix of tools shifts by {shift:.2}, and the limit is {limit}{}",
            String::from_iter(named)
        ),
        effect: Some(shift),
        sample_size: seen.len(),
        threshold: Some(limit),
        ..Measure::default()
    }
}
