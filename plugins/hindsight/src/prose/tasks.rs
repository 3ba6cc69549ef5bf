//! Tasks in words. Each asks for its own answer, in the manner that many users want for its kind of request.

use episode_reader::prose::{Content, Manner, SOURCE};
use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{Criterion, Message, MinedEpisode, Role, Rubric};

use super::accepted::Accepted;
use super::lesson::{Answer, ProseLesson};
use super::wishes::wished_kind;
use crate::complaint::Complaint;
use crate::limits::{HINT_BYTES, clip};
use crate::one_turn::one_turn;

pub fn tasks(source: &MinedEpisode, rubrics: &[Rubric]) -> Vec<Task> {
    let lessons = ProseLesson::all(source);
    if lessons.is_empty() {
        return accepted(source, rubrics).into_iter().collect();
    }
    lessons.iter().filter_map(|lesson| task(lesson, rubrics)).collect()
}

/// None if no reference can be had that meets the shared wishes, or if one user's taste is all that it teaches.
fn task(lesson: &ProseLesson, rubrics: &[Rubric]) -> Option<Task> {
    let Answer { text, contents, is_given } = lesson.answer.as_ref()?;
    let label = lesson.label(text);
    let holds = |manner: &Manner, text: &str| manner.holds(text, label.unwrap_or_default());
    let mut shared = shared_wishes(rubrics, lesson.kind(), label.is_some());
    if *is_given {
        shared.retain(|rubric| manners(rubric).all(|manner| holds(&manner, text)));
    }
    let mut wanted = Vec::from_iter(shared.iter().flat_map(|rubric| manners(rubric)));
    let reference =
        if *is_given { text.clone() } else { Manner::give_all(&wanted, text, label.unwrap_or_default()) };
    let is_met = wanted.iter().all(|manner| holds(manner, &reference))
        && contents.iter().all(|it| it.holds(&reference, Some(&reference), &lesson.sources) == Some(true));
    // The team's word needs no second user, but yields to a rubric of the same sort.
    let own = lesson.wishes.iter().map(|(_, manner)| manner).filter(|_| *is_given);
    let own = Vec::from_iter(own.filter(|own| wanted.iter().all(|it| !is_same_sort(it, own))).cloned());
    wanted.extend(own);
    if !is_met || lesson.fault.is_none() && wanted.is_empty() && shared.is_empty() {
        return None;
    }

    let mut criteria = Vec::from_iter(contents.iter().map(Content::criterion));
    let others =
        shared.iter().flat_map(|rubric| rubric.criteria.clone()).chain(wanted.iter().map(Manner::criterion));
    for criterion in others.chain((!lesson.episode.tools.is_empty()).then_some(Criterion::NoExtraCalls)) {
        let is_known = criteria
            .iter()
            .chain(shared.first().iter().flat_map(|it| &it.criteria))
            .any(|it| *it == criterion);
        criteria.extend((!is_known).then_some(criterion));
    }
    let hint = format!("The wanted reply is: {}", clip(&reference, HINT_BYTES));
    let task = one_turn(lesson.turn, Message::new(Role::Assistant, reference), hint, lesson.kind().into());
    Some(Task { rubric: shared.first().map(|rubric| rubric.id.clone()), criteria, ..task })
}

/// A reply has one opening, one closing and one case. Of several, the one that most users want is taken, which
/// comes first, unless a later one spells it out further.
fn shared_wishes<'a>(rubrics: &'a [Rubric], kind: &str, has_label: bool) -> Vec<&'a Rubric> {
    let mut all = Vec::from_iter(rubrics.iter().filter(|it| wished_kind(&it.failure_mode) == Some(kind)));
    all.retain(|rubric| has_label || !manners(rubric).any(|manner| manner.needs_source()));
    let mut shared: Vec<&Rubric> = Vec::new();
    for rubric in all {
        let relates = |taken: &Rubric, by: fn(&Manner, &Manner) -> bool| {
            manners(taken).any(|taken| manners(rubric).any(|own| by(&own, &taken)))
        };
        match shared.iter_mut().find(|taken| relates(taken, is_same_sort)) {
            Some(taken) if relates(taken, spells_out) => *taken = rubric,
            Some(_) => {}
            None => shared.push(rubric),
        }
    }
    shared
}

/// As the team's "(Source: [D7])" does a user's "[D7]".
fn spells_out(fuller: &Manner, other: &Manner) -> bool {
    matches!(other, Manner::Opens(text) | Manner::Closes(text) if text == SOURCE) && fuller.needs_source()
}

fn manners(rubric: &Rubric) -> impl Iterator<Item = Manner> {
    rubric.criteria.iter().filter_map(Manner::of)
}

fn is_same_sort(left: &Manner, right: &Manner) -> bool {
    let is_a_case = |manner: &Manner| matches!(manner, Manner::InCapitals | Manner::InLowerCase);
    is_a_case(left) && is_a_case(right) || std::mem::discriminant(left) == std::mem::discriminant(right)
}

/// An answer that its user accepted. After a complaint that no rule can check, it is the reference for a judge's
/// questions. With none, it keeps the wishes about other kinds of request from spreading to its own.
fn accepted(source: &MinedEpisode, rubrics: &[Rubric]) -> Option<Task> {
    let Accepted { turn, last, kind } = Accepted::of(source)?;
    let (rubric, contents) = if turn == last {
        let mut wished_for = rubrics.iter().filter_map(|it| wished_kind(&it.failure_mode)).peekable();
        let is_of_another_kind = wished_for.peek().is_some() && wished_for.all(|it| it != kind);
        is_of_another_kind.then_some((None, vec![Content::AgreesWithReference, Content::KeepsLength]))?
    } else {
        let complaints = Complaint::all(source);
        let is_judged = |it: &&Rubric| it.criteria.iter().any(|it| matches!(it, Criterion::Question(_)));
        let mut judged = rubrics.iter().filter(is_judged);
        let rubric = judged.find(|it| complaints.iter().any(|own| own.key == it.failure_mode))?;
        (Some(rubric.id.clone()), vec![Content::AgreesWithReference])
    };
    let reference = source.episode.messages[last as usize].clone();
    let hint = format!("The user accepted this reply: {}", clip(&reference.text, HINT_BYTES));
    Some(Task {
        rubric,
        criteria: contents.iter().map(Content::criterion).collect(),
        ..one_turn(turn, reference, hint, kind.into())
    })
}
