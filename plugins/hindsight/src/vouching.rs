//! When a user's yes or thanks is evidence that an action was right.

use episode_reader::{Step, lower_case_words};
use miners::SETTLES;
use outrigger_plugin::{Basis, Finding, MinedEpisode, Role};
use rule_checks::AppliedRule;

use crate::lesson::Lesson;
use crate::naming::Names;
use crate::opposition::is_labelled_good;
use crate::trail::Trail;
use crate::unmet::declined;
use crate::wanted::Support;

/// Shorter instructions only give the agent a role, unless they have one of the words.
const POLICY_BYTES: usize = 500;
const POLICY_WORDS: [&str; 5] = ["never", "must", "only", "unless", "cannot"];

/// Whether a label, the team or a judge says that the episode went well.
pub fn is_verified(source: &MinedEpisode) -> bool {
    let verifies = |it: &Finding| it.weight <= -SETTLES && matches!(it.basis, Basis::Judge | Basis::Feedback);
    is_labelled_good(source) || source.findings.iter().any(verifies)
}

/// A user sees neither the agent's policy nor the records that it looked up. Where an action hangs on
/// both, they are as pleased with one that breaks the policy.
pub fn user_can_vouch(source: &MinedEpisode, trail: &Trail, turn: u32) -> bool {
    let instructions = || source.episode.messages.iter().filter(|message| message.role == Role::System);
    let has_policy = instructions().map(|message| message.text.len()).sum::<usize>() >= POLICY_BYTES
        || instructions()
            .any(|it| lower_case_words(&it.text).any(|word| POLICY_WORDS.contains(&word.as_str())));
    let is_blamed =
        |step: &Step| source.findings.iter().any(|it| it.turn == step.turn && it.weight >= SETTLES);
    let shows_a_record = |step: &Step| step.result.is_some() && step.failure.is_none() && !is_blamed(step);
    !has_policy || !trail.since(0).any(|step| step.turn < turn && shows_a_record(step))
}

/// Whether all that speaks for the lesson is a user who could not know: by their thanks, or by insisting
/// after the agent had declined.
pub fn rests_on_manners(
    source: &MinedEpisode,
    trail: &Trail,
    rules: &[AppliedRule],
    lesson: &Lesson,
) -> bool {
    if matches!(lesson.support, Support::Feedback | Support::Reported) || is_verified(source) {
        return false;
    }
    if lesson.support == Support::Accepted && repeats_a_rejected_action(source, trail, lesson.latest) {
        return true;
    }
    if lesson.failed {
        let mut tries = source.episode.exchanges();
        tries.retain(|exchange| exchange.contains(lesson.turn));
        let gave_in = lesson.tools().iter().any(|tool| declined(&tries, rules, tool));
        return gave_in && !user_can_vouch(source, trail, lesson.turn);
    }
    !user_can_vouch(source, trail, lesson.latest) || asked_for_another_tool(source, lesson)
}

/// A user who objects, gets the same again and then says thanks has given up.
fn repeats_a_rejected_action(source: &MinedEpisode, trail: &Trail, turn: u32) -> bool {
    let steps_at = |turn: u32| trail.since(turn).take_while(move |step| step.turn == turn);
    let mut rejected = source.findings.iter().filter(|it| it.turn < turn && it.weight >= SETTLES);
    rejected.any(|finding| {
        // A call that the tool failed may rightly be made again.
        let answered = steps_at(finding.turn).filter(|step| step.failure.is_none());
        answered.map(|step| step.identity).eq(steps_at(turn).map(|step| step.identity))
    })
}

fn asked_for_another_tool(source: &MinedEpisode, lesson: &Lesson) -> bool {
    let exchanges = source.episode.exchanges();
    let Some(exchange) = exchanges.iter().find(|it| it.contains(lesson.latest)) else { return false };
    let asked = Names::of(&source.episode).asked_for(&exchange.request);
    let mut called = exchange.replies.iter().flat_map(|(_, reply)| &reply.tool_calls);
    !asked.is_empty() && !called.any(|call| asked.contains(&call.name.as_str()))
}
