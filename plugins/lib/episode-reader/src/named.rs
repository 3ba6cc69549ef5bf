//! The value that a user's reaction names for one of a call's arguments.

use std::ops::Range;

use outrigger_plugin::{mentions, plain, same_value};
use serde_json::Value;

use crate::field::{Field, value_of};
use crate::reaction::FILLER;
use crate::request::{Date, Request, clock_time, is_day, is_everyday_word, respells, spoken, time};
use crate::values::{is_identifier_key, written};
use crate::words::{Cues, Word, Words, cues, is_unspaced, lower_case_words};

const NEGATIONS: Cues =
    cues!("not|isnt|wasnt|dont|didnt|never|instead of|rather than|no|nicht|kein|keine|pas|non|niet");
/// How many words before a value a negation may stand.
const NEGATION_REACH: usize = 4;
/// After one of these, an everyday word such as "it" is meant as a value.
const POINTERS: Cues = cues!("for|to|be");
/// With `FILLER`, the English words around a value in a correction.
pub const FRAME: Cues = cues!(
    "wrong|right|correct|incorrect|not|isnt|thats|should|be|make|change|use|instead|actually|meant|said|was|\
    what|want|wanted|sorry|hm|hmm|nope|try|asked|didnt|help"
);
const CLAUSE_ENDS: [char; 6] = ['.', ',', ';', '!', '?', '\n'];
/// A schema that lists more is searched only for these.
const MOST_CHOICES: usize = 2000;

/// `fields` are the call's. Gives each one that the reaction names another value for, with that value.
pub fn in_reaction(reaction: &str, fields: &[Field], request: &Request) -> Vec<Field> {
    let named_keys = named_keys(reaction, fields);
    let choices: Vec<_> =
        fields.iter().filter_map(|field| Some(field.with(choice(reaction, field)?))).collect();
    // Two arguments may list the same choices, as `from` and `to` do.
    let is_clear = |it: &&Field| match named_keys.is_empty() {
        true => choices.iter().filter(|other| other.value == it.value).count() == 1,
        false => named_keys.iter().any(|named| named.keys == it.keys),
    };
    let choices: Vec<_> = choices.iter().filter(is_clear).cloned().collect();
    if !choices.is_empty() {
        return choices;
    }
    let is_key_named = !named_keys.is_empty();
    let open = if is_key_named { named_keys } else { fields.iter().collect() };
    // Any word of the request may come up again. With no key beside it, a name replaces only a value that
    // holds it, or one that the agent made up.
    let stands_out = |field: &Field| {
        let text = written(&field.value);
        let made = value_of(fields, field);
        Kind::of(&text) != Kind::Name
            || mentions(&plain(&written(made)), &plain(&text))
            || !text.starts_with(char::is_lowercase)
                && (!request.states(made) || respells(made, &field.value))
    };
    Vec::from_iter(unlisted(reaction, &open, request).filter(|field| is_key_named || stands_out(field)))
}

/// The fields whose key the reaction says. "destination city" does not also name `city`.
fn named_keys<'a>(reaction: &str, fields: &'a [Field]) -> Vec<&'a Field> {
    let said = spoken(reaction);
    let key = |field: &Field| lower_case_words(field.key()).collect::<Vec<_>>().join(" ");
    let is_said = |field: &&Field| {
        let key = key(field);
        !key.is_empty() && !is_everyday_word(&key) && mentions(&said, &key)
    };
    let named: Vec<_> = fields.iter().filter(is_said).collect();
    let is_part = |own: String| named.iter().map(|it| key(it)).any(|it| it != own && mentions(&it, &own));
    named.iter().copied().filter(|field| !is_part(key(field))).collect()
}

/// The only listed value that is said and not denied, if it is not the one that the call had.
fn choice(reaction: &str, field: &Field) -> Option<Value> {
    let clauses: Vec<_> = reaction.split(CLAUSE_ENDS).map(spoken).collect();
    let choices = field.choices.iter().take(MOST_CHOICES).filter(|_| !field.value.is_array());
    let said: Vec<_> = choices
        .filter_map(|choice| {
            let text = written(choice);
            let forms = [spoken(&text), lower_case_words(&text).collect::<Vec<_>>().join(" ")];
            let is_asked_for = |form: &String| clauses.iter().any(|clause| asks_for(clause, form, reaction));
            Some((forms.into_iter().find(is_asked_for)?, choice))
        })
        .collect();
    let is_part = |own: &String| said.iter().any(|(other, _)| other != own && mentions(other, own));
    let mut others = said.iter().filter(|(form, it)| !is_part(form) && !same_value(it, &field.value));
    let (_, wanted) = others.next().filter(|_| others.next().is_none())?;
    Some((*wanted).clone())
}

fn asks_for(clause: &str, form: &str, reaction: &str) -> bool {
    if form.is_empty() || !mentions(clause, form) {
        return false;
    }
    let continues = |letter: char| letter.is_ascii_alphanumeric();
    clause.match_indices(form).any(|(at, _)| {
        let before = Words::of(&clause[..at]);
        let count = before.list.len();
        let is_meant = !is_everyday_word(form)
            || form.len() > 1 && mentions(reaction, &form.to_uppercase())
            || before.list.last().is_some_and(|word| word.is(POINTERS)) && at + form.len() == clause.len();
        is_meant
            && !clause[..at].ends_with(continues)
            && !clause[at + form.len()..].starts_with(continues)
            && !before.matches(NEGATIONS).any(|cue| denies(&before, cue, count))
    })
}

