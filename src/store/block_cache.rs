//! The blocks of segments that were read last. An episode's calls lie close together, and are read one by one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::codec::Entry;
use super::error::Result;
use crate::sync::lock;

const MOST_BLOCKS: usize = 128;
/// A larger block holds one image or document, which is seldom read twice in a row.
const LARGEST_BYTES: usize = 64 << 10;

type Block = Arc<[Entry]>;

/// For all segments together, the last used first. Each has its segment's number and its own.
static CACHE: Mutex<VecDeque<((u64, usize), Block)>> = Mutex::new(VecDeque::new());
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

/// One open segment's part of the cache.
pub(super) struct CachedBlocks(u64);

impl Default for CachedBlocks {
    fn default() -> Self {
        Self(NEXT_NUMBER.fetch_add(1, Ordering::Relaxed))
    }
}

impl CachedBlocks {
    pub fn get_or_read(&self, index: usize, read: impl FnOnce() -> Result<Vec<Entry>>) -> Result<Block> {
        let id = (self.0, index);
        let cached = {
            let mut cache = lock(&CACHE);
            cache.iter().position(|(own, _)| *own == id).and_then(|place| cache.remove(place))
        };
        let block = match cached {
            Some((_, block)) => block,
            None => read()?.into(),
        };
        if block.last().is_some_and(|(_, value)| value.len() <= LARGEST_BYTES) {
            let mut cache = lock(&CACHE);
            cache.truncate(MOST_BLOCKS - 1);
            cache.push_front((id, block.clone()));
        }
        Ok(block)
    }
}

/// So that what was erased from a file does not stay in memory.
impl Drop for CachedBlocks {
    fn drop(&mut self) {
        lock(&CACHE).retain(|((segment, _), _)| *segment != self.0);
    }
}
