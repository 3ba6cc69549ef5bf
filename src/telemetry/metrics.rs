//! Counters, in Prometheus's text format.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Metrics {
    pub calls_recorded: Counter,
    pub calls_dropped: Counter,
    pub checkpoint_fallbacks: Counter,
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn increment(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Metrics {
    pub fn render(&self) -> String {
        let counters = [
            ("calls_recorded", "Calls written to the store.", &self.calls_recorded),
            ("calls_dropped", "Calls forwarded but not recorded.", &self.calls_dropped),
            (
                "checkpoint_fallbacks",
                "Calls sent again because the upstream lacked the live checkpoint.",
                &self.checkpoint_fallbacks,
            ),
        ];
        let render = |(name, help, counter): (&str, &str, &Counter)| {
            let (name, value) = (format!("outrigger_{name}_total"), counter.0.load(Ordering::Relaxed));
            format!("# HELP {name} {help}\n# TYPE {name} counter\n{name} {value}\n")
        };
        counters.map(render).concat()
    }
}
