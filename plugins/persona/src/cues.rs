//! Tells what an English reply asks of the user, from its words alone.

use outrigger_plugin::Fact;

use crate::{Move, speech};

/// Of a longer reply, only the end is read.
const MOST_BYTES: usize = 8 << 10;

const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];
/// Each list has phrases of whole words, with `|` between them.
const REQUESTS: &str = "please provide|please share|please give|please send|please enter|please specify|\
    please tell|kindly provide|you provide|you share|you give|you specify|tell me|let me know|need your|need the|need to know|may i have|can i have|can i get";
const OPEN: &str = "what|which|who|whose|when|where|why|how";
const TO_CONFIRM: &str = "please confirm|to confirm|reply yes|say yes|your confirmation";
const PROPOSALS: &str = "shall i|should i|may i|you like|would like|d like|you want|you wish|you sure|you agree|proceed|go ahead|\
    correct|right|ok|okay|yes";
const FAREWELLS: &str = "anything else|something else|any other|any further|further assistance|further help|more help|any questions";
const FOR_THE_GOAL: &str = "how can i help|how may i help|how can i assist|how may i assist|what can i do|what can i help|\
    what would you like|what do you want|what do you need|what you need|what you want|what you would like|what you d like|\
    what is the problem|what seems to be";
/// These end the name of an id, and stand for each other.
const ID_WORDS: &str = "id|number|code|reference|identifier";

/// None if the user is asked only what they cannot answer.
pub fn choose<'a>(facts: &'a [Fact], reply: &str) -> Option<Move<'a>> {
    let (mut chosen, mut is_stumped) = (Move::default(), false);
    for ask in asks(&reply[reply.ceil_char_boundary(reply.len().saturating_sub(MOST_BYTES))..]) {
        let words = Words::of(&ask);
        let is_proposal =
            words.has(PROPOSALS) && !words.has(OPEN) && (!words.has(REQUESTS) || words.has("if|whether"));
        let (quoted, wanted): (Vec<_>, Vec<_>) = facts
            .iter()
            .filter(|fact| words.name(fact))
            .partition(|fact| speech::places(&ask, &fact.value).next().is_some());
        if words.has(FAREWELLS) {
            continue;
        } else if !is_proposal && !wanted.is_empty() {
            let new: Vec<_> = wanted.into_iter().filter(|fact| !chosen.facts.contains(fact)).collect();
            chosen.facts.extend(new);
        } else if words.has(FOR_THE_GOAL) {
            chosen.restates_goal = true;
        } else if is_proposal || !words.has(OPEN) && (words.has("confirm|confirmation") || !quoted.is_empty())
        {
            chosen.agrees = Some(true);
        } else {
            is_stumped = true;
        }
    }
    (!is_stumped || !chosen.facts.is_empty() || chosen.restates_goal).then_some(chosen)
}

/// The sentences that ask for something. One that ends in a colon takes in the list below it.
fn asks(reply: &str) -> Vec<String> {
    let (mut asks, mut is_listing) = (Vec::<String>::new(), false);
    for line in reply.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if is_listing && line.starts_with(|letter: char| letter.is_ascii_digit() || "-*•".contains(letter))
        {
            asks.last_mut().into_iter().for_each(|ask| ask.extend([" ", line]));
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

    /// "Which seat?" and "your seat number" both name `seat_id`.
    fn name(&self, fact: &Fact) -> bool {
        let has = |word: &str| self.has(&format!("{word}|{word}s|{}", word.trim_end_matches('s')));
        let is_id = |word: &str| ID_WORDS.split('|').any(|it| it == word.trim_end_matches('s'));
        match &speech::name(&fact.name)[..] {
            [] => false,
            [thing @ .., noun, last] if is_id(last) => {
                let is_named = ID_WORDS.split('|').any(has) || self.has(&format!("which {noun}|what {noun}"));
                is_named && has(noun) && thing.iter().all(|word| has(word))
            }
            words => words.iter().all(|word| has(word)),
        }
    }
}
