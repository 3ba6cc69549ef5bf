//! How far a running job has come.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub done: u64,
    pub total: u64,
}

impl Progress {
    pub fn start(&self, total: usize) {
        self.done.store(0, Relaxed);
        self.total.store(total as u64, Relaxed);
    }

    pub fn advance(&self) {
        self.done.fetch_add(1, Relaxed);
    }

    /// None unless counted work is under way.
    pub fn tally(&self) -> Option<Tally> {
        let done = self.done.load(Relaxed);
        let total = self.total.load(Relaxed);
        (done < total).then_some(Tally { done, total })
    }
}
