//! Tools after which the agent's harness gives the model no further turn.

use std::collections::BTreeMap;

use outrigger_plugin::{Episode, Role};
use serde::{Deserialize, Serialize};

use crate::thresholds::{FEWEST_EXAMPLES, RELIABLE};

#[derive(Serialize, Deserialize)]
pub struct Handover {
    after_success: bool,
    after_error: bool,
    /// The conversation ends with the call, so no model ever reads a result.
    pub is_final: bool,
}

/// For each of a tool's calls, whether the model did not speak next.
#[derive(Default)]
struct Stops {
    successes: Vec<bool>,
    errors: Vec<bool>,
    results: usize,
}

impl Handover {
    /// By tool, for those that ever hand over.
    pub fn all(episodes: &[Episode]) -> BTreeMap<String, Self> {
        let mut tools: BTreeMap<&str, Stops> = BTreeMap::new();
        for episode in episodes {
            for action in episode_reader::steps(episode).chunk_by(|a, b| a.turn == b.turn) {
                let mut later = episode.messages[action[0].turn as usize + 1..].iter().map(|it| it.role);
                let is_stop =
                    later.find(|it| matches!(it, Role::User | Role::Assistant)) != Some(Role::Assistant);
                // A stop after several tools does not show which of them caused it.
                if is_stop && action.iter().any(|step| step.call.name != action[0].call.name) {
                    continue;
                }
                for step in action {
                    let stops = tools.entry(&step.call.name).or_default();
                    stops.results += usize::from(step.result.is_some());
                    if step.failure.is_some() { &mut stops.errors } else { &mut stops.successes }
                        .push(is_stop);
                }
            }
        }
        tools.into_iter().filter_map(|(tool, stops)| Some((tool.into(), Self::of(&stops)?))).collect()
    }

    fn of(Stops { successes, errors, results }: &Stops) -> Option<Self> {
        let is_usual = |stops: &[bool]| {
            let count = stops.iter().filter(|is_stop| **is_stop).count();
            (stops.len() >= FEWEST_EXAMPLES).then_some(count as f64 >= RELIABLE * stops.len() as f64)
        };
        let overall = is_usual(&[&successes[..], errors].concat())?;
        let [after_success, after_error] =
            [successes, errors].map(|stops| is_usual(stops).unwrap_or(overall));
        (after_success || after_error).then_some(Self { after_success, after_error, is_final: *results == 0 })
    }

    pub fn follows(&self, is_error: bool) -> bool {
        if is_error { self.after_error } else { self.after_success }
    }
}
