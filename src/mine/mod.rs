//! From episodes to findings: the miners, the judges, and what their words add up to.

mod conclusions;
mod consensus;
mod judges;
mod labels;
mod last_read;
mod miner;
mod miner_test;
mod prompt_parts;
mod ranking;
mod repeats;
mod split;
mod versions;
mod weights;

pub use judges::{
    JudgeReport, Judging, MeasuredJudge, Qualifier, QualifyReport, judged_failure_rate,
    judged_failure_rates_by_agent,
};
pub use miner::{MineReport, Miner};
pub use miner_test::{Tried, test_miner};
pub use prompt_parts::{DATES, parts, sentence_part, tool_part};
pub use split::stored_side;
