//! The manner that a user's message asks for in so many words.

use std::cell::LazyCell;

use outrigger_plugin::{mentions, plain};

use super::manner::{Manner, SOURCE};
use super::sources::Sources;
use super::tokens::{gist, tokens, word_count};
use crate::words::{Cues, Words, cues};

const TOO_LONG: Cues = cues!(
    "too long|too wordy|too verbose|shorter|short version|more concise|be brief|fewer words|tldr|cut that down|\
    zu lang|kürzer|kurzfassung|kurze version|demasiado largo|muy largo|más corto|más breve|versión corta|trop long|plus court|\
    troppo lungo|più breve|muito longo|mais curto|te lang|korter|za długo|krócej|çok uzun|daha kısa|prea lung|quá dài|\
    слишком длинно|короче|покороче|طويل جدا|太长|太長|简短|長す|短く|짧게"
);
const CITE: Cues = cues!(
    "cite|your source|the source|no source|which page|what page|where is that from|die quelle|deine quelle|welcher quelle|mit quelle|quellenangabe|fuente|\
    la source|fonte|źródło|kaynak|источник|المصدر|来源|出处|出典|출처"
);
const AT_START: Cues = cues!(
    "start|begin|beginning|first|front|open with|anfang|anfangen|fang|fange|beginne|beginnen|vorne|zuerst|principio|inicio|empieza|\
    comienza|comienzo|début|commence|commencez|inizio|inizia|início|comece|начале|начни|начните|başına|开头|开始|前面|冒頭|最初"
);
const AT_END: Cues = cues!(
    "end|finish|close with|last|ende|schluss|beende|hinten|final|termina|acaba|fin|termine|terminez|fine|fim|конце|закончи|\
    sonuna|结尾|结束|末尾|最后|最後"
);
const CAPITALS: Cues = cues!(
    "in capitals|capital letters|all caps|upper case|uppercase|großbuchstaben|mayúsculas|majuscules|maiuscolo|\
    maiúsculas|заглавными"
);
const LOWER_CASE: Cues = cues!("lower case|lowercase|kleinbuchstaben|minúsculas|minuscules|строчными");
const WORDS: [&str; 10] =
    ["words", "wörter", "wörtern", "worte", "palabras", "mots", "parole", "palavras", "слов", "字"];
/// A message with one of these asks for something further.
const FURTHER: Cues =
    cues!("more about|tell me|what else|how do|how to|mehr über|más sobre|plus sur|更多|takes|taking|took");
const QUOTES: [(&str, &str); 8] =
    [("\"", "\""), ("„", "“"), ("“", "”"), ("«", "»"), ("「", "」"), ("『", "』"), ("‘", "’"), (" '", "'")];
const MOST_PHRASE_BYTES: usize = 60;
/// A longer message that ends in a question is a new request.
const MOST_QUESTION_WORDS: usize = 9;

pub(super) struct Wishes<'a> {
    /// Those that the reply lacked.
    pub manners: Vec<Manner>,
    /// The label that the message has.
    pub label: Option<&'a str>,
}

impl<'a> Wishes<'a> {
    pub fn read(sources: &Sources<'a>, reply: &str, words: &Words, objects: bool) -> Self {
        let message = words.text;
        let said = plain(message);
        // Most labels have a digit, and most messages lack it.
        let has_its_digits =
            |label: &&str| label.bytes().filter(u8::is_ascii_digit).all(|it| said.as_bytes().contains(&it));
        let mut labels = sources.labelled().into_iter().map(|(label, _)| label).filter(has_its_digits);
        let label = labels.find(|label| mentions(&said, &plain(label)));
        let asks = message.trim_end().ends_with(['?', '？', '؟']);
        let is_placed = words.has(AT_START) != words.has(AT_END);
        let is_a_new_request =
            words.has(FURTHER) || asks && !is_placed && word_count(message) > MOST_QUESTION_WORDS;
        let mut manners = Vec::new();
        if is_a_new_request && !objects {
            return Self { manners, label };
        }
        let own_label = LazyCell::new(|| sources.label_for(reply));
        // Another passage's label may begin a new request, and so may any in a question.
        let wants_label = match label {
            Some(_) => objects || words.has(CITE) || label == *own_label && (!asks || is_placed),
            None => words.has(CITE) && own_label.is_some(),
        };
        manners.extend(wants_label.then(|| placed(words, SOURCE).unwrap_or(Manner::NamesSource)));
        let phrase = quoted(message).filter(|_| label.is_none());
        manners.extend(phrase.and_then(|text| placed(&Words::of(&message.replace(text, "")), text)));
        manners.extend(words.has(CAPITALS).then_some(Manner::InCapitals));
        manners.extend(words.has(LOWER_CASE).then_some(Manner::InLowerCase));
        manners.extend(stated_limit(message).or_else(|| is_too_long(words).then(|| shorter_than(reply))));
        manners.retain(|manner| !manner.holds(reply, label.or_else(|| *own_label).unwrap_or_default()));
        Self { manners, label }
    }
}

pub(super) fn is_too_long(words: &Words) -> bool {
    words.has(TOO_LONG) && !words.has(FURTHER)
}

/// Its gist, if that saves a third, and otherwise half of it.
pub(super) fn shorter_than(reply: &str) -> Manner {
    let (all, gist) = (word_count(reply), word_count(gist(reply)));
    Manner::AtMostWords(if 3 * gist <= 2 * all { gist } else { all / 2 })
}

/// As in "at most 10 words". It is a wish only if the reply has more.
fn stated_limit(message: &str) -> Option<Manner> {
    let mut said = tokens(message);
    said.retain(|it| it.text != "个");
    let pair = said
        .windows(2)
        .find(|pair| pair[0].has_digit() && WORDS.contains(&pair[1].text.to_lowercase().as_str()))?;
    let count: usize = pair[0].text.parse().ok()?;
    Some(Manner::AtMostWords(if pair[1].text == "字" { count.div_ceil(2) } else { count }))
}

fn placed(words: &Words, text: &str) -> Option<Manner> {
    match (words.has(AT_START), words.has(AT_END)) {
        (true, false) => Some(Manner::Opens(text.into())),
        (false, true) => Some(Manner::Closes(text.into())),
        _ => None,
    }
}

/// Words alone, since every user would be shown them: no address and no number.
fn quoted(message: &str) -> Option<&str> {
    let within = |(open, close): &(&str, &str)| Some(message.split_once(open)?.1.split_once(close)?.0.trim());
    let is_plain = |text: &&str| {
        let mut letters = text.trim_end_matches(['.', '!', '?', '。', '！']).chars();
        letters.all(|it| it.is_alphabetic() || " ,:-–'’，：".contains(it))
    };
    QUOTES
        .iter()
        .find_map(within)
        .filter(|text| (1..=MOST_PHRASE_BYTES).contains(&text.len()))
        .filter(is_plain)
}
