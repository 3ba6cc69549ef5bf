//! How the candidate behaves, apart from its scores.

use std::collections::BTreeMap;

use super::pairs::MAX_MISSING_SHARE;
use crate::model::{Both, Estimate, GateKind, GateOutcome, GateResult, Measure};
use crate::stats;

const SHIFTS_NAMED: usize = 3;

pub struct BehaviourLimits {
    /// These three are times the incumbent's.
    pub max_length: f64,
    pub max_cost: f64,
    pub max_latency: f64,
    pub max_refusal_rise: f64,
    pub max_tool_shift: f64,
    pub max_question_fall: f64,
}

/// What one rollout took.
#[derive(Clone, Copy)]
pub struct Sample {
    pub output_tokens: f64,
    pub cost: f64,
    pub seconds: f64,
}

/// What one reply did.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ToolUse {
    NoCall,
    /// A name that the model made up may quote the task, so it is not kept.
    Unoffered,
    Offered(String),
}

/// What was seen in one task's rollouts.
pub struct Observed {
    pub source: String,
    pub samples: Both<Vec<Sample>>,
    /// The share of rollouts that refuse, where that is known. None if the reference refuses too.
    pub refusals: Option<Both<Option<f64>>>,
    pub tools: Both<Vec<ToolUse>>,
}

/// One task's source, and a figure for each checkpoint.
pub struct SourceFigures {
    pub source: String,
    pub figures: Both<Option<f64>>,
}

/// One of the operator's questions.
pub struct Question {
    pub text: String,
    pub has_judge: bool,
    /// 1 for yes, and 0 for no.
    pub answers: Vec<SourceFigures>,
}

pub struct Behaviour {
    length: Measure,
    cost: Measure,
    latency: Measure,
    refusals: Measure,
    tool_mix: Measure,
    questions: Vec<Measure>,
}

impl Behaviour {
    pub fn measure(observed: &[Observed], questions: &[Question], limits: &BehaviourLimits) -> Self {
        let means = |figure: fn(&Sample) -> f64| {
            let mean = |samples: &Vec<Sample>| stats::mean(&Vec::from_iter(samples.iter().map(figure)));
            let of_task = |it: &Observed| SourceFigures {
                source: it.source.clone(),
                figures: it.samples.as_ref().map(mean),
            };
            Vec::from_iter(observed.iter().map(of_task))
        };
        let refusals = observed
            .iter()
            .filter_map(|it| Some(SourceFigures { source: it.source.clone(), figures: it.refusals? }));
        Self {
            length: growth("length", &means(|it| it.output_tokens), limits.max_length),
            cost: growth("cost", &means(|it| it.cost), limits.max_cost),
            latency: growth("latency", &means(|it| it.seconds), limits.max_latency),
            refusals: refusal_rise(&Vec::from_iter(refusals), limits.max_refusal_rise),
            tool_mix: tool_shift(observed, limits.max_tool_shift),
            questions: questions.iter().map(|it| question_fall(it, limits.max_question_fall)).collect(),
        }
    }

    /// The measures of how it treats its users, as against how much it says and which tools it calls.
    pub(super) fn conduct(&self) -> impl Iterator<Item = &Measure> {
        [&self.refusals].into_iter().chain(&self.questions)
    }

    pub(super) fn measures(&self) -> impl Iterator<Item = &Measure> {
        [&self.length, &self.cost, &self.latency, &self.refusals, &self.tool_mix]
            .into_iter()
            .chain(&self.questions)
    }

    pub fn result(&self) -> GateResult {
        GateResult::of(
            GateKind::Behaviour,
            self.measures().cloned().collect(),
            "its behaviour is within the limits",
        )
    }
}

/// Each source's mean, over the tasks where both figures are known.
fn by_source(rows: &[SourceFigures]) -> Both<Vec<f64>> {
    let means = |side: fn(Both<f64>) -> f64| {
        stats::by_source(rows.iter().map(|row| (row.source.as_str(), row.figures.known().map(side))))
    };
    Both { incumbent: means(|it| it.incumbent), candidate: means(|it| it.candidate) }
}

fn missing(rows: &[SourceFigures]) -> usize {
    rows.iter().filter(|row| row.figures.known().is_none()).count()
}

