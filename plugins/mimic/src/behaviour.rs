//! The ways in which one tool answers, and how they are learnt from its calls.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::RELIABLE;
use crate::call::{Call, Past};
use crate::condition::Condition;
use crate::memory::Memory;
use crate::record::Subject;
use crate::rule::{self, Rule};

/// Fewer different calls than this cannot tell a rule from a coincidence.
const FEWEST_EXAMPLES: usize = 3;
const MOST_SUBJECTS: usize = 8;
const MOST_ERRORS: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Behaviour {
    /// The record that it needs.
    pub subject: Option<Subject>,
    /// For an error, when it is given.
    pub condition: Option<Condition>,
    pub rule: Rule,
    pub is_marked: bool,
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub call: &'a Call,
    pub past: Past<'a>,
    /// How much it counts when a rule is judged.
    pub weight: f64,
}

/// A case, and its scene for some subject.
type Staged<'a> = (Case<'a>, Value);

/// The errors first, and then the most reliable.
pub fn learn(cases: &[Case], memory: &Memory) -> Vec<Behaviour> {
    let (mut errors, mut successes) = (Vec::<Behaviour>::new(), Vec::new());
    let mut unexplained = cases.to_vec();
    for subject in [None].into_iter().chain(subjects(cases).into_iter().map(Some)) {
        let mut staged = stage(&unexplained, subject.as_ref());
        let failed: Vec<_> = staged.iter().filter(|(case, _)| case.call.is_error).cloned().collect();
        for (case, scene) in failed.into_iter().take(MOST_ERRORS) {
            let rule = rule::quoting(&scene, &case.call.result);
            for condition in conditions((case, &scene), &rule, &staged, memory) {
                let (subject, is_marked) = (subject.clone(), case.call.is_marked);
                let error = Behaviour { subject, condition: Some(condition), rule: rule.clone(), is_marked };
                if !errors.iter().any(|it| (&it.condition, &it.rule) == (&error.condition, &error.rule)) {
                    errors.push(error);
                }
            }
        }
        let is_explained = |(case, scene): &Staged| {
            let mut conditions = errors.iter().filter_map(|error| error.condition.as_ref());
            case.call.is_error && conditions.any(|condition| condition.holds(scene, case.past, memory))
        };
        for (explained, _) in staged.extract_if(.., |staged| is_explained(staged)) {
            unexplained.retain(|case| !std::ptr::eq(case.call, explained.call));
        }
        successes.extend(success(&staged).map(|(reliability, rule)| {
            (reliability, Behaviour { subject, condition: None, rule, is_marked: false })
        }));
    }
    successes.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    errors.into_iter().chain(reads(cases)).chain(successes.into_iter().map(|(_, it)| it)).collect()
}

/// A look-up that gives the record which its argument names. Agents seldom read twice, so that it gives
/// the record as it then stands is assumed, and not learnt.
fn reads(cases: &[Case]) -> Vec<Behaviour> {
    let looks = cases.iter().map(|case| case.call).filter(|call| !call.is_change && !call.is_error);
    let subjects = looks.flat_map(|call| {
        let is_whole = |it: &Subject| {
            it.id(&call.arguments).and_then(|id| it.kind.find(&id, &call.result)) == Some(&call.result)
        };
        let subjects = Subject::all(&call.arguments, &call.result).into_iter().filter(is_whole);
        // With more arguments, it may be a search or a report, and the others may matter.
        subjects.filter(|_| call.arguments.as_object().is_some_and(|arguments| arguments.len() == 1))
    });
    let rule = || Rule::Copy("/record".into());
    let read =
        |subject| Behaviour { subject: Some(subject), condition: None, rule: rule(), is_marked: false };
    commonest(subjects).into_iter().map(read).collect()
}

/// The records that the tool's arguments have named.
fn subjects(cases: &[Case]) -> Vec<Subject> {
    commonest(cases.iter().flat_map(|Case { call, past, .. }| {
        let shown = past.calls.iter().rev().filter(|earlier| !earlier.shown.is_disjoint(&call.named));
        commonest(
            shown.take(MOST_SUBJECTS).flat_map(|earlier| Subject::all(&call.arguments, &earlier.result)),
        )
    }))
}

fn commonest(subjects: impl Iterator<Item = Subject>) -> Vec<Subject> {
    let mut counted: Vec<(Subject, usize)> = Vec::new();
    for subject in subjects {
        let has_room = counted.len() < MOST_SUBJECTS * MOST_SUBJECTS;
        match counted.iter_mut().find(|(known, _)| known.is_like(&subject)) {
            Some((_, count)) => *count += 1,
            None => counted.extend(has_room.then_some((subject, 1))),
        }
    }
    counted.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counted.into_iter().take(MOST_SUBJECTS).map(|(subject, _)| subject).collect()
}

/// The cases in which the subject was known as it stood. A repeat tells nothing new, and is left out.
fn stage<'a>(cases: &[Case<'a>], subject: Option<&Subject>) -> Vec<Staged<'a>> {
    let mut seen = BTreeSet::new();
    let stage = |case: &Case<'a>| {
        let record = match subject {
            Some(subject) => {
                let (record, changes) =
                    subject.kind.last_seen(&subject.id(&case.call.arguments)?, case.past.calls);
                Some(record.filter(|_| changes.is_empty())?)
            }
            None => None,
        };
        let scene = rule::scene(&case.call.arguments, record);
        seen.insert((scene.to_string(), &case.call.text)).then_some((*case, scene))
    };
    cases.iter().filter_map(stage).collect()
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

/// An error that nothing explains counts against the rule, since the rule would answer in its place.
fn success(staged: &[Staged]) -> Option<(f64, Rule)> {
    let worked = staged.iter().filter(|(case, _)| !case.call.is_error);
    let examples: Vec<_> = worked.map(|(case, scene)| (scene, &case.call.result)).collect();
    let rule = rule::induce(&examples)?;
    let hits = || staged.iter().filter(|(case, scene)| rule.gives(scene, &case.call.result));
    let [right, all]: [f64; 2] =
        [hits().map(|(case, _)| case.weight).sum(), staged.iter().map(|(case, _)| case.weight).sum()];
    let is_reliable = hits().count() >= FEWEST_EXAMPLES && right >= RELIABLE * all;
    is_reliable.then_some(((right + 1.0) / (all + 2.0), rule))
}
