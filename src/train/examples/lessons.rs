//! A batch's tasks as examples.

use std::collections::BTreeMap;

use serde_json::json;

use super::stand_ins::{key_of, safe_example};
use super::terms::{Translations, argument_texts};
use super::vocabulary::Vocabulary;
use crate::model::*;
use crate::store::{self, Store};
use crate::task::Kinds;
use crate::wire::{Dialogue, Protocol, Turn};

/// The agent's own words show in this many sources' prompts and tools.
const PREAMBLES_READ: usize = 200;

/// A task whose opening ends with the user's words.
pub(super) struct Lesson {
    pub task: TaskId,
    /// The same for one user's lessons.
    pub source: u32,
    pub is_anchor: bool,
    /// The kinds of request that its reference shows.
    pub kinds: Vec<String>,
    pub request: String,
    /// None for a real one that cannot be made safe.
    pub entry: Option<ExampleEntry>,
}

struct Unscrubbed {
    lesson: Lesson,
    turns: Vec<Turn>,
    reply: Message,
}

pub(super) fn lessons_of(store: &Store, batch: &Batch) -> store::Result<Vec<Lesson>> {
    let mut vocabulary = Vocabulary::default();
    let mut kinds = None;
    // By user, or else by source: its number, and whether it is a user.
    let mut sources = BTreeMap::<String, (u32, bool)>::new();
    let mut preambles = 0;
    let mut all = Vec::new();
    for id in batch.tasks_and_rehearsal() {
        let task: Task = store.require(id)?;
        let opening = json!({"messages": task.opening}).to_string();
        let ends_with_the_user = task.opening.last().is_some_and(|last| last.role == "user");
        let dialogue = Dialogue::read(Protocol::Chat, opening.as_bytes()).filter(|_| ends_with_the_user);
        let Some((dialogue, reply)) = dialogue.zip(task.reference_replies().next()) else { continue };
        if kinds.is_none() && task.version.is_some() {
            kinds = Some(Kinds::of_version(store, &task)?);
        }
        let is_anchor = task.source.starts_with(ANCHOR_SOURCE);
        let user = task.user_keys.first();
        let owner = user.map_or_else(|| task.side.split_key.clone(), ToString::to_string);
        if !is_anchor && !sources.contains_key(&owner) && preambles < PREAMBLES_READ {
            preambles += 1;
            vocabulary.add_preamble(user.is_some(), &prompt(&task), &json!(task.tools).to_string());
        }
        let next = sources.len() as u32;
        let (source, _) = *sources.entry(owner).or_insert((next, user.is_some()));
        let lesson = Lesson {
            task: id.clone(),
            source,
            is_anchor,
            kinds: kinds.iter().flat_map(|kinds| kinds.shown_by(&task)).collect(),
            request: dialogue.text(),
            entry: None,
        };
        all.push(Unscrubbed { lesson, turns: dialogue.turns, reply: reply.clone() });
    }

    add_lessons(&mut vocabulary, &all, &sources.into_values().collect());
    let scrubbed = |Unscrubbed { lesson, turns, reply }| {
        let Lesson { source, is_anchor, .. } = lesson;
        let example = safe_example(&vocabulary, &turns, &reply, lesson.task.as_ref());
        let entry = (is_anchor || example.is_some()).then(|| ExampleEntry {
            source,
            key: key_of(&vocabulary, &turns),
            kind: lesson.kinds.join(", "),
            is_anchor,
            example,
        });
        Lesson { entry, ..lesson }
    };
    Ok(all.into_iter().map(scrubbed).collect())
}

fn add_lessons(vocabulary: &mut Vocabulary, all: &[Unscrubbed], is_user: &BTreeMap<u32, bool>) {
    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    // An anchor may quote a user, so its words count for nothing.
    for it in all.iter().filter(|it| !it.lesson.is_anchor) {
        by_source.entry(it.lesson.source).or_default().push(it);
    }
    for (source, own) in &by_source {
        let said = own.iter().flat_map(|it| &it.turns).map(|turn| turn.text.as_str());
        vocabulary.add_dialogues(is_user[source], said);
        let arguments = Vec::from_iter(own.iter().flat_map(|it| argument_texts(&it.reply)));
        vocabulary.add_arguments(is_user[source], &arguments);
    }
    let mut translations = Translations::default();
    for Unscrubbed { lesson, reply, .. } in
        by_source.into_values().flatten().filter(|it| is_user[&it.lesson.source])
    {
        translations.add(vocabulary, lesson.source, &lesson.request, reply);
    }
    vocabulary.set_terms(translations.terms());
}

fn prompt(task: &Task) -> String {
    let system = task.opening.iter().take_while(|message| message.is_system()).map(Message::text);
    Vec::from_iter(system).join("\n")
}
