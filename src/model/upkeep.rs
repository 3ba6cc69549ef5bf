//! What the sidecar keeps of its own health.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::Time;

/// The cause of a loss that the operator asked for.
pub const RETENTION: &str = "retention";

/// The calls that were not recorded, or were removed, on one day and for one cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub day: NaiveDate,
    pub cause: String,
    pub calls: u64,
}

/// What was last known of the time, so that a clock which has jumped since can be told.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ClockReading {
    pub trusted: Time,
}

impl ClockReading {
    pub const KEY: &str = "last";
}
