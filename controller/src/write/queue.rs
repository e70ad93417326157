//! The Nodes that wait to be planned, each at most once.

use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;

use tokio::sync::Notify;

use crate::context::lock;

#[derive(Default)]
struct Waiting {
    order: VecDeque<String>,
    names: HashSet<String>,
}

/// It takes names only while it is open, which it is on the leader.
#[derive(Default)]
pub struct Queue {
    waiting: Mutex<Option<Waiting>>,
    added: Notify,
}

pub struct Open<'a>(&'a Queue);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        *lock(&self.0.waiting) = None;
    }
}

impl Queue {
    pub fn open(&self) -> Open<'_> {
        *lock(&self.waiting) = Some(Waiting::default());
        Open(self)
    }

    pub fn is_open(&self) -> bool {
        lock(&self.waiting).is_some()
    }

    pub fn len(&self) -> usize {
        lock(&self.waiting).as_ref().map_or(0, |waiting| waiting.order.len())
    }

    pub fn add(&self, names: impl IntoIterator<Item = String>) {
        if let Some(Waiting { order, names: known }) = &mut *lock(&self.waiting) {
            order.extend(names.into_iter().filter(|name| known.insert(name.clone())));
            self.added.notify_one();
        }
    }

    pub async fn next(&self) -> String {
        loop {
            if let Some(waiting) = &mut *lock(&self.waiting)
                && let Some(name) = waiting.order.pop_front()
            {
                waiting.names.remove(&name);
                return name;
            }
            self.added.notified().await;
        }
    }
}
