//! Gives the host the findings of `miners`, and scores the criteria that rest on them.

use outrigger_plugin::score::{self, Judgement, Method, Subject};
use outrigger_plugin::{Criterion, Episode, Finding, mine};

mine::export!(Signals);
score::export!(Signals);

struct Signals;

impl mine::Guest for Signals {
    fn mine(episode: Episode) -> Result<Vec<Finding>, String> {
        Ok(miners::findings(&episode))
    }
}

impl score::Guest for Signals {
    fn score(
        subjects: Vec<Subject>,
        criterion: Criterion,
        _: Method,
    ) -> Result<Option<Vec<Judgement>>, String> {
        let each = |judge: &dyn Fn(&Subject) -> Judgement| Some(subjects.iter().map(judge).collect());
        Ok(match criterion {
            Criterion::FreeOf(kind) => each(&|it| miners::free_of(&it.episode, &kind)),
            Criterion::SameChangesAsReference => {
                each(&|it| miners::same_changes(&it.episode, it.reference.as_ref()))
            }
            Criterion::Custom(name) if name == "same-changes-as-first" => {
                Some(miners::same_changes_as_first(&Vec::from_iter(subjects.iter().map(|it| &it.episode))))
            }
            Criterion::Custom(name) => {
                kind_that_fails(&name).and_then(|kind| each(&|it| miners::free_of(&it.episode, kind)))
            }
            _ => None,
        })
    }
}

/// For each `custom` criterion that the contract names, the kind of finding that fails it.
fn kind_that_fails(criterion: &str) -> Option<&'static str> {
    match criterion {
        "does-not-refuse" => Some("refused"),
        "fits-tool-schemas" => Some("schema-violation"),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
