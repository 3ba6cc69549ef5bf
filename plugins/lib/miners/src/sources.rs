//! Identifiers that come from nowhere: no earlier message holds them.

use std::borrow::Cow;

use episode_reader::{Cues, Step, Story, Words, clip, cues, is_date, is_identifier_key, is_label};
use outrigger_plugin::Finding;
use serde_json::Value;

use crate::kind::INVENTED_ARGUMENT;
use crate::known::Known;

const CREATES: Cues = cues!("create|new|write|register");
/// Under these keys, the agent is meant to write something new.
const AUTHORED_KEYS: Cues = cues!(
    "name|title|text|content|body|message|query|q|pattern|regex|command|cmd|code|script|path|file|filename|url|\
    selector|branch|tag|label|color|colour|password|key|keys|str|string|value|version|model|format|encoding|args"
);

pub fn find(story: &Story) -> Vec<Finding> {
    let mut known = Known::new(&story.episode.messages);
    let own = story.steps.iter().filter(|step| story.is_reply(step.turn));
    own.filter_map(|step| invented(story, step, &mut known)).collect()
}

fn invented(story: &Story, step: &Step, known: &mut Known) -> Option<Finding> {
    known.read_up_to(step.turn);
    let is_new = |(key, value): (&str, &Value)| {
        let text: Cow<str> = match value {
            Value::String(text) if is_label(text) && !text.contains('/') && !is_date(text) => text.into(),
            // Other numbers are worked out or chosen, unless the tool knew of no such thing.
            Value::Number(number)
                if !number.is_f64() && (is_identifier_key(key) || step.failure.is_some()) =>
            {
                number.to_string().into()
            }
            _ => return None,
        };
        let is_unseen = tokens(&text).any(|token| identifies(key, &text, token))
            && !known.has(&text)
            && tokens(&text).any(|token| identifies(key, &text, token) && !known.has_in_any_spelling(token));
        let is_offered =
            || story.schema_of(step).is_some_and(|schema| schema.contains(&format!("\"{text}\"")));
        (is_unseen && !is_offered()).then(|| (clip(key).to_owned(), text.into_owned()))
    };
    let (key, value) = step.values().into_iter().find_map(is_new)?;
    // If the tool gave it back or made a record of it, it was a good guess, or the agent's to choose.
    let is_sure = step.failure.is_some() || !(step.result_text().contains(&value) || step.name.has(CREATES));
    let finding = INVENTED_ARGUMENT.hint_unless(is_sure).at(step.turn, &format!("{key}: {value}"));
    Some(Finding { advice: Some(format!("`{key}` must come from the user or from a tool")), ..finding })
}

/// Whether this part of a value could only have been copied from somewhere.
fn identifies(key: &str, value: &str, token: &str) -> bool {
    if is_identifier_key(key) || value.find('@').is_some_and(|at| at > 0 && value[at..].contains('.')) {
        return token.len() >= 3;
    }
    let digits = token.bytes().filter(u8::is_ascii_digit).count();
    let is_round = token.ends_with("00") && digits == token.len();
    let is_code = token.len() >= 5 && digits > 0 && !token.contains(|c: char| c.is_ascii_lowercase());
    (digits >= 4 || is_code) && !is_round && !Words::of_name(key).has(AUTHORED_KEYS)
}

/// The runs of ASCII letters and digits. Other scripts divide them, so they need no spaces around them.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|token| !token.is_empty())
}
