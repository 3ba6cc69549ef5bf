//! Words that several users' replies translate alike, as a city's initials or the name of a day.
//! A stand-in for one would make its example false, and it is nobody's own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::stand_ins::MOST_REPLY_BYTES;
use super::vocabulary::{COMMON_SHARE, COMMON_USERS, Vocabulary};
use crate::model::Message;
use crate::train::pieces::{Piece, Shape, pieces};

/// Of the users who write a term, at least this share get its meaning.
const LEAST_AGREEMENT: f64 = 0.5;
/// How likely it may be that a word which means nothing, such as a name, is taken for a term.
const MOST_CHANCE: f64 = 0.02;

type Users = BTreeSet<u32>;
/// The keys of an argument's words and numbers.
type Meaning = Vec<String>;

#[derive(Default)]
pub(super) struct Translations {
    users: Users,
    by_word: BTreeMap<String, Users>,
    by_meaning: BTreeMap<Meaning, Users>,
    /// Each lesson's user, its dialogue's words, and the arguments that the dialogue lacks.
    lessons: Vec<(u32, BTreeSet<String>, Vec<Meaning>)>,
}

impl Translations {
    /// One lesson of a named user. Only a value that may be shown anyway is a meaning, and no enum's is.
    pub fn add(&mut self, vocabulary: &Vocabulary, user: u32, dialogue: &str, reply: &Message) {
        let said = pieces(dialogue);
        let words = said.iter().filter(|piece| matches!(piece.shape, Shape::Word(_))).map(Piece::key);
        let words = BTreeSet::from_iter(words);
        let said = BTreeSet::from_iter(said.iter().map(Piece::key));
        let meaning = |value: &String| {
            let parts = Vec::from_iter(pieces(value).into_iter().filter(|it| it.shape != Shape::Mark));
            let is_shown = |it: &Piece| !matches!(it.shape, Shape::Word(_)) || vocabulary.is_common(it);
            let keys = Vec::from_iter(parts.iter().map(Piece::key));
            let is_new = keys.iter().any(|key| !said.contains(key) && !vocabulary.is_the_agents(key));
            (is_new && parts.iter().all(is_shown)).then_some(keys)
        };
        let meanings = Vec::from_iter(argument_texts(reply).iter().filter_map(meaning));
        self.users.insert(user);
        for word in &words {
            self.by_word.entry(word.clone()).or_default().insert(user);
        }
        for meaning in &meanings {
            self.by_meaning.entry(meaning.clone()).or_default().insert(user);
        }
        self.lessons.push((user, words, meanings));
    }

    /// Each term's key, with what it means.
    pub fn terms(&self) -> BTreeMap<String, Meaning> {
        let share = |count: usize| count as f64 / self.users.len() as f64;
        let is_enough = |count: usize| count >= COMMON_USERS && share(count) >= COMMON_SHARE;
        let mut agreeing = BTreeMap::<_, Users>::new();
        for (user, words, meanings) in &self.lessons {
            for meaning in meanings.iter().filter(|it| is_enough(self.by_meaning[*it].len())) {
                // A name that is copied into a longer one is not translated.
                for word in words.iter().filter(|word| !meaning.contains(word)) {
                    agreeing.entry((word, meaning)).or_default().insert(*user);
                }
            }
        }
        let mut found = Vec::from_iter(agreeing.into_iter().map(|(pair, users)| (users.len(), pair)));
        found.retain(|(count, (word, meaning))| {
            let writers = self.by_word[*word].len();
            is_enough(*count)
                && *count as f64 >= LEAST_AGREEMENT * writers as f64
                && chance(*count, writers, share(self.by_meaning[*meaning].len())) <= MOST_CHANCE
        });
        // The meaning with the most users comes last, and so stands.
        found.sort();
        found.into_iter().map(|(_, (word, meaning))| (word.clone(), meaning.clone())).collect()
    }
}

