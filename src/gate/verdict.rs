//! Which gates run, and what their results add up to.

use crate::model::{Decision, Evidence, GateKind, GateOutcome, GateResult, Scores};

/// Whether a gate runs after those with these `results`.
pub fn is_due(gate: GateKind, results: &[GateResult], is_recheck: bool) -> bool {
    if gate == GateKind::Approval && is_recheck {
        return false;
    }
    match results.iter().max_by_key(|it| it.outcome).map(|it| (it.gate, it.outcome)) {
        None | Some((_, GateOutcome::Passed)) => true,
        Some((GateKind::Sanity, _) | (_, GateOutcome::Blocked)) => false,
        // Harm ends a candidate's wait, and what is live already must not hide behind a want of gain.
        Some((_, GateOutcome::Undecided)) => gate == GateKind::Harm || is_recheck,
    }
}

pub fn approval_awaited(approvers: &[String]) -> GateResult {
    let reason = format!("it awaits approval by {}", approvers.join(" or "));
    GateResult::new(GateKind::Approval, GateOutcome::Undecided, reason)
}

/// The worst gate decides. Of equals, that is the gate of improvement, and else the first.
pub fn decide(gates: Vec<GateResult>, mut scores: Scores) -> Evidence {
    if gates.iter().any(|it| (it.gate, it.outcome) == (GateKind::Improvement, GateOutcome::Passed)) {
        scores.sources_lacking = None;
    }
    let deciding = gates.iter().rev().max_by_key(|it| (it.outcome, it.gate == GateKind::Improvement));
    let (verdict, reason) = match deciding.map(|it| (it.outcome, &it.reason)) {
        Some((GateOutcome::Passed, reason)) => {
            (Decision::Promote, format!("{reason}, and every gate passes"))
        }
        Some((GateOutcome::Blocked, reason)) => (Decision::Reject, reason.clone()),
        Some((GateOutcome::Undecided, reason)) => (Decision::Undecided, reason.clone()),
        None => (Decision::Undecided, "no gate has run".into()),
    };
    Evidence { verdict, reason, gates, scores }
}

#[cfg(test)]
mod tests {
    use GateKind::{Approval, Audit, Harm, Improvement, Sanity};
    use GateOutcome::{Blocked, Passed, Undecided};

    use super::*;

    fn results(outcomes: &[(GateKind, GateOutcome)]) -> Vec<GateResult> {
        outcomes.iter().map(|(gate, outcome)| GateResult::new(*gate, *outcome, gate.to_string())).collect()
    }

    #[test]
    fn only_a_pass_of_every_gate_promotes() {
        for (outcomes, verdict, reason) in [
            (&[][..], Decision::Undecided, "no gate has run"),
            (
                &[(Sanity, Passed), (Improvement, Passed)],
                Decision::Promote,
                "improvement, and every gate passes",
            ),
            (&[(Improvement, Passed), (Approval, Undecided)], Decision::Undecided, "approval"),
            (&[(Improvement, Undecided), (Harm, Blocked)], Decision::Reject, "harm"),
            (&[(Harm, Blocked), (Audit, Blocked)], Decision::Reject, "harm"),
        ] {
            let evidence = decide(results(outcomes), Scores::default());
            assert_eq!((evidence.verdict, evidence.reason.as_str()), (verdict, reason));
        }
    }

    #[test]
    fn harm_is_tested_without_a_gain_and_nothing_after_a_block() {
        let no_gain = results(&[(Sanity, Passed), (Improvement, Undecided)]);
        assert!(is_due(Harm, &no_gain, false) && !is_due(Audit, &no_gain, false));
        assert!(is_due(Audit, &no_gain, true) && !is_due(Approval, &[], true));
        for stopped in [(Sanity, Undecided), (Improvement, Blocked)] {
            assert!(!is_due(Harm, &results(&[stopped]), true));
        }
    }
}
