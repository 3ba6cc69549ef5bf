//! Whether the candidate is worse in any slice.
//!
//! A visible fall is far less than proof: an unchanged but noisy slice shows one about one time in ten.

use std::collections::{BTreeMap, BTreeSet};

use super::pairs::{gain_or_worst, measure, scored_gain, source_means, too_many_missing};
use crate::model::{GateKind, GateOutcome, GateResult, Measure, Pair};
use crate::stats::{self, Bet, negated};

/// A slice that is mostly unscored could hide harm, once it lacks this many scores.
const FEWEST_UNSEEN: usize = 5;
/// A fall is visible from this many points, sources' worth of score, and standard errors.
const VISIBLE_FALL: f64 = 0.05;
const VISIBLE_SOURCES: f64 = 3.0;
const VISIBLE_ERRORS: f64 = 1.28;
/// What may be lost of tasks that were chosen because the incumbent passes them. An equal model loses some
/// of those too, and what it gains on the others is not seen.
const SELECTED_TOLERANCE: f64 = 0.1;
/// How many kinds a reason names.
const MOST_NAMED: usize = 8;

#[derive(Default)]
pub struct HarmTerms {
    /// Of the protected slices.
    pub margins: BTreeMap<String, f64>,
    /// The slices whose tasks were chosen because the incumbent passes them.
    pub selected: BTreeSet<String>,
    /// Those of them that are one of many parts of a larger one. An equal model would often lose a little
    /// more than is tolerated in one such part.
    pub small_parts: BTreeSet<String>,
    /// The kinds of request with too few scores to show a fall.
    pub not_covered: Vec<String>,
}

/// What a slice may lose.
#[derive(Clone, Copy, PartialEq)]
enum Tolerance {
    None,
    Selected,
    SelectedAndSmall,
}

impl Tolerance {
    fn share(self) -> f64 {
        if self == Self::None { 0.0 } else { SELECTED_TOLERANCE }
    }

    fn is_exceeded_by(self, fall: f64, sources: usize) -> bool {
        let share = self.share();
        let error = (share * (1.0 - share) / sources as f64).sqrt();
        fall > share + if self == Self::SelectedAndSmall { VISIBLE_ERRORS * error } else { 0.0 }
    }
}

/// Blocks on evidence of harm in any slice, and passes none that has visibly fallen. A protected one must also
/// be shown to lose less than its margin.
pub fn harm(pairs: &[Pair], alpha: f64, terms: &HarmTerms) -> GateResult {
    let mut slices: BTreeMap<&String, Vec<usize>> =
        terms.margins.keys().map(|name| (name, Vec::new())).collect();
    for (index, pair) in pairs.iter().enumerate() {
        BTreeSet::from_iter(&pair.slices)
            .into_iter()
            .for_each(|it| slices.entry(it).or_default().push(index));
    }
    let is_selected = |index: &usize| pairs[*index].slices.iter().any(|it| terms.selected.contains(it));
    let overall = Vec::from_iter((0..pairs.len()).filter(|index| !is_selected(index)));
    // The tests share one alpha, so that having many does not block good candidates by chance. Slices
    // with the same tasks are one test.
    let threshold = slices.values().chain([&overall]).collect::<BTreeSet<_>>().len() as f64 / alpha;
    let members = |indices: &[usize]| indices.iter().map(|index| &pairs[*index]).collect::<Vec<_>>();
    let mut measures = vec![harm_in("all tasks", "overall", &members(&overall), Tolerance::None, threshold)];
    if let Some(reason) = too_many_missing(pairs).filter(|_| measures[0].outcome != GateOutcome::Blocked) {
        measures[0].outcome = GateOutcome::Undecided;
        measures[0].reason = reason;
    }
    for (name, indices) in &slices {
        let tolerance = match (terms.selected.contains(*name), terms.small_parts.contains(*name)) {
            (false, _) => Tolerance::None,
            (true, false) => Tolerance::Selected,
            (true, true) => Tolerance::SelectedAndSmall,
        };
        measures.push(harm_in(name, &format!("on slice {name:?}"), &members(indices), tolerance, threshold));
        measures
            .extend(terms.margins.get(*name).map(|margin| within(name, &members(indices), *margin, alpha)));
    }
    let mut passed = format!("none of {} slices shows harm", slices.len());
    passed.extend(uncovered_remark(&terms.not_covered).map(|remark| format!("; {remark}")));
    GateResult::of(GateKind::Harm, measures, passed)
}

/// Not if the slice has too few scores, nor if it fell from so little that a total loss would go unseen.
pub fn can_show_a_fall(pairs: &[Pair]) -> bool {
    let gains = source_means(pairs, scored_gain);
    let at_stake: f64 = source_means(pairs, |pair| pair.candidate.and(pair.incumbent)).iter().sum();
    gains.len() as f64 >= VISIBLE_SOURCES && (at_stake >= VISIBLE_SOURCES || gains.iter().sum::<f64>() >= 0.0)
}

pub fn uncovered_remark(kinds: &[String]) -> Option<String> {
    let named = kinds.get(..MOST_NAMED).unwrap_or(kinds).join(", ");
    match kinds.len() {
        0 => None,
        1..=MOST_NAMED => Some(format!("untested for lack of tasks: {named}")),
        count => Some(format!("untested for lack of tasks: {named} and {} more", count - MOST_NAMED)),
    }
}

