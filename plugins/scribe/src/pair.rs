//! A question with its answer, and what rules one out before a second model is paid to read it.

use serde_json::Value;

use crate::words::Words;

const QUESTION_BYTES: usize = 300;
const LEAST_QUESTION_WORDS: usize = 4;
const MOST_ANSWER_WORDS: usize = 8;
/// A checker that recites the passage has confirmed nothing.
const MOST_OTHER_WORDS: usize = 6;
/// Whoever is asked has no passage to look at.
const POINTERS: &str = "passage|the text|this text|the document|this document|this page|this section|\
    the excerpt|the table|this table|mentioned|described above|shown above|the given|the provided|the following";
/// Almost any reply says these.
const COMMON_WORDS: &str = "yes no not true false none a an the it is are of to in and or that this";

pub struct Pair {
    pub question: String,
    pub answer: String,
}

impl Pair {
    pub fn read(written: &Value) -> Option<Self> {
        let line = |key| Some(written[key].as_str()?.split_whitespace().collect::<Vec<_>>().join(" "));
        Some(Self { question: line("question")?, answer: line("short_answer")?.trim_end_matches('.').into() })
    }

    /// Why it can make no task, if it cannot.
    pub fn flaw(&self, passage: &str) -> Option<&'static str> {
        let (question, answer) = (Words::of(&self.question), Words::of(&self.answer));
        let is_question = self.question.ends_with(['?', '？', '؟'])
            && self.question.len() <= QUESTION_BYTES
            && question.count() >= LEAST_QUESTION_WORDS;
        let flaws = [
            (!is_question, "no question"),
            (question.hold_any(POINTERS), "not self-contained"),
            (answer.count() > MOST_ANSWER_WORDS, "answer too long"),
            (answer.are_among(&Words::of(COMMON_WORDS)), "answer too common"),
            (!Words::of(passage).hold(&answer), "answer not in the passage"),
            (answer.are_among(&question), "answer in the question"),
            (self.is_masked(passage), "answer masked"),
        ];
        flaws.into_iter().find_map(|(holds, flaw)| holds.then_some(flaw))
    }

    pub fn is_confirmed_by(&self, reply: &str) -> bool {
        let (reply, answer) = (Words::of(reply), Words::of(&self.answer));
        reply.hold(&answer) && reply.count() <= answer.count() + MOST_OTHER_WORDS
    }

    pub fn asks_as(&self, other: &Self) -> bool {
        Words::of(&self.question) == Words::of(&other.question)
    }

    /// Whether the answer has what the host put in the place of a secret, or of personal data.
    fn is_masked(&self, passage: &str) -> bool {
        let bracketed = passage.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
        let is_pseudonym =
            |text: &str| text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_lowercase());
        let mut masks = bracketed.filter_map(|inner| match inner.split_once(':') {
            Some((_, pseudonym)) => is_pseudonym(pseudonym).then_some(pseudonym),
            None => (inner == "secret").then_some(inner),
        });
        masks.any(|mask| self.answer.contains(mask))
    }
}
