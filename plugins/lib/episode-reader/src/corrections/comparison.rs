//! Compares a call with the next try, given what the agent had been told.

use outrigger_plugin::{Role, same_value};

use crate::field::{Field, value_of};
use crate::request::Request;
use crate::story::Story;
use crate::values::written;

/// These bound the work on a long episode: how many reactions and errors are looked into, from the
/// last, and how much of what came before each is read.
pub const MOST_EXAMINED: usize = 32;
const MOST_MESSAGES: usize = 40;
pub const MESSAGE_BYTES: usize = 4000;

/// A result that only repeats its call's values tells the agent nothing, so those are struck from it.
pub fn request_before(story: &Story, turn: u32) -> Request {
    let start = (turn as usize).saturating_sub(MOST_MESSAGES);
    let head = |text: &'_ str| text[..text.floor_char_boundary(MESSAGE_BYTES)].to_owned();
    let said = story.episode.messages[start..turn as usize].iter();
    let said = said.filter_map(|it| Some((Role::User, head(&it.persons_words()?))));
    let prompt = story.episode.messages.first().filter(|it| it.role == Role::System);
    let steps = story.steps_before(turn).iter().rev().take(MOST_MESSAGES);
    let shown = steps.map(|step| {
        let given = step.values().into_iter().take(MOST_EXAMINED).map(|(_, value)| written(value));
        let given = given.filter(|value| value.len() > 2);
        (Role::Tool, given.fold(head(step.result_text()), |text, value| text.replace(&value, " ")))
    });
    let texts: Vec<_> =
        prompt.map(|it| (it.role, head(&it.text))).into_iter().chain(said).chain(shown).collect();
    Request::of_texts(texts.iter().map(|(role, text)| (*role, text.as_str())))
}

/// The fields of the second call that have another value than before, but for free text.
pub fn changes(made: &[Field], again: &[Field], told: &[&Request]) -> Vec<Field> {
    let differs = |it: &&Field| !it.value.is_null() && !same_value(&it.value, value_of(made, it));
    let is_exact = |it: &&Field| told.iter().any(|request| it.has_one_right_value(request));
    again.iter().filter(differs).filter(is_exact).cloned().collect()
}
