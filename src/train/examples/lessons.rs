//! A batch's tasks as examples.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::excerpts::Excerpt;
use super::stand_ins::{Layout, key_of, safe_example};
use super::terms::{Translations, argument_texts};
use super::vocabulary::Vocabulary;
use crate::model::*;
use crate::store::{self, Store};
use crate::task::Kinds;
use crate::wire::{Dialogue, Protocol, Turn};

/// The agent's own words show in this many sources' prompts and tools.
const PREAMBLES_READ: usize = 200;
/// A kind of request with fewer of the lessons in prose is mostly strays, such as a question with no mark. It says
/// too little of what that kind wants.
const LEAST_SHARE_OF_PROSE: f64 = 0.1;

/// A task whose opening ends with the user's words.
pub(super) struct Lesson {
    pub task: TaskId,
    /// The same for one user's lessons.
    pub source: u32,
    pub is_anchor: bool,
    /// The kinds of request that its reference shows.
    pub kinds: Vec<String>,
    pub request: Asked,
    /// None for a real one that cannot be made safe.
    pub entry: Option<ExampleEntry>,
}

struct Unscrubbed {
    lesson: Lesson,
    turns: Vec<Turn>,
    reply: Message,
    /// Of a lesson in prose, which is shown by this and not by its turns.
    excerpt: Option<Excerpt>,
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
            request: dialogue.asked(),
            entry: None,
        };
        let excerpt = task.is_prose().then(|| Excerpt::of(&task, reply)).flatten();
        all.push(Unscrubbed { lesson, turns: dialogue.turns, reply: reply.clone(), excerpt });
    }

    add_lessons(&mut vocabulary, &all, &sources.into_values().collect());
    let in_prose = all.iter().filter(|it| it.excerpt.is_some() && !it.lesson.is_anchor);
    let askings = Vec::from_iter(in_prose.map(|it| Asking::of(&it.lesson.request.ask)));
    let usual = [Asking::Question, Asking::Instruction].map(|asking| {
        let count = askings.iter().filter(|it| **it == asking).count();
        (count as f64 >= LEAST_SHARE_OF_PROSE * askings.len() as f64).then_some(asking)
    });
    let scrubbed = |Unscrubbed { lesson, turns, reply, excerpt }| {
        let Lesson { source, is_anchor, .. } = lesson;
        let asking = excerpt.as_ref().map(|_| Asking::of(&lesson.request.ask));
        let (key, shown, layout) = match excerpt {
            Some(Excerpt { ask, parts, .. }) => (key_of(&vocabulary, &[ask]), parts, Layout::Paragraphs),
            None => (key_of(&vocabulary, &turns), turns, Layout::Dialogue),
        };
        let example = safe_example(&vocabulary, &shown, layout, &reply, lesson.task.as_ref());
        let example = example.filter(|_| asking.is_none() || usual.contains(&asking));
        let entry = (is_anchor || example.is_some()).then(|| ExampleEntry {
            source,
            key,
            kind: lesson.kinds.join(", "),
            is_anchor,
            asking,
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
    // A passage that many users were given is still one text, and its words count once.
    let mut passages = BTreeSet::new();
    for (source, own) in &by_source {
        let mut said = Vec::new();
        for Unscrubbed { turns, excerpt, .. } in own {
            match excerpt {
                Some(Excerpt { ask, material, own_words, .. }) => said.extend(
                    [&ask.text, own_words]
                        .into_iter()
                        .chain(material.iter().filter(|it| passages.insert(wording(it)))),
                ),
                None => said.extend(turns.iter().map(|turn| &turn.text)),
            }
        }
        vocabulary.add_dialogues(is_user[source], said.into_iter().map(String::as_str));
        let arguments = Vec::from_iter(own.iter().flat_map(|it| argument_texts(&it.reply)));
        vocabulary.add_arguments(is_user[source], &arguments);
    }
    let mut translations = Translations::default();
    for Unscrubbed { lesson, reply, .. } in
        by_source.into_values().flatten().filter(|it| is_user[&it.lesson.source])
    {
        translations.add(vocabulary, lesson.source, &lesson.request.dialogue, reply);
    }
    vocabulary.set_terms(translations.terms());
}

/// The same for a sentence under any label.
fn wording(sentence: &str) -> String {
    words(sentence).split_whitespace().filter(|word| !word.contains(char::is_numeric)).collect()
}

fn prompt(task: &Task) -> String {
    let system = task.opening.iter().take_while(|message| message.is_system()).map(Message::text);
    Vec::from_iter(system).join("\n")
}
