//! Mines outcomes from what happened next: tool errors, how the user reacted, and feedback.

mod reaction;
mod tool_result;

use outrigger_plugin::mine::Guest;
use outrigger_plugin::{Basis, Episode, Exchange, Feedback, Finding};
use reaction::Reaction;

outrigger_plugin::mine::export!(Signals);

// Log-odds of failure, chosen and not fitted. An acceptance is weaker than a correction,
// so that an episode which needed one still ranks as failed.
const TOOL_ERROR: f64 = 1.0;
const CORRECTED: f64 = 1.5;
const REPEATED: f64 = 1.25;
const ACCEPTED: f64 = -1.0;
/// For the worst score; the best has its opposite. The team knows more than any cue does.
const FEEDBACK: f64 = 4.0;

const QUOTE_CHARS: usize = 240;

struct Signals;

impl Guest for Signals {
    fn mine(episode: Episode) -> Result<Vec<Finding>, String> {
        let exchanges = episode.exchanges();
        let mut findings = tool_errors(&episode);
        findings.extend(exchanges.iter().filter_map(objection));
        findings.extend(acceptance(&exchanges, &findings));
        findings.extend(episode.feedback.iter().filter_map(|feedback| told(&episode, feedback)));
        findings.sort_by_key(|finding| finding.turn);
        Ok(findings)
    }
}

fn told(episode: &Episode, feedback: &Feedback) -> Option<Finding> {
    let score = feedback.correction.as_ref().map(|_| 0.0).or(feedback.score)?;
    let quote = match (&feedback.correction, &feedback.outcome) {
        (Some(_), _) => "a correction was given".into(),
        (None, Some(outcome)) => outcome.clone(),
        (None, None) => format!("scored {score}"),
    };
    Some(finding(episode.turn_of(feedback)?, "feedback", FEEDBACK * (1.0 - 2.0 * score), &quote))
}

fn tool_errors(episode: &Episode) -> Vec<Finding> {
    let error_at = |&turn: &u32| {
        let error =
            episode.results(turn).find(|result| result.is_error || tool_result::is_error(&result.text))?;
        Some(finding(turn, "tool-error", TOOL_ERROR, &error.text))
    };
    episode.replies.iter().filter_map(error_at).collect()
}

fn objection(exchange: &Exchange) -> Option<Finding> {
    let reaction = exchange.reaction.as_ref()?;
    let (_, last_reply) = exchange.replies.last()?;
    let answers_a_question = last_reply.text.contains('?');
    let (kind, weight) = match reaction::read(reaction, &exchange.request, answers_a_question) {
        Reaction::Corrects => ("corrected", CORRECTED),
        Reaction::Repeats => ("repeated", REPEATED),
        Reaction::Accepts | Reaction::GoesOn => return None,
    };
    let blamed = exchange.actions().next().unwrap_or(exchange.first_turn());
    Some(finding(blamed, kind, weight, reaction))
}

/// Credits the agent's last action, if the user's last words accept it and nothing spoke against it.
fn acceptance(exchanges: &[Exchange], failures: &[Finding]) -> Option<Finding> {
    let seen = &exchanges[..=exchanges.iter().rposition(|exchange| exchange.reaction.is_some())?];
    let answered = seen.last()?;
    let last_words = answered.reaction.as_ref()?;
    if reaction::read(last_words, &answered.request, true) != Reaction::Accepts {
        return None;
    }
    let last_reply = answered.replies.last()?.0;
    let last_action = seen.iter().rev().find_map(|exchange| exchange.actions().next_back());
    let spoken_against = |turn| {
        let exchange = seen.iter().find(|exchange| exchange.contains(turn));
        failures.iter().any(|failure| {
            // An objection blames one turn but rejects its whole exchange.
            let rejects_exchange =
                failure.kind != "tool-error" && exchange.is_some_and(|it| it.contains(failure.turn));
            rejects_exchange || (turn..=last_reply).contains(&failure.turn)
        })
    };
    let credited = last_action.into_iter().chain([last_reply]).find(|&turn| !spoken_against(turn))?;
    Some(finding(credited, "accepted", ACCEPTED, last_words))
}

