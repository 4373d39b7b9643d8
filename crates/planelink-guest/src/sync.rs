//! Locks that outlast a panic.
//!
//! A panic of ours is caught and the program goes on, so a poisoned lock must not end the next call too.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex, whatever became of the last thread that held it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
