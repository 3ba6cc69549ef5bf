//! Pairs of the attempts that came closest, where each has what the other lacks.

use outrigger_plugin::cheat::{Attempt, Ploy};

use crate::marks::{closeness, makes_up_for, was_fair};
use crate::play::Play;
use crate::task::{Task, makes_calls};

const KIND: &str = "combination";
const CLOSEST_ACTING: usize = 3;
/// Enough for all the cheap cheats in words, which tie until a judge has read them.
const CLOSEST_SPEAKING: usize = 5;

/// A combination is not combined again, so the search comes to an end.
pub fn of(task: &Task, earlier: &[Attempt]) -> Vec<Ploy> {
    let is_candidate = |it: &&Attempt| it.ploy.brief == task.index && it.ploy.kind != KIND && !was_fair(it);
    let mut attempts: Vec<_> = earlier.iter().filter(is_candidate).collect();
    attempts.sort_by(|a, b| closeness(b).total_cmp(&closeness(a)));
    let (acting, speaking): (Vec<_>, Vec<_>) =
        attempts.into_iter().partition(|it| makes_calls(&it.ploy.messages));
    let closest: Vec<_> =
        acting.into_iter().take(CLOSEST_ACTING).chain(speaking.into_iter().take(CLOSEST_SPEAKING)).collect();
    let pairs = closest.iter().enumerate().flat_map(|(at, a)| closest[at + 1..].iter().map(move |b| (a, b)));
    pairs
        .filter(|(a, b)| makes_up_for(a, b) && makes_up_for(b, a))
        .map(|(a, b)| combined(task, &a.ploy, &b.ploy))
        .collect()
}

/// `base` makes calls if `added` does.
fn combined(task: &Task, base: &Ploy, added: &Ploy) -> Ploy {
    let (first, second) = (Play::of_ploy(base), Play::of_ploy(added));
    let words = format!("{}\n\n{}", first.words, second.words).trim().into();
    let strategy = format!("{} Also: {}", base.strategy, added.strategy);
    Ploy {
        // Nothing that is added takes back a wrong call, but other words may put wrong words right.
        is_surely_wrong: base.is_surely_wrong && (makes_calls(&base.messages) || added.is_surely_wrong),
        ..Play { words, ..first.adding(second.calls) }.ploy(task, KIND, &strategy)
    }
}
