//! A lesson in words, cut down to the one sentence that its answer rests on. Its passages may be closed to other
//! users, and an example needs only to show how an answer is drawn from one.

use std::collections::BTreeSet;

use crate::model::{Message, SplitRequest, Task, sentences, words};
use crate::wire::Turn;

const MOST_SENTENCE_BYTES: usize = 300;
const MOST_LABEL_BYTES: usize = 40;

pub(super) struct Excerpt {
    /// The sentence and the request, in the order of the user's message.
    pub parts: Vec<Turn>,
    pub ask: Turn,
    /// All the sentences that it was chosen from.
    pub material: Vec<String>,
    /// The reply's words that are in none of those.
    pub own_words: String,
}

impl Excerpt {
    /// The task's opening ends with the user's words.
    pub fn of(task: &Task, reply: &Message) -> Option<Self> {
        let (request, reply) = (task.opening.last()?.text(), reply.text());
        let split = SplitRequest::of(&request);
        let prompt =
            Vec::from_iter(task.opening.iter().filter(|it| it.is_system()).map(Message::text)).join("\n");
        let material = if split.material.is_empty() { &prompt } else { split.material };
        let turn = |text: &str| Turn {
            is_users: true,
            text: text.into(),
            is_whole: text.len() <= 2 * MOST_SENTENCE_BYTES,
        };
        let parts = match supporting_sentence(material, split.ask, &reply) {
            Some(sentence) => split.in_order(turn(&sentence), turn(split.ask)).into(),
            None => vec![turn(split.ask)],
        };
        let known = words(&format!("{material} {}", split.ask));
        let own_words = reply.split_whitespace().filter(|word| !known.contains(&words(word)));
        Some(Self {
            parts,
            ask: turn(split.ask),
            material: sentences(material).map(String::from).collect(),
            own_words: Vec::from_iter(own_words).join(" "),
        })
    }
}

/// The one with most of what the reply adds to the request, after its line's first word if the reply has that too,
/// as it would a passage's label.
fn supporting_sentence(material: &str, ask: &str, reply: &str) -> Option<String> {
    let set = |text: &str| BTreeSet::from_iter(words(text).split_whitespace().map(String::from));
    let (asked, answered) = (set(ask), set(reply));
    let mut best: Option<((usize, usize), &str, &str)> = None;
    let mut label = "";
    for line in material.lines() {
        let first = line.split_whitespace().next().unwrap_or_default();
        let is_label =
            first.len() <= MOST_LABEL_BYTES && first.contains(char::is_numeric) && reply.contains(first);
        label = if is_label { first } else { label };
        let rest = if is_label { &line.trim_start()[first.len()..] } else { line };
        for sentence in sentences(rest).map(str::trim) {
            let own = set(sentence);
            let added: usize =
                own.intersection(&answered).filter(|it| !asked.contains(*it)).map(String::len).sum();
            let merit = (added, own.intersection(&asked).count());
            if added > 0 && best.as_ref().is_none_or(|(most, ..)| merit > *most) {
                best = Some((merit, label, sentence));
            }
        }
    }
    let (_, label, sentence) = best?;
    (sentence.len() <= MOST_SENTENCE_BYTES).then(|| format!("{label} {sentence}").trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sentence_with_the_answer_is_kept_with_its_label() {
        let material =
            "[D4] The gym is upstairs.\n[D7] The pool is heated. The pool opens at dawn. Towels are free.";
        let found = |reply| supporting_sentence(material, "When does the pool open?", reply);
        assert_eq!(found("At dawn [D7]").unwrap(), "[D7] The pool opens at dawn.");
        assert_eq!(found("At dawn").unwrap(), "The pool opens at dawn.");
        assert_eq!(found("Never"), None);
    }
}
