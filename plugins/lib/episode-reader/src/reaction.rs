//! Reads a user's message as a reaction to what the agent just did. Only the plainest cues are in other
//! languages than English.

use crate::declining::declines;
use crate::prose::has_complaint_cue;
use crate::words::{Cues, Word, Words, cues};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reaction {
    Corrects,
    Repeats,
    /// Says that it is putting the request another way.
    Rephrases,
    /// Shares many of the request's words, and does not say why.
    Rewords,
    GivesUp,
    /// Unprompted, and not to appeal against a reasoned no.
    DemandsPerson,
    /// Takes up an offer of a person, appeals to one, or wants one only if something cannot be done.
    AgreesToPerson,
    /// Says that the trouble goes on.
    Persists,
    Grumbles,
    Thanks,
    /// Says that it worked.
    Confirms,
    /// Anything else: an answer, a new request, a goodbye with no verdict.
    GoesOn,
}

impl Reaction {
    /// Whether it says that the last reply did not do what was asked.
    pub fn objects(self) -> bool {
        matches!(self, Self::Corrects | Self::Repeats | Self::Rephrases)
    }
}

const CORRECTIONS: Cues = cues!(
    "not what|isnt what|wasnt what|i told you|didnt ask|did not ask|never asked|didnt say|did not say|never said|\
    you misunderstood|youve misunderstood|nothing to do with my|you misread|not listening|why did you|why would you|you got it wrong|thats wrong|that is wrong|\
    thats incorrect|that is incorrect|you made a mistake"
);
/// These correct the agent only in a brief message or at a message's start. Elsewhere they tell a story.
const LOOSE_CORRECTIONS: Cues = cues!(
    "wrong|incorrect|not quite|mixed me up|not right|isnt right|not correct|thats not|that is not|that isnt|i said|i asked|i meant|\
    didnt want|did not want|you didnt|you did not|you havent|you forgot|misunderstanding|undo|revert|doesnt help|\
    didnt help|does not help|did not help|not helpful"
);
const INNOCENT_BEFORE: Cues = cues!("something|anything|nothing|whats|is|am|be|went|going|as|like|if");
const INNOCENT: Cues = cues!("not a problem|not an issue|not necessary|not needed");
const FAILURES: Cues =
    cues!("didnt work|did not work|doesnt work|does not work|not working|still not|try again");
const PERSISTENCE: Cues =
    cues!("same error|same problem|same issue|no luck|no change|nothing changed|nothing happened");
/// These tell of trouble when they come soon after "still".
const TROUBLE: Cues = cues!(
    "no|not|cant|cannot|wont|doesnt|dont|isnt|unable|fails|failed|failing|broken|error|errors|crashes|same|stuck|slow"
);
const INTERJECTIONS: Cues = cues!("um|uh|er|hmm|oh|well|sorry");
const REPHRASINGS: Cues =
    cues!("rephrase|in other words|what i mean is|put it another way|put it differently");
const REFUSALS: Cues =
    cues!("no|nope|nah|not|wait|stop|huh|ugh|nein|nö|nee|não|hayır|όχι|нет|不是|いえ|아니요");
const ASSENTS: Cues = cues!("yes|yeah|sure|ok|okay");
const GO_AHEADS: Cues = cues!("yes|go ahead|proceed|i confirm|confirmed|please do|do it");
const RESERVATIONS: Cues = cues!("no|not|dont|wait|but|before|if|unless|instead|actually");
const QUITTING: Cues = cues!(
    "i give up|im giving up|i am giving up|forget it|for nothing|waste of time|waste of my time|this is useless|\
    youre useless|you are useless|do it myself|go elsewhere|business elsewhere"
);
const ANNOYANCE: Cues =
    cues!("frustrated|frustrating|annoyed|annoying|ridiculous|unacceptable|terrible|useless");
const PEOPLE: Cues = cues!(
    "a human|real person|actual person|live person|a person|live agent|real agent|supervisor|manager|someone else|\
    representative|an operator"
);
const REACHING: Cues =
    cues!("speak|talk|talking|connect|put me|get me|give me|pass me|transfer me|escalate|i want a");
