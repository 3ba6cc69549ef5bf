//! The two gates that go by scores on the same tasks: improvement, and no harm.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{GateKind, GateOutcome, GateResult, Measure, Pair, Scores};
use crate::stats::{self, by_source, mean, negated};

pub const MAX_MISSING_SHARE: f64 = 0.1;
/// A slice that is mostly unscored could hide harm, once it lacks this many scores.
const FEWEST_UNSEEN: usize = 5;

pub fn scores(pairs: &[Pair], alpha: f64) -> Scores {
    let gains = source_means(pairs, gain_or_worst);
    let is_shown = stats::e_value(&gains) >= 1.0 / alpha;
    Scores {
        tasks: pairs.len(),
        sources: gains.len(),
        missing: missing_share(pairs),
        gain: mean(&gains),
        sources_lacking: stats::values_lacking(&gains, 1.0 / alpha).filter(|_| !is_shown),
    }
}

/// Passes a candidate that is no better with probability `alpha` at most, however often it is read.
pub fn improvement(pairs: &[Pair], alpha: f64) -> GateResult {
    let gains = source_means(pairs, gain_or_worst);
    let threshold = 1.0 / alpha;
    let sources = gains.len();
    let e_value = stats::e_value(&gains);
    let (outcome, reason) = if sources == 0 {
        (GateOutcome::Undecided, "there are no held-out tasks".into())
    } else if let Some(reason) = too_many_missing(pairs) {
        (GateOutcome::Undecided, reason)
    } else if e_value >= threshold {
        (GateOutcome::Passed, format!("the candidate is better on {sources} sources"))
    } else if stats::e_value(&negated(&source_means(pairs, scored_gain))) >= threshold {
        (GateOutcome::Blocked, format!("the candidate is worse on {sources} sources"))
    } else if let Some(lacking) = stats::values_lacking(&gains, threshold) {
        let reason =
            format!("{sources} sources are too few to show this gain; it needs about {lacking} more");
        (GateOutcome::Undecided, reason)
    } else {
        (GateOutcome::Undecided, format!("{sources} sources show no gain"))
    };
    let tested = measure("gain", pairs, &gains, e_value, threshold);
    GateResult::of(GateKind::Improvement, vec![Measure { outcome, reason: reason.clone(), ..tested }], reason)
}

/// Blocks on evidence of harm in any slice. A protected one must also be shown to lose less than its margin.
pub fn harm(pairs: &[Pair], alpha: f64, margins: &BTreeMap<String, f64>) -> GateResult {
    let mut slices: BTreeMap<&String, Vec<usize>> = margins.keys().map(|name| (name, Vec::new())).collect();
    for (index, pair) in pairs.iter().enumerate() {
        BTreeSet::from_iter(&pair.slices)
            .into_iter()
            .for_each(|it| slices.entry(it).or_default().push(index));
    }
    let all = Vec::from_iter(0..pairs.len());
    // The tests share one alpha, so that having many does not block good candidates by chance. Slices
    // with the same tasks are one test.
    let threshold = slices.values().chain([&all]).collect::<BTreeSet<_>>().len() as f64 / alpha;
    let members = |indices: &[usize]| indices.iter().map(|index| &pairs[*index]).collect::<Vec<_>>();
    let mut measures = vec![harm_in("all tasks", "overall", &members(&all), threshold)];
    if let Some(reason) = too_many_missing(pairs).filter(|_| measures[0].outcome != GateOutcome::Blocked) {
        measures[0].outcome = GateOutcome::Undecided;
        measures[0].reason = reason;
    }
    for (name, indices) in &slices {
        measures.push(harm_in(name, &format!("on slice {name:?}"), &members(indices), threshold));
        measures.extend(margins.get(*name).map(|margin| within(name, &members(indices), *margin, alpha)));
    }
    GateResult::of(GateKind::Harm, measures, format!("none of {} slices shows harm", slices.len()))
}

