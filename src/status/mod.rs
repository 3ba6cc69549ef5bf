//! What people ask of the loop: where it stands, why it has stalled, and what needs them. It changes no stage's data.

mod agenda;
mod budgets;
mod census;
mod doctor;
mod episodes;
mod explain;
mod inbox;
mod lessons;
mod outlook;
mod overview;
mod periods;
mod report;
mod search;
mod stalls;
mod stretches;
mod timeline;
mod usage;
mod webhook;

pub use agenda::{Agenda, Queue, agenda, queue};
pub use budgets::Budget;
pub use census::{Census, Counter, EpisodeState};
pub use doctor::{Check, Checkup, Health, Serving, can_serve, doctor};
pub use episodes::{EpisodeSummary, Review, ShownMode, review, shown_modes, summarize};
pub use explain::{Explanation, explain};
pub use inbox::{Answer, Inbox, Question, QuestionKind, inbox, questions};
pub use lessons::{LessonFilter, LessonInFull, LessonRow, find_lessons, lesson};
pub use outlook::Outlook;
pub use overview::Overview;
pub use report::{Reached, Stall, StallKind, Status, TrialStatus};
pub use search::{EpisodeFilter, EpisodeRow, Found, FoundTasks, TaskFilter, find_episodes, find_tasks};
pub use stretches::Stretch;
pub use timeline::{Period, Timeline, timeline};
pub use usage::UsageReport;
pub use webhook::Notifier;
