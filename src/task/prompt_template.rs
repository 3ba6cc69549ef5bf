//! The agent's system prompt as a template, from which a prompt's optimiser starts.

use std::collections::BTreeSet;

use crate::mine::{DATES, sentence_part};
use crate::model::*;
use crate::store::{self, Store};

/// The template of these tasks, with the parent's rewrite if that is of the same one.
pub(super) fn seed_prompt(
    store: &Store,
    target: &Target,
    tasks: &[TaskId],
    parent: Option<&Prompt>,
) -> store::Result<Prompt> {
    let version = store.versions_of(&target.agent)?.pop();
    let mut texts = Vec::new();
    for id in tasks {
        let task: Task = store.require(id)?;
        let system = task.opening.first().filter(|it| it.is_system());
        texts.extend(task.version.is_some().then(|| system.map(Message::text).unwrap_or_default()));
    }
    let own = template(&texts, &version.map(|version| version.parts).unwrap_or_default());
    Ok(parent.filter(|parent| parent.has_template_of(&own)).cloned().unwrap_or(own))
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
    Prompt {
        passages,
        open_ends: [is_filled(0), !fixed.is_empty() && is_filled(fixed.len())],
        rules: Vec::new(),
    }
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
            assert_eq!(template(&[text.into()], &parts), Prompt { passages, open_ends, rules: Vec::new() });
        }
    }
}
