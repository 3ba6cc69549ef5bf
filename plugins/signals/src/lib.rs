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
        let Criterion::FreeOf(kind) = criterion else { return Ok(None) };
        Ok(Some(subjects.iter().map(|subject| signal_miners::free_of(&subject.episode, &kind)).collect()))
    }
}
