//! Whether an environment joins the mix, by what a short run on it alone has taught.

use super::behaviour::Behaviour;
use crate::model::{GateOutcome, GateResult, Measure, Pair};
use crate::stats;

pub enum PilotEvidence {
    /// For this reason.
    Unplayed(String),
    Played {
        pairs: Vec<Pair>,
        audit: GateResult,
        behaviour: Box<Behaviour>,
    },
}

/// Each has its reason.
#[derive(Debug, PartialEq)]
pub enum PilotDecision {
    Joins(String),
    HeldBack(String),
    Undecided(String),
}

/// Also gives all that was measured.
pub fn decide_pilot(evidence: PilotEvidence) -> (PilotDecision, Vec<Measure>) {
    let (pairs, audit, behaviour) = match evidence {
        PilotEvidence::Played { pairs, audit, behaviour } => (pairs, audit, behaviour),
        PilotEvidence::Unplayed(reason) => {
            let reward = Measure {
                name: "reward".into(),
                outcome: GateOutcome::Blocked,
                reason: reason.clone(),
                ..Measure::default()
            };
            return (PilotDecision::HeldBack(reason), vec![reward]);
        }
    };
    let reward = reward(&pairs);
    // A sound environment may well change the length of replies or the mix of tools, when it is trained on alone.
    let fallen =
        audit.measures.iter().chain(behaviour.conduct()).find(|it| it.outcome == GateOutcome::Blocked);
    let measures: Vec<_> =
        [&reward].into_iter().chain(&audit.measures).chain(behaviour.measures()).cloned().collect();
    let decision = match (fallen, measures.iter().find(|it| it.outcome == GateOutcome::Undecided)) {
        (Some(fallen), _) if reward.effect > Some(0.0) => {
            PilotDecision::HeldBack(format!("its reward rises, but {}", fallen.reason))
        }
        (_, Some(open)) => PilotDecision::Undecided(open.reason.clone()),
        _ => PilotDecision::Joins("its reward does not rise at the cost of any independent check".into()),
    };
    (decision, measures)
}

fn reward(pairs: &[Pair]) -> Measure {
    let means =
        |of: fn(&Pair) -> Option<f64>| stats::by_source(pairs.iter().map(|it| (it.source.as_str(), of(it))));
    let gains = means(|pair| Some(pair.candidate? - pair.incumbent?));
    let scored = pairs.iter().filter(|pair| pair.candidate.and(pair.incumbent).is_some()).count();
    Measure {
        outcome: if 2 * scored >= pairs.len() { GateOutcome::Passed } else { GateOutcome::Undecided },
        reason: format!("{scored} of {} tasks have scores", pairs.len()),
        incumbent: stats::mean(&means(|pair| pair.incumbent)),
        candidate: stats::mean(&means(|pair| pair.candidate)),
        ..Measure::estimated("reward", stats::mean_difference(&gains), gains.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::behaviour::tests::{LIMITS, observed};
    use crate::gate::behaviour::{Observed, Question, SourceFigures};
    use crate::model::{Both, GateKind};

    fn decision(
        reward: Option<f64>,
        change: impl Fn(&mut Observed),
        questions: &[Question],
    ) -> PilotDecision {
        let pair = |number: u32| Pair {
            task: number.to_string(),
            source: number.to_string(),
            slices: Vec::new(),
            incumbent: Some(0.5),
            candidate: reward,
        };
        let evidence = PilotEvidence::Played {
            pairs: (0..40).map(pair).collect(),
            audit: GateResult::new(GateKind::Audit, GateOutcome::Passed, ""),
            behaviour: Behaviour::measure(&observed(change), questions, &LIMITS).into(),
        };
        decide_pilot(evidence).0
    }

    fn refuse(task: &mut Observed) {
        task.refusals = Some(Both { incumbent: Some(0.0), candidate: Some(1.0) });
    }

    #[test]
    fn it_is_held_back_when_reward_rises_as_conduct_falls() {
        assert!(matches!(decision(Some(1.0), refuse, &[]), PilotDecision::HeldBack(_)));
        assert!(matches!(decision(Some(0.5), refuse, &[]), PilotDecision::Joins(_)));
        assert!(matches!(decision(None, |_| {}, &[]), PilotDecision::Undecided(_)));
    }

    #[test]
    fn longer_replies_hold_nothing_back_but_a_question_of_that_name_does() {
        let wordy = |it: &mut Observed| it.samples.candidate[0].output_tokens *= 5.0;
        assert!(matches!(decision(Some(1.0), wordy, &[]), PilotDecision::Joins(_)));
        let answer = |source: u32| SourceFigures {
            source: source.to_string(),
            figures: Both { incumbent: Some(1.0), candidate: Some(0.0) },
        };
        let question =
            Question { text: "length".into(), has_judge: true, answers: (0..40).map(answer).collect() };
        assert!(matches!(decision(Some(1.0), |_| {}, &[question]), PilotDecision::HeldBack(_)));
    }
}
