use std::collections::BTreeMap;

use super::*;

const PASS: Option<f64> = Some(1.0);
const FAIL: Option<f64> = Some(0.0);

#[test]
fn a_task_is_sorted_once_its_band_is_clear() {
    for (rewards, expected) in [
        (vec![], Decision::SampleMore),
        (vec![FAIL; 2], Decision::SampleMore),
        (vec![FAIL, PASS, PASS, FAIL], Decision::Keep),
        (vec![FAIL; 10], Decision::Easier),
        ([vec![PASS; 10], vec![None; 2]].concat(), Decision::Harder),
        ([Some(0.6), Some(0.9)].repeat(5), Decision::Keep),
        (vec![Some(0.9); 10], Decision::Harder),
        (vec![FAIL, PASS, None, None, None], Decision::SampleMore),
        ([vec![PASS; 2], vec![None; 14]].concat(), Decision::Retire),
        ([PASS, None].repeat(10), Decision::Retire),
        (vec![None; 16], Decision::Retire),
    ] {
        assert_eq!(decide(&rewards, USUAL), expected, "{rewards:?}");
    }
    assert!((0..=40).all(|passed| search::decide(passed, 40, USUAL) != Decision::SampleMore));
}

#[test]
fn settings_move_the_band_and_bad_ones_are_refused() {
    let wide = limits(Some("0.02".into()), None).unwrap();
    let rewards = [vec![PASS; 2], vec![FAIL; 38]].concat();
    assert_eq!([decide(&rewards, USUAL), decide(&rewards, wide)], [Decision::Easier, Decision::Keep]);
    for low in ["15", "0.9", "low", "NaN"] {
        assert!(limits(Some(low.into()), None).is_err(), "{low}");
    }
}

fn band_of(rate: f64) -> Decision {
    match rate {
        _ if rate < USUAL.low => Decision::Easier,
        _ if rate > USUAL.high => Decision::Harder,
        _ => Decision::Keep,
    }
}

/// The chance that a task with this pass rate is sorted rightly, and its mean number of rollouts, summed
/// over every way in which they can fall. The host samples two at a time.
fn sort(rate: f64, mut decide: impl FnMut(usize, usize) -> Decision) -> [f64; 2] {
    let (mut open, mut right, mut rollouts) = (vec![1.0], 0.0, 0.0);
    while open.iter().any(|chance| *chance > 0.0) {
        for _ in 0..2 {
            let at = |passed: Option<usize>| passed.and_then(|passed| open.get(passed)).unwrap_or(&0.0);
            let next = |passed: usize| at(Some(passed)) * (1.0 - rate) + at(passed.checked_sub(1)) * rate;
            open = (0..=open.len()).map(next).collect();
        }
        let scored = open.len() - 1;
        for (passed, chance) in open.iter_mut().enumerate().filter(|(_, chance)| **chance > 0.0) {
            let decision = decide(passed, scored);
            if decision != Decision::SampleMore {
                right += *chance * f64::from(decision == band_of(rate));
                rollouts += std::mem::take(chance) * scored as f64;
            }
        }
    }
    [right, rollouts]
}

/// With `--nocapture` it prints the figures in docs/measurements.md.
#[test]
fn it_sorts_as_well_as_16_rollouts_each_with_at_most_60_percent_of_them() {
    let mut known = BTreeMap::new();
    let mut search = |passed, scored| {
        *known.entry((passed, scored)).or_insert_with(|| search::decide(passed, scored, USUAL))
    };
    let fixed =
        |passed, scored| if scored < 16 { Decision::SampleMore } else { band_of(passed as f64 / 16.0) };
    let results: Vec<_> = (0..1000)
        .map(|at| (f64::from(at) + 0.5) / 1000.0)
        .map(|rate| (rate, sort(rate, &mut search), sort(rate, fixed)))
        .collect();
    // Each is a beta distribution of pass rates.
    for (name, a, b) in [
        ("even", 1.0, 1.0),
        ("mostly near 0 or 1", 0.3, 0.3),
        ("mostly hard", 0.4, 1.5),
        ("mostly middling", 2.0, 2.0),
    ] {
        let weight = |rate: f64| rate.powf(a - 1.0) * (1.0 - rate).powf(b - 1.0);
        let total: f64 = results.iter().map(|(rate, ..)| weight(*rate)).sum();
        let mean = |part: fn(&[f64; 2], &[f64; 2]) -> f64| {
            results.iter().map(|(rate, search, fixed)| weight(*rate) * part(search, fixed)).sum::<f64>()
                / total
        };
        let (right, fixed_right, rollouts) = (mean(|it, _| it[0]), mean(|_, it| it[0]), mean(|it, _| it[1]));
        println!("{name}: {right:.4} right with {rollouts:.2} rollouts; {fixed_right:.4} with 16");
        assert!(right >= fixed_right - 0.003 && rollouts <= 0.6 * 16.0, "{name}");
    }
}
