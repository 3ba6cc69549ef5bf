//! Locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What our locks guard is whole after each step, so a panic elsewhere does not spoil it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
