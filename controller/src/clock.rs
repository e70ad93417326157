//! The time that the engine is given.
//!
//! It runs at the pace of the monotonic clock, so that a step of the wall clock ends no grace or delay. Replicas share
//! times with each other, so it does follow such a step, but only at a moment when all that is timed can start again.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime};

use crate::lock::lock;

/// A smaller difference matters to nothing that replicas share.
const SMALLEST_STEP: Duration = Duration::from_secs(2);

/// One moment on both clocks.
static ANCHOR: LazyLock<Mutex<(SystemTime, Instant)>> = LazyLock::new(|| (SystemTime::now(), Instant::now()).into());

pub fn now() -> SystemTime {
    let (wall, monotonic) = *lock(&ANCHOR);
    wall + monotonic.elapsed()
}

/// Follows a step of the wall clock, if there has been one. Gives the time that it was before.
pub fn follow_step() -> Option<SystemTime> {
    let (before, wall) = (now(), SystemTime::now());
    if wall.duration_since(before).unwrap_or_else(|behind| behind.duration()) < SMALLEST_STEP {
        return None;
    }
    *lock(&ANCHOR) = (wall, Instant::now());
    Some(before)
}

/// Zero for a time that has passed.
pub fn until(time: SystemTime) -> Duration {
    time.duration_since(now()).unwrap_or_default()
}
