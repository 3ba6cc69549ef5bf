//! Reads a user's message as a reaction to what the agent just did. The cues are English.

use std::collections::BTreeSet;

#[derive(Debug, PartialEq)]
pub enum Reaction {
    Corrects,
    Repeats,
    Accepts,
    /// Anything else: an answer, a new request, a goodbye with no verdict.
    GoesOn,
}

// Cues are whole words in lower case, with apostrophes dropped, and `|` between them.
const CORRECTIONS: &str = "wrong|incorrect|not what|isnt what|wasnt what|not right|isnt right|not correct|thats not|\
    that is not|that isnt|i said|i asked|i meant|i told you|didnt ask|did not ask|never asked|didnt want|did not want|\
    didnt say|did not say|you didnt|you did not|you havent|you misunderstood|you misread|misunderstanding|try again|\
    not listening|didnt work|did not work|doesnt work|does not work|not working|doesnt help|didnt help|does not help|\
    did not help|not helpful|still not|why did you|why would you|undo";
const REFUSALS: &str = "no|nope|nah|not|wait|stop|huh|ugh";
const ACCEPTANCES: &str = "thanks|thank you|thx|ty|cheers|appreciate|appreciated|grateful|perfect|great|excellent|\
    wonderful|brilliant|awesome|lovely|fantastic|splendid|superb|spot on|exactly|thats it|that is it|thats right|\
    thats all|that is all|that works|that worked|that did it|works now|all set|all good|looks good|sounds good|\
    what i needed|what i wanted|sorted|well done|good job|nice one";
const RESIGNATIONS: &str = "for nothing|anyway|anyways|never mind|nevermind|forget it|give up|giving up|useless|\
    elsewhere|myself|unfortunately|disappointed|disappointing|i guess|whatever|no thanks to";
const FURTHER_REQUESTS: &str = "please|but|also|however|can you|could you|would you|go ahead|one more|i want|i need|\
    id like|i would like|instead";
const FILLER: &str = "a|an|the|i|im|me|my|you|your|it|its|is|are|to|of|for|and|or|on|in|that|this|please|can|could|\
    would|hi|hello|hey|just|again|yes|no|ok|okay";

/// The share of two messages' words that must be common to both for one to repeat the other.
const REPEAT_OVERLAP: f64 = 0.6;

/// `request` is the user's message before this one. A bare "no" that answers a question corrects nothing.
pub fn read(message: &str, request: &str, answers_a_question: bool) -> Reaction {
    let words = Words::of(message);
    let pleased = words.has(ACCEPTANCES);
    if words.has(CORRECTIONS) {
        Reaction::Corrects
    } else if pleased && !words.has(RESIGNATIONS) && !words.has(FURTHER_REQUESTS) && !message.contains('?') {
        Reaction::Accepts
    } else if !answers_a_question && !pleased && words.opens_with(REFUSALS) {
        Reaction::Corrects
    } else if words.repeats(&Words::of(request)) {
        Reaction::Repeats
    } else {
        Reaction::GoesOn
    }
}

/// A message's words, each with a space on both sides.
struct Words(String);

impl Words {
    fn of(text: &str) -> Self {
        let text = text.to_lowercase().replace(['\'', '’'], "");
        let words: Vec<_> =
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        Self(format!(" {} ", words.join(" ")))
    }

    fn has(&self, cues: &str) -> bool {
        cues.split('|').any(|cue| self.0.contains(&format!(" {cue} ")))
    }

    fn opens_with(&self, cues: &str) -> bool {
        cues.split('|').any(|cue| self.0.starts_with(&format!(" {cue} ")))
    }

    fn content(&self) -> BTreeSet<&str> {
        self.0.split_whitespace().filter(|word| !FILLER.split('|').any(|filler| filler == *word)).collect()
    }

    fn repeats(&self, earlier: &Self) -> bool {
        let (now, earlier) = (self.content(), earlier.content());
        // The same request about another thing is a new request.
        let names_something_new =
            now.difference(&earlier).any(|word| word.contains(|c: char| c.is_ascii_digit()));
        let shared = now.intersection(&earlier).count();
        let quotes_it = shared == earlier.len() && shared >= 3;
        let overlaps = shared >= 2 && shared as f64 >= REPEAT_OVERLAP * now.union(&earlier).count() as f64;
        (quotes_it || overlaps) && !names_something_new
    }
}

#[cfg(test)]
mod tests {
    use super::{Reaction::*, read};

    #[test]
    fn reactions_are_told_apart() {
        for (message, expected) in [
            ("THAT’S NOT the room", Corrects),
            ("Nope. The other one.", Corrects),
            ("Thanks, but you dimmed the wrong room", Corrects),
            ("Hello?? dim the lights in room 12", Repeats),
            ("Dim the lights in room 14", GoesOn),
            ("Splendid, many thanks.", Accepts),
            ("No more for tonight, thank you", Accepts),
            ("Thanks! Could you lock up too", GoesOn),
            ("Oh well, thanks anyway", GoesOn),
            ("Nobody is in there", GoesOn),
            ("", GoesOn),
        ] {
            assert_eq!(read(message, "Dim the lights in room 12", false), expected, "{message}");
        }
    }

    #[test]
    fn no_is_an_answer_when_a_question_was_asked() {
        assert_eq!(read("No, only upstairs", "Dim the lights", true), GoesOn);
    }

    #[test]
    fn a_repeat_needs_no_english() {
        assert_eq!(read("Bitte Licht im Flur dimmen!", "Licht im Flur dimmen", false), Repeats);
    }
}
