//! What a user's brief message says against a reply in words.
//!
//! What it quotes from the sources, and how the next reply differs, read alike in any language. The cues only
//! say that it objects, and to what.

use super::fact::quoted_fact;
use super::manner::Manner;
use super::sources::Sources;
use super::tokens::{Token, stems, tokens, word_count};
use super::wish::{Wishes, is_too_long, shorter_than};
use crate::words::{Cues, Words, cues};

const WRONG: Cues = cues!(
    "made that up|made it up|made this up|making things up|not true|untrue|thats false|that is false|hallucinated|\
    hallucinating|doesnt answer|does not answer|didnt answer|did not answer|not my question|makes no sense|outdated|\
    out of date|doesnt say that|does not say that|inaccurate|nonsense|off topic|too vague|\
    falsch|stimmt nicht|nicht richtig|nicht korrekt|erfunden|steht nicht|steht da nicht|steht so nicht|nicht was|nicht das|nicht gemeint|\
    incorrecto|incorrecta|no es correcto|no es cierto|no es así|no es eso|no es lo que|está mal|equivocado|equivocas|falso|inventado|\
    cest faux|pas correct|pas ça|pas vrai|pas ce que|inventé|sbagliato|non è corretto|non è vero|errado|incorreto|não é isso|\
    klopt niet|onjuist|nieprawda|to błąd|yanlış|greșit|λάθος|không đúng|sai rồi|неверно|неправильно|не так|неправда|خطأ|غير صحيح|गलत|\
    不对|错了|不對|錯了|違う|間違|틀렸어요|틀렸습니다"
);
/// With one of these, a wish does not say that the rest was right.
const DOUBTS: Cues = cues!("wrong|incorrect|not right|not correct|isnt right");
/// A message with one of these tells of the user's own affairs.
const OWN: Cues = cues!("my|our|mein|meine|mi|mis|mon|ma|мой|моя|我的");

/// A longer message brings something new.
const MOST_WORDS: usize = 40;
const MOST_BYTES: usize = 600;
/// With no cue, only so brief a message is taken to be about the last reply.
const BRIEF_WORDS: usize = 12;
/// Of a reply that is said again, so much is in the earlier one.
const LEAST_SHARE_KEPT: f64 = 0.7;
/// A shorter reply cannot be said to have been cut down.
const FEWEST_LONG_WORDS: usize = 20;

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
    let is_about_the_reply = !words.has(OWN) || words.has(cues!("my question"));
    words.list.len() <= MOST_WORDS
        && is_about_the_reply
        && (words.has(WRONG) || is_too_long(words) && words.list.len() <= BRIEF_WORDS)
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
        if message.len() > MOST_BYTES || word_count(message) > MOST_WORDS {
            return None;
        }
        let words = Words::of(message);
        let Wishes { mut manners, label } = Wishes::read(sources, reply, &words, objects);
        if objects && (words.has(WRONG) || words.has(DOUBTS)) {
            manners.clear();
        }
        if !manners.is_empty() {
            let source = label.filter(|_| manners.iter().any(Manner::needs_source)).map(Into::into);
            return Some(Self { fact: None, wishes: manners, source });
        }
        let next = next.filter(|_| word_count(message) <= BRIEF_WORDS && !words.asks());
        if objects || next.is_some_and(|next| has_other_numbers(reply, message, next)) {
            let unlabelled = label.map_or(message.into(), |label| message.replace(label, ""));
            return Some(Self { fact: quoted_fact(sources, reply, &unlabelled), ..Self::default() });
        }
        next.filter(|next| is_cut_down(reply, next))
            .map(|_| Self { wishes: vec![shorter_than(reply)], ..Self::default() })
    }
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
