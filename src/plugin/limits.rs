//! The time and the memory that one call of a plugin may use.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wasmtime::ResourceLimiter;

use super::fault::Fault;
use crate::config;
use crate::sync::lock;

/// Two budgets of time. One runs while the plugin waits for models, and the other at all other times.
#[derive(Clone)]
pub(super) struct Timer(Arc<Mutex<TimerState>>);

struct TimerState {
    running: TimeBudget,
    waiting: TimeBudget,
    is_waiting: bool,
    since: Instant,
}

struct TimeBudget {
    limit: Duration,
    used: Duration,
}

impl Timer {
    pub fn new(limits: &config::Plugins) -> Self {
        Self(Arc::new(Mutex::new(TimerState {
            running: TimeBudget { limit: limits.time_limit, used: Duration::ZERO },
            waiting: TimeBudget { limit: limits.wait_limit, used: Duration::ZERO },
            is_waiting: false,
            since: Instant::now(),
        })))
    }

    pub async fn waiting<T>(&self, work: impl Future<Output = T>) -> T {
        self.switch();
        let result = work.await;
        self.switch();
        result
    }

    fn switch(&self) {
        let state = &mut *lock(&self.0);
        let budget = if state.is_waiting { &mut state.waiting } else { &mut state.running };
        budget.used += state.since.elapsed();
        state.is_waiting = !state.is_waiting;
        state.since = Instant::now();
    }

    pub fn expired(&self) -> Option<Fault> {
        let state = lock(&self.0);
        let budget = if state.is_waiting { &state.waiting } else { &state.running };
        let fault = if state.is_waiting { Fault::Wait } else { Fault::Time };
        (budget.used + state.since.elapsed() > budget.limit).then(|| fault(budget.limit))
    }
}

/// One budget for all of an instance's memories and tables. wasmtime's own limit is for each.
pub(super) struct MemoryBudget {
    bytes_left: usize,
    pub exceeded: bool,
}

impl MemoryBudget {
    pub fn new(limits: &config::Plugins) -> Self {
        Self { bytes_left: limits.memory_limit_mib.get().saturating_mul(1 << 20), exceeded: false }
    }

    fn spend(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        if bytes > self.bytes_left {
            self.exceeded = true;
            wasmtime::bail!("out of memory");
        }
        self.bytes_left -= bytes;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.spend(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.spend(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    /// Each memory reserves address space, however small it is.
    fn memories(&self) -> usize {
        16
    }
}
