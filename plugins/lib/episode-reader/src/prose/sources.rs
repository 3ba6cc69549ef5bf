//! What a reply could draw on, apart from what it was asked.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use memchr::memmem;
use outrigger_plugin::{Message, Role};
use rustc_hash::FxHashMap;

use super::tokens::stems;

/// A longer line is material, and no request.
const MOST_ASK_BYTES: usize = 300;
/// Of the newest sources. It bounds the work for one reply.
const MOST_BYTES: usize = 256 << 10;
const MOST_LABEL_BYTES: usize = 40;
const MOST_LABELS: usize = 64;
const BRACKETS: [(char, char); 3] = [('[', ']'), ('(', ')'), ('【', '】')];
const LABEL_FIELDS: [&str; 4] = ["id=\"", "id\":\"", "id\": \"", "source: "];
const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];

pub struct Sources<'a> {
    /// The prompt, the tools' results, and the material in the user's messages. The newest come first.
    pub texts: Vec<(Role, &'a str)>,
    /// The user's last request, without its material.
    pub ask: &'a str,
    labels: KnownLabels<'a>,
}

/// The address and the length of a text.
type TextPlace = (usize, usize);

/// The labels of each text. The sources of one episode's replies share most texts.
#[derive(Clone, Default)]
pub struct KnownLabels<'a>(Rc<RefCell<FxHashMap<TextPlace, Vec<&'a str>>>>);

impl<'a> Sources<'a> {
    pub fn of(opening: &'a [Message]) -> Self {
        Self::knowing(opening, &KnownLabels::default())
    }

    pub fn knowing(opening: &'a [Message], labels: &KnownLabels<'a>) -> Self {
        let mut room = MOST_BYTES;
        let source = |message: &'a Message| {
            let text = match message.role {
                Role::Assistant => "",
                Role::User => split_message(message).0,
                Role::System | Role::Tool => &message.text,
            };
            let text = &text[..text.floor_char_boundary(room)];
            room -= text.len();
            (!text.is_empty()).then_some((message.role, text))
        };
        let request = opening.iter().rfind(|it| it.persons_words().is_some());
        Self {
            texts: opening.iter().rev().filter_map(source).collect(),
            ask: request.map_or("", |it| split_message(it).1),
            labels: labels.clone(),
        }
    }

    pub fn is_question(&self) -> bool {
        self.ask.contains(QUESTION_MARKS)
    }

    /// Each passage that has a label, such as `[P7]`, with that label.
    pub fn labelled(&self) -> Vec<(&'a str, &'a str)> {
        let mut labelled = Vec::new();
        let mut known = self.labels.0.borrow_mut();
        for (_, text) in &self.texts {
            if labelled.len() >= MOST_LABELS {
                break;
            }
            let labels = known.entry((text.as_ptr().addr(), text.len())).or_insert_with(|| labels_in(text));
            let start = |label: &str| label.as_ptr().addr() - text.as_ptr().addr();
            let ends = labels.iter().skip(1).map(|next| start(next)).chain([text.len()]);
            labelled.extend(labels.iter().zip(ends).map(|(label, end)| (*label, &text[start(label)..end])));
        }
        labelled.truncate(MOST_LABELS);
        labelled
    }

    /// That of the passage which shares most with the reply and its request, and of the newest among equals.
    pub fn label_for(&self, reply: &str) -> Option<&'a str> {
        let (said, asked) = (stems(reply), stems(self.ask));
        let shared = |passage: &str| {
            let own = stems(passage);
            (said.intersection(&own).count(), asked.intersection(&own).count())
        };
        self.labelled().into_iter().rev().max_by_key(|(_, passage)| shared(passage)).map(|(label, _)| label)
    }
}

/// The same of a whole message, less the notes that its client has put before or after the person's words.
fn split_message(message: &Message) -> (&str, &str) {
    let own = message.persons_words().and_then(|words| match words {
        Cow::Borrowed(whole) => Some(whole),
        Cow::Owned(words) => Some(&message.text[message.text.rfind(&words)?..][..words.len()]),
    });
    split_request(own.unwrap_or(&message.text))
}

/// A user's message as its material, which may be empty, and what it asks. That is its first line or its last.
pub fn split_request(text: &str) -> (&str, &str) {
    let text = text.trim();
    let Some(((first, rest), (before, last))) = text.split_once('\n').zip(text.rsplit_once('\n')) else {
        return ("", text);
    };
    let fits = |line: &str, material: &str| line.len() <= MOST_ASK_BYTES.min(material.len());
    let asks_first = first.contains(QUESTION_MARKS) && !last.contains(QUESTION_MARKS);
    if fits(first, rest) && (asks_first || !fits(last, before)) {
        (rest.trim(), first.trim())
    } else if fits(last, before) {
        (before.trim(), last.trim())
    } else {
        ("", text)
    }
}

/// In order. A label opens a line, or is the value of a field such as `id`.
fn labels_in(text: &str) -> Vec<&str> {
    let in_fields = LABEL_FIELDS.iter().flat_map(|field| {
        let starts = memmem::find_iter(text.as_bytes(), field).take(MOST_LABELS);
        starts.filter_map(|start| text[start + field.len()..].split(['"', '\n']).next())
    });
    let labels = text.lines().filter_map(opening_label).take(MOST_LABELS).chain(in_fields);
    let mut labels = Vec::from_iter(labels.filter(|it| (1..=MOST_LABEL_BYTES).contains(&it.len())));
    labels.sort_by_key(|label| label.as_ptr());
    labels
}

fn opening_label(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let label = match BRACKETS.iter().find(|(open, _)| line.starts_with(*open)) {
        Some((_, close)) => &line[..line.find(*close)? + close.len_utf8()],
        None => {
            let word = line.split_whitespace().next()?.trim_end_matches(':');
            Some(word)
                .filter(|it| it.starts_with(|first: char| first.is_uppercase() || "#§".contains(first)))?
        }
    };
    (label.contains(char::is_numeric) && !label.contains(['"', '{', ','])).then_some(label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clients_note_is_not_taken_for_the_request() {
        let note = "<system-reminder>Be safe.</system-reminder>";
        let opening = [Message::new(Role::User, format!("[P1] The depot opens at ten.\nSum it up.\n{note}"))];
        assert_eq!(Sources::of(&opening).ask, "Sum it up.");
    }
}
