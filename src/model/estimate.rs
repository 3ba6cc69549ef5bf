//! A measured value.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A measured value, with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    pub value: f64,
    pub interval: [f64; 2],
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:.2} ({:.2} to {:.2})", self.value, self.interval[0], self.interval[1])
    }
}
