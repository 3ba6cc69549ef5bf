//! The agent's system prompt as a template, and what a rewrite of it must not take from users.

use std::collections::{BTreeMap, BTreeSet};

use super::Learner;
use super::check::words;
use super::versions::{DATES, sentence_part, sentences};
use crate::model::*;
use crate::store;

const RUN_WORDS: usize = 8;
/// A shorter number is likelier to be a limit or a price than someone's.
const ID_CHARS: usize = 4;
/// What this many sources have said is nobody's own.
const COMMON_SOURCES: usize = 3;

impl Learner<'_> {
    /// The template of these tasks, with the parent's rewrite if that is of the same one.
    pub(super) fn seed_prompt(
        self,
        target: &Target,
        tasks: &[TaskId],
        parent: Option<&Prompt>,
    ) -> store::Result<Prompt> {
        let (version, mut texts) = (self.store.versions_of(&target.agent)?.pop(), Vec::new());
        for id in tasks {
            let task: Task = self.store.require(id)?;
            let system = task.opening.first().filter(|it| ["system", "developer"].contains(&&it.role[..]));
            texts.extend(task.version.is_some().then(|| system.map(Message::text).unwrap_or_default()));
        }
        let own = template(&texts, &version.map(|version| version.parts).unwrap_or_default());
        Ok(parent.filter(|parent| parent.has_template_of(&own)).cloned().unwrap_or(own))
    }
}

/// A passage ends wherever any text has something else, a date included.
fn template(texts: &[String], parts: &BTreeSet<Part>) -> Prompt {
    let is_fixed =
        |it: &&str| parts.contains(&sentence_part(it)) && !DATES.is_match(it) && !it.trim().is_empty();
    let fixed: Vec<_> =
        sentences(texts.first().map_or("", |text| text)).filter(is_fixed).map(str::trim).collect();
    let gaps: Vec<_> = texts.iter().filter_map(|text| gaps(text, &fixed)).collect();
    let is_filled = |index: usize| gaps.iter().any(|own| !own[index].trim().is_empty());
    let mut olds = vec![String::new()];
    for (index, sentence) in fixed.iter().enumerate() {
        match index {
            0 => {}
            _ if is_filled(index) || gaps.iter().any(|own| own[index] != gaps[0][index]) => {
                olds.push(String::new())
            }
            _ => olds.last_mut().into_iter().for_each(|old| *old += gaps[0][index]),
        }
        olds.last_mut().into_iter().for_each(|old| *old += sentence);
    }
    let passages = olds.into_iter().map(|old| Passage { new: old.clone(), old }).collect();
    Prompt { passages, open_ends: [is_filled(0), !fixed.is_empty() && is_filled(fixed.len())] }
}

/// What stands before each sentence, and after the last. None if the text lacks one.
fn gaps<'a>(mut text: &'a str, fixed: &[&str]) -> Option<Vec<&'a str>> {
    let mut gaps = Vec::new();
    for sentence in fixed {
        let gap;
        (gap, text) = text.split_once(sentence)?;
        gaps.push(gap);
    }
    gaps.push(text);
    Some(gaps)
}

/// Something that a rewrite adds, and would show to all: a run of words from one or two users, or a number
/// or an address that is not common. The reflector also reads the worlds' answers, which may quote anyone.
pub fn borrowed_words(prompt: &Prompt, seed: &Prompt, tasks: &[Task]) -> Option<String> {
    let added = &telling_words(&prompt.texts()[1]) - &telling_words(&seed.texts().join("\n"));
    let ids = added.iter().filter(|words| !words.contains(' '));
    let mut sources: BTreeMap<_, BTreeSet<_>> = ids.map(|id| (id.clone(), BTreeSet::new())).collect();
    for task in tasks {
        let messages = task.opening.iter().chain(&task.reference).chain(&task.planted);
        let texts = messages.flat_map(|it| {
            it.tool_calls.iter().map(|call| call.function.arguments.clone()).chain([it.text()])
        });
        for found in texts.flat_map(|text| &telling_words(&text) & &added) {
            sources.entry(found).or_default().insert(&task.side.split_key);
        }
    }
    sources.into_iter().find(|(_, sources)| sources.len() < COMMON_SOURCES).map(|(found, _)| found)
}

fn telling_words(text: &str) -> BTreeSet<String> {
    let plain = words(text);
    let plain: Vec<_> = plain.split_whitespace().collect();
    let ids = plain
        .iter()
        .filter(|word| word.len() >= ID_CHARS && word.contains(char::is_numeric))
        .map(|it| (*it).into());
    let is_in_address = |it: char| it.is_alphanumeric() || "@._-+".contains(it);
    let addresses = text.split(|it| !is_in_address(it)).filter(|word| word.contains('@'));
    let addresses = addresses.map(|address| address.trim_end_matches('.').to_lowercase());
    plain.windows(RUN_WORDS).map(|run| run.join(" ")).chain(ids).chain(addresses).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_what_every_prompt_has_and_fits_each() {
        let text = |user: &str, day| {
            format!("Help.\nBe kind. {user} It is 2026-12-{day}. Spend 50. Be brief.\n{user}")
        };
        let texts = [text("This is Ann.", 25), text("", 26)];
        let parts = sentences(&texts[1]).map(sentence_part).collect();
        let found = template(&texts, &parts);
        assert_eq!(
            Vec::from_iter(found.passages.iter().map(|it| &it.old)),
            ["Help.\nBe kind.", "Spend 50. Be brief."]
        );
        assert!(found.open_ends == [false, true] && found.edits(&text("This is Bo.", 27)).is_some());
        for (text, open_ends) in [("", [false; 2]), ("This is Ann.", [true, false])] {
            let passages = vec![Passage { old: String::new(), new: String::new() }];
            assert_eq!(template(&[text.into()], &parts), Prompt { passages, open_ends });
        }
    }
}
