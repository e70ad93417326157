//! The changes to Nodes that the files cause.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::owned_keys::Output;
use nodevouch_api::settings::BrakeSettings;
use nodevouch_engine::brake::Brakes;
use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::ownership::{Fate, Owner};
use nodevouch_engine::plan::{Catalog, Review, plan_with_fates};
use serde::Serialize;

/// The cluster, with or without the files.
pub struct State {
    pub catalog: Catalog,
    pub review: Review,
    pub records: Vec<Arc<NodeRecord>>,
    pub now: SystemTime,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub node: String,
    pub output: Output,
    pub key: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl State {
    /// As they would be if none were engaged yet.
    pub fn brakes(&self) -> Brakes {
        let mut brakes = Brakes::new(self.catalog.settings.brake, &BTreeMap::new());
        self.review.apply_to(&mut brakes, &self.catalog, self.now);
        brakes
    }

    /// Visits all that would change on one Node with no brake.
    fn each_change(&self, record: &NodeRecord, mut visit: impl FnMut(Change, &Fate<'_>)) {
        let mut no_brakes =
            Brakes::new(BrakeSettings { enabled: false, ..self.catalog.settings.brake }, &BTreeMap::new());
        plan_with_fates(&self.review.set, record, &mut no_brakes, self.now, |fate| {
            if fate.changes() {
                let (from, to) = (fate.current.map(str::to_owned), fate.wanted().map(str::to_owned));
                visit(
                    Change {
                        node: record.node.name.clone(),
                        output: fate.key.output,
                        key: fate.key.name.clone(),
                        from,
                        to,
                    },
                    fate,
                );
            }
        });
    }
}

/// A change that is waiting already, as behind a brake, counts only if it is of one of the rules that have these names.
pub fn caused(before: &State, after: &State, names: &BTreeSet<String>) -> Vec<Change> {
    let mut changes = Vec::new();
    for (old, new) in before.records.iter().zip(&after.records) {
        let mut waiting = BTreeSet::new();
        before.each_change(old, |change, _| _ = waiting.insert(change));
        after.each_change(new, |change, fate| {
            let of_node = fate.winner.iter().map(|winner| winner.owner).chain(fate.stored_owner.map(Owner::Node));
            let of_cluster = after
                .review
                .set
                .keys
                .get(fate.key)
                .into_iter()
                .flat_map(|entry| entry.rules.iter().chain(&entry.dropped_by));
            let mut owners = of_node.chain(of_cluster.map(|name| Owner::Cluster(name)));
            if !waiting.contains(&change) || owners.any(|owner| names.contains(&*owner.object())) {
                changes.push(change);
            }
        });
    }
    changes.sort();
    changes
}
