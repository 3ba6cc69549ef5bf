//! Tells what an English reply asks of the user, from its words alone.

use outrigger_plugin::Fact;

use crate::moves::Move;
use crate::speech;

/// Of a longer reply, only the end is read.
const MOST_BYTES: usize = 8 << 10;

const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];
/// Each list has phrases of whole words, with `|` between them.
const REQUESTS: &str = "please provide|please share|please give|please send|please enter|please specify|\
    please tell|kindly provide|you provide|you share|you give|you specify|tell me|let me know|need your|\
    need the|need some|need to know|need to gather|you can provide|may i have|can i have|can i get";
const OPEN: &str = "what|which|who|whose|when|where|why|how";
const TO_CONFIRM: &str = "please confirm|to confirm|reply yes|say yes|your confirmation";
const WISHES: &str = "you like|would like|d like|you want|you wish|you need|you prefer";
const PROPOSALS: &str = "shall i|should i|may i|you like|would like|d like|you want|you wish|you sure|\
    you agree|proceed|go ahead|correct|right|ok|okay|yes";
const FAREWELLS: &str = "anything else|something else|other questions|further questions|more questions|\
    any questions|you need further|you need any|you need more";
const OFFERS: &str = "can i help|may i help|can i assist|may i assist|can i do|the problem";
/// What follows one of these is the agent's reason for asking, and no part of the request.
const PURPOSES: [&str; 4] = [" so i ", " so we ", " so that ", " in order to "];
/// These end the name of an id, and stand for each other.
const ID_WORDS: [&str; 5] = ["id", "number", "code", "reference", "identifier"];

/// None if the user is asked only what they cannot answer.
pub fn choose<'a>(facts: &'a [Fact], reply: &str) -> Option<Move<'a>> {
    let (mut chosen, mut is_stumped) = (Move::default(), false);
    for ask in asks(&reply[reply.ceil_char_boundary(reply.len().saturating_sub(MOST_BYTES))..]) {
        let words: Vec<_> = ask.lines().map(|line| Words::of(line).without_purpose().0).collect();
        let words = Words(words.concat());
        let is_closed = !words.has(OPEN);
        let is_proposal =
            is_closed && words.has(PROPOSALS) && (!words.has(REQUESTS) || words.has("if|whether"));
        let is_quoted = |fact: &&Fact| speech::places(&ask, &fact.value).next().is_some();
        let (quoted, mut wanted): (Vec<_>, Vec<_>) =
            facts.iter().filter(|fact| words.name(fact)).partition(is_quoted);
        if words.has(FAREWELLS) && !words.has("proceed|confirm") {
            continue;
        } else if (!is_proposal || words.has("please provide|you provide|can provide")) && !wanted.is_empty()
        {
            wanted.retain(|fact| !chosen.facts.contains(fact));
            chosen.facts.extend(wanted);
        } else if words.has("what|how") && (words.has(WISHES) || words.has(OFFERS)) {
            chosen.restates_goal = true;
        } else if is_proposal || is_closed && (words.has("confirm|confirmation") || !quoted.is_empty()) {
            chosen.agrees = Some(true);
        } else {
            is_stumped = true;
        }
    }
    (!is_stumped || !chosen.facts.is_empty() || chosen.restates_goal || chosen.agrees.is_some())
        .then_some(chosen)
}

/// The sentences that ask for something. One that ends in a colon takes in the list below it.
fn asks(reply: &str) -> Vec<String> {
    let (mut asks, mut is_listing) = (Vec::<String>::new(), false);
    for line in reply.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if is_listing && line.starts_with(|letter: char| letter.is_ascii_digit() || "-*•".contains(letter))
        {
            asks.last_mut().into_iter().for_each(|ask| ask.extend(["\n", line]));
            continue;
        }
        for sentence in
            line.split_inclusive(QUESTION_MARKS).flat_map(|it| it.split(". ")).flat_map(|it| it.split("! "))
        {
            let words = Words::of(sentence);
            let is_ask = sentence.ends_with(QUESTION_MARKS) || words.has(REQUESTS) || words.has(TO_CONFIRM);
            is_listing = is_ask && sentence.trim_end_matches('*').ends_with(':');
            asks.extend(is_ask.then(|| sentence.into()));
        }
    }
    asks
}

/// In lower case, with a space on each side of each.
struct Words(String);

impl Words {
    fn of(text: &str) -> Self {
        Self(format!(" {} ", speech::name(text).join(" ")))
    }

    fn has(&self, phrases: &str) -> bool {
        phrases.split('|').any(|phrase| self.0.contains(&format!(" {phrase} ")))
    }

    fn without_purpose(mut self) -> Self {
        let start = PURPOSES.iter().filter_map(|purpose| self.0.find(purpose)).min();
        self.0.truncate(start.map_or(usize::MAX, |start| start + 1));
        self
    }

    /// "Which seat?", "your seat number" and "the ID of the seat" all name `seat_id`.
    fn name(&self, fact: &Fact) -> bool {
        let forms = |word: &str| {
            [word.trim_end_matches('s').to_owned(), format!("{}s", word.trim_end_matches('s')), word.into()]
        };
        let has = |word: &String| self.has(&forms(word).join("|"));
        match &speech::name(&fact.name)[..] {
            [] => false,
            [kind @ .., thing, last] if ID_WORDS.contains(&last.trim_end_matches('s')) => {
                let is_id_named = |id| {
                    self.has(&format!("{thing} {id}|{thing} {id}s|{id} of the {thing}|{id} of your {thing}"))
                };
                kind.iter().all(has)
                    && (ID_WORDS.into_iter().any(is_id_named)
                        || self.has(&format!("which {thing}|what {thing}")))
            }
            words => words.iter().all(has),
        }
    }
}
