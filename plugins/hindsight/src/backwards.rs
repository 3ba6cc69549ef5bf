//! A task made backwards: its user asks for an end state that was reached, of records with new names.

use std::collections::{BTreeMap, BTreeSet};

use episode_reader::{Step, written};
use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{Criterion, Fact, Message, MinedEpisode, Role, User, mentions, plain};
use rule_checks::{AppliedRule, after_examples};
use serde_json::Value;

use crate::arguments::{given, text_of};
use crate::identifiers::{self, Renaming, is_identifier};
use crate::plan::{self, MOST_VALUES, Sources};
use crate::trail::{Trail, replayed};
use crate::{end_state, wish};

/// Besides the reference's steps, an agent may check each one, and ask who the user is.
const TURNS_A_STEP: u32 = 3;
const SPARE_TURNS: u32 = 4;
/// People name a long identifier by so many of its last characters.
const TAIL_BYTES: usize = 4;

/// There is none without a look-up, since a world would then know nothing of the records.
pub fn task(source: &MinedEpisode, trail: &Trail, rules: &[AppliedRule]) -> Option<Task> {
    let episode = &source.episode;
    let request = episode.exchanges().into_iter().find(|exchange| !exchange.request.is_empty())?;
    let start = request.first_turn();
    let look_ups = Some(trail.look_ups(0)).filter(|look_ups| !look_ups.is_empty())?;
    let planted = trail.planted(0);
    let shown = text_and_arguments(&replayed(look_ups.iter().copied()));
    let changes = end_state::changes(source, trail, rules, &shown);
    let end = changes.last()?.turn;
    let facts = volunteered(trail, &look_ups, &changes, end);

    let user_knows = |fact: &Fact| facts.contains(fact);
    let known = trail.known_at(start);
    let sources = Sources { episode, known: &known, user_knows: &user_knows, look_ups: &look_ups };
    let can_be_found = |fact: &Fact| {
        is_sole_record(fact, &look_ups)
            && sources.plan(vec![fact.clone()]).is_some_and(|it| it.unsupplied.is_empty())
    };
    let goes_unsaid =
        |tool: &str, fact: &Fact| is_identifier(tool, fact) && (user_knows(fact) || can_be_found(fact));
    let grounds = wish::grounds(episode.messages.get(start as usize..end as usize)?, &facts);
    let wish = format!("{grounds}\n\n{}", wish::of(&changes, goes_unsaid)).trim_start().to_owned();
    let known = format!("{known}\n{}", plain(&wish));
    let needs = changes.iter().flat_map(|change| given(change)).collect();
    let reference =
        Sources { known: &known, ..sources }.plan(needs)?.reference(replayed(changes.iter().copied()));

    let mut opening = episode.messages[..start as usize].to_vec();
    opening.iter_mut().rfind(|message| message.role == Role::User)?.text += &format!("\n\n{wish}");
    let goal = format!("{}\n\n{wish}", request.request);
    let tools: BTreeSet<_> = changes.iter().map(|change| change.call.name.as_str()).collect();
    let task = Task {
        turn: Some(start),
        opening: Some(opening),
        turns: TURNS_A_STEP * plan::length(&reference) + SPARE_TURNS,
        hint: Some(plan::hint(&reference)),
        reference,
        planted,
        user: Some(User { goal: goal.clone(), facts: facts.clone() }),
        rubric: None,
        criteria: vec![Criterion::SameChangesAsReference],
        slice: Vec::from_iter(tools).join(", "),
    };
    let renaming = renaming(trail, &goal, changes.iter().chain(&look_ups).copied());
    Some(renamed(task, &renaming)).filter(|task| plan::keeps_rules(episode, task))
}

/// The values that the user gave before anyone else did, where their name leaves no doubt which is meant.
fn volunteered(trail: &Trail, look_ups: &[&Step], changes: &[&Step], end: u32) -> Vec<Fact> {
    if !trail.speaks_before(end) {
        return Vec::new();
    }
    let talk = trail.episode.messages.iter().take(end as usize).skip(after_examples(trail.episode) as usize);
    let talk: Vec<_> = talk.map(|message| (message.role, plain(&message.text))).collect();
    let is_the_users = |fact: &Fact| {
        let value = plain(&fact.value);
        talk.iter().find(|(_, text)| mentions(text, &value)).is_some_and(|(role, _)| *role == Role::User)
    };
    let values =
        changes.iter().flat_map(|step| identifiers::of(step)).chain(look_ups.iter().flat_map(|it| given(it)));
    let mut by_name: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for Fact { name, value } in values.take(MOST_VALUES).filter(is_the_users) {
        by_name.entry(name).or_default().insert(value);
    }
    by_name.retain(|_, values| values.len() == 1);
    by_name
        .into_iter()
        .filter_map(|(name, mut values)| Some(Fact { name, value: values.pop_first()? }))
        .collect()
}

/// Whether it first came up as a look-up's own record, and no other record has another value under its
/// name. One of several in a list was chosen, for a reason that the opening may not give.
fn is_sole_record(fact: &Fact, look_ups: &[&Step]) -> bool {
    let field =
        |step: &&Step| serde_json::from_str::<Value>(step.result_text()).ok()?.get(&fact.name).map(written);
    let first = look_ups.iter().find(|step| mentions(step.result_text(), &fact.value));
    first.and_then(field).is_some() && look_ups.iter().filter_map(field).all(|value| value == fact.value)
}

/// It leaves what the prompt or a schema spells out, and what the user gives in part or in other spacing.
fn renaming<'a>(trail: &Trail, request: &str, steps: impl Iterator<Item = &'a Step<'a>>) -> Renaming {
    let episode = trail.episode;
    let (prompt, talk) = episode.messages.split_at(after_examples(episode) as usize);
    let system = talk.iter().filter(|message| message.role == Role::System);
    let schemas: String = episode.tools.iter().map(|tool| plain(&tool.parameters)).collect();
    let fixed = [text_and_arguments(prompt), text_of(system), schemas].join("\n");
    let (request, taken) = (plain(request), text_and_arguments(&episode.messages));
    let old: BTreeSet<_> = steps.flat_map(identifiers::of).take(MOST_VALUES).map(|fact| fact.value).collect();
    let mut renaming = Renaming::default();
    for old in old {
        let whole = plain(&old);
        let tail = &whole[whole.len().saturating_sub(TAIL_BYTES)..];
        if !mentions(&fixed, &whole) && request.matches(tail).count() == request.matches(&whole).count() {
            renaming.add(&old, &taken);
        }
    }
    renaming
}

fn renamed(mut task: Task, renaming: &Renaming) -> Task {
    let rename = |text: &mut String| *text = renaming.apply(text);
    for message in task.opening.iter_mut().flatten().chain(&mut task.reference).chain(&mut task.planted) {
        rename(&mut message.text);
        message.tool_calls.iter_mut().for_each(|call| rename(&mut call.arguments));
    }
    if let Some(user) = &mut task.user {
        rename(&mut user.goal);
        user.facts.iter_mut().for_each(|fact| rename(&mut fact.value));
    }
    task
}

fn text_and_arguments(messages: &[Message]) -> String {
    let arguments =
        messages.iter().flat_map(|message| &message.tool_calls).map(|call| plain(&call.arguments));
    arguments.chain([text_of(messages.iter())]).collect::<Vec<_>>().join("\n")
}
