//! Tells a user's correction of a call from their next request.

use outrigger_plugin::{Role, mentions, plain, same_value};
use serde_json::Value;

use super::comparison::{MOST_EXAMINED, changes, request_before};
use super::correction::{Correction, Evidence};
use crate::declining::declines;
use crate::field::{Field, fields, value_of};
use crate::named::{self, FRAME};
use crate::reaction::{FILLER, Reaction, assents};
use crate::request::{Request, respells};
use crate::step::Step;
use crate::story::{Round, Story};
use crate::values::{is_identifier_key, written};
use crate::words::{Cues, Words, cues};

/// A message of up to so many words has no room for a request of its own.
const BRIEF_WORDS: usize = 12;
/// The share of its words that free text keeps while it is about the same thing.
const SAME_SUBJECT: f64 = 0.4;
const ADDITIONS: Cues = cues!("also|another|as well|what about|how about|next|more|now|the other|second one");
/// Under these keys one value is meant to follow another, as `pause` does `play`.
const COMMAND_KEYS: Cues = cues!("action|command|operation|state|status|mode|direction");

pub fn corrections_by_user(story: &Story) -> Vec<Correction> {
    let mut corrections: Vec<Correction> = Vec::new();
    let mut standing: &[Step] = &[];
    for (at, round) in story.rounds.iter().enumerate().skip(story.rounds.len().saturating_sub(MOST_EXAMINED))
    {
        let steps = story.steps_of(round);
        // An agent may answer an objection with words alone, and then its call still stands.
        standing = if steps.is_empty() { standing } else { steps };
        let before = corrections.len();
        if let Some(reacted) = Reacted::of(story, round, story.rounds.get(at + 1)) {
            let is_last_try = |(at, step): &(usize, &Step)| {
                !standing[at + 1..].iter().any(|later| later.call.name == step.call.name)
            };
            let recent = standing.iter().enumerate().skip(standing.len().saturating_sub(MOST_EXAMINED));
            let mut last_tries = recent.filter(is_last_try).filter(|(_, step)| story.is_reply(step.turn));
            let found = last_tries.by_ref().rev().map(|(_, step)| reacted.corrects(step, standing));
            corrections.extend(found.into_iter().find(|found| !found.is_empty()).into_iter().flatten());
        }
        if corrections.len() == before && !round.reaction.as_ref().is_some_and(|(_, it)| it.objects()) {
            standing = &[];
        }
    }
    corrections
}

/// A user's message, between the round that it answers and the one that answers it.
struct Reacted<'a> {
    story: &'a Story<'a>,
    round: &'a Round<'a>,
    next: Option<&'a Round<'a>>,
    words: Words<'a>,
    /// By English cues.
    objects: bool,
}

impl<'a> Reacted<'a> {
    /// None if the user is content, or asks for something more.
    fn of(story: &'a Story, round: &'a Round, next: Option<&'a Round>) -> Option<Self> {
        let (text, reaction) = round.reaction.as_ref()?;
        let words = Words::of(text);
        let objects = reaction.objects();
        let adds = words.has(ADDITIONS)
            || words.has_at(0, cues!("and|then"))
            || words.list.last().is_some_and(|it| it.is(cues!("too")));
        let moves_on = adds || matches!(reaction, Reaction::Confirms) || assents(text);
        (objects || !moves_on).then_some(Self { story, round, next, words, objects })
    }

    fn corrects(&self, step: &Step, among: &[Step]) -> Vec<Correction> {
        let Some(made) = fields(self.story.episode, step.call) else { return Vec::new() };
        let request = request_before(self.story, step.turn);
        let later = self.next.map_or(&[][..], |next| self.story.steps_of(next));
        let again =
            later.iter().filter(|it| it.call.name == step.call.name).min_by_key(|it| it.failure.is_some());
        let again = again.and_then(|again| fields(self.story.episode, again.call));
        let is_refused = again.is_none() && self.next.is_some_and(|next| declines(&next.last().words));
        // Of several calls that all went through, nothing says which is meant.
        let is_ambiguous = among
            .iter()
            .any(|it| it.call.name == step.call.name && it.identity != step.identity && it.failure.is_none());
        if is_refused || is_ambiguous && step.failure.is_none() {
            return Vec::new();
        }

        let said = Request::of_texts([(Role::User, self.words.text)]);
        let changed =
            again.as_ref().map(|again| changes(&made, again, &[&request, &said])).unwrap_or_default();
        let mut named = named::in_reaction(self.words.text, &made, &request);
        if named.is_empty() {
            named.extend(changed.iter().filter(|field| said.user_implies(&field.value)).cloned());
        }
        let (wanted, evidence) = match named.is_empty() {
            false => (named, Evidence::Named),
            true if self.says_something() => (changed, Evidence::CalledAgain),
            true => (changed, Evidence::Guessed),
        };
        let value_made = |field: &Field| value_of(&made, field).clone();
        // A "no" may answer the agent's question, but not when a value for its call comes with it.
        let says_no = self.words.has_at(0, cues!("no|nope")) && !self.words.has_at(1, cues!("thanks|thank"));
        let is_about_the_call = match &again {
            Some(again) => self.is_about_the_same(&made, again, &request, evidence),
            None => wanted.iter().all(|field| self.only_states(field)),
        };
        let is_correction = self.objects
            || evidence == Evidence::Named && says_no
            || is_about_the_call
                && wanted.iter().any(|field| self.was_a_mistake(&value_made(field), field, &request));
        let turn =
            if self.round.spans(step.turn) { first_try(step, among).turn } else { self.round.last().turn };
        let correction = |field: Field| Correction {
            turn,
            tool: step.call.name.clone(),
            made: value_made(&field),
            field,
            evidence,
            quote: self.words.text.into(),
        };
        wanted.into_iter().filter(|_| is_correction).map(correction).collect()
    }