/// A missing score is never evidence of harm.
fn harm_in(name: &str, place: &str, pairs: &[&Pair], tolerance: Tolerance, threshold: f64) -> Measure {
    let gains = source_means(pairs.iter().copied(), scored_gain);
    let sources = gains.len();
    let e_value = stats::e_value_above(&negated(&gains), tolerance.share());
    let unscored = pairs.iter().filter(|pair| scored_gain(pair).is_none()).count();
    let (outcome, reason) = if e_value >= threshold {
        (GateOutcome::Blocked, format!("the candidate is worse {place}"))
    } else if unscored >= FEWEST_UNSEEN && 2 * unscored > pairs.len() {
        (GateOutcome::Undecided, format!("{unscored} of {} tasks lack a score {place}", pairs.len()))
    } else if let Some(fall) = visible_fall(&gains).filter(|fall| tolerance.is_exceeded_by(*fall, sources)) {
        let points = 100.0 * fall;
        let doubt = format!("{sources} sources are too few to tell that from chance");
        (GateOutcome::Undecided, format!("the candidate fell by {points:.0} points {place}, and {doubt}"))
    } else {
        (GateOutcome::Passed, format!("{sources} sources show no harm {place}"))
    };
    let tested = measure(name, pairs.iter().copied(), &gains, e_value, Bet::unplanned(threshold));
    Measure { outcome, reason, ..tested }
}

/// Far less than proof. It withholds a pass, and blocks nothing.
fn visible_fall(gains: &[f64]) -> Option<f64> {
    let lost = -gains.iter().sum::<f64>();
    let error = gains.iter().map(|gain| gain * gain).sum::<f64>().sqrt();
    let fall = lost / gains.len() as f64;
    (lost >= VISIBLE_SOURCES && lost >= VISIBLE_ERRORS * error && fall > VISIBLE_FALL).then_some(fall)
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
    let tested = measure(
        &format!("protected {name}"),
        pairs.iter().copied(),
        &gains,
        e_value,
        Bet::unplanned(1.0 / alpha),
    );
    Measure { outcome, reason, ..tested }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::{decide, improvement, scores};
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
        let terms = HarmTerms {
            margins,
            selected: ["anchors".into(), "regression billing".into()].into(),
            small_parts: ["regression billing".into()].into(),
            not_covered: Vec::new(),
        };
        decide(vec![improvement(&pairs, 0.05, 0), harm(&pairs, 0.05, &terms)], scores(&pairs, 0.05, 0))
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
        assert_eq!(harm(&all, 0.05, &HarmTerms::default()).measures[0].threshold, Some(60.0));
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

    /// A slice with so many sources that were lost, won and kept, beside a clear gain.
    fn with_slice(slice: &str, lost: usize, won: usize, kept: usize) -> Evidence {
        let mut own = pairs(slice, lost + won + kept, Some(1.0), Some(1.0));
        own[..lost].iter_mut().for_each(|pair| pair.candidate = Some(0.0));
        own[lost..lost + won].iter_mut().for_each(|pair| pair.incumbent = Some(0.0));
        evidence(&[wins(200), own], &[])
    }

    #[test]
    fn a_visible_fall_is_no_pass_though_it_is_no_proof() {
        let fallen = with_slice("billing", 5, 0, 15);
        assert_eq!(fallen.verdict, Decision::Undecided);
        assert!(fallen.reason.starts_with(r#"the candidate fell by 25 points on slice "billing""#));
        for (lost, won, kept) in [(2, 0, 18), (12, 9, 20), (4, 0, 96)] {
            assert_eq!(
                with_slice("billing", lost, won, kept).verdict,
                Decision::Promote,
                "{lost} {won} {kept}"
            );
        }
    }

    #[test]
    fn tasks_chosen_for_the_incumbents_passes_may_lose_a_tenth() {
        let verdicts = [18, 22, 60].map(|lost| with_slice("anchors", lost, 0, 200 - lost).verdict);
        assert_eq!(verdicts, [Decision::Promote, Decision::Undecided, Decision::Reject]);
        assert_eq!(with_slice("others", 18, 0, 182).verdict, Decision::Reject);
    }

    #[test]
    fn one_kind_of_the_regression_set_must_lose_visibly_more_than_a_tenth() {
        let passes = |lost, of: usize| {
            with_slice("regression billing", lost, 0, of - lost).verdict == Decision::Promote
        };
        assert_eq!([passes(2, 10), passes(4, 25), passes(13, 100)], [true; 3]);
        assert_eq!([passes(3, 10), passes(5, 25), passes(14, 100)], [false; 3]);
    }

    #[test]
    fn a_slice_that_fell_from_too_little_to_be_seen_is_not_covered() {
        let covers = |count, before, after| can_show_a_fall(&pairs("a", count, Some(before), Some(after)));
        assert!(covers(3, 1.0, 0.0) && covers(3, 0.75, 0.75) && covers(3, 0.0, 1.0));
        assert!(!covers(3, 0.75, 0.0) && !covers(2, 1.0, 1.0));
    }

    #[test]
    fn a_pass_says_what_it_did_not_cover() {
        let terms =
            HarmTerms { not_covered: (0..10).map(|it| format!("t{it}")).collect(), ..HarmTerms::default() };
        let reason = harm(&wins(9), 0.05, &terms).reason;
        assert!(
            reason.ends_with("untested for lack of tasks: t0, t1, t2, t3, t4, t5, t6, t7 and 2 more"),
            "{reason}"
        );
    }
}
