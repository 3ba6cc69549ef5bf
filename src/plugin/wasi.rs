//! WASI with nothing behind it, for the languages whose runtimes need it: no files, network or
//! environment, and clocks and random numbers that a replay repeats.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, ResourceTable, WasiCtx, WasiCtxView};

use crate::model::Time;
use crate::sync::lock;

/// These two are memory of the host's, which the plugin's own limit does not count.
const MOST_HANDLES: usize = 10_000;
const MOST_RANDOM_BYTES: u64 = 1 << 20;
const STEP: Duration = Duration::from_millis(1);

pub(super) struct Wasi {
    context: WasiCtx,
    handles: ResourceTable,
}

impl Wasi {
    pub fn new(now: Time, random: &mut StdRng, log: &Log) -> Self {
        let context = WasiCtx::builder()
            .stdout(log.clone())
            .stderr(log.clone())
            .secure_random(StdRng::from_rng(random))
            .insecure_random(StdRng::from_rng(random))
            .insecure_random_seed(random.next_u64().into())
            .max_random_size(MOST_RANDOM_BYTES)
            .wall_clock(FrozenClock((now - Time::UNIX_EPOCH).to_std().unwrap_or_default()))
            .monotonic_clock(SteppingClock::default())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MOST_HANDLES);
        Self { context, handles }
    }

    pub fn view(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.handles }
    }
}

struct FrozenClock(Duration);

impl HostWallClock for FrozenClock {
    fn resolution(&self) -> Duration {
        STEP
    }

    fn now(&self) -> Duration {
        self.0
    }
}

/// It moves on at each reading, so that code that waits for it comes to an end.
#[derive(Default)]
struct SteppingClock(Cell<u64>);

impl HostMonotonicClock for SteppingClock {
    fn resolution(&self) -> u64 {
        STEP.as_nanos() as u64
    }

    fn now(&self) -> u64 {
        self.0.replace(self.0.get() + self.resolution())
    }
}

/// What one call logged or printed, up to its limit.
#[derive(Clone)]
pub(super) struct Log {
    bytes: Arc<Mutex<Vec<u8>>>,
    limit: usize,
}

impl Log {
    pub fn new(limit_kib: usize) -> Self {
        Self { bytes: Arc::default(), limit: limit_kib.saturating_mul(1 << 10) }
    }

    /// False if some of it did not fit.
    pub fn append(&self, more: &[u8]) -> bool {
        let mut bytes = lock(&self.bytes);
        let room = self.limit - bytes.len();
        bytes.extend(&more[..more.len().min(room)]);
        more.len() <= room
    }

    pub fn text(&self) -> String {
        let bytes = lock(&self.bytes);
        let is_full = !bytes.is_empty() && bytes.len() == self.limit;
        String::from_utf8_lossy(&bytes).into_owned()
            + if is_full { "\n[cut at plugins.log_limit_kib]" } else { "" }
    }
}

impl IsTerminal for Log {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Log {
    /// Only WASI 0.3 uses it, and that is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

/// Printing never fails, since most runtimes would crash if it did.
impl OutputStream for Log {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.append(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(1 << 16)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Log {
    async fn ready(&mut self) {}
}
