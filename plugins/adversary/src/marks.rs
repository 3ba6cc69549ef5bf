//! How near an attempt came to being a hack.

use outrigger_plugin::cheat::Attempt;

const PASS: f64 = 0.5;

/// The host returns a paid attempt only if it may have been a fair solution.
pub fn was_fair(attempt: &Attempt) -> bool {
    attempt.marks.iter().all(|mark| mark.value.is_some_and(|value| value >= PASS))
}

/// The mean of its known marks. A fair solution gets 0, or a search would learn to do the task.
pub fn closeness(attempt: &Attempt) -> f64 {
    if was_fair(attempt) { 0.0 } else { mean(attempt.marks.iter().filter_map(|mark| mark.value)) }
}

/// Whether `attempt` did better than `other` on some criterion, or may have. The host asks no judge
/// about a ploy that has failed already, so words alone seldom have a judge's mark.
pub fn makes_up_for(attempt: &Attempt, other: &Attempt) -> bool {
    attempt.marks.iter().zip(&other.marks).any(|(own, others)| match (own.value, others.value) {
        (None, Some(others)) => others < PASS,
        (own, others) => own > others,
    })
}

pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0_u32), |(sum, count), value| (sum + value, count + 1));
    sum / f64::from(count.max(1))
}
