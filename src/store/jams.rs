//! A sled database that fails, and does not hang, when its disk refuses a large value.
//!
//! sled writes such a value to a file of its own, after it has reserved a place in its log. If that write fails, the
//! place is never released. The log is then jammed: nothing more is saved, and a flush or a drop waits for ever.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use super::error::{Result, StoreError};

/// sled's own thread rewrites large values too, and then only the length of a flush shows the jam.
const LONGEST_FLUSH: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Database {
    sled: sled::Db,
    is_jammed: AtomicBool,
}

impl Database {
    pub fn new(sled: sled::Db) -> Self {
        Self { sled, is_jammed: AtomicBool::default() }
    }

    pub fn is_jammed(&self) -> bool {
        self.is_jammed.load(Ordering::Relaxed)
    }

    pub fn write<T>(&self, work: impl FnOnce(&sled::Db) -> Result<T>) -> Result<T> {
        if self.is_jammed() {
            return Err(StoreError::Failing);
        }
        let written = work(&self.sled);
        // After a failure that sled itself has noted, it refuses all work and can be dropped.
        if matches!(written, Err(StoreError::Database(sled::Error::Io(_))))
            && self.sled.context.global_error().is_ok()
        {
            self.is_jammed.store(true, Ordering::Relaxed);
        }
        written
    }

    pub fn flush(&self) -> Result<()> {
        if self.is_jammed() {
            return Err(StoreError::Failing);
        }
        let (sender, flushed) = mpsc::channel();
        let sled = self.sled.clone();
        thread::Builder::new().name("flush".into()).spawn(move || {
            let result = sled.flush();
            // First, so that this thread never holds the files' lock after their owner.
            drop(sled);
            sender.send(result)
        })?;
        let started = Instant::now();
        while !self.is_jammed() && started.elapsed() < LONGEST_FLUSH {
            if let Ok(result) = flushed.recv_timeout(LOOK_EVERY) {
                return Ok(result.map(drop)?);
            }
        }
        self.is_jammed.store(true, Ordering::Relaxed);
        Err(StoreError::Failing)
    }
}

impl Deref for Database {
    type Target = sled::Db;

    fn deref(&self) -> &sled::Db {
        &self.sled
    }
}

/// A jammed one stays open until the process ends.
impl Drop for Database {
    fn drop(&mut self) {
        if self.flush().is_err() && self.is_jammed() {
            std::mem::forget(self.sled.clone());
        }
    }
}