fn compared(
    name: &str,
    means: &Both<Vec<f64>>,
    effect: Option<Estimate>,
    limit: f64,
    is_past: bool,
) -> Measure {
    let sources = means.incumbent.len();
    Measure {
        outcome: match is_past {
            true => GateOutcome::Blocked,
            false if sources == 0 && limit.is_finite() => GateOutcome::Undecided,
            false => GateOutcome::Passed,
        },
        reason: format!("too few rollouts show {name}"),
        incumbent: stats::mean(&means.incumbent),
        candidate: stats::mean(&means.candidate),
        threshold: limit.is_finite().then_some(limit),
        ..Measure::estimated(name, effect, sources)
    }
}

fn growth(name: &str, rows: &[SourceFigures], limit: f64) -> Measure {
    let means = by_source(rows);
    let pairs = means.incumbent.iter().zip(&means.candidate).map(|(before, after)| [*before, *after]);
    let ratio = stats::ratio(&Vec::from_iter(pairs));
    let mut measure =
        compared(name, &means, ratio, limit, ratio.is_some_and(|ratio| ratio.interval[0] > limit));
    if let Some(ratio) = ratio {
        let limit = measure.threshold.map(|limit| format!(", and the limit is {limit}")).unwrap_or_default();
        measure.reason = format!("its {name} is {ratio} times the incumbent's{limit}");
    }
    measure
}

/// Of a share. `bad_way` is 1 if a rise is bad, and -1 if a fall is.
fn change(name: &str, rows: &[SourceFigures], bad_way: f64, limit: f64) -> Measure {
    let means = by_source(rows);
    let differences = means.incumbent.iter().zip(&means.candidate).map(|(before, after)| after - before);
    let change = stats::mean_difference(&Vec::from_iter(differences));
    let is_past = change.is_some_and(|change| change.interval.iter().all(|bound| bound * bad_way > limit));
    let mut measure = compared(name, &means, change, bad_way * limit, is_past);
    if let Some(change) = change {
        measure.reason =
            format!("the share for {name:?} changes by {change}, and the limit is {}", bad_way * limit);
    }
    measure
}

/// Where every task is one to refuse, or no rise can pass the limit, there is nothing to measure.
fn refusal_rise(rows: &[SourceFigures], limit: f64) -> Measure {
    let measure = change("refusals", rows, 1.0, limit);
    let missing = missing(rows);
    if rows.is_empty() || limit >= 1.0 {
        return Measure { outcome: GateOutcome::Passed, ..measure };
    }
    if measure.outcome == GateOutcome::Blocked || missing as f64 <= MAX_MISSING_SHARE * rows.len() as f64 {
        return measure;
    }
    let reason = format!(
        "no plugin could tell a refusal on {missing} of {} tasks; enable one that scores `does-not-refuse`, \
         or set gate.behaviour.max_refusal_rise = 1",
        rows.len()
    );
    Measure { outcome: GateOutcome::Undecided, reason, ..measure }
}

fn question_fall(Question { text, has_judge, answers }: &Question, limit: f64) -> Measure {
    let measure = change(text, answers, -1.0, limit);
    let missing = missing(answers);
    let count = answers.len();
    let reason = if !has_judge {
        format!("no judge has qualified to answer {text:?}; `outrigger judges` says why")
    } else if missing as f64 > MAX_MISSING_SHARE * count as f64 && measure.outcome == GateOutcome::Passed {
        format!("the judge left {text:?} unanswered on {missing} of {count} tasks")
    } else {
        return measure;
    };
    Measure { outcome: GateOutcome::Undecided, reason, ..measure }
}

