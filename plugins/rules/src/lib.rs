//! Checks that need no judge.

mod reference;

use outrigger_plugin::Criterion;
use outrigger_plugin::score::{self, Judgement, Method, Subject};
use reference::Comparison;

score::export!(Rules);

struct Rules;

impl score::Guest for Rules {
    fn score(
        subjects: Vec<Subject>,
        criterion: Criterion,
        _: Method,
    ) -> Result<Option<Vec<Judgement>>, String> {
        let comparison = match &criterion {
            Criterion::CallsTool(tool) => Comparison::CallsTool(tool),
            Criterion::ArgumentAsReference(argument) => Comparison::Argument(argument),
            Criterion::NoExtraCalls => Comparison::NoExtraCalls,
            Criterion::SameCallsAsReference => Comparison::SameCalls,
            _ => return Ok(None),
        };
        Ok(Some(subjects.iter().map(|subject| reference::judge(subject, &comparison)).collect()))
    }
}