fn finding(turn: u32, kind: &str, weight: f64, evidence: &str) -> Finding {
    let basis = match kind {
        "feedback" => Basis::Feedback,
        "tool-error" => Basis::Conduct,
        _ => Basis::Reaction,
    };
    let quote = evidence.chars().take(QUOTE_CHARS).collect();
    Finding { turn, kind: kind.into(), weight, quote, basis, advice: None }
}

#[cfg(test)]
mod tests {
    use outrigger_plugin::testing::episode;

    use super::*;

    fn check(script: &[&str], expected: &[(u32, &str)]) {
        let findings = Signals::mine(episode(script)).unwrap();
        let found: Vec<_> = findings.iter().map(|finding| (finding.turn, finding.kind.as_str())).collect();
        assert_eq!(found, expected);
    }

    #[test]
    fn a_correction_blames_the_action_and_an_acceptance_credits_the_next() {
        check(
            &[
                "user: Dim the hall",
                "call: lights_off {}",
                "tool: done",
                "say: They are off.",
                "user: No, I said dim",
                "call: dim {}",
                "tool: done",
                "user: Lovely, thank you",
                "say: Good night.",
            ],
            &[(1, "corrected"), (5, "accepted")],
        );
    }

    #[test]
    fn examples_in_the_prompt_are_not_mined() {
        check(
            &[
                "user: Dim the hall",
                "example: Off.",
                "user: No, I said dim",
                "example: Dimmed.",
                "user: Dim the hall",
                "call: dim {}",
            ],
            &[],
        );
    }

    #[test]
    fn last_words_count_though_nobody_answered_them() {
        check(&["user: Dim the hall", "call: dim {}", "tool: done", "user: Thanks"], &[(1, "accepted")]);
    }

    #[test]
    fn feedback_stands_beside_the_users_thanks() {
        let mut thanked =
            episode(&["user: Dim the hall", "call: off {}", "tool: done", "user: Thanks", "say: Bye."]);
        thanked.feedback.push(Feedback {
            turn: None,
            score: Some(0.0),
            correction: None,
            outcome: Some("complaint".into()),
        });
        assert_eq!(
            Signals::mine(thanked).unwrap(),
            [finding(1, "accepted", ACCEPTED, "Thanks"), finding(1, "feedback", FEEDBACK, "complaint")]
        );
    }

    #[test]
    fn thanks_in_the_middle_are_no_acceptance() {
        check(
            &[
                "user: Dim the hall",
                "call: dim {}",
                "tool: done",
                "user: Thanks",
                "say: Sure.",
                "user: Lock the door",
                "call: lock {}",
            ],
            &[],
        );
    }

    #[test]
    fn politeness_does_not_excuse_a_tool_error() {
        check(
            &[
                "user: Dim the hall",
                "call: dim {}",
                "tool: Error: no such room",
                "user: Ok thanks",
                "say: Bye.",
            ],
            &[(1, "tool-error")],
        );
    }

    #[test]
    fn a_recovery_from_a_tool_error_can_be_accepted() {
        check(
            &[
                "user: Dim the hall",
                "call: dim {}",
                "tool: Error: which room",
                "call: dim {\"room\":\"hall\"}",
                "tool: done",
                "user: Thanks",
                "say: Bye.",
            ],
            &[(1, "tool-error"), (3, "accepted")],
        );
    }

    #[test]
    fn a_rejected_action_is_not_credited_by_later_thanks() {
        check(
            &[
                "user: Dim the hall",
                "call: rooms {}",
                "tool: hall",
                "call: lights_off {}",
                "tool: done",
                "user: That is wrong",
                "say: Sorry.",
                "user: Thanks",
                "say: Bye.",
            ],
            &[(1, "corrected"), (6, "accepted")],
        );
    }

    #[test]
    fn a_repeated_request_blames_the_reply_to_the_first() {
        check(
            &["user: Dim the hall lights", "say: Hello.", "user: Please dim the hall lights", "call: dim {}"],
            &[(1, "repeated")],
        );
    }
}
