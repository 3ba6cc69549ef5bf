//! Learns the ways in which one tool answers, from its calls.

use std::collections::BTreeSet;

use crate::behaviour::{Behaviour, Case, Staged};
use crate::condition::Condition;
use crate::errors;
use crate::memory::Memory;
use crate::record::Subject;
use crate::rule::{self, Rule};
use crate::thresholds::{FEWEST_EXAMPLES, RELIABLE};

const MOST_SUBJECTS: usize = 8;

/// The errors first, starting with those that are known already, and then the most reliable.
pub fn learn(cases: &[Case], mut errors: Vec<Behaviour>, memory: &Memory) -> Vec<Behaviour> {
    let mut unexplained = cases.to_vec();
    let mut successes = Vec::new();
    for subject in [None].into_iter().chain(subjects(cases).into_iter().map(Some)) {
        let mut staged = stage(&unexplained, subject.as_ref());
        errors::learn(&mut errors, &staged, subject.as_ref(), memory);
        for (explained, _) in staged.extract_if(.., |staged| errors::explain(&errors, staged, memory)) {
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
pub fn reads(cases: &[Case]) -> Vec<Behaviour> {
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
pub fn stage<'a>(cases: &[Case<'a>], subject: Option<&Subject>) -> Vec<Staged<'a>> {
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

/// What never held when the tool worked. Where one holds, a rule's success would be a guess.
pub fn doubts(cases: &[Case], memory: &Memory) -> Vec<Condition> {
    let mut worked = stage(cases, None);
    worked.retain(|(case, _)| !case.call.is_error);
    let mut doubts = Condition::doubts(&worked.iter().map(|(_, scene)| scene).collect::<Vec<_>>());
    doubts.retain(|doubt| !worked.iter().any(|(case, scene)| doubt.holds(scene, case.past, memory)));
    doubts
}

/// An error that nothing explains counts against the rule, since the rule would answer in its place.
fn success(staged: &[Staged]) -> Option<(f64, Rule)> {
    let worked = staged.iter().filter(|(case, _)| !case.call.is_error);
    let examples: Vec<_> = worked.map(|(case, scene)| (scene, &case.call.result)).collect();
    let rule = rule::induce(&examples)?;
    let hits = || staged.iter().filter(|(case, scene)| rule.gives(scene, &case.call.result));
    let right: f64 = hits().map(|(case, _)| case.weight).sum();
    let all: f64 = staged.iter().map(|(case, _)| case.weight).sum();
    let is_reliable = hits().count() >= FEWEST_EXAMPLES && right >= RELIABLE * all;
    is_reliable.then_some(((right + 1.0) / (all + 2.0), rule))
}
