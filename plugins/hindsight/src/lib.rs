//! Works backwards from a known end: the action that a user finally accepted says what the first
//! reply should have been.

mod lesson;
mod rubric;
mod tasks;

use lesson::Lesson;
use outrigger_plugin::{Criterion, FailureMode, MinedEpisode, Rubric, draft, group, synthesize};

group::export!(Hindsight);
draft::export!(Hindsight);
synthesize::export!(Hindsight);

struct Hindsight;

impl group::Guest for Hindsight {
    fn group(episodes: Vec<MinedEpisode>, _: Vec<FailureMode>) -> Result<group::Grouping, String> {
        let mut grouping = group::Grouping { assignments: Vec::new(), new_modes: Vec::new() };
        for source in &episodes {
            let Some(lesson) = Lesson::of(source) else { continue };
            let key = lesson.failure_mode();
            if grouping.new_modes.iter().all(|mode| mode.key != key) {
                grouping.new_modes.push(FailureMode {
                    key: key.clone(),
                    name: key.clone(),
                    centre: Vec::new(),
                });
            }
            grouping.assignments.push(group::Assignment {
                episode: source.episode.id.clone(),
                failure_mode: key,
                failed: lesson.failed,
                turn: lesson.turn,
                reference: Some(lesson.action.clone()),
            });
        }
        Ok(grouping)
    }
}

impl draft::Guest for Hindsight {
    fn draft(
        mode: FailureMode,
        failed: Vec<MinedEpisode>,
        good: Vec<MinedEpisode>,
    ) -> Result<Vec<Criterion>, String> {
        let lessons = failed.iter().chain(&good).filter_map(Lesson::of);
        let lessons: Vec<_> = lessons.filter(|lesson| lesson.failure_mode() == mode.key).collect();
        Ok(rubric::criteria(&lessons))
    }
}

impl synthesize::Guest for Hindsight {
    fn synthesize(
        source: MinedEpisode,
        rubrics: Vec<Rubric>,
        parent: Option<synthesize::Parent>,
    ) -> Result<Vec<synthesize::Task>, String> {
        if parent.is_some() { Ok(Vec::new()) } else { tasks::of(&source, &rubrics) }
    }
}
