//! Turns the user's reactions into blame and credit.

use episode_reader::prose::Complaint;
use episode_reader::{Reaction, Request, Round, Story, Words, assents};
use outrigger_plugin::{Basis, Finding, Role};

use crate::kind::{
    ACCEPTED, ASKED_FOR_PERSON, CORRECTED, DISPLEASED, GAVE_UP, REPEATED, REPHRASED, SETTLES, THANKED,
    UNRESOLVED,
};

/// Trouble reported in this many of the user's last messages was left standing.
const CLOSING_MESSAGES: usize = 2;

/// A reaction that is among the `corrections` has its finding already, on the very call that it put right.
pub fn objections(story: &Story, corrections: &[Finding]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut is_settled = false;
    let rounds = story.rounds.iter().enumerate().rev();
    let reactions = rounds.filter_map(|(at, round)| Some((at, round, round.reaction.as_ref()?)));
    for (from_end, (at, round, (words, reaction))) in reactions.enumerate() {
        let kind = match reaction {
            _ if corrections.iter().any(|it| round.spans(it.turn)) => continue,
            Reaction::Corrects => CORRECTED,
            Reaction::Repeats => REPEATED,
            Reaction::Rephrases => REPHRASED,
            Reaction::Rewords => REPHRASED.scaled(0.3),
            Reaction::GivesUp => GAVE_UP,
            Reaction::DemandsPerson => ASKED_FOR_PERSON,
            Reaction::AgreesToPerson => ASKED_FOR_PERSON.scaled(0.1),
            Reaction::Persists if from_end < CLOSING_MESSAGES && !is_settled => UNRESOLVED,
            Reaction::Persists | Reaction::Grumbles => DISPLEASED,
            Reaction::Thanks | Reaction::Confirms => {
                is_settled = true;
                continue;
            }
            Reaction::GoesOn if had_to_prompt(story, at, words) => REPEATED,
            Reaction::GoesOn => continue,
        };
        findings.push(match round.complaint.as_ref().and_then(Complaint::advice) {
            Some(advice) => Finding { advice: Some(advice), ..kind.at(round.last().turn, words) },
            None => kind.at(blamed(story, round), words),
        });
    }
    findings
}

/// Whether the agent only talked, and made a look-up once the user had named the tool, though they told it
/// nothing that it needed. A change is left out, since the agent may have been right to wait for a word.
fn had_to_prompt(story: &Story, round: usize, words: &str) -> bool {
    let next = story.rounds.get(round + 1).and_then(|next| story.steps_of(next).first());
    let Some(step) = next.filter(|_| story.steps_of(&story.rounds[round]).is_empty()) else { return false };
    let said = Words::of(words);
    let is_named = step.name.list.iter().all(|part| said.list.iter().any(|word| word.hash == part.hash));
    is_named && step.only_looks && !assents(words) && {
        let told = Request::of_texts([(Role::User, said.text)]);
        let values = step.values();
        !values.is_empty() && !values.iter().any(|(_, value)| told.implies(value))
    }
}

/// The round's first action, and a look-up only if it did nothing else. In longer work, look-ups are
/// routine, so it is the first change or else the answer.
fn blamed(story: &Story, round: &Round) -> u32 {
    let mut steps = story.steps_of(round).iter().filter(|step| story.is_reply(step.turn));
    if story.is_short() {
        steps.min_by_key(|step| step.only_looks).map_or(round.replies[0].turn, |step| step.turn)
    } else {
        steps.find(|step| step.is_change).map_or(round.last().turn, |step| step.turn)
    }
}

/// Credits the agent's last action, if the user's last words accept it and nothing spoke against it.
pub fn acceptance(story: &Story, failures: &[Finding]) -> Option<Finding> {
    let seen = &story.rounds[..=story.rounds.iter().rposition(|round| round.reaction.is_some())?];
    let answered = seen.last()?;
    let (last_words, reaction) = answered.reaction.as_ref()?;
    let last_reply = answered.last().turn;
    match reaction {
        Reaction::Confirms => {}
        Reaction::Thanks if story.is_short() || !story.steps_of(answered).is_empty() => {}
        // At the end of a long talk, thanks for no action in particular are mostly manners.
        Reaction::Thanks => return Some(THANKED.at(last_reply, last_words)),
        _ => return None,
    }
    let mut actions = story.steps_before(last_reply + 1).iter().map(|step| step.turn);
    let last_action = actions.rfind(|turn| story.is_reply(*turn));
    let is_spoken_against = |turn| {
        let round = seen.iter().find(|round| round.spans(turn));
        failures.iter().filter(|failure| failure.weight >= SETTLES).any(|failure| {
            // An objection blames one turn but rejects its whole round.
            let rejects_round =
                failure.basis == Basis::Reaction && round.is_some_and(|it| it.spans(failure.turn));
            rejects_round || (turn..=last_reply).contains(&failure.turn)
        })
    };
    let credited = last_action.into_iter().chain([last_reply]).find(|&turn| !is_spoken_against(turn))?;
    Some(ACCEPTED.at(credited, last_words))
}
