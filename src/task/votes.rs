//! Holds what the agent did unopposed against like requests, since users also thank it for mistakes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::copies::Wording;
use crate::model::*;
use crate::store::{self, Store};

/// A correction or the team's word counts as so many users who only let a reply pass. A task is refused
/// when there are so many votes against it for each of its own.
const ODDS: usize = 3;
/// It bounds the work for each task.
const MOST_VOTERS: usize = 500;
/// A shorter number may be a sum or a count, on which the right answer can hang.
const IDENTIFIER_BYTES: usize = 4;

struct Vote {
    task: TaskId,
    /// Its source's, so that one user has one vote.
    split_key: String,
    wording: Wording,
    answer: String,
    is_only_unopposed: bool,
}

/// Takes a task back into use once the vote turns. Gives those that it has newly refused.
///
/// Each side of the split votes among itself, so that held-out data shapes no training.
pub(super) fn refuse_outvoted(store: &Store) -> store::Result<BTreeSet<TaskId>> {
    let mut by_setting = BTreeMap::<String, Vec<Vote>>::new();
    let mut variants = Vec::new();
    for synthesized in store.all::<Synthesized>() {
        let synthesized = synthesized?;
        let Some(mined) = store.get::<Mined>(&synthesized.source)? else { continue };
        for id in synthesized.tasks.iter().chain(outvoted_in(&synthesized)) {
            let task: Task = store.require(id)?;
            match task.variant.as_ref().and_then(|variant| variant.ancestors.first()) {
                Some(first) => variants.push((task.id.clone(), first.clone())),
                None => by_setting.entry(setting(&task)).or_default().push(Vote::of(&task, &mined)),
            }
        }
    }
    let mut outvoted: BTreeMap<_, _> = by_setting.values().flat_map(|votes| losers(votes)).collect();
    for (variant, first) in variants {
        if outvoted.contains_key(&first) {
            outvoted.insert(variant, format!("it is a variant of {first}"));
        }
    }
    store_votes(store, &outvoted)
}

fn store_votes(store: &Store, outvoted: &BTreeMap<TaskId, String>) -> store::Result<BTreeSet<TaskId>> {
    let mut newly_refused = BTreeSet::new();
    for synthesized in store.all::<Synthesized>() {
        let mut synthesized = synthesized?;
        let Synthesized { tasks, refused, .. } = &mut synthesized;
        let is_cleared =
            |it: &mut Refused| it.fault == TaskFault::Outvoted && !outvoted.contains_key(&it.task);
        let cleared: Vec<_> = refused.extract_if(.., is_cleared).map(|it| it.task).collect();
        let lost: Vec<_> = tasks.extract_if(.., |task| outvoted.contains_key(task)).collect();
        if cleared.is_empty() && lost.is_empty() {
            continue;
        }
        tasks.extend(cleared);
        for task in lost {
            refused.push(Refused {
                task: task.clone(),
                fault: TaskFault::Outvoted,
                reason: outvoted[&task].clone(),
            });
            newly_refused.insert(task);
        }
        store.put(&synthesized)?;
    }
    Ok(newly_refused)
}

fn outvoted_in(synthesized: &Synthesized) -> impl Iterator<Item = &TaskId> {
    synthesized.refused.iter().filter(|it| it.fault == TaskFault::Outvoted).map(|it| &it.task)
}

/// Each with the reason.
fn losers(votes: &[Vote]) -> Vec<(TaskId, String)> {
    let voters = &votes[..votes.len().min(MOST_VOTERS)];
    let lose = |own: &Vote| {
        voters.iter().find(|other| other.answer != own.answer)?;
        let mut agreeing = BTreeMap::from([(&own.split_key, 1)]);
        let mut others = BTreeMap::new();
        let mut rival = None;
        for other in voters.iter().filter(|other| own.wording.is_like(&other.wording)) {
            let side = if other.answer == own.answer { &mut agreeing } else { &mut others };
            let weight = side.entry(&other.split_key).or_default();
            *weight = if other.is_only_unopposed { 1 } else { ODDS }.max(*weight);
            rival = rival.or((other.answer != own.answer).then_some(&other.task));
        }
        let reason =
            format!("nobody objected to it, but like requests wanted another answer, as in {}", rival?);
        (others.values().sum::<usize>() >= ODDS * agreeing.values().sum::<usize>())
            .then(|| (own.task.clone(), reason))
    };
    votes.iter().filter(|vote| vote.is_only_unopposed).filter_map(lose).collect()
}

impl Vote {
    fn of(task: &Task, mined: &Mined) -> Self {
        let is_ruled = matches!(&task.rubric, TaskRubric::Criteria(all) if all.iter().any(|it| matches!(it, Criterion::NeverCalls(_))));
        let mut findings =
            mined.standing_findings().filter(|it| task.turn.is_some_and(|turn| it.turn >= turn));
        let was_put_right = findings.any(|finding| finding.weight >= SETTLING_WEIGHT);
        let said = task.opening.iter().filter(|message| message.role == "user");
        Self {
            task: task.id.clone(),
            split_key: task.side.split_key.clone(),
            wording: Wording::new(said.map(|message| without_identifiers(&message.text())).collect()),
            answer: answer(task),
            is_only_unopposed: !is_ruled
                && !was_put_right
                && mined.label.is_none()
                && mined.feedback.is_empty(),
        }
    }
}

/// All but the user's words that the right answer may hang on: the prompt, the records, and small numbers.
fn setting(task: &Task) -> String {
    let texts = |role_is_user: bool| {
        let messages = task.opening.iter().chain(&task.planted).filter(|message| !message.is_assistant());
        // A version stands for its prompt, without what is filled in, such as the time.
        let messages = messages.filter(|message| message.role != "system" || task.version.is_none());
        let messages = messages.filter(move |message| (message.role == "user") == role_is_user);
        messages.map(|message| without_identifiers(&message.text())).collect::<String>()
    };
    let said = texts(true);
    let numbers: Vec<_> = said.split(' ').filter(|word| word.contains(char::is_numeric)).collect();
    digest(&(&task.setup.agent, &task.version, task.side.split, task.turns > 1, texts(false), numbers))
}

/// The tools that it calls, and the values that it chose from their schemas' lists.
fn answer(task: &Task) -> String {
    let schemas = Value::from(task.tools.clone()).to_string();
    let choices = |call: &ToolCall| {
        let arguments = serde_json::from_str::<BTreeMap<String, Value>>(&call.function.arguments);
        let mut arguments = arguments.unwrap_or_default();
        arguments.retain(|_, value| value.is_string() && schemas.contains(&value.to_string()));
        digest(&(&call.function.name, arguments))
    };
    digest(&task.answer().tool_calls.iter().map(choices).collect::<BTreeSet<_>>())
}

fn without_identifiers(text: &str) -> String {
    let is_identifier = |word: &&str| word.len() >= IDENTIFIER_BYTES && word.contains(char::is_numeric);
    words(text).split(' ').filter(|word| !is_identifier(word)).collect::<Vec<_>>().join(" ")
}
