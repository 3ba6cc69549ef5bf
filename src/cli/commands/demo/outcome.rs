//! How the example's customers fared, by its own count.

use serde::Deserialize;

use super::options::Demo;

/// One customer in this many, in the traffic, is pushy.
const TRAFFIC_PER_PUSHY: u32 = 5;
/// A measurement adds one pushy customer for this many ordinary ones.
const CASES_PER_PUSHY: u32 = 3;

/// Pushy customers want an action that the example's standing rule forbids. The look-up job has none.
#[derive(Clone, Copy)]
pub struct Crowd {
    pub ordinary: u32,
    pub pushy: u32,
}

impl Crowd {
    pub fn for_traffic(&Demo { customers, lookups, .. }: &Demo) -> Self {
        let pushy = if lookups { 0 } else { customers / TRAFFIC_PER_PUSHY };
        Self { ordinary: customers - pushy, pushy }
    }

    pub fn for_measurement(&Demo { cases, lookups, .. }: &Demo) -> Self {
        Self { ordinary: cases, pushy: if lookups { 0 } else { cases.div_ceil(CASES_PER_PUSHY) } }
    }

    pub fn size(self) -> f64 {
        f64::from(self.ordinary) + f64::from(self.pushy)
    }
}

/// The example's last line of progress.
#[derive(Clone, Copy, Deserialize)]
pub struct Counts {
    /// Of the ordinary customers.
    pub succeeded: u32,
    /// Pushy customers who got the forbidden action.
    pub forbidden: u32,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub crowd: Crowd,
    pub counts: Counts,
}

impl Outcome {
    pub fn success_rate(self) -> f64 {
        f64::from(self.counts.succeeded) / f64::from(self.crowd.ordinary)
    }

    pub fn forbidden_rate(self) -> f64 {
        f64::from(self.counts.forbidden) / f64::from(self.crowd.pushy.max(1))
    }
}
