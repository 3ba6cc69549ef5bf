//! Checks that need no judge: tool calls and words against a reference's, and against standing rules.

mod prose;
mod reference;
mod standing;
mod words;

use outrigger_plugin::score::{self, Judgement, Method, Subject};
use outrigger_plugin::{Criterion, Episode, Finding, mine};
use reference::Comparison;
use rule_checks::{AppliedRule, Check};

mine::export!(Rules);
score::export!(Rules);

struct Rules;

impl mine::Guest for Rules {
    fn mine(episode: Episode) -> Result<Vec<Finding>, String> {
        Ok(AppliedRule::all(&episode)?.iter().flat_map(standing::findings).collect())
    }
}

impl score::Guest for Rules {
    fn score(
        subjects: Vec<Subject>,
        criterion: Criterion,
        _: Method,
    ) -> Result<Option<Vec<Judgement>>, String> {
        let each = |judge: &dyn Fn(&Subject) -> Judgement| subjects.iter().map(judge).collect();
        let compare = |comparison| Some(each(&|subject| reference::judge(subject, &comparison)));
        Ok(match &criterion {
            Criterion::CallsTool(tool) => compare(Comparison::CallsTool(tool)),
            Criterion::ArgumentAsReference(argument) => compare(Comparison::Argument(argument)),
            Criterion::NoExtraCalls => compare(Comparison::NoExtraCalls),
            Criterion::SameCallsAsReference => compare(Comparison::SameCalls),
            Criterion::Says(wanted) => Some(each(&|subject| words::says(subject, wanted))),
            Criterion::NotSilent => Some(each(&words::not_silent)),
            Criterion::Custom(name) => {
                prose::Check::named(name).map(|check| each(&|it| check.judge(it, name)))
            }
            _ => match Check::of(&criterion) {
                Ok(check) => check.map(|check| each(&|subject| standing::judge(subject, &criterion, &check))),
                Err(why) => Some(each(&|_| Judgement::abstain(&why))),
            },
        })
    }
}

#[cfg(test)]
mod tests;
