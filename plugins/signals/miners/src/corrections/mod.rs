//! Arguments that were put right. They are found from what the calls did, so in any language.

mod by_user;

use outrigger_plugin::{Episode, Finding, Role, mentions, plain, same_value};
use serde_json::Value;

use self::by_user::by_user;
use crate::field::{Field, fields, value_of, written};
use crate::kind::{CORRECTED, clip};
use crate::request::{Request, spoken};
use crate::sources::is_identifier_key;
use crate::step::Step;
use crate::story::Story;

/// These bound the work on a long episode: how many reactions and errors are looked into, from the
/// last, and how much of what came before each is read.
const MOST_EXAMINED: usize = 32;
const MOST_MESSAGES: usize = 40;
const MESSAGE_BYTES: usize = 4000;

/// A call had a wrong value, and what came next shows the right one.
#[derive(Clone, Debug, PartialEq)]
pub struct Correction {
    /// The reply that drew it.
    pub turn: u32,
    pub tool: String,
    /// With the value that was wanted.
    pub field: Field,
    pub made: Value,
    pub evidence: Evidence,
    pub quote: String,
}

/// Why a value is taken to be the wanted one, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// The user only objected, and the agent tried this.
    Guessed,
    /// The tool refused the call, and took the next one.
    Mended,
    /// The user said something, and the agent called again with this.
    CalledAgain,
    /// The user said it.
    Named,
}

impl Correction {
    /// "`team` is `it` when it should be `hr`".
    pub fn describe(&self) -> String {
        let (name, wanted) = (self.field.name(), written(&self.field.value));
        match &self.made {
            Value::Null => format!("`{name}` is missing when it should be `{wanted}`"),
            made => format!("`{name}` is `{}` when it should be `{wanted}`", written(made)),
        }
    }
}

/// In order of turn.
pub fn corrections(episode: &Episode) -> Vec<Correction> {
    let story = Story::of(episode);
    let mut all = [by_user(&story), by_tool(&story)].concat();
    all.sort_by_key(|correction| (correction.turn, correction.evidence));
    all
}

/// A tool's error has a finding of its own.
pub fn find(story: &Story) -> Vec<Finding> {
    let finding = |it: Correction| Finding {
        advice: (it.evidence != Evidence::Guessed).then(|| clip(&it.describe()).into()),
        ..CORRECTED.at(it.turn, &it.quote)
    };
    by_user(story).into_iter().map(finding).collect()
}

/// The tool refused a call, and the agent's very next call to it went through.
fn by_tool(story: &Story) -> Vec<Correction> {
    let is_retry = |pair: &&[Step]| {
        let (failed, next) = (&pair[0], &pair[1]);
        failed.failure.is_some()
            && story.is_reply(failed.turn)
            && (&next.call.name, next.round) == (&failed.call.name, failed.round)
            && next.turn > failed.turn
            && next.result.is_some()
            && next.failure.is_none()
            // Probing with a shell is how an agent finds its way.
            && next.command().is_none()
    };
    let mended = |pair: &[Step]| {
        let (failed, request) = (&pair[0], request_before(story, pair[0].turn));
        let made = fields(story.episode, failed.call).unwrap_or_default();
        let mut changed = changes(&made, &fields(story.episode, pair[1].call)?, &[&request]);
        changed.retain(|field| {
            was_malformed(failed, &field.with(value_of(&made, field).clone()), field, &request)
        });
        // Another record that the agent had been told of is the next one to try, and mends nothing.
        let is_next_record = |it: &Field| is_identifier_key(it.key()) && request.states(value_of(&made, it));
        let correction = |field: Field| Correction {
            turn: failed.turn,
            tool: failed.call.name.clone(),
            made: value_of(&made, &field).clone(),
            field,
            evidence: Evidence::Mended,
            quote: clip(failed.result_text()).into(),
        };
        (!changed.iter().any(is_next_record)).then(|| changed.into_iter().map(correction).collect::<Vec<_>>())
    };
    story.steps.windows(2).rev().filter(is_retry).take(MOST_EXAMINED).filter_map(mended).flatten().collect()
}

/// A tool also refuses a right call, when a table is taken or its server is busy. What the agent tries next
/// is then a second best, and not what the first call should have been.
fn was_malformed(failed: &Step, made: &Field, mended: &Field, request: &Request) -> bool {
    if request.implies_in_place_of(&made.value, &mended.value) {
        return true;
    }
    let error = spoken(&failed.result_text()[..failed.result_text().floor_char_boundary(MESSAGE_BYTES)]);
    let is_unlisted = !made.choices.is_empty() && !made.is_listed();
    let is_blamed = [spoken(made.key()), plain(&written(&made.value))]
        .iter()
        .any(|it| !it.is_empty() && mentions(&error, it));
    is_unlisted || is_blamed && !request.user_implies(&made.value)
}

/// A result that only repeats its call's values tells the agent nothing, so those are struck from it.
fn request_before(story: &Story, turn: u32) -> Request {
    let start = (turn as usize).saturating_sub(MOST_MESSAGES);
    let head = |text: &'_ str| text[..text.floor_char_boundary(MESSAGE_BYTES)].to_owned();
    let said = story.episode.messages[start..turn as usize].iter().filter(|it| it.role == Role::User);
    let prompt = story.episode.messages.first().filter(|it| it.role == Role::System);
    let steps = story.steps_before(turn).iter().rev().take(MOST_MESSAGES);
    let shown = steps.map(|step| {
        let given = step.values().into_iter().take(MOST_EXAMINED).map(|(_, value)| written(value));
        let given = given.filter(|value| value.len() > 2);
        (Role::Tool, given.fold(head(step.result_text()), |text, value| text.replace(&value, " ")))
    });
    let texts: Vec<_> =
        prompt.into_iter().chain(said).map(|it| (it.role, head(&it.text))).chain(shown).collect();
    Request::of_texts(texts.iter().map(|(role, text)| (*role, text.as_str())))
}

/// The fields of the second call that have another value than before, but for free text.
fn changes(made: &[Field], again: &[Field], told: &[&Request]) -> Vec<Field> {
    let differs = |it: &&Field| !it.value.is_null() && !same_value(&it.value, value_of(made, it));
    let is_exact = |it: &&Field| told.iter().any(|request| it.has_one_right_value(request));
    again.iter().filter(differs).filter(is_exact).cloned().collect()
}
