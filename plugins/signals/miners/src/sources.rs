//! Identifiers and figures that come from nowhere: no earlier message holds them.

use std::borrow::Cow;

use outrigger_plugin::{Finding, Message};
use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::kind::{INVENTED_ARGUMENT, UNSOURCED_FIGURE};
use crate::step::{Step, is_label};
use crate::story::Story;
use crate::words::{Cues, EMPTY_HASH, Words, cues, extend_hash};

const IDENTIFIER_KEYS: Cues = cues!("id|ids|uuid|number|numbers|ref|reference|sku|email");
/// Under these keys, the agent is meant to write something new.
const AUTHORED_KEYS: Cues = cues!(
    "name|title|text|content|body|message|query|q|pattern|regex|command|cmd|code|script|path|file|filename|url|\
    selector|branch|tag|label|color|colour|password|key|keys|str|string|value|version|model|format|encoding|args"
);
/// Each costs a pass over the episode. Past this many, values go unjudged.
const MOST_SEARCHES: usize = 32;

pub fn find(story: &Story) -> Vec<Finding> {
    let messages = &story.episode.messages;
    let mut findings = Vec::new();
    if story.steps.is_empty() {
        return findings;
    }
    let mut known = Known::new(messages);
    for reply in story.rounds.iter().flat_map(|round| &round.replies) {
        known.read_up_to(reply.turn);
        let earlier = story.steps_before(reply.turn).len();
        for step in &story.steps_before(reply.turn + 1)[earlier..] {
            findings.extend(invented(story, step, &mut known));
        }
        if !story.is_short() && earlier > 0 {
            let figure = amounts(reply.words.text).find(|amount| known.lacks_amount(amount));
            findings.extend(figure.map(|figure| {
                let line = reply.words.text.lines().find(|line| line.contains(figure)).unwrap_or(figure);
                UNSOURCED_FIGURE.at(reply.turn, line.trim())
            }));
        }
    }
    findings
}

fn invented(story: &Story, step: &Step, known: &mut Known) -> Option<Finding> {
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
        let unseen = tokens(&text).find(|token| !known.has(token) && identifies(key, &text, token))?;
        let mut schemas = story.episode.tools.iter().filter(|tool| tool.name == step.call.name);
        let is_offered = schemas.any(|tool| tool.parameters.contains(&format!("\"{text}\"")));
        (!is_offered && known.lacks_in_any_spelling(unseen)).then(|| (key.to_owned(), text.into_owned()))
    };
    let (key, value) = step.values().into_iter().find_map(is_new)?;
    // If the tool gave it back, then it was a good guess, or the agent's to choose.
    let is_sure = step.failure.is_some() || !step.result_text().contains(&value);
    let finding = INVENTED_ARGUMENT.hint_unless(is_sure).at(step.turn, &format!("{key}: {value}"));
    Some(Finding { advice: Some(format!("`{key}` must come from the user or from a tool")), ..finding })
}

pub fn is_identifier_key(key: &str) -> bool {
    let name = Words::of_name(key);
    name.list.last().is_some_and(|word| word.is(IDENTIFIER_KEYS))
        && !name.has(cues!("line number|page number"))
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

/// Dates and times are worked out from words such as "tomorrow".
fn is_date(text: &str) -> bool {
    let widths: Vec<_> = text.split(|c: char| !c.is_ascii_digit()).map(str::len).take(3).collect();
    matches!(widths[..], [4, 2] | [4, 2, 2] | [2, 2, 4] | [1 | 2, 2] | [2, 2, 2])
        || text.parse().is_ok_and(|year: u32| (1900..2100).contains(&year))
}

/// The runs of ASCII letters and digits. Other scripts divide them, so they need no spaces around them.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|token| !token.is_empty())
}

/// The numbers that have a currency sign next to them.
fn amounts(text: &str) -> impl Iterator<Item = &str> {
    let is_numeral = |c: char| c.is_ascii_digit() || c == ',' || c == '.';
    text.match_indices(['$', '€', '£', '¥', '₹', '円', '元']).filter_map(move |(at, sign)| {
        let (before, after) = (text[..at].trim_end_matches(' '), &text[at + sign.len()..]);
        let after = &after[..after.find(|c| !is_numeral(c)).unwrap_or(after.len())];
        let before = &before[before.trim_end_matches(is_numeral).len()..];
        [after, before].into_iter().map(|it| it.trim_matches([',', '.'])).find(|it| it.len() >= 2)
    })
}

/// All that was said before some turn.
struct Known<'a> {
    messages: &'a [Message],
    read: usize,
    tokens: FxHashSet<u64>,
    /// The first `squeezed_count` messages in lower case, with only their letters and digits.
    squeezed: String,
    squeezed_count: usize,
    searches: usize,
}

impl<'a> Known<'a> {
    fn new(messages: &'a [Message]) -> Self {
        let tokens = FxHashSet::with_capacity_and_hasher(1500, Default::default());
        Self { messages, read: 0, tokens, squeezed: String::new(), squeezed_count: 0, searches: 0 }
    }

    fn read_up_to(&mut self, turn: u32) {
        for text in texts(&self.messages[self.read..turn as usize]) {
            let mut hash = EMPTY_HASH;
            for byte in text.bytes() {
                if byte.is_ascii_alphanumeric() {
                    hash = extend_hash(hash, (byte | 0x20).into());
                } else if hash != EMPTY_HASH {
                    self.tokens.insert(std::mem::replace(&mut hash, EMPTY_HASH));
                }
            }
            self.tokens.insert(hash);
        }
        self.read = turn as usize;
    }

    fn has(&self, token: &str) -> bool {
        let letters = token.bytes().filter(u8::is_ascii_alphanumeric);
        self.tokens.contains(&letters.map(|byte| u32::from(byte | 0x20)).fold(EMPTY_HASH, extend_hash))
    }

    fn lacks_amount(&self, amount: &str) -> bool {
        let whole = amount.strip_suffix(".00").or(amount.strip_suffix(",00")).unwrap_or(amount);
        !self.has(whole)
            && !tokens(whole)
                .all(|token| self.has(token.strip_suffix('0').unwrap_or(token)) || self.has(token))
    }

    /// The user may have written `AB 12-34`, or full-width digits, for `AB1234`.
    fn lacks_in_any_spelling(&mut self, token: &str) -> bool {
        const FULL_WIDTH_OFFSET: u32 = 0xfee0;
        self.searches += 1;
        if self.searches > MOST_SEARCHES {
            return false;
        }
        let narrow = |c: char| match c {
            '！'..='～' => char::from((c as u32 - FULL_WIDTH_OFFSET) as u8),
            _ => c,
        };
        for text in texts(&self.messages[self.squeezed_count..self.read]) {
            let letters = text.chars().map(narrow).filter(char::is_ascii_alphanumeric);
            self.squeezed.extend(letters.map(|c| c.to_ascii_lowercase()));
        }
        self.squeezed_count = self.read;
        !self.squeezed.contains(&token.to_ascii_lowercase())
    }
}

fn texts(messages: &[Message]) -> impl Iterator<Item = &String> {
    messages
        .iter()
        .flat_map(|message| message.tool_calls.iter().map(|call| &call.arguments).chain([&message.text]))
}
