//! Works backwards from a known end: the action that a user finally accepted says what the first
//! reply should have been.

mod lesson;
mod rubric;

use exports::outrigger::plugin::{draft, group, synthesize};
use lesson::Lesson;
use outrigger_plugin::{Criterion, MinedEpisode, Rubric};

outrigger_plugin::plugin!(
    Hindsight,
    "package outrigger:hindsight;
    world hindsight {
        export outrigger:plugin/group@0.1.0;
        export outrigger:plugin/draft@0.1.0;
        export outrigger:plugin/synthesize@0.1.0;
    }"
);

struct Hindsight;

impl group::Guest for Hindsight {
    fn group(source: MinedEpisode) -> Result<Vec<group::Assignment>, String> {
        let assignment =
            |lesson: Lesson| group::Assignment { failure_mode: lesson.failure_mode(), failed: lesson.failed };
        Ok(Lesson::of(&source).map(assignment).into_iter().collect())
    }
}

impl draft::Guest for Hindsight {
    fn draft(
        failure_mode: String,
        failed: Vec<MinedEpisode>,
        good: Vec<MinedEpisode>,
    ) -> Result<Vec<Criterion>, String> {
        let lessons = failed.iter().chain(&good).filter_map(Lesson::of);
        let lessons: Vec<_> = lessons.filter(|lesson| lesson.failure_mode() == failure_mode).collect();
        Ok(rubric::criteria(&lessons))
    }
}

impl synthesize::Guest for Hindsight {
    fn synthesize(source: MinedEpisode, rubrics: Vec<Rubric>) -> Result<Vec<synthesize::Task>, String> {
        let Some(lesson) = Lesson::of(&source) else { return Ok(Vec::new()) };
        let failure_mode = lesson.failure_mode();
        let rubric = rubrics.into_iter().find(|rubric| rubric.failure_mode == failure_mode);
        Ok(vec![synthesize::Task {
            turn: lesson.turn,
            reference: lesson.action.clone(),
            rubric: rubric.map(|rubric| rubric.id),
            slice: lesson.tools().join(", "),
        }])
    }
}

#[cfg(test)]
mod tests;
