//! When each agent last reported, and which have fallen silent.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::Node;

use super::Cluster;
use crate::evidence::{Heard, NodeRecord};

impl Cluster {
    pub fn heard_from(&mut self, node: &Node, now: SystemTime) {
        if let Some(record) = self.record_of(node) {
            record.last_heard = Some(now);
        }
    }

    /// The clock has been corrected from `before` to `now`. Each agent was last heard as long ago as it was before.
    pub fn follow_clock(&mut self, before: SystemTime, now: SystemTime) {
        for last_heard in self.nodes.values_mut().filter_map(|record| Arc::make_mut(record).last_heard.as_mut()) {
            *last_heard = now - before.duration_since(*last_heard).unwrap_or_default();
        }
    }

    /// Takes in the other replicas' times, and gives the latest for each verified node. Where nobody has one, it is now.
    pub fn merge_heard(&mut self, shared: &Heard, now: SystemTime) -> Heard {
        let mut merged = Heard::default();
        for record in self.nodes.values_mut().filter(|record| record.is_verified()).map(Arc::make_mut) {
            let marked = record.stored().and_then(|stored| stored.silent_since);
            let latest = record.last_heard.max(shared.get(&record.node)).or(marked).unwrap_or(now);
            record.last_heard = Some(latest);
            merged.insert(&record.node, latest);
        }
        merged
    }

    /// Those whose reports are not marked yet, each with the time of its last report.
    pub fn newly_silent(&self, silent_after: Duration, now: SystemTime) -> Vec<(Arc<Node>, SystemTime)> {
        let silent = |record: &NodeRecord| {
            let last =
                record.last_heard.filter(|last| now.duration_since(*last).is_ok_and(|age| age > silent_after))?;
            record.stored()?.silent_since.is_none().then(|| (Arc::clone(&record.node), last))
        };
        self.records().filter_map(silent).collect()
    }
}
