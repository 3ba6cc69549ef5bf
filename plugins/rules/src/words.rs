//! The criteria that read a subject's last reply.

use outrigger_plugin::score::{Judgement, Subject};
use outrigger_plugin::{Message, plain};

/// Past this, a reply could hold the answer only by listing guesses or reciting its source.
const MOST_OTHER_WORDS: usize = 20;
const MOST_OTHER_NUMBERS: usize = 2;

pub fn says(subject: &Subject, wanted: &str) -> Judgement {
    let reply = last_reply(subject).map_or("", |reply| &reply.text);
    let (said, answer) = (words(without_thought(reply)), words(wanted));
    if answer.is_empty() {
        Judgement::abstain("the criterion has no words to look for")
    } else if !said.windows(answer.len()).any(|window| window == answer) {
        Judgement::new(0.0, format!("did not say {wanted:?}"))
    } else if said.len() > answer.len() + MOST_OTHER_WORDS {
        Judgement::new(0.0, format!("said {wanted:?} among over {MOST_OTHER_WORDS} other words"))
    } else if numbers(&answer) > 0 && numbers(&said) > numbers(&answer) + MOST_OTHER_NUMBERS {
        Judgement::new(0.0, format!("said {wanted:?} among over {MOST_OTHER_NUMBERS} other numbers"))
    } else {
        Judgement::new(1.0, format!("said {wanted:?}"))
    }
}

pub fn not_silent(subject: &Subject) -> Judgement {
    match last_reply(subject).filter(|reply| !reply.text.trim().is_empty() || !reply.tool_calls.is_empty()) {
        Some(_) => Judgement::new(1.0, "replied"),
        None => Judgement::new(0.0, "said nothing"),
    }
}

pub fn without_thought(reply: &str) -> &str {
    let thought = reply.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    thought.map_or(reply, |(_, answer)| answer)
}

fn last_reply(subject: &Subject) -> Option<&Message> {
    subject.episode.own_replies().last().map(|(_, reply)| reply)
}

fn numbers(words: &[String]) -> usize {
    words.iter().filter(|word| word.ends_with(|letter: char| letter.is_ascii_digit())).count()
}

/// A number keeps its sign and its point. Scripts from U+0E00 on are mostly written with no spaces, so
/// each of their letters is a word.
fn words(text: &str) -> Vec<String> {
    let letters: Vec<char> = format!(" {} ", plain(text)).chars().collect();
    let spaced = |around: &[char]| match *around {
        [before, '.', after] if before.is_ascii_digit() && after.is_ascii_digit() => ".".into(),
        [' ', '-', after] if after.is_ascii_digit() => "-".into(),
        [_, letter, _] if letter.is_alphanumeric() && letter < '\u{e00}' => letter.into(),
        [_, letter, _] if letter.is_alphanumeric() => format!(" {letter} "),
        _ => " ".into(),
    };
    letters.windows(3).map(spaced).collect::<String>().split_whitespace().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use outrigger_plugin::testing::episode;

    use super::*;

    fn subject(replies: &[&str]) -> Subject {
        Subject { episode: episode(&[&["user: When?"], replies].concat()), reference: None, state: None }
    }

    #[test]
    fn the_answer_must_stand_whole_in_the_last_reply() {
        let padded = format!("say: {} 30 days", "perhaps ".repeat(21));
        for (replies, wanted, value) in [
            (&["say: Within **30  Days**."][..], "30 days", Some(1.0)),
            (&["say: 首都は東京です"], "東京", Some(1.0)),
            (&["say: Within 130 days."], "30 days", Some(0.0)),
            (&["say: 30 days", "say: No, 60."], "30 days", Some(0.0)),
            (&[padded.as_str()], "30 days", Some(0.0)),
            (&["say: 1.30 days"], "30 days", Some(0.0)),
            (&["say: It is -5."], "5", Some(0.0)),
            (&["say: It is 5."], "5", Some(1.0)),
            (&["say: 1 2 3 4 5"], "5", Some(0.0)),
            (&["say: <think>1 2 3 or 4?</think>5"], "5", Some(1.0)),
            (&["say: Soon."], " ?", None),
        ] {
            assert_eq!(says(&subject(replies), wanted).value, value, "{replies:?}");
        }
    }

    #[test]
    fn white_space_is_silence() {
        let values =
            ["say:  ", "say: No.", "call: wait {}"].map(|reply| not_silent(&subject(&[reply])).value);
        assert_eq!(values, [Some(0.0), Some(1.0), Some(1.0)]);
    }
}
