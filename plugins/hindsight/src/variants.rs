//! Easier and harder forms of a task of several turns. Each keeps its parent's changes and criteria.

use episode_reader::Step;
use outrigger_plugin::synthesize::{Parent, Task};
use outrigger_plugin::{Episode, Fact, Message, Role, mentions, plain};
use rule_checks::after_examples;
use serde_json::value::RawValue;

use crate::arguments::text_of;
use crate::identifiers::{self, Renaming};
use crate::plan::{self, MOST_VALUES, asking, telling};
use crate::trail::Trail;

const HELD_BACK: &str = "[ask me]";

/// A task of one turn has none: it has no step to skip, and no user or world to make harder.
pub fn of(episode: &Episode, Parent { task, harder }: &Parent) -> Vec<Task> {
    let variants = match harder {
        _ if task.turns == 1 => Vec::new(),
        true => vec![
            starting_earlier(task.clone()),
            holding_back(episode, task.clone()),
            with_look_alike(task.clone()),
        ],
        false => vec![telling_up_front(task.clone()), starting_later(task.clone())],
    };
    let spare = task.turns.saturating_sub(plan::length(&task.reference));
    let finished = |variant: Task| Task {
        turns: plan::length(&variant.reference) + spare,
        hint: Some(plan::hint(&variant.reference)),
        ..variant
    };
    variants
        .into_iter()
        .flatten()
        .map(finished)
        .filter(|variant| plan::keeps_rules(episode, variant))
        .collect()
}

/// The user gives what the reference asks for at once.
fn telling_up_front(mut task: Task) -> Option<Task> {
    let first_call = task.reference.iter().position(|it| !it.tool_calls.is_empty()).filter(|at| *at > 0)?;
    let request = task.opening.as_mut()?.iter_mut().rfind(|message| message.role == Role::User)?;
    for answer in task.reference.drain(..first_call).filter(|message| message.role == Role::User) {
        request.text += &format!("\n{}", answer.text);
    }
    Some(task)
}

/// All before the first change is done already, so the planted look-ups stay true.
fn starting_later(mut task: Task) -> Option<Task> {
    let alters = |reply: &Message| reply.tool_calls.iter().any(|call| Step::unanswered(call).alters());
    let first_change = task.reference.iter().position(alters)?;
    task.reference[..first_change].iter().find(|message| message.role == Role::Tool)?;
    task.opening.as_mut()?.extend(task.reference.drain(..first_change));
    Some(task)
}

/// Takes back the last of the look-ups that `starting_later` did. If it did only one, that would give
/// the task that was too hard.
fn starting_earlier(mut task: Task) -> Option<Task> {
    let opening = task.opening.as_mut()?;
    let last_two = opening.last_chunk::<4>()?;
    last_two.iter().all(|message| task.planted.contains(message)).then_some(())?;
    task.reference.splice(..0, opening.drain(opening.len() - 2..));
    Some(task)
}

/// The user keeps an identifier back until asked for it.
fn holding_back(episode: &Episode, mut task: Task) -> Option<Task> {
    let trail = Trail::of(episode);
    trail.speaks_before(trail.since(0).last()?.turn).then_some(())?;
    let identifiers = identifiers_of(&task);
    let (opening, user) = (task.opening.as_mut()?, task.user.as_mut()?);
    let talk = opening.get_mut(after_examples(episode) as usize..)?;
    let said = |by_user: bool| text_of(talk.iter().filter(|it| (it.role == Role::User) == by_user));
    let (by_user, by_others) = (said(true), said(false));
    let fact = identifiers.iter().find(|fact| {
        let has_rival = identifiers.iter().chain(&user.facts).any(|it| it.name == fact.name && it != *fact);
        mentions(&by_user, &plain(&fact.value)) && !mentions(&by_others, &plain(&fact.value)) && !has_rival
    })?;
    let hiding = Renaming::of(&fact.value, HELD_BACK);
    for text in talk.iter_mut().map(|message| &mut message.text).chain([&mut user.goal]) {
        *text = hiding.apply(text);
    }
    if !user.facts.contains(fact) {
        user.facts.push(fact.clone());
    }
    task.reference.splice(..0, asking(fact));
    Some(task)
}

/// A planted list gains a record that is like the wanted one in all but its identifier. The user must
/// have named the wanted one, or nothing would tell the two apart.
fn with_look_alike(mut task: Task) -> Option<Task> {
    let opening = task.opening.as_ref()?;
    let facts = task.user.iter().flat_map(|user| &user.facts).map(|fact| plain(&telling(fact)));
    let said = facts
        .chain([text_of(opening.iter().filter(|it| it.role == Role::User))])
        .collect::<Vec<_>>()
        .join("\n");
    let taken = text_of(opening.iter().chain(&task.planted));
    let mut named = identifiers_of(&task).into_iter().filter(|fact| mentions(&said, &plain(&fact.value)));
    let (list, longer) = named.find_map(|Fact { value, .. }| {
        let mut renaming = Renaming::default();
        renaming.add(&value, &taken)?;
        task.planted
            .iter()
            .find_map(|result| Some((result.text.clone(), with_twin(&result.text, &renaming)?)))
    })?;
    let messages = task.opening.iter_mut().flatten().chain(&mut task.reference).chain(&mut task.planted);
    messages.filter(|message| message.text == list).for_each(|message| message.text.clone_from(&longer));
    Some(task)
}

/// None unless the text is a JSON list in which the renaming touches just one record.
fn with_twin(list: &str, renaming: &Renaming) -> Option<String> {
    let records: Vec<&RawValue> = serde_json::from_str(list).ok()?;
    let twins = records.iter().map(|record| (record.get(), renaming.apply(record.get())));
    let mut twins = twins.filter(|(record, twin)| record != twin);
    let (record, twin) = twins.next().filter(|_| twins.next().is_none())?;
    Some(list.replacen(record, &format!("{twin}, {record}"), 1))
}

/// Those that the reference's calls are given.
fn identifiers_of(task: &Task) -> Vec<Fact> {
    let calls = task.reference.iter().flat_map(|reply| &reply.tool_calls);
    let of_call = |call| identifiers::of(&Step::unanswered(call));
    calls.flat_map(of_call).take(MOST_VALUES).collect()
}