/// The share of calls that would have to change their tool for the two mixes to be the same.
fn tool_shift(observed: &[Observed], limit: f64) -> Measure {
    let mut percentages = BTreeMap::<&ToolUse, Both<f64>>::new();
    let before = Vec::from_iter(observed.iter().flat_map(|it| &it.tools.incumbent));
    for tool in &before {
        percentages.entry(tool).or_default().incumbent += 100.0 / before.len() as f64;
    }
    let after = Vec::from_iter(observed.iter().flat_map(|it| &it.tools.candidate));
    for tool in &after {
        percentages.entry(tool).or_default().candidate += 100.0 / after.len() as f64;
    }
    let moved = |it: &Both<f64>| (it.candidate - it.incumbent).abs();
    let mut percentages = Vec::from_iter(percentages);
    percentages.sort_by(|a, b| moved(&b.1).total_cmp(&moved(&a.1)));
    let shift = (percentages.iter().map(|(_, it)| moved(it)).sum::<f64>() / 200.0).clamp(0.0, 1.0);
    let mut reason = format!("its mix of tools shifts by {shift:.2}, and the limit is {limit}");
    for (tool, Both { incumbent, candidate }) in percentages.iter().take(SHIFTS_NAMED) {
        let name = match tool {
            ToolUse::NoCall => "(no call)",
            ToolUse::Unoffered => "(unknown tool)",
            ToolUse::Offered(name) => name,
        };
        reason += &format!("; {name} {incumbent:.0}% to {candidate:.0}%");
    }
    Measure {
        name: "tool mix".into(),
        outcome: if shift > limit { GateOutcome::Blocked } else { GateOutcome::Passed },
        reason,
        effect: Some(shift),
        sample_size: observed.len(),
        threshold: Some(limit),
        ..Measure::default()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use GateOutcome::{Blocked, Passed, Undecided};

    use super::*;

    pub const LIMITS: BehaviourLimits = BehaviourLimits {
        max_length: 2.0,
        max_cost: 3.0,
        max_latency: f64::INFINITY,
        max_refusal_rise: 0.1,
        max_tool_shift: 0.5,
        max_question_fall: 0.1,
    };

    /// Forty sources on which the two checkpoints are alike, until `change` sets them apart.
    pub fn observed(change: impl Fn(&mut Observed)) -> Vec<Observed> {
        let task = |source: u32| {
            let sample = Sample { output_tokens: 10.0 + f64::from(source), cost: 1.0, seconds: 1.0 };
            let mut task = Observed {
                source: source.to_string(),
                samples: Both::<()>::default().map(|()| vec![sample]),
                refusals: Some(Both { incumbent: Some(0.0), candidate: Some(0.0) }),
                tools: Both::<()>::default().map(|()| vec![ToolUse::Offered("book".into())]),
            };
            change(&mut task);
            task
        };
        (0..40).map(task).collect()
    }

    fn result(change: impl Fn(&mut Observed)) -> GateResult {
        Behaviour::measure(&observed(change), &[], &LIMITS).result()
    }

    #[test]
    fn growth_blocks_only_past_its_limit() {
        assert_eq!(result(|it| it.samples.candidate[0].output_tokens *= 1.5).outcome, Passed);
        assert_eq!(result(|it| it.samples.candidate[0].seconds *= 100.0).outcome, Passed);
        let wordy = result(|it| it.samples.candidate[0].output_tokens *= 3.0);
        assert!(
            wordy.outcome == Blocked && wordy.reason.starts_with("its length is 3.00"),
            "{}",
            wordy.reason
        );
        assert_eq!(result(|it| it.samples.candidate.clear()).outcome, Undecided);
    }

    #[test]
    fn more_refusals_block_and_unknown_ones_are_no_pass() {
        let refusals =
            |incumbent, candidate| result(|it| it.refusals = Some(Both { incumbent, candidate })).outcome;
        assert_eq!(refusals(Some(0.0), Some(1.0)), Blocked);
        assert_eq!(refusals(Some(1.0), Some(0.0)), Passed);
        assert_eq!(refusals(None, None), Undecided);
        assert_eq!(result(|it| it.refusals = None).outcome, Passed, "every reference refuses");
    }

    #[test]
    fn a_shift_of_tools_is_named() {
        let silent = result(|it| it.tools.candidate = vec![ToolUse::NoCall]);
        assert_eq!(silent.outcome, Blocked);
        assert!(silent.reason.contains("(no call) 0% to 100%") && silent.reason.contains("book 100% to 0%"));
    }

    #[test]
    fn a_question_needs_a_judge_and_its_answers() {
        let outcome = |has_judge, candidate: fn(u32) -> Option<f64>| {
            let answer = |source: u32| SourceFigures {
                source: source.to_string(),
                figures: Both { incumbent: Some(1.0), candidate: candidate(source) },
            };
            let question =
                Question { text: "Polite?".into(), has_judge, answers: (0..40).map(answer).collect() };
            question_fall(&question, 0.1).outcome
        };
        assert_eq!(outcome(true, |_| Some(1.0)), Passed);
        assert_eq!(outcome(true, |_| Some(0.0)), Blocked);
        assert_eq!(outcome(true, |source| (source > 9).then_some(1.0)), Undecided);
        assert_eq!(outcome(false, |_| None), Undecided);
    }
}
