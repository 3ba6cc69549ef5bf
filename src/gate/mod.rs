//! The gates, as pure functions from evidence to a verdict. `release` gathers the evidence, and acts on the verdict.

mod behaviour;
mod hacks;
mod harm;
mod improvement;
mod pairs;
mod pilot;
mod sanity;

mod verdict;

pub use behaviour::{Behaviour, BehaviourLimits, Observed, Question, Sample, SourceFigures, ToolUse};
pub use hacks::{AuditMeans, AuditedTask, Suspicion, audit};
pub use harm::{HarmTerms, can_show_a_fall, harm, uncovered_remark};
pub use improvement::{improvement, scores};
pub use pairs::MAX_MISSING_SHARE;
pub use pilot::{PilotDecision, PilotEvidence, decide_pilot};
pub use sanity::{Probe, Probes, sanity_of_adapter, sanity_of_examples, sanity_of_prompt};
pub use verdict::{approval_awaited, decide, is_due};
