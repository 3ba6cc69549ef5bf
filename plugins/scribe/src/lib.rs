//! Makes tasks from what is written down: questions from documents and retrieved passages, and changes
//! to make from commits.

mod commit;
mod pair;
mod passages;
mod quiz;
mod retrieved;
mod task;
mod words;

use std::num::NonZeroUsize;

use outrigger_plugin::synthesize::{self, Parent, Source, Task};
use outrigger_plugin::{HostModels, Rubric, explain, log, settings};
use quiz::Quiz;
use serde_json::from_str;

synthesize::export!(Scribe);

struct Scribe;

impl synthesize::Guest for Scribe {
    fn synthesize(source: Source, _: Vec<Rubric>, parent: Option<Parent>) -> Result<Vec<Task>, String> {
        if parent.is_some() {
            return Ok(Vec::new());
        }
        match source {
            Source::Commit(commit) => {
                let limits = commit::Limits {
                    opening_bytes: count("max_opening_bytes", 48_000)?,
                    change_bytes: count("max_change_bytes", 16_000)?,
                };
                let task = commit::task(&commit, limits).inspect_err(|why| note(&format!("no task: {why}")));
                Ok(task.into_iter().collect())
            }
            Source::Document(file) => match quiz()? {
                Some(quiz) => {
                    ask(&quiz, &passages::split(&file.path, &file.text, quiz.passage_bytes()), "documents")
                }
                None => {
                    note("no task: give one model the role `writer`, and one the role `checker`");
                    Ok(Vec::new())
                }
            },
            Source::Episode(mined) => match quiz()? {
                Some(quiz) => {
                    let found =
                        retrieved::passages(&mined.episode, tools()?.as_deref(), quiz.passage_bytes());
                    ask(&quiz, &found, "passages")
                }
                None => Ok(Vec::new()),
            },
        }
    }
}

fn quiz() -> Result<Option<Quiz<'static, HostModels>>, String> {
    Ok(Quiz::new(&HostModels, count("questions", 3)?))
}

fn ask(quiz: &Quiz<HostModels>, passages: &[passages::Passage], slice: &str) -> Result<Vec<Task>, String> {
    let (tasks, tally) = quiz.tasks(passages, slice);
    if !passages.is_empty() {
        note(&tally.to_string());
    }
    // With no reply at all, the fault is the model's and not the source's, so the host should try again.
    tally.total_failure().map_or(Ok(tasks), |refusal| Err(explain(refusal)))
}

/// A log that is full or not granted stops no task.
fn note(line: &str) {
    let _ = log::write(line);
}

fn count(name: &str, default: usize) -> Result<usize, String> {
    let Some(setting) = settings::get(name).ok().flatten() else { return Ok(default) };
    let count = setting.parse().map(NonZeroUsize::get);
    count.map_err(|_| format!("the setting `{name}` is {setting:?}; give a whole number above 0"))
}

fn tools() -> Result<Option<Vec<String>>, String> {
    let Some(setting) = settings::get("retrieval_tools").ok().flatten() else { return Ok(None) };
    from_str(&setting)
        .map_err(|_| format!("the setting `retrieval_tools` is {setting:?}; give a list of names"))
}

#[cfg(test)]
mod tests;