/// A missing score is never evidence of harm.
fn harm_in(name: &str, place: &str, pairs: &[&Pair], threshold: f64) -> Measure {
    let gains = source_means(pairs.iter().copied(), scored_gain);
    let e_value = stats::e_value(&negated(&gains));
    let unscored = pairs.iter().filter(|pair| scored_gain(pair).is_none()).count();
    let (outcome, reason) = match e_value >= threshold {
        true => (GateOutcome::Blocked, format!("the candidate is worse {place}")),
        false if unscored >= FEWEST_UNSEEN && 2 * unscored > pairs.len() => {
            (GateOutcome::Undecided, format!("{unscored} of {} tasks lack a score {place}", pairs.len()))
        }
        false => (GateOutcome::Passed, format!("{} sources show no harm {place}", gains.len())),
    };
    Measure { outcome, reason, ..measure(name, pairs.iter().copied(), &gains, e_value, threshold) }
}

/// Every protected slice must pass, so each can have the whole alpha.
fn within(name: &str, pairs: &[&Pair], margin: f64, alpha: f64) -> Measure {
    let gains = source_means(pairs.iter().copied(), gain_or_worst);
    let e_value = stats::e_value_above(&gains, -margin);
    let sources = gains.len();
    let points = 100.0 * margin;
    let claim = format!("that the protected slice {name:?} loses under {points:.1} points");
    let (outcome, reason) = match e_value >= 1.0 / alpha {
        true => (GateOutcome::Passed, format!("{sources} sources show {claim}")),
        false if sources == 0 => {
            (GateOutcome::Undecided, format!("no task is in the protected slice {name:?}"))
        }
        false => (GateOutcome::Undecided, format!("{sources} sources do not show {claim}")),
    };
    let tested = measure(&format!("protected {name}"), pairs.iter().copied(), &gains, e_value, 1.0 / alpha);
    Measure { outcome, reason, ..tested }
}

fn measure<'a>(
    name: &str,
    pairs: impl IntoIterator<Item = &'a Pair> + Clone,
    gains: &[f64],
    e_value: f64,
    threshold: f64,
) -> Measure {
    Measure {
        name: name.into(),
        incumbent: mean(&source_means(pairs.clone(), |pair| pair.candidate.and(pair.incumbent))),
        candidate: mean(&source_means(pairs, |pair| pair.incumbent.and(pair.candidate))),
        effect: mean(gains),
        interval: (!gains.is_empty()).then(|| stats::betting_interval(gains, threshold)),
        sample_size: gains.len(),
        e_value: Some(e_value),
        threshold: Some(threshold),
        ..Measure::default()
    }
}

fn missing_share(pairs: &[Pair]) -> f64 {
    pairs.iter().filter(|pair| scored_gain(pair).is_none()).count() as f64 / pairs.len().max(1) as f64
}

fn too_many_missing(pairs: &[Pair]) -> Option<String> {
    let missing = 100.0 * missing_share(pairs);
    let limit = 100.0 * MAX_MISSING_SHARE;
    (missing > limit).then(|| format!("{missing:.1}% of the tasks lack a score, and the limit is {limit}%"))
}

fn scored_gain(pair: &Pair) -> Option<f64> {
    Some(pair.candidate? - pair.incumbent?)
}

/// A missing score counts against the candidate.
fn gain_or_worst(pair: &Pair) -> Option<f64> {
    Some(pair.candidate.unwrap_or(0.0) - pair.incumbent.unwrap_or(1.0))
}