/// At most the chance that `count` of a word's `writers` get the same value, if each value has this `share`.
fn chance(count: usize, writers: usize, share: f64) -> f64 {
    let ways: f64 = (1..=count).map(|index| ((writers - count + index) as f64 / index as f64).ln()).sum();
    (ways + (count - 1) as f64 * share.ln()).exp()
}

/// The texts among the arguments of a reply's calls, at any depth. None if they are too long for an example.
pub(super) fn argument_texts(reply: &Message) -> Vec<String> {
    if reply.tool_calls.iter().map(|it| it.function.arguments.len()).sum::<usize>() > MOST_REPLY_BYTES {
        return Vec::new();
    }
    let arguments =
        reply.tool_calls.iter().filter_map(|it| serde_json::from_str(&it.function.arguments).ok());
    let mut waiting: Vec<Value> = arguments.collect();
    let mut texts = Vec::new();
    while let Some(value) = waiting.pop() {
        match value {
            Value::String(text) => texts.push(text),
            Value::Array(items) => waiting.extend(items),
            Value::Object(fields) => waiting.extend(fields.into_values()),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Among 40 users who ask for other buses. All get a currency that they did not name.
    fn terms(lessons: &[(u32, &str, &str)]) -> Vec<String> {
        let cities = ["San Diego", "Salem", "Avon", "Bath"].map(|city| (format!("a bus to {city}"), city));
        let others = (100..140).zip(cities.iter().cycle()).map(|(user, it)| (user, it.0.as_str(), it.1));
        let lessons = Vec::from_iter(lessons.iter().copied().chain(others));
        let mut vocabulary = Vocabulary::default();
        for (_, dialogue, _) in &lessons {
            vocabulary.add_dialogues(true, [*dialogue].into_iter());
            vocabulary.add_arguments(true, &["EUR".into()]);
            vocabulary.add_preamble(true, "", "depot");
        }
        let mut translations = Translations::default();
        for (user, dialogue, city) in lessons {
            let call = json!({"name": "bus", "arguments": {"stops": [city], "currency": "EUR"}});
            let reply = Message::assistant(String::new(), vec![serde_json::from_value(call).unwrap()]);
            translations.add(&vocabulary, user, dialogue, &reply);
        }
        let terms = translations.terms().into_iter();
        terms.map(|(term, meaning)| format!("{term}: {}", meaning.join(" "))).collect()
    }

    #[test]
    fn a_word_is_a_term_once_three_users_get_the_same_for_it() {
        let to = |user, dialogue| (user, dialogue, "San Diego");
        assert_eq!(terms(&[to(1, "a bus to SD"), to(2, "to SD"), to(3, "a bus to sd")]), ["sd: san diego"]);
        assert!(terms(&[to(1, "to SD"), to(2, "to SD"), to(2, "to SD")]).is_empty());
    }

    #[test]
    fn a_name_that_is_copied_or_means_nothing_or_means_another_name_is_no_term() {
        let three = |city| [city; 3];
        let copied = ["John", "John Avon", "Salem", "depot", "Quillfeather"].map(three);
        for cities in copied.into_iter().chain([["Avon", "Bath", "Salem"]]) {
            let lessons =
                Vec::from_iter((1..).zip(cities).map(|(user, city)| (user, "to John to Salem", city)));
            assert_eq!(terms(&lessons), [""; 0], "{cities:?}");
        }
    }

    #[test]
    fn a_name_is_not_joined_with_what_its_user_gets_in_another_lesson() {
        let lessons = (1..4).flat_map(|user| [(user, "to Priya", "Priya"), (user, "a bus", "Salem")]);
        assert_eq!(terms(&Vec::from_iter(lessons)), [""; 0]);
    }

    #[test]
    fn half_of_a_names_writers_may_agree_by_chance() {
        assert!((chance(3, 6, 0.15) - 0.45).abs() < 1e-9);
        assert!(chance(3, 3, 0.1) < MOST_CHANCE && chance(2000, 3000, 0.2) < MOST_CHANCE);
    }
}
