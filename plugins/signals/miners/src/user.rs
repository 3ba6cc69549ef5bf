//! Turns the user's reactions into blame and credit.

use outrigger_plugin::{Basis, Finding};

use crate::kind::{
    ACCEPTED, ASKED_FOR_PERSON, CORRECTED, DISPLEASED, GAVE_UP, REPEATED, REPHRASED, SETTLES, THANKED,
    UNRESOLVED,
};
use crate::reaction::Reaction;
use crate::story::{Round, Story};

/// Trouble reported in this many of the user's last messages was left standing.
const CLOSING_MESSAGES: usize = 2;

pub fn objections(story: &Story) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut is_settled = false;
    let reactions = story.rounds.iter().rev().filter_map(|round| Some((round, round.reaction.as_ref()?)));
    for (from_end, (round, (words, reaction))) in reactions.enumerate() {
        let kind = match reaction {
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
            Reaction::GoesOn => continue,
        };
        findings.push(kind.at(blamed(story, round), words));
    }
    findings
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
