//! Bounds the open connections. When they are all taken, the one that has been idle longest makes room.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::StatusCode;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::lock::lock;

/// Idle connections count as the cause of a wait for this long after one has been closed.
const AFTER_EVICTION: Duration = Duration::from_secs(1);
const RECHECK: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Open {
    next_id: u64,
    last_eviction: Option<Instant>,
    by_id: HashMap<u64, Connection>,
}

struct Connection {
    /// When it got its slot, or its last successful answer. Anyone can get a refusal, so that only stops this clock.
    idle_since: Instant,
    /// None unless a request is in hand.
    busy_since: Option<Instant>,
    end: Arc<Notify>,
}

pub struct Connections {
    free: Arc<Semaphore>,
    open: Mutex<Open>,
    min_idle: Duration,
}

/// One connection's place.
pub struct Slot {
    all: Arc<Connections>,
    id: u64,
    pub evicted: Arc<Notify>,
    _permit: OwnedSemaphorePermit,
}

impl Connections {
    /// `min_idle` is the time in which an honest client gets from connecting to a whole request.
    pub fn new(limit: usize, min_idle: Duration) -> Arc<Self> {
        Arc::new(Self { free: Arc::new(Semaphore::new(limit)), open: Mutex::default(), min_idle })
    }

    pub async fn admit(self: &Arc<Self>) -> Slot {
        let permit = loop {
            if self.free.available_permits() == 0 {
                self.evict();
            }
            if let Ok(Ok(permit)) = tokio::time::timeout(RECHECK, Arc::clone(&self.free).acquire_owned()).await {
                break permit;
            }
        };
        let (mut open, evicted) = (lock(&self.open), Arc::new(Notify::new()));
        let id = open.next_id;
        open.next_id += 1;
        open.by_id.insert(id, Connection { idle_since: Instant::now(), busy_since: None, end: Arc::clone(&evicted) });
        Slot { all: Arc::clone(self), id, evicted, _permit: permit }
    }

    fn evict(&self) {
        let open = &mut *lock(&self.open);
        let may_go = |one: &&Connection| one.busy_since.is_none() && one.idle_since.elapsed() >= self.min_idle;
        if let Some(longest_idle) = open.by_id.values().filter(may_go).min_by_key(|one| one.idle_since) {
            longest_idle.end.notify_one();
            open.last_eviction = Some(Instant::now());
        }
    }

    /// Whether the wait for a slot is the doing of idle connections, rather than of work.
    pub fn is_full_of_idle(&self) -> bool {
        lock(&self.open).last_eviction.is_some_and(|time| time.elapsed() < AFTER_EVICTION)
    }

    /// Ends when no request is in hand.
    pub async fn drained(&self) {
        while lock(&self.open).by_id.values().any(|one| one.busy_since.is_some()) {
            tokio::time::sleep(RECHECK).await;
        }
    }
}

impl Slot {
    pub fn begin_request(&self) {
        lock(&self.all.open).by_id.entry(self.id).and_modify(|one| one.busy_since = Some(Instant::now()));
    }

    pub fn end_request(&self, status: StatusCode) {
        if let Some(one) = lock(&self.all.open).by_id.get_mut(&self.id) {
            let busy = one.busy_since.take().map(|since| since.elapsed()).unwrap_or_default();
            one.idle_since = if status.is_success() { Instant::now() } else { one.idle_since + busy };
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.all.free.available_permits() == 0
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.all.open).by_id.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_success_starts_the_idle_time_again_and_a_refusal_only_pauses_it() {
        let cases = [(StatusCode::OK, 0, 19), (StatusCode::NOT_FOUND, 0, 10), (StatusCode::UNAUTHORIZED, 30, 40)];
        for (status, seconds_in_hand, expected) in cases {
            let (connections, start) = (Connections::new(1, Duration::from_secs(10)), Instant::now());
            let first = connections.admit().await;
            let hold = async move {
                tokio::time::sleep(Duration::from_secs(9)).await;
                first.begin_request();
                tokio::time::sleep(Duration::from_secs(seconds_in_hand)).await;
                first.end_request(status);
                first.evicted.notified().await;
            };
            tokio::join!(connections.admit(), hold);
            assert_eq!(start.elapsed().as_secs(), expected, "{status}");
        }
    }
}
