//! Asks a model about the criteria that no rule can check.

use outrigger_plugin::Criterion;
use outrigger_plugin::score::{self, Judgement, Method, Subject};

score::export!(Judge);

struct Judge;

impl score::Guest for Judge {
    fn score(_: Vec<Subject>, _: Criterion, _: Method) -> Result<Option<Vec<Judgement>>, String> {
        Ok(None)
    }
}