/// Whether a negation bears on the word at `at`. A "no" that opens a clause is an answer.
fn denies(words: &Words, negation: Range<usize>, at: usize) -> bool {
    let is_answer = negation.start == 0 && words.has_at(0, cues!("no|non"));
    let is_ended = words.matches(cues!("but|sondern|mais|sino")).any(|cue| cue.start >= negation.end);
    negation.end + NEGATION_REACH > at && !is_answer && !is_ended
}

/// Whether the value is what its clause is about, and does not just come up, as in "I will tell HR tomorrow".
pub fn is_the_point(reaction: &str, wanted: &Field) -> bool {
    let value = spoken(&written(&wanted.value));
    let ends_in_it = |clause: &str| {
        let rest = spoken(clause).split_once(&value).map(|(_, rest)| rest.to_owned());
        // Some scripts put the value first, and the polite verb after it.
        let is_spare = |word: &Word| word.is(FILLER) || word.is(FRAME) || word.text.chars().all(is_unspaced);
        rest.is_some_and(|rest| Words::of(&rest).list.iter().all(is_spare))
    };
    !wanted.is_listed() || names_key(reaction, wanted) || reaction.split(CLAUSE_ENDS).any(ends_in_it)
}

pub fn names_key(reaction: &str, field: &Field) -> bool {
    !named_keys(reaction, std::slice::from_ref(field)).is_empty()
}

/// With no list to go by, a value is known by following from the request: the user is saying it again.
fn unlisted(reaction: &str, fields: &[&Field], request: &Request) -> Option<Field> {
    let keys: Vec<_> = fields.iter().flat_map(|field| lower_case_words(field.key())).collect();
    let is_old = |phrase: &String| fields.iter().any(|field| plain(&written(&field.value)) == plain(phrase));
    let mut phrases = phrases(reaction, &keys);
    phrases.retain(|phrase| !is_old(phrase) && request.user_implies(&Value::from(phrase.as_str())));
    phrases.dedup();
    let [phrase] = &phrases[..] else { return None };
    let phrase = &clock_time(phrase).unwrap_or_else(|| phrase.clone());
    if Kind::of(phrase) == Kind::Name
        && (is_day(phrase) || phrase.contains(char::is_numeric))
        && fields.len() > 1
    {
        // It may be a date in other words, and nothing says which argument it is for.
        return None;
    }

    let takes_any_value = |it: &&Field| it.choices.is_empty() && !it.is_free_text(false);
    let open: Vec<_> = fields.iter().copied().filter(takes_any_value).collect();
    let only = |fits: &dyn Fn(&Field) -> bool| {
        let mut fitting = open.iter().filter(|field| fits(field));
        fitting.next().filter(|_| fitting.next().is_none()).copied()
    };
    let has_its_kind = |field: &Field| Kind::of_field(field) == Kind::of(phrase);
    let field = only(&has_its_kind)
        .or_else(|| only(&|it| has_its_kind(it) && mentions(&plain(&written(&it.value)), &plain(phrase))))?;
    // "Modify the reservation with that ID" names the key, and no value for it.
    let has_digit = |text: &str| text.contains(|letter: char| letter.is_ascii_digit());
    if is_identifier_key(field.key()) && has_digit(&written(&field.value)) && !has_digit(phrase) {
        return None;
    }
    let number = phrase.parse().ok().filter(|_| field.value.is_number());
    Some(field.with(number.map_or_else(|| phrase.as_str().into(), Value::Number)))
}

/// The runs of words between punctuation, the words that frame a correction, and the arguments' names.
/// One that follows a negation is left out.
fn phrases(reaction: &str, keys: &[String]) -> Vec<String> {
    let mut phrases = Vec::new();
    let mut run = Vec::new();
    let mut is_denied = false;
    for token in reaction.split_whitespace().chain(["."]) {
        let word = token.trim_matches(|letter: char| !letter.is_alphanumeric());
        let words = Words::of(word);
        let continues_name = !run.is_empty() && word.starts_with(char::is_uppercase);
        let is_frame = words.list.iter().all(|it| it.is(FILLER) || it.is(FRAME))
            || keys.iter().any(|key| *key == word.to_lowercase());
        let is_part = !word.is_empty() && (!is_frame || continues_name);
        run.extend(is_part.then_some(word));
        let ends_clause = !token.ends_with(char::is_alphanumeric);
        if !is_part || ends_clause {
            let phrase = std::mem::take(&mut run).join(" ");
            phrases.extend((!phrase.is_empty() && !is_denied).then_some(phrase));
        }
        is_denied = !ends_clause
            && !words.has(cues!("but"))
            && (is_denied || words.has(NEGATIONS) && !words.has(cues!("no")));
    }
    phrases
}

#[derive(PartialEq)]
enum Kind {
    Date,
    Time,
    Number,
    Name,
}

impl Kind {
    fn of(text: &str) -> Self {
        match text {
            _ if Date::parse(text).is_some() => Self::Date,
            _ if time(text).is_some() => Self::Time,
            _ if text.parse::<f64>().is_ok_and(f64::is_finite) => Self::Number,
            _ => Self::Name,
        }
    }

    /// A wrong value may well have the wrong form, so the key comes first.
    fn of_field(field: &Field) -> Self {
        let key = Words::of_name(field.key());
        match () {
            _ if key.has(cues!("date")) => Self::Date,
            _ if key.has(cues!("time")) && Date::parse(&written(&field.value)).is_none() => Self::Time,
            _ => Self::of(&written(&field.value)),
        }
    }
}