const CONFIRMATIONS: Cues = cues!(
    "that works|that worked|it worked|it works|that did it|works now|working now|now working|working again|\
    now able|fixed it|is fixed|is resolved|what i needed|what i wanted"
);
const THANKS: Cues = cues!(
    "thanks|thank you|thx|ty|cheers|appreciate|appreciated|grateful|perfect|great|excellent|wonderful|brilliant|\
    awesome|lovely|fantastic|splendid|superb|spot on|exactly|thats it|that is it|thats right|thats all|that is all|\
    all set|all good|looks good|sounds good|sorted|well done|good job|nice one|\
    danke|vielen dank|perfekt|prima|gracias|perfecto|genial|merci|parfait|grazie|perfetto|obrigado|obrigada|bedankt|\
    dziękuję|teşekkürler|mulțumesc|ευχαριστώ|cảm ơn|спасибо|отлично|شكرا|谢谢|謝謝|がと|감사합니다"
);
const RESIGNATIONS: Cues = cues!(
    "for nothing|anyway|anyways|never mind|nevermind|forget it|give up|giving up|useless|elsewhere|myself|\
    unfortunately|disappointed|disappointing|i guess|whatever|no thanks to"
);
const FURTHER_REQUESTS: Cues = cues!(
    "please|but|also|however|can you|could you|would you|go ahead|one more|i want|i need|id like|i would like|instead|\
    aber|bitte|pero|por favor|mais|però|mas|maar|но|但是|でも"
);
/// To say these again is to want more of the same.
const GOING_ON: Cues = cues!("continue|go on|keep going|carry on|another|next|more");
pub const FILLER: Cues = cues!(
    "a|an|the|i|im|me|my|you|your|it|its|is|are|to|of|for|and|or|on|in|that|this|please|can|could|would|hi|hello|hey|\
    just|again|yes|no|ok|okay"
);

/// The share of two messages' words that must be common to both for one to repeat the other.
const REPEAT_OVERLAP: f64 = 0.6;
const REWORDING_OVERLAP: f64 = 0.35;
/// A message of this many words is brief, and so many make a longer one's start.
const BRIEF_WORDS: usize = 8;
/// Past this many words, a message is likely to be pasted material.
const OWN_WORDS: usize = 40;

pub struct Context<'a> {
    /// The user's message before this one.
    pub request: &'a Words<'a>,
    /// The agent's last words.
    pub reply: &'a Words<'a>,
    /// Whether the agent did more than talk and look things up.
    pub has_acted: bool,
    pub is_short_chat: bool,
}

pub fn read(words: &Words, context: &Context) -> Reaction {
    let confirms = words.has(CONFIRMATIONS);
    let is_pleased = confirms || words.has(THANKS);
    // A bare "no" that answers a question corrects nothing.
    let is_unasked = !context.reply.asks() && (context.is_short_chat || context.has_acted);
    let persists = words.has(PERSISTENCE) || words.has(FAILURES) || is_still_wrong(words);
    let restated = if context.is_short_chat || !persists { restatement(words, context) } else { None };
    let is_puzzled = words.list.is_empty() && words.asks();
    if corrects(words, context) || is_puzzled {
        Reaction::Corrects
    } else if is_pleased && !persists && is_content(words) && !wants_person(words) {
        if confirms { Reaction::Confirms } else { Reaction::Thanks }
    } else if is_unasked && !is_pleased && opens_with_no(words) {
        Reaction::Corrects
    } else if restated == Some(Reaction::Repeats) {
        Reaction::Repeats
    } else if words.has(QUITTING) || (words.list.len() <= 3 && words.has(cues!("never mind|nevermind"))) {
        Reaction::GivesUp
    } else if wants_person(words) {
        let is_prompted =
            context.reply.has(PEOPLE) || declines(context.reply) || words.has_at(0, cues!("if"));
        if is_prompted { Reaction::AgreesToPerson } else { Reaction::DemandsPerson }
    } else if words.has(REPHRASINGS) {
        Reaction::Rephrases
    } else if persists {
        Reaction::Persists
    } else if words.has(ANNOYANCE) {
        Reaction::Grumbles
    } else {
        restated.unwrap_or(Reaction::GoesOn)
    }
}

