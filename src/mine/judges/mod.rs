//! Models that judge episodes: their qualification, and their reading.

mod biases;
mod examples;
mod planted_faults;
mod qualification;
mod reading;

pub use qualification::{MeasuredJudge, Qualifier, QualifyReport};
pub use reading::{JudgeReport, Judging, judged_failure_rate, judged_failure_rates_by_agent};
