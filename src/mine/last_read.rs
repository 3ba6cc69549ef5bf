//! The last few records that were read, for work that asks for the same ones many times in a row.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::store::Result;
use crate::sync::lock;

/// The last used first, each with its id.
pub(super) struct LastRead<T, const MOST: usize>(Mutex<VecDeque<(String, Arc<T>)>>);

impl<T, const MOST: usize> Default for LastRead<T, MOST> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T, const MOST: usize> LastRead<T, MOST> {
    pub fn get_or_read(&self, id: &str, read: impl FnOnce() -> Result<Option<T>>) -> Result<Option<Arc<T>>> {
        {
            let mut kept = lock(&self.0);
            if let Some(place) = kept.iter().position(|(own, _)| own == id) {
                kept.make_contiguous()[..=place].rotate_right(1);
                return Ok(Some(kept[0].1.clone()));
            }
        }
        let Some(record) = read()?.map(Arc::new) else { return Ok(None) };
        let mut kept = lock(&self.0);
        kept.truncate(MOST - 1);
        kept.push_front((id.into(), record.clone()));
        Ok(Some(record))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_that_was_used_longest_ago_is_read_again() {
        let last = LastRead::<String, 2>::default();
        let mut reads = String::new();
        for id in ["a", "b", "a", "c", "a", "b"] {
            let read = || {
                reads.push_str(id);
                Ok(Some(id.to_uppercase()))
            };
            assert_eq!(*last.get_or_read(id, read).unwrap().unwrap(), id.to_uppercase());
        }
        assert_eq!(reads, "abcb");
    }
}
