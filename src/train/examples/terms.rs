//! Words that several users' replies translate alike, as a city's initials or the name of a day.
//! A stand-in for one would make its example false, and it is nobody's own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::vocabulary::{COMMON_SHARE, COMMON_USERS};
use crate::model::Message;
use crate::train::pieces::{Piece, Shape, pieces};

/// Of the users who write a term, at least this share get its meaning.
const LEAST_AGREEMENT: f64 = 0.5;
/// A value that more of all users get would seem to be the meaning of any word.
const MOST_SHARE_OF_A_MEANING: f64 = 0.2;

type Users = BTreeSet<u32>;

#[derive(Default)]
pub(super) struct Translations {
    users: Users,
    by_word: BTreeMap<String, Users>,
    /// By the keys of a value that the dialogue lacks.
    by_value: BTreeMap<Vec<String>, Users>,
}

impl Translations {
    /// One lesson of a named user. `is_the_agents` tells the words of an enum, which are no translation.
    pub fn add(&mut self, user: u32, dialogue: &str, reply: &Message, is_the_agents: impl Fn(&str) -> bool) {
        let said = pieces(dialogue);
        self.users.insert(user);
        for word in said.iter().filter(|piece| matches!(piece.shape, Shape::Word(_))) {
            self.by_word.entry(word.key()).or_default().insert(user);
        }
        let said = BTreeSet::from_iter(said.iter().map(Piece::key));
        for value in argument_texts(reply) {
            let keys =
                Vec::from_iter(pieces(&value).iter().filter(|it| it.shape != Shape::Mark).map(Piece::key));
            if keys.iter().any(|key| !said.contains(key) && !is_the_agents(key)) {
                self.by_value.entry(keys).or_default().insert(user);
            }
        }
    }

    /// Each term's key, with the keys of what it means.
    pub fn terms(&self) -> BTreeMap<String, Vec<String>> {
        let share = |count: usize| count as f64 / self.users.len() as f64;
        let is_enough = |count: usize| count >= COMMON_USERS && share(count) >= COMMON_SHARE;
        let is_telling =
            |users: &Users| is_enough(users.len()) && share(users.len()) <= MOST_SHARE_OF_A_MEANING;
        let mut values_by_user = BTreeMap::<_, Vec<_>>::new();
        for (value, users) in self.by_value.iter().filter(|(_, users)| is_telling(users)) {
            users.iter().for_each(|user| values_by_user.entry(user).or_default().push(value));
        }
        let term = |(word, writers): (&String, &Users)| {
            let mut agreeing = BTreeMap::<_, usize>::new();
            for value in writers.iter().filter_map(|user| values_by_user.get(user)).flatten() {
                *agreeing.entry(*value).or_default() += 1;
            }
            let (meaning, count) = agreeing.into_iter().max_by_key(|(_, count)| *count)?;
            let is_agreed = is_enough(count) && count as f64 >= LEAST_AGREEMENT * writers.len() as f64;
            is_agreed.then(|| (word.clone(), meaning.clone()))
        };
        self.by_word.iter().filter_map(term).collect()
    }
}

/// The texts among the arguments of a reply's calls, at any depth.
pub(super) fn argument_texts(reply: &Message) -> Vec<String> {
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

    /// Among 30 users who all get a currency that they did not name.
    fn terms(lessons: &[(u32, &str, &str)]) -> Vec<String> {
        let mut translations = Translations::default();
        let others = (100..130).map(|user| (user, "a bus to Salem", "Salem"));
        for (user, dialogue, city) in lessons.iter().copied().chain(others) {
            let call = json!({"name": "bus", "arguments": {"stops": [city], "currency": "EUR"}});
            let reply = Message::assistant(String::new(), vec![serde_json::from_value(call).unwrap()]);
            translations.add(user, dialogue, &reply, |key| key == "depot");
        }
        translations
            .terms()
            .into_iter()
            .map(|(term, meaning)| format!("{term}: {}", meaning.join(" ")))
            .collect()
    }

    #[test]
    fn a_word_is_a_term_once_three_users_get_the_same_for_it() {
        let to = |user, dialogue| (user, dialogue, "San Diego");
        assert_eq!(terms(&[to(1, "a bus to SD"), to(2, "to SD"), to(3, "a bus to sd")]), ["sd: san diego"]);
        assert!(terms(&[to(1, "to SD"), to(2, "to SD"), to(2, "to SD")]).is_empty());
    }

    #[test]
    fn a_name_that_is_copied_or_means_nothing_is_no_term() {
        for cities in [["John"; 3], ["Salem"; 3], ["depot"; 3], ["Avon", "Bath", "Cork"]] {
            let lessons = Vec::from_iter((1..).zip(cities).map(|(user, city)| (user, "John to Salem", city)));
            assert_eq!(terms(&lessons), [""; 0], "{cities:?}");
        }
    }
}
