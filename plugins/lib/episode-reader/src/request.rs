//! Whether a value follows from what an agent has been told, as 14:00 does from "2pm".
//!
//! Literal values and digits are read in any language. The words for numbers and days are English.

use outrigger_plugin::{Message, Role, mentions, plain};
use serde_json::Value;

use crate::reaction::FILLER;
use crate::values::written;
use crate::words::Words;

const NUMBERS: [&str; 21] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
];
const ORDINALS: [&str; 12] = [
    "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth",
    "eleventh", "twelfth",
];
/// From that of day 0, which is 1 March of the year 0.
const WEEKDAYS: [&str; 7] = ["wednesday", "thursday", "friday", "saturday", "sunday", "monday", "tuesday"];
const RELATIVE_DAYS: [(&str, i64); 5] =
    [("yesterday", -1), ("today", 0), ("tonight", 0), ("tomorrow", 1), ("day after tomorrow", 2)];
/// These are everyday words too, so they stand for a value only in capitals.
const LONGEST_EVERYDAY_WORD: usize = 5;

/// Some messages, read for the values in them.
pub struct Request {
    /// All of them but the agent's calls, in plain form.
    everything: String,
    /// The user's words as written, and in plain form with `_` as a space.
    written: String,
    spoken: String,
    numbers: Vec<f64>,
}

impl Request {
    pub fn of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Self {
        Self::of_texts(messages.into_iter().map(|message| (message.role, message.text.as_str())))
    }

    pub fn of_texts<'a>(texts: impl IntoIterator<Item = (Role, &'a str)>) -> Self {
        let mut everything = String::new();
        let mut written = String::new();
        for (role, text) in texts {
            everything.extend([&plain(text), "\n"]);
            if role == Role::User {
                written.extend([text, "\n"]);
            }
        }
        let spoken = spoken(&written);
        Self { everything, numbers: numbers(&spoken), written, spoken }
    }

    /// Whether the user gave this very value, or a prompt or a tool did.
    pub fn states(&self, value: &Value) -> bool {
        self.for_each_part(value, &|text| self.has(text))
    }

    /// Whether it is stated, or is another way to write something that the user said.
    pub fn implies(&self, value: &Value) -> bool {
        self.for_each_part(value, &|text| self.has(text) || self.rewrites(text))
    }

    /// Whether it is implied, and the other was not the user's own wish. "4 people at 7pm" has a 4, but an
    /// agent that wrote 19:00 did not miss 16:00. It may have missed 07:00, or next week's Friday.
    pub fn implies_in_place_of(&self, made: &Value, wanted: &Value) -> bool {
        let (old, new) = (written(made), written(wanted));
        let is_another = match (Date::parse(&old).zip(Date::parse(&new)), time(&old).zip(time(&new))) {
            (Some((old, new)), _) => old.day != new.day && (old.number() - new.number()) % 7 != 0,
            (_, Some((old, new))) => old.0 % 12 != new.0 % 12,
            _ => false,
        };
        self.states(wanted) || self.implies(wanted) && !(is_another && self.user_implies(made))
    }

    /// Whether the user's words alone imply it. A prompt may list every choice.
    pub fn user_implies(&self, value: &Value) -> bool {
        self.for_each_part(value, &|text| self.user_says(text) || self.rewrites(text))
    }

    fn for_each_part(&self, value: &Value, holds: &impl Fn(&str) -> bool) -> bool {
        match value {
            Value::String(_) | Value::Number(_) => holds(&written(value)),
            Value::Array(items) => !items.is_empty() && items.iter().all(|it| self.for_each_part(it, holds)),
            Value::Object(inner) => {
                !inner.is_empty() && inner.values().all(|it| self.for_each_part(it, holds))
            }
            Value::Null | Value::Bool(_) => false,
        }
    }

    fn has(&self, text: &str) -> bool {
        self.user_says(text)
            || !is_everyday_word(text) && !text.trim().is_empty() && mentions(&self.everything, &plain(text))
    }

    fn user_says(&self, text: &str) -> bool {
        // As a value, "on" is far likelier to have been said than to stand there by chance.
        if is_everyday_word(text) && text != "on" {
            return text.len() > 1 && mentions(&self.written, &text.to_uppercase());
        }
        !text.trim().is_empty() && mentions(&self.spoken, &spoken(text))
    }

    fn rewrites(&self, text: &str) -> bool {
        if let Ok(number) = text.parse::<f64>() {
            return self.numbers.contains(&number);
        }
        match (Date::parse(text), time(text)) {
            (Some(date), _) => {
                self.names_day(date) && text.get(11..).and_then(time).is_none_or(|it| self.names_time(it))
            }
            (None, Some(time)) => self.names_time(time),
            (None, None) => self.abbreviates(text),
        }
    }

    fn names_day(&self, date: Date) -> bool {
        let says = |word: &str| mentions(&self.spoken, word);
        let is_relative = |(word, days): &(&str, i64)| {
            says(word) && dates(&self.everything).any(|today| today.number() + days == date.number())
        };
        // With no date to go by, any year may be meant.
        let distance = dates(&self.everything).map(|known| (known.number() - date.number()).abs()).min();
        let has_year = distance.is_none_or(|days| days < 365) || self.numbers.contains(&(date.year as f64));
        has_year
            && (self.numbers.contains(&(date.day as f64))
                || says(WEEKDAYS[date.number().rem_euclid(7) as usize])
                || RELATIVE_DAYS.iter().any(is_relative))
    }

    fn names_time(&self, (hour, minute): (i64, i64)) -> bool {
        let has = |number: i64| self.numbers.contains(&(number as f64));
        let says = |word: &str| mentions(&self.spoken, word);
        let has_hour = |hour: i64| has(hour) || has((hour + 11) % 12 + 1);
        match minute {
            0 => has_hour(hour) || hour == 12 && says("noon") || hour == 0 && says("midnight"),
            _ if has_hour(hour) && has(minute) => true,
            15 => has_hour(hour) && says("quarter"),
            30 => has_hour(hour) && says("half"),
            45 => has_hour(hour + 1) && says("quarter"),
            _ => false,
        }
    }

    /// As "SF" and "San Fran" do "San Francisco", and "ATL" does "Atlanta".
    fn abbreviates(&self, name: &str) -> bool {
        let parts: Vec<_> = name.split_whitespace().collect();
        let [first, second, ..] = parts[..] else {
            let code: String = name.chars().take(3).flat_map(char::to_uppercase).collect();
            return name.len() > 3 && name.chars().all(char::is_alphabetic) && mentions(&self.written, &code);
        };
        let initials: String = parts.iter().filter_map(|part| part.chars().next()).collect();
        let is_initials = |word: &str| {
            word.starts_with(&initials) && word.len() <= initials.len() + 1 && word == word.to_uppercase()
        };
        let start: String = second.chars().take(3).collect();
        self.written.split(|letter: char| !letter.is_alphabetic()).any(is_initials)
            || parts.len() == 2
                && self.spoken.contains(&spoken(&format!("{first} {start}")))
                && name.chars().all(|letter| !letter.is_numeric())
    }
}

