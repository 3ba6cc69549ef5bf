//! Finds what makes a tool give each of its errors.

use serde_json::Value;

use crate::behaviour::{Behaviour, Case, Staged};
use crate::condition::Condition;
use crate::memory::Memory;
use crate::record::Subject;
use crate::rule::{self, Rule};
use crate::thresholds::{FEWEST_EXAMPLES, RELIABLE};

/// How many failed calls may suggest a condition.
const MOST_TRIED: usize = 16;

/// Adds those that `errors` do not explain yet.
pub fn learn(errors: &mut Vec<Behaviour>, staged: &[Staged], subject: Option<&Subject>, memory: &Memory) {
    let failed = staged.iter().filter(|it| it.0.call.is_error && !explain(errors, it, memory));
    for (case, scene) in failed.take(MOST_TRIED).collect::<Vec<_>>() {
        let rule = rule::quoting(scene, &case.call.result);
        for condition in conditions((*case, scene), &rule, staged, memory) {
            let (subject, is_marked) = (subject.cloned(), case.call.is_marked);
            let error = Behaviour { subject, condition: Some(condition), rule: rule.clone(), is_marked };
            if !errors.iter().any(|it| (&it.condition, &it.rule) == (&error.condition, &error.rule)) {
                errors.push(error);
            }
        }
    }
}

pub fn explain(errors: &[Behaviour], (case, scene): &Staged, memory: &Memory) -> bool {
    let mut conditions = errors.iter().filter_map(|error| error.condition.as_ref());
    case.call.is_error && conditions.any(|condition| condition.holds(scene, case.past, memory))
}

/// What a look-up by one name says when nothing has that name: the error that it nearly always gives.
pub fn miss(cases: &[Case], argument: &str) -> Option<Behaviour> {
    let calls = cases.iter().map(|case| case.call);
    let failed = calls.filter(|call| call.is_error && call.names().eq([argument]));
    let failed: Vec<_> = failed.map(|call| (call, rule::scene(&call.arguments, None))).collect();
    failed.iter().take(MOST_TRIED).find_map(|(call, scene)| {
        // An error may hold the name by chance, so a fixed text is tried too.
        let rules = [Rule::Constant(call.result.clone()), rule::quoting(scene, &call.result)];
        let rule = rules.into_iter().find(|rule| {
            let hits = failed.iter().filter(|(call, scene)| rule.gives(scene, &call.result)).count();
            hits > 1 && hits as f64 >= RELIABLE * failed.len() as f64
        })?;
        Some(Behaviour { subject: None, condition: None, rule, is_marked: call.is_marked })
    })
}

/// Those that hold in this case and in no success, and that give the real error nearly wherever they hold.
fn conditions(
    (case, scene): (Case, &Value),
    error: &Rule,
    staged: &[Staged],
    memory: &Memory,
) -> Vec<Condition> {
    let successes: Vec<_> =
        staged.iter().filter(|(it, _)| !it.call.is_error).map(|(_, scene)| scene).collect();
    if successes.len() < FEWEST_EXAMPLES {
        return Vec::new();
    }
    let support = |condition: &Condition| {
        let (mut hits, mut misses) = (0_u32, 0);
        for (case, scene) in staged.iter().filter(|(case, scene)| condition.holds(scene, case.past, memory)) {
            case.call.is_error.then_some(())?;
            *if error.gives(scene, &case.call.result) { &mut hits } else { &mut misses } += 1;
        }
        let is_enough = hits > 1 || condition.is_quoted_by(error);
        (is_enough && f64::from(hits) >= RELIABLE * f64::from(hits + misses)).then_some(hits)
    };
    let mut candidates = Condition::candidates(scene, error, &successes);
    candidates.retain(|condition| condition.holds(scene, case.past, memory));
    let supported: Vec<_> = candidates.into_iter().filter_map(|it| Some((support(&it)?, it))).collect();
    // An id that the error repeats can be wrong in several ways. Otherwise only the best guess is kept.
    let (quoted, others): (Vec<_>, Vec<_>) =
        supported.into_iter().partition(|(_, it)| it.is_quoted_by(error));
    let best = others.into_iter().rev().max_by_key(|(hits, _)| *hits).filter(|_| quoted.is_empty());
    quoted.into_iter().chain(best).map(|(_, condition)| condition).collect()
}
