//! What a user's brief message says against a reply in words.
//!
//! What it quotes from the sources, and how the next reply differs, read alike in any language. The cues only
//! say that it objects, and to what.

use std::ops::Range;

use outrigger_plugin::{Role, mentions, plain};

use super::manner::{Manner, SOURCE};
use super::sources::Sources;
use super::tokens::{Token, find_run, first_sentence, stems, tokens, word_count};
use crate::words::{Cues, Words, cues};

const WRONG: Cues = cues!(
    "made that up|made it up|made this up|making things up|not true|untrue|thats false|that is false|hallucinated|\
    hallucinating|doesnt answer|does not answer|didnt answer|did not answer|not my question|makes no sense|outdated|\
    out of date|doesnt say that|does not say that|inaccurate|nonsense|off topic|too vague|\
    falsch|stimmt nicht|nicht richtig|nicht korrekt|erfunden|steht nicht|steht da nicht|steht so nicht|nicht was|nicht das|nicht gemeint|\
    incorrecto|incorrecta|no es correcto|no es cierto|no es así|no es eso|no es lo que|está mal|equivocado|equivocas|falso|inventado|\
    cest faux|pas correct|pas ça|pas vrai|pas ce que|inventé|sbagliato|non è corretto|non è vero|errado|incorreto|não é isso|\
    klopt niet|onjuist|nieprawda|to błąd|yanlış|greșit|λάθος|không đúng|sai rồi|неверно|неправильно|не так|неправда|خطأ|غير صحيح|गलत|\
    不对|错了|不對|錯了|違う|違い|間違|틀렸어요|틀렸습니다"
);
const TOO_LONG: Cues = cues!(
    "too long|too wordy|too verbose|shorter|short version|more concise|be brief|fewer words|tldr|cut that down|\
    zu lang|kürzer|kurzfassung|kurze version|demasiado largo|muy largo|más corto|más breve|versión corta|trop long|plus court|\
    troppo lungo|più breve|muito longo|mais curto|te lang|korter|za długo|krócej|çok uzun|daha kısa|prea lung|quá dài|\
    слишком длинно|короче|покороче|طويل جدا|太长|太長|简短|長す|短く|짧게"
);
const CITE: Cues = cues!(
    "cite|your source|the source|no source|which page|what page|where is that from|quelle|quellenangabe|fuente|\
    la source|fonte|źródło|kaynak|источник|المصدر|来源|出处|出典|출처"
);
const AT_START: Cues = cues!(
    "start|begin|beginning|first|front|open with|anfang|beginne|beginnen|vorne|zuerst|principio|inicio|empieza|\
    comienza|début|commence|commencez|inizio|inizia|início|comece|начале|начни|начните|başına|开头|前面|冒頭|最初"
);
const AT_END: Cues = cues!(
    "end|finish|close with|last|ende|schluss|beende|hinten|final|termina|fin|termine|terminez|fine|fim|конце|закончи|\
    sonuna|结尾|末尾|最后|最後"
);
const CAPITALS: Cues = cues!(
    "in capitals|capital letters|all caps|upper case|uppercase|großbuchstaben|mayúsculas|majuscules|maiuscolo|\
    maiúsculas|заглавными"
);
const LOWER_CASE: Cues = cues!("lower case|lowercase|kleinbuchstaben|minúsculas|minuscules|строчными");
const QUOTES: [(char, char); 6] = [('"', '"'), ('„', '“'), ('“', '”'), ('«', '»'), ('「', '」'), ('‘', '’')];

/// A longer message brings something new.
const MOST_WORDS: usize = 40;
/// With no cue, only so brief a message is taken to be about the last reply.
const BRIEF_WORDS: usize = 12;
const MOST_PHRASE_BYTES: usize = 60;
/// Of a reply that is said again, so much is in the earlier one.
const LEAST_SHARE_KEPT: f64 = 0.7;
/// A shorter reply cannot be said to have been cut down.
const FEWEST_LONG_WORDS: usize = 20;
/// In letters. A name, a number, and the last words of a message are likelier to be its point.
const TELLING_BONUS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Complaint {
    /// Words of the sources that the reply lacked.
    pub fact: Option<String>,
    pub wishes: Vec<Manner>,
    /// The label that the user asked for.
    pub source: Option<String>,
}

/// Whether a brief message calls a reply wrong or too long, in one of the languages that have cues.
pub fn has_complaint_cue(words: &Words) -> bool {
    words.list.len() <= MOST_WORDS
        && (words.has(WRONG) || words.has(TOO_LONG) && words.list.len() <= BRIEF_WORDS)
}

impl Complaint {
    /// `objects` says whether the message is already known to. `next` is the reply that it drew.
    pub fn read(
        sources: &Sources,
        reply: &str,
        message: &str,
        objects: bool,
        next: Option<&str>,
    ) -> Option<Self> {
        if word_count(message) > MOST_WORDS {
            return None;
        }
        let words = Words::of(message);
        let is_brief = word_count(message) <= BRIEF_WORDS && !words.asks();
        let next = next.filter(|_| is_brief);
        let own_label = sources.label_for(reply);
        let mut labels = sources.labelled().into_iter().map(|(label, _)| label);
        let named = labels.find(|label| mentions(&plain(message), &plain(label)));
        // Another passage's label may begin a new request, and so may any in a question.
        let wants_label = match named {
            Some(_) => objects || words.has(CITE) || named == own_label && !message.trim_end().ends_with('?'),
            None => words.has(CITE) && own_label.is_some(),
        };

        let mut wishes = Vec::new();
        wishes.extend(wants_label.then(|| placed(&words, SOURCE).unwrap_or(Manner::NamesSource)));
        wishes.extend(quoted(message).filter(|_| named.is_none()).and_then(|text| placed(&words, text)));
        wishes.extend(words.has(CAPITALS).then_some(Manner::InCapitals));
        wishes.extend(words.has(LOWER_CASE).then_some(Manner::InLowerCase));
        if words.has(TOO_LONG) || next.is_some_and(|next| is_cut_down(reply, next)) {
            wishes.push(shorter_than(reply));
        }
        wishes.retain(|wish| !wish.holds(reply, named.or(own_label).unwrap_or_default()));

        let doubts_content = wishes.is_empty()
            && (objects || next.is_some_and(|next| has_other_numbers(reply, message, next)));
        let fact = if doubts_content { fact(sources, reply, message) } else { None };
        let source = named.filter(|_| wishes.iter().any(Manner::needs_source)).map(Into::into);
        (doubts_content || !wishes.is_empty()).then_some(Self { fact, wishes, source })
    }
}