/// Whether a message opens by telling the agent to go ahead, with no question or condition in that sentence.
pub fn assents(text: &str) -> bool {
    let words = Words::of(text);
    let first = words.matches(GO_AHEADS).map(|cue| cue.start).min().filter(|at| *at < OWN_WORDS);
    let sentence = first.map(|at| Words::of(words.sentence(at)));
    sentence.is_some_and(|it| !it.has(RESERVATIONS) && !it.asks()) && !opens_with_no(&words)
}

fn corrects(words: &Words, context: &Context) -> bool {
    let is_aimed = |at: usize| {
        let is_innocent = words.has_at(at + 1, INNOCENT) || at > 0 && words.list[at - 1].is(INNOCENT_BEFORE);
        if context.is_short_chat { at < OWN_WORDS } else { at < BRIEF_WORDS && !is_innocent }
    };
    // When the user carries out the agent's advice step by step, "no luck" is a report.
    let is_own_failure = context.is_short_chat
        || (context.has_acted || words.list.len() <= BRIEF_WORDS) && !words.has_at(0, ASSENTS);
    words.has(CORRECTIONS)
        || is_own_failure && has_complaint_cue(words)
        || words.list.len() <= BRIEF_WORDS
            && words.has_at(words.list.len().saturating_sub(2), cues!("not that"))
        || words.matches(LOOSE_CORRECTIONS).any(|cue| is_aimed(cue.start))
        || is_own_failure && words.matches(FAILURES).any(|cue| is_aimed(cue.start))
}

fn is_still_wrong(words: &Words) -> bool {
    words.matches(cues!("still")).any(|cue| words.list[cue.end..].iter().take(5).any(|word| word.is(TROUBLE)))
}

fn opens_with_no(words: &Words) -> bool {
    let start = usize::from(words.has_at(0, INTERJECTIONS));
    words.has_at(start, REFUSALS) && !words.has_at(start, cues!("no problem|no worries|not sure|not yet"))
}

fn is_content(words: &Words) -> bool {
    !words.has(RESIGNATIONS) && !words.has(FURTHER_REQUESTS) && !words.asks()
}

fn wants_person(words: &Words) -> bool {
    let is_near = |person: usize| words.matches(REACHING).any(|verb| verb.start.abs_diff(person) <= 5);
    let is_their_own = |person: usize| person > 0 && words.list[person - 1].is(cues!("my|our"));
    words
        .matches(PEOPLE)
        .take(4)
        .filter(|person| !is_their_own(person.start))
        .any(|person| words.list.len() <= 4 || is_near(person.start))
}

/// Whether the message asks for the last one's wish again, in the same words or in others.
fn restatement(words: &Words, context: &Context) -> Option<Reaction> {
    // In a long talk, users restate their wish when asked to confirm it, and paste reports that look alike.
    if !context.is_short_chat && (words.has_at(0, ASSENTS) || words.text.lines().count() > 3) {
        return None;
    }
    if words.list.len() <= BRIEF_WORDS && words.has(GOING_ON) {
        return None;
    }
    let now = content(words);
    let earlier = content(context.request);
    let is_old = |word: &&&Word| earlier.binary_search_by_key(&word.hash, |it| it.hash).is_ok();
    let shared = now.iter().filter(is_old).count();
    let quotes_it = shared == earlier.len() && shared >= 3;
    let overlap = shared as f64 / (now.len() + earlier.len() - shared) as f64;
    // The same request about another thing is a new request.
    if now.iter().any(|word| !is_old(&word) && word.text.contains(char::is_numeric)) {
        None
    } else if quotes_it || shared >= 2 && overlap >= REPEAT_OVERLAP {
        Some(Reaction::Repeats)
    } else {
        (shared >= 3 && overlap >= REWORDING_OVERLAP && !context.reply.asks()).then_some(Reaction::Rewords)
    }
}

/// The distinct words that carry meaning, sorted by hash.
fn content<'a>(words: &'a Words) -> Vec<&'a Word<'a>> {
    let mut content: Vec<_> =
        words.list.iter().filter(|word| word.text.len() > 6 || !word.is(FILLER)).collect();
    content.sort_unstable_by_key(|word| word.hash);
    content.dedup_by_key(|word| word.hash);
    content
}
