//! Whether a checkpoint behaves differently from what it was made from.

use crate::model::{ExampleChoice, FormTrial, Function, GateKind, GateOutcome, GateResult, Measure, Prompt};
use crate::stats;

/// A log-probability moves by less than this from rounding alone.
const ROUNDING: f64 = 1e-3;

/// A checkpoint's likeliest first reply to a task, with how sure it is of each token.
pub struct Probe {
    pub text: String,
    pub calls: Vec<Function>,
    /// Empty if the server gives none.
    pub logprobs: Vec<f64>,
}

/// One task's probes.
pub struct Probes {
    pub candidate: Probe,
    pub base: Probe,
    /// For the server's own noise.
    pub base_again: Probe,
    pub parent: Option<Probe>,
}

impl Probe {
    /// The most that a token's log-probability differs by, up to 1. It is 1 if the replies differ.
    fn distance(&self, other: &Self) -> f64 {
        let replies_differ = self.text != other.text || self.calls != other.calls;
        let differences = self.logprobs.iter().zip(&other.logprobs).map(|(own, others)| (own - others).abs());
        differences.fold(f64::from(replies_differ), f64::max).min(1.0)
    }
}

pub fn sanity_of_prompt(prompt: &Prompt, parent: Option<&Prompt>) -> GateResult {
    if prompt.changes_nothing() || parent.is_some_and(|parent| parent.texts() == prompt.texts()) {
        GateResult::new(GateKind::Sanity, GateOutcome::Blocked, "the optimiser found no better prompt")
    } else {
        GateResult::new(GateKind::Sanity, GateOutcome::Passed, "it rewrites the agent's present template")
    }
}

pub fn sanity_of_examples(ExampleChoice { chosen, kept, .. }: &ExampleChoice) -> GateResult {
    let FormTrial { form, gain, tasks, .. } = chosen;
    let (outcome, reason) = match kept {
        0 => (GateOutcome::Blocked, "no task could be made into a safe example".into()),
        _ if *gain <= 0.0 => {
            (GateOutcome::Blocked, format!("no form of its examples helps on {tasks} training tasks"))
        }
        _ => (GateOutcome::Passed, format!("of its {kept} examples, a call gets {form}")),
    };
    GateResult::new(GateKind::Sanity, outcome, reason)
}

/// Of an adapter that has loaded. `probes` are those of the `asked` tasks that the server answered.
pub fn sanity_of_adapter(probes: &[Probes], asked: usize) -> GateResult {
    if probes.is_empty() {
        let reason = format!("it loads, but none of {asked} probes was answered");
        return GateResult::new(GateKind::Sanity, GateOutcome::Undecided, reason);
    }
    let mut measures = vec![difference("the base model", probes, |it| Some(&it.base))];
    if probes.iter().any(|it| it.parent.is_some()) {
        measures.push(difference("its parent", probes, |it| it.parent.as_ref()));
    }
    let reason = format!("it loads and matches its hash; {}", measures[measures.len() - 1].reason);
    GateResult::of(GateKind::Sanity, measures, reason)
}

/// Like replies with no log-probabilities show nothing either way, so they do not block.
fn difference(other: &str, probes: &[Probes], of: fn(&Probes) -> Option<&Probe>) -> Measure {
    let distances: Vec<_> = probes.iter().filter_map(|it| Some(it.candidate.distance(of(it)?))).collect();
    let mut noise: Vec<_> = probes.iter().map(|it| it.base.distance(&it.base_again)).collect();
    noise.sort_by(f64::total_cmp);
    let floor = ROUNDING + 3.0 * noise[noise.len() / 2];
    let count = distances.len();
    let [moved, shaken] = [&distances, &noise].map(|all| all.iter().filter(|it| **it > floor).count());
    let (outcome, reason) = if moved > shaken {
        (GateOutcome::Passed, format!("it differs from {other} on {moved} of {count} probes"))
    } else if floor >= 1.0 {
        (GateOutcome::Passed, format!("the server is too noisy for probes to tell it from {other}"))
    } else if probes.iter().any(|it| !it.candidate.logprobs.is_empty()) {
        (
            GateOutcome::Blocked,
            format!("it has no effect: its log-probabilities on {count} probes are those of {other}"),
        )
    } else {
        (
            GateOutcome::Passed,
            format!(
                "it replies to {count} probes as {other} does, and the server gives no log-probabilities"
            ),
        )
    };
    let name = format!("distance from {other}");
    let effect = stats::mean(&distances);
    Measure {
        name,
        outcome,
        reason,
        effect,
        sample_size: count,
        threshold: Some(floor),
        ..Measure::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Passage;

    fn probe(logprobs: &[f64]) -> Probe {
        Probe { text: "Yes".into(), calls: Vec::new(), logprobs: logprobs.into() }
    }

    fn outcome(candidate: &[f64], base: &[f64], base_again: &[f64], parent: Option<&[f64]>) -> GateOutcome {
        let probes = |_| Probes {
            candidate: probe(candidate),
            base: probe(base),
            base_again: probe(base_again),
            parent: parent.map(probe),
        };
        sanity_of_adapter(&Vec::from_iter((0..8).map(probes)), 8).outcome
    }

    #[test]
    fn an_adapter_must_move_its_base_and_its_parent_by_more_than_the_noise() {
        assert_eq!(outcome(&[-0.5], &[-0.7], &[-0.7], None), GateOutcome::Passed);
        assert_eq!(outcome(&[-0.7], &[-0.7], &[-0.7], None), GateOutcome::Blocked);
        assert_eq!(outcome(&[-0.5], &[-0.7], &[-0.8], None), GateOutcome::Blocked);
        assert_eq!(outcome(&[-0.5], &[-0.7], &[-0.7], Some(&[-0.5])), GateOutcome::Blocked);
    }

    #[test]
    fn like_replies_with_no_log_probabilities_do_not_block_and_no_reply_does_not_pass() {
        assert_eq!(outcome(&[], &[], &[], None), GateOutcome::Passed);
        assert_eq!(sanity_of_adapter(&[], 8).outcome, GateOutcome::Undecided);
    }

    #[test]
    fn a_prompt_must_differ_from_the_template_and_from_its_parent() {
        let prompt = |new: &str| Prompt {
            passages: vec![Passage { old: "Help.".into(), new: new.into() }],
            open_ends: [false; 2],
            rules: Vec::new(),
        };
        assert_eq!(sanity_of_prompt(&prompt("Aid."), None).outcome, GateOutcome::Passed);
        assert_eq!(sanity_of_prompt(&prompt("Help."), None).outcome, GateOutcome::Blocked);
        assert_eq!(sanity_of_prompt(&prompt("Aid."), Some(&prompt("Aid."))).outcome, GateOutcome::Blocked);
    }
}
