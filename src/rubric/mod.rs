//! From findings to rubrics: failure modes, drafting, the audit of new episodes, the red team, and people's
//! decisions.

mod audit;
mod criterion_tests;
mod decisions;
mod drafting;
mod examples;
mod excerpts;
mod extent;
mod grouping;
mod hack_detector;
mod red_team;

pub use audit::{AuditReport, Auditor};
pub use decisions::{DecisionForecast, decide, edit, fault_in, forecast, last_decided, undo};
pub use drafting::{DraftReport, Drafter, EpisodeCounts};
pub use excerpts::{Excerpt, excerpts};
pub use hack_detector::HackDetector;
pub use red_team::{RedTeam, RedTeamReport};
