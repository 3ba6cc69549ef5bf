//! The plugin around `signal-miners`.

use outrigger_plugin::score::{self, Judgement, Method, Subject};
use outrigger_plugin::{Criterion, Episode, Finding, mine};

mine::export!(Signals);
score::export!(Signals);

struct Signals;

impl mine::Guest for Signals {
    fn mine(episode: Episode) -> Result<Vec<Finding>, String> {
        Ok(signal_miners::findings(&episode))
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
            Criterion::FreeOf(kind) => each(&|it| signal_miners::free_of(&it.episode, &kind)),
            Criterion::SameChangesAsReference => {
                each(&|it| signal_miners::same_changes(&it.episode, it.reference.as_ref()))
            }
            _ => None,
        })
    }
}
