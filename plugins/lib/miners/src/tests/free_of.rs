use outrigger_plugin::Feedback;

use super::*;
use crate::free_of;

#[test]
fn a_finding_of_the_kind_fails_it_and_is_quoted() {
    let failed = episode(&["user: Dim it", "call: dim {}", "tool: Error: busy"]);
    let judgement = free_of(&failed, "tool-error");
    assert_eq!((judgement.value, judgement.turn, &*judgement.quote), (Some(0.0), Some(1), "Error: busy"));
    assert_eq!(free_of(&failed, "loop").value, Some(1.0));
}

#[test]
fn it_abstains_without_the_evidence() {
    let rollout = episode(&["user: Dim it", "call: dim {}"]);
    for kind in ["tool-error", "corrected", "feedback", "of-another-plugin"] {
        assert_eq!(free_of(&rollout, kind).value, None, "{kind}");
    }
    assert_eq!(free_of(&rollout, "schema-violation").value, Some(1.0));
    assert_eq!(free_of(&episode(&["user: Dim it"]), "refused").value, None);
}

#[test]
fn good_feedback_is_no_fault() {
    let feedback = vec![Feedback { turn: None, score: Some(1.0), correction: None, outcome: None }];
    let praised = Episode { feedback, ..episode(&["user: Hi", "say: Hello."]) };
    assert_eq!(free_of(&praised, "feedback").value, Some(1.0));
}
