//! The nodes that one count has seen harmed lately.

use std::collections::{BTreeMap, BTreeSet};

use nodevouch_api::owned_keys::BrakeState;

use super::exposure::ShortUid;

/// The Nodes that are not stored by UID are stored as a count for each minute.
const BUCKET_SECONDS: u64 = 60;

#[derive(Clone, Debug, Default)]
pub struct Window {
    nodes: BTreeMap<ShortUid, u64>,
    others: BTreeMap<u64, usize>,
}

impl Window {
    pub fn new(stored: &BrakeState) -> Self {
        let nodes = stored.nodes.iter().map(|(uid, time)| (ShortUid::new(uid), *time)).collect();
        Self { nodes, others: stored.removals.clone() }
    }

    /// `room` is how many more Nodes may be stored by UID.
    pub fn to_stored(&self, room: &mut usize) -> BrakeState {
        let mut stored = BrakeState { removals: self.others.clone(), ..BrakeState::default() };
        if let Some(left) = room.checked_sub(self.nodes.len()) {
            *room = left;
            stored.nodes = self.nodes.iter().map(|(uid, time)| (uid.to_string(), *time)).collect();
        } else {
            for time in self.nodes.values() {
                *stored.removals.entry(time.next_multiple_of(BUCKET_SECONDS)).or_default() += 1;
            }
        }
        stored
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.others.is_empty()
    }

    pub fn add(&mut self, node: ShortUid, now: u64) {
        self.nodes.insert(node, now);
    }

    /// The nodes that were harmed after `start`, other than those given. A node that flaps counts once.
    pub fn count(&self, start: u64, except: impl Fn(&ShortUid) -> bool) -> usize {
        let others: usize = self.others.range(start + 1..).map(|(_, count)| count).sum();
        others + self.nodes.iter().filter(|(node, time)| **time > start && !except(node)).count()
    }

    pub fn forget_until(&mut self, start: u64) {
        self.others.retain(|time, _| *time > start);
        self.nodes.retain(|_, time| *time > start);
    }

    pub fn keep_only(&mut self, existing: &BTreeSet<ShortUid>) {
        self.nodes.retain(|node, _| existing.contains(node));
    }
}