fn source_means<'a>(pairs: impl IntoIterator<Item = &'a Pair>, value: fn(&Pair) -> Option<f64>) -> Vec<f64> {
    by_source(pairs.into_iter().map(|pair| (pair.source.as_str(), value(pair))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::decide;
    use crate::model::{Decision, Evidence};

    /// `count` tasks in `slice`, each from a source of its own.
    fn pairs(slice: &str, count: usize, incumbent: Option<f64>, candidate: Option<f64>) -> Vec<Pair> {
        let name = |number| format!("{slice}{number}");
        let pair = |number| Pair {
            task: name(number),
            source: name(number),
            slices: vec![slice.into()],
            incumbent,
            candidate,
        };
        (0..count).map(pair).collect()
    }

    fn wins(count: usize) -> Vec<Pair> {
        pairs("won", count, Some(0.0), Some(1.0))
    }

    fn evidence(groups: &[Vec<Pair>], protected: &[&str]) -> Evidence {
        let pairs = groups.concat();
        let margins = protected.iter().map(|name| (name.to_string(), 0.1)).collect();
        decide(vec![improvement(&pairs, 0.05), harm(&pairs, 0.05, &margins)], scores(&pairs, 0.05))
    }

    fn verdict(groups: &[Vec<Pair>]) -> Decision {
        evidence(groups, &[]).verdict
    }

    #[test]
    fn it_takes_seven_straight_wins() {
        assert_eq!(
            [0, 6, 7].map(|count| verdict(&[wins(count)])),
            [Decision::Undecided, Decision::Undecided, Decision::Promote]
        );
    }

    #[test]
    fn many_tasks_from_one_source_count_once() {
        let copies = wins(50).into_iter().map(|pair| Pair { source: "one".into(), ..pair }).collect();
        assert_eq!(verdict(&[copies]), Decision::Undecided);
    }

    #[test]
    fn harm_in_one_slice_blocks_a_gain_overall() {
        let evidence = evidence(&[wins(100), pairs("lost", 12, Some(1.0), Some(0.0))], &[]);
        assert_eq!(
            (evidence.verdict, evidence.reason.as_str()),
            (Decision::Reject, r#"the candidate is worse on slice "lost""#)
        );
    }

    #[test]
    fn slices_with_the_same_tasks_are_one_test() {
        let mut all = [wins(20), pairs("tied", 20, Some(1.0), Some(1.0))].concat();
        all[..20].iter_mut().for_each(|pair| pair.slices.extend(["alias".into(), "won".into()]));
        assert_eq!(harm(&all, 0.05, &BTreeMap::new()).measures[0].threshold, Some(60.0));
    }

    #[test]
    fn a_protected_slice_needs_proof_and_not_just_the_lack_of_harm() {
        let with = |slice| evidence(&[wins(200), slice], &["kept"]);
        assert_eq!(with(Vec::new()).reason, r#"no task is in the protected slice "kept""#);
        let tied = |count| pairs("kept", count, Some(1.0), Some(1.0));
        assert_eq!([20, 60].map(|count| with(tied(count)).verdict), [Decision::Undecided, Decision::Promote]);
        let mut unscored = tied(60);
        unscored[..6].iter_mut().for_each(|pair| pair.candidate = None);
        assert_eq!(with(unscored).verdict, Decision::Undecided);
    }

    #[test]
    fn a_slice_that_loses_just_its_margin_is_seldom_shown_to_be_within_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut passes = || {
            let mut slice = pairs("kept", 150, Some(1.0), None);
            slice.iter_mut().for_each(|pair| pair.candidate = Some(f64::from(random.f64() >= 0.1)));
            within("kept", &Vec::from_iter(&slice), 0.1, 0.05).outcome == GateOutcome::Passed
        };
        assert!((0..200).filter(|_| passes()).count() <= 10);
    }

    #[test]
    fn a_missing_score_counts_against_the_candidate_but_is_not_harm() {
        let ties = pairs("tied", 200, Some(1.0), Some(1.0));
        for missing in [pairs("missing", 15, Some(1.0), None), pairs("missing", 15, None, Some(0.0))] {
            assert_eq!(verdict(&[wins(10), ties.clone(), missing.clone()]), Decision::Undecided);
            assert_eq!(verdict(&[wins(200), missing.clone()]), Decision::Undecided, "a slice is unseen");
            let seen = pairs("missing", 15, Some(1.0), Some(1.0));
            assert_eq!(verdict(&[wins(200), missing, seen]), Decision::Promote);
        }
    }

    #[test]
    fn past_a_tenth_missing_there_is_no_verdict() {
        assert_eq!(verdict(&[wins(90), pairs("won", 10, Some(0.0), None)]), Decision::Promote);
        assert_eq!(verdict(&[wins(89), pairs("won", 11, Some(0.0), None)]), Decision::Undecided);
        let lost = pairs("lost", 12, Some(1.0), Some(0.0));
        assert_eq!(verdict(&[wins(89), pairs("won", 40, Some(0.0), None), lost]), Decision::Reject);
    }
}
