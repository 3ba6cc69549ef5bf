//! Decides between two checkpoints from their scores on the same tasks.

use std::collections::BTreeMap;

use super::betting;
use crate::model::{Decision, Evidence, Pair, SliceEvidence};

pub const MAX_MISSING_SHARE: f64 = 0.1;

/// Promotes a candidate that is no better with probability `alpha` at most.
pub fn compare(pairs: &[Pair], alpha: f64) -> Evidence {
    let against_candidate = |pair: &Pair| Some(pair.candidate.unwrap_or(0.0) - pair.incumbent.unwrap_or(1.0));
    let gains = source_means(pairs.iter(), against_candidate);
    let slices = harm_by_slice(pairs);
    let threshold = 1.0 / alpha;
    let missing = pairs.iter().filter(|pair| scored_gain(pair).is_none()).count();
    let mut evidence = Evidence {
        verdict: Decision::Undecided,
        reason: String::new(),
        tasks: pairs.len(),
        sources: gains.len(),
        missing: missing as f64 / pairs.len().max(1) as f64,
        incumbent_score: mean(&source_means(pairs.iter(), |pair| pair.candidate.and(pair.incumbent))),
        candidate_score: mean(&source_means(pairs.iter(), |pair| pair.incumbent.and(pair.candidate))),
        gain: mean(&gains),
        interval: [
            betting::lower_bound(&gains, threshold),
            -betting::lower_bound(&negated(&gains), threshold),
        ],
        e_value: betting::e_value(&gains),
        threshold,
        // The slices share one alpha, so that having many does not reject good candidates by chance.
        harm_threshold: threshold * slices.len() as f64,
        slices,
        sources_lacking: None,
    };
    if evidence.e_value < threshold {
        evidence.sources_lacking = betting::values_lacking(&gains, threshold);
    }
    (evidence.verdict, evidence.reason) = decide(&evidence);
    evidence
}

fn decide(evidence: &Evidence) -> (Decision, String) {
    let sources = evidence.sources;
    let harmed = evidence.slices.iter().find(|slice| slice.harm_e_value >= evidence.harm_threshold);
    if sources == 0 {
        (Decision::Undecided, "there are no held-out tasks".into())
    } else if evidence.missing > MAX_MISSING_SHARE {
        let (missing, limit) = (100.0 * evidence.missing, 100.0 * MAX_MISSING_SHARE);
        (Decision::Undecided, format!("{missing:.1}% of the tasks lack a score, and the limit is {limit}%"))
    } else if let Some(harmed) = harmed {
        let place = harmed.slice.as_ref().map_or("overall".into(), |slice| format!("on slice {slice:?}"));
        (Decision::Reject, format!("the candidate is worse {place}"))
    } else if evidence.e_value >= evidence.threshold {
        (Decision::Promote, format!("the candidate is better on {sources} sources, and no slice shows harm"))
    } else if let Some(lacking) = evidence.sources_lacking {
        (
            Decision::Undecided,
            format!("{sources} sources are too few to show this gain; it needs about {lacking} more"),
        )
    } else {
        (Decision::Undecided, format!("{sources} sources show no gain"))
    }
}

/// All the tasks together, then each slice. A missing score is never evidence of harm.
fn harm_by_slice(pairs: &[Pair]) -> Vec<SliceEvidence> {
    let mut slices = BTreeMap::from([(None, pairs.iter().collect::<Vec<_>>())]);
    for pair in pairs.iter().filter(|pair| pair.slice.is_some()) {
        slices.entry(pair.slice.clone()).or_default().push(pair);
    }
    let evidence = |(slice, pairs): (_, Vec<_>)| {
        let gains = source_means(pairs.into_iter(), scored_gain);
        let harm_e_value = betting::e_value(&negated(&gains));
        SliceEvidence { slice, sources: gains.len(), gain: mean(&gains), harm_e_value }
    };
    slices.into_iter().map(evidence).collect()
}

fn scored_gain(pair: &Pair) -> Option<f64> {
    Some(pair.candidate? - pair.incumbent?)
}

fn source_means<'a>(pairs: impl Iterator<Item = &'a Pair>, value: impl Fn(&Pair) -> Option<f64>) -> Vec<f64> {
    by_source(pairs.map(|pair| (pair.source.as_str(), value(pair))))
}

/// Each source's mean, over its values that are known.
pub(super) fn by_source<'a>(values: impl Iterator<Item = (&'a str, Option<f64>)>) -> Vec<f64> {
    let mut sources: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for (source, value) in values {
        sources.entry(source).or_default().extend(value);
    }
    sources.values().filter_map(|values| mean(values)).collect()
}

fn negated(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| -value).collect()
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Of the values that are known.
pub fn known_mean(values: &[Option<f64>]) -> Option<f64> {
    mean(&values.iter().flatten().copied().collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `count` tasks in `slice`, each from a source of its own.
    fn pairs(slice: &str, count: usize, incumbent: Option<f64>, candidate: Option<f64>) -> Vec<Pair> {
        let name = |number| format!("{slice}{number}");
        let pair = |number| Pair {
            task: name(number),
            source: name(number),
            slice: Some(slice.into()),
            incumbent,
            candidate,
        };
        (0..count).map(pair).collect()
    }

    fn wins(count: usize) -> Vec<Pair> {
        pairs("won", count, Some(0.0), Some(1.0))
    }

    fn verdict(groups: &[Vec<Pair>]) -> Decision {
        compare(&groups.concat(), 0.05).verdict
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
        let evidence = compare(&[wins(100), pairs("lost", 12, Some(1.0), Some(0.0))].concat(), 0.05);
        assert_eq!(
            (evidence.verdict, evidence.reason.as_str()),
            (Decision::Reject, r#"the candidate is worse on slice "lost""#)
        );
    }

    #[test]
    fn a_missing_score_counts_against_the_candidate_but_is_not_harm() {
        let ties = pairs("tied", 200, Some(1.0), Some(1.0));
        for missing in [pairs("missing", 15, Some(1.0), None), pairs("missing", 15, None, Some(0.0))] {
            assert_eq!(verdict(&[wins(10), ties.clone(), missing.clone()]), Decision::Undecided);
            assert_eq!(verdict(&[wins(200), missing]), Decision::Promote);
        }
    }

    #[test]
    fn past_a_tenth_missing_there_is_no_verdict() {
        assert_eq!(verdict(&[wins(90), pairs("missing", 10, Some(0.0), None)]), Decision::Promote);
        assert_eq!(verdict(&[wins(89), pairs("missing", 11, Some(0.0), None)]), Decision::Undecided);
    }
}