    fn is_brief(&self) -> bool {
        self.words.list.len() <= BRIEF_WORDS
    }

    /// Free text may also be written anew, as long as the user's message is not where it came from.
    fn is_about_the_same(
        &self,
        made: &[Field],
        again: &[Field],
        request: &Request,
        evidence: Evidence,
    ) -> bool {
        let said = plain(self.words.text);
        let mut texts = again.iter().filter(|it| it.value.is_string() && !it.has_one_right_value(request));
        let is_new_matter =
            |field: &Field| share_of_words(field, |word| mentions(&said, &plain(word))) >= SAME_SUBJECT;
        match keeps_subject(made, again, request) {
            Some(true) => true,
            Some(false) => self.is_brief() && evidence == Evidence::Named && !texts.any(is_new_matter),
            None => self.is_brief(),
        }
    }

    /// With no second call to confirm it, only a brief statement of the value is read as a correction.
    fn only_states(&self, wanted: &Field) -> bool {
        let is_thanks = matches!(self.round.reaction, Some((_, Reaction::Thanks)));
        let is_dialogue = self.words.asks() || self.round.last().words.asks();
        self.is_brief() && !is_thanks && !is_dialogue && named::is_the_point(self.words.text, wanted)
    }

    /// For a user who does not plainly object. Another value is a new wish, unless the request held it all
    /// along, or it is a choice that the agent had made for itself.
    fn was_a_mistake(&self, made: &Value, wanted: &Field, request: &Request) -> bool {
        let is_respelt = respells(made, &wanted.value) && named::names_key(self.words.text, wanted);
        let was_asked_for =
            request.implies_in_place_of(made, &wanted.value) && request.user_implies(&wanted.value);
        let was_agents_choice = wanted.is_listed()
            && !made.is_null()
            && !request.user_implies(made)
            && !Words::of_name(wanted.key()).has(COMMAND_KEYS);
        was_agents_choice
            || (was_asked_for || is_respelt) && !is_identifier_key(wanted.key()) && !self.words.asks()
    }

    /// Whether it is more than a bare "no".
    fn says_something(&self) -> bool {
        let telling = self.words.list.iter().filter(|word| !word.is(FILLER) && !word.is(FRAME));
        telling.count() > 2 && !matches!(self.round.reaction, Some((_, Reaction::Repeats)))
    }
}

/// The earliest of the round's calls to the same tool.
fn first_try<'a>(step: &'a Step<'a>, among: &'a [Step<'a>]) -> &'a Step<'a> {
    among.iter().find(|it| it.call.name == step.call.name).unwrap_or(step)
}

/// Whether the second call is about what the first was. None if they have nothing else to tell by.
fn keeps_subject(made: &[Field], again: &[Field], request: &Request) -> Option<bool> {
    let given = again.iter().filter(|it| !it.value.is_null() && it.choices.is_empty());
    let (others, texts): (Vec<_>, Vec<_>) = given.partition(|it| it.has_one_right_value(request));
    let is_alike = |field: &&Field| {
        let known = plain(&written(value_of(made, field)));
        share_of_words(field, |word| mentions(&known, &plain(word)) || request.user_implies(&word.into()))
            >= SAME_SUBJECT
    };
    match texts.is_empty() {
        false => Some(texts.iter().all(is_alike)),
        true => others.iter().any(|it| same_value(&it.value, value_of(made, it))).then_some(true),
    }
}

/// Of the words in its value that carry meaning.
fn share_of_words(field: &Field, counts: impl Fn(&str) -> bool) -> f64 {
    let text = written(&field.value);
    let words = Words::of(&text);
    let telling: Vec<_> = words.list.iter().filter(|word| !word.is(FILLER)).collect();
    match telling.len() {
        0 => 1.0,
        all => telling.iter().filter(|word| counts(word.text)).count() as f64 / all as f64,
    }
}
