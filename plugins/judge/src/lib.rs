//! Asks a model about the criteria that no rule can check. Whatever goes wrong, it abstains.

mod ask;
mod compare;
mod transcript;
mod verdict;
mod windows;

use ask::{Asker, Matter};
use outrigger_plugin::score::{self, Judgement, Method, Subject};
use outrigger_plugin::{Criterion, HostModels, Models};

score::export!(Judge);

struct Judge;

impl score::Guest for Judge {
    fn score(
        subjects: Vec<Subject>,
        criterion: Criterion,
        method: Method,
    ) -> Result<Option<Vec<Judgement>>, String> {
        Ok(judge(&subjects, &criterion, &method, &HostModels))
    }
}

fn judge(
    subjects: &[Subject],
    criterion: &Criterion,
    method: &Method,
    models: &dyn Models,
) -> Option<Vec<Judgement>> {
    let matter = match criterion {
        Criterion::NoWrongStep => Matter::WrongStep,
        Criterion::Question(question) => Matter::Question(question),
        _ => return None,
    };
    if subjects.is_empty() {
        return Some(Vec::new());
    }
    let judged = Asker::new(models, method.judge.as_deref()).and_then(|asker| match method.compare {
        true => compare::judge(subjects, matter, &asker),
        false => Ok(verdict::judge(subjects, matter, &asker)),
    });
    Some(judged.unwrap_or_else(|why| vec![Judgement::abstain(why); subjects.len()]))
}

#[cfg(test)]
mod tests;