/// Its first sentence, if that saves a third, and otherwise half of it.
fn shorter_than(reply: &str) -> Manner {
    let (all, first) = (word_count(reply), word_count(first_sentence(reply)));
    Manner::AtMostWords(if 3 * first <= 2 * all { first } else { all / 2 })
}

fn placed(words: &Words, text: &str) -> Option<Manner> {
    match (words.has(AT_START), words.has(AT_END)) {
        (true, false) => Some(Manner::Opens(text.into())),
        (false, true) => Some(Manner::Closes(text.into())),
        _ => None,
    }
}

fn quoted(message: &str) -> Option<&str> {
    let within =
        |(open, close): &(char, char)| Some(message.split_once(*open)?.1.split_once(*close)?.0.trim());
    QUOTES.iter().find_map(within).filter(|text| (1..=MOST_PHRASE_BYTES).contains(&text.len()))
}

fn says_again(reply: &str, next: &str) -> bool {
    let (before, after) = (stems(reply), stems(next));
    after.len() >= 3 && after.intersection(&before).count() as f64 >= LEAST_SHARE_KEPT * after.len() as f64
}

fn is_cut_down(reply: &str, next: &str) -> bool {
    word_count(reply) >= FEWEST_LONG_WORDS
        && 2 * word_count(next) <= word_count(reply)
        && says_again(reply, next)
}

/// Whether the next reply changes a number, though the message asked about nothing else.
fn has_other_numbers(reply: &str, message: &str, next: &str) -> bool {
    let (before, said, after) = (tokens(reply), tokens(message), tokens(next));
    let has_own_number =
        |own: &[Token], other: &[Token]| own.iter().any(|it| it.has_digit() && !other.contains(it));
    let brings_a_topic = said.iter().any(|it| it.is_content() && after.contains(it) && !before.contains(it));
    says_again(reply, next)
        && has_own_number(&before, &after)
        && has_own_number(&after, &before)
        && !brings_a_topic
}

/// The most telling run of the message's words that a source has and the reply lacks, as the source writes it.
fn fact(sources: &Sources, reply: &str, message: &str) -> Option<String> {
    let (said, replied) = (tokens(message), tokens(reply));
    let mut found = Vec::new();
    // A prompt's own words, such as "page", are in complaints too.
    let has_others = sources.texts.iter().any(|(role, _)| *role != Role::System);
    for (_, text) in sources.texts.iter().filter(|(role, _)| !has_others || *role != Role::System) {
        let own = tokens(text);
        for (run, at) in shared_runs(&said, &own) {
            let words = &said[run.clone()];
            let is_named =
                |it: &Token| it.text.starts_with(char::is_uppercase) && !opens_a_sentence(message, it);
            let is_marked = words.iter().any(|it| it.has_digit() || is_named(it));
            let is_last = run.end == said.len();
            let is_telling = is_marked || (is_last || run.len() > 1) && words.iter().any(Token::is_content);
            if is_telling && find_run(&replied, words).is_none() {
                let letters: usize = words.iter().map(|it| it.text.chars().count()).sum();
                let written = with_its_marks(text, own[at].start..own[at + run.len() - 1].end());
                found.push((
                    letters + TELLING_BONUS * (usize::from(is_marked) + usize::from(is_last)),
                    written,
                ));
            }
        }
    }
    // A few plain words in the middle of a message may be in a source by chance.
    let best =
        found.into_iter().rev().max_by_key(|(score, _)| *score).filter(|(score, _)| *score > TELLING_BONUS);
    best.map(|(_, written)| written.into())
}

/// For each word of `said`, the longest run from it that `source` has, and where.
fn shared_runs(said: &[Token], source: &[Token]) -> Vec<(Range<usize>, usize)> {
    let longest = |start: usize| {
        let length = |at: usize| said[start..].iter().zip(&source[at..]).take_while(|(a, b)| a == b).count();
        let at = (0..source.len()).rev().max_by_key(|at| length(*at)).filter(|at| length(*at) > 0)?;
        Some((start..start + length(at), at))
    };
    (0..said.len()).filter_map(longest).collect()
}

fn opens_a_sentence(message: &str, token: &Token) -> bool {
    let before = message[..token.start].trim_end();
    before.is_empty() || before.ends_with(['.', '!', '?'])
}

/// With a sign of currency before it, and a percent sign or the bracket that it needs after it.
fn with_its_marks(text: &str, span: Range<usize>) -> &str {
    let start = text[..span.start].trim_end_matches(['$', '£', '€', '¥']).len();
    let is_open = text[span.clone()].matches('(').count() > text[span.clone()].matches(')').count();
    let after = text[span.end..].trim_start_matches(|mark| mark == '%' || is_open && mark == ')');
    &text[start..text.len() - after.len()]
}