/// Whether one name is another's longer or shorter form, as with "Vegas" and "Las Vegas", or "Philly" and
/// "Philadelphia".
pub fn respells(left: &Value, right: &Value) -> bool {
    const SHARED_LETTERS: usize = 4;
    let Some((left, right)) = left.as_str().map(plain).zip(right.as_str().map(plain)) else { return false };
    let shared = left.chars().zip(right.chars()).take_while(|(l, r)| l == r && l.is_alphabetic()).count();
    let are_names =
        [&left, &right].iter().all(|it| it.len() >= SHARED_LETTERS && !it.contains(char::is_numeric));
    let are_words = !left.contains(' ') && !right.contains(' ');
    are_names && (mentions(&left, &right) || mentions(&right, &left) || are_words && shared >= SHARED_LETTERS)
}

/// `card_arrival` as a user would write it.
pub fn spoken(text: &str) -> String {
    plain(&text.replace('_', " "))
}

pub fn is_everyday_word(text: &str) -> bool {
    text.len() <= LONGEST_EVERYDAY_WORD && matches!(&Words::of(text).list[..], [word] if word.is(FILLER))
}

/// "1,200.50" gives 1200.5, and also 1, 200 and 50, since it may be a list or a time.
fn numbers(text: &str) -> Vec<f64> {
    let runs = text.split(|letter: char| !letter.is_ascii_digit());
    let sums = text.split(|letter: char| !letter.is_ascii_digit() && !".,".contains(letter));
    let sums = sums.filter(|sum| !sum.is_empty()).map(|sum| sum.trim_matches(['.', ',']).replace(',', ""));
    let words = text.split(|letter: char| !letter.is_alphabetic()).filter_map(|word| {
        let ordinal = || ORDINALS.iter().position(|it| *it == word).map(|at| at + 1);
        NUMBERS.iter().position(|it| *it == word).or_else(ordinal)
    });
    let digits = runs.filter_map(|run| run.parse().ok()).chain(sums.filter_map(|sum| sum.parse().ok()));
    digits.chain(words.map(|number| number as f64)).collect()
}

/// The hour and the minute of `14:00` or `9:30:00`.
pub fn time(text: &str) -> Option<(i64, i64)> {
    let (hour, rest) = text.split_once(':')?;
    let (hour, minute) = (hour.parse().ok()?, rest.get(..2)?.parse().ok()?);
    ((0..24).contains(&hour) && (0..60).contains(&minute)).then_some((hour, minute))
}

/// "2pm" or "2:30 pm" as `14:00` or `14:30`.
pub fn clock_time(text: &str) -> Option<String> {
    let text = text.to_lowercase();
    let (digits, offset) =
        text.strip_suffix("am").map(|it| (it, 0)).or(text.strip_suffix("pm").map(|it| (it, 12)))?;
    let (hour, minute) = time(digits.trim()).or_else(|| Some((digits.trim().parse().ok()?, 0)))?;
    (1..=12).contains(&hour).then(|| format!("{:02}:{minute:02}", hour % 12 + offset))
}

/// Whether it names a day in English words.
pub fn is_day(text: &str) -> bool {
    let text = plain(text);
    WEEKDAYS.into_iter().chain(RELATIVE_DAYS.map(|(word, _)| word)).any(|word| mentions(&text, word))
}

#[derive(Clone, Copy)]
pub struct Date {
    year: i64,
    month: i64,
    day: i64,
}

impl Date {
    /// From a text that starts with `2031-03-11`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.get(..10)?.split('-');
        let mut part = |digits| parts.next().filter(|part| part.len() == digits)?.parse().ok();
        let date = Self { year: part(4)?, month: part(2)?, day: part(2)? };
        ((1..=12).contains(&date.month) && (1..=31).contains(&date.day)).then_some(date)
    }

    /// Days since 1 March of the year 0. Years that start in March have their leap day last.
    fn number(self) -> i64 {
        let (year, month) = (self.year - i64::from(self.month < 3), (self.month + 9) % 12);
        365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + self.day - 1
    }
}

fn dates(text: &str) -> impl Iterator<Item = Date> {
    text.match_indices('-').filter_map(|(at, _)| Date::parse(text.get(at.checked_sub(4)?..)?))
}
