//! What a leader hands on to the next. Above all, that is which Nodes it has checked for copied labels. The next
//! leader takes any other Node for a possible namesake.

use std::collections::BTreeSet;

use nodevouch_api::Node;
use serde::{Deserialize, Serialize};

use super::record::NodeRecord;

/// API servers' clocks differ a little, so a Node that we have not seen yet can be this much older than the newest.
const CLOCK_SKEW_SECONDS: i64 = 2;
/// In each list. A Node that does not fit counts as unchecked, which costs it at most the grace.
const MAX_LISTED: usize = 500;

/// Stored on the Lease, so every later release must read it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default)]
pub struct Checkpoint {
    /// The Nodes that were created before this Unix time have been checked.
    pub before: i64,
    /// These of them have not.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub except: BTreeSet<String>,
    /// These later ones have too.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub also: BTreeSet<String>,
    /// The UID that the NodeMachines' CRD had when it last had an entry.
    #[serde(rename = "inventoryCRD", skip_serializing_if = "Option::is_none")]
    pub inventory_crd: Option<String>,
    /// These are revoked and lack the label, as when a kubelet has filled its Node so that nothing can be added.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub revoked: BTreeSet<String>,
}

/// A UID is random, so its start tells Nodes apart.
pub fn short_uid(node: &Node) -> &str {
    node.uid.get(..8).unwrap_or(&node.uid)
}

fn created(node: &Node) -> i64 {
    node.created.unwrap_or(0)
}

impl Checkpoint {
    pub(super) fn new<'a>(records: impl Iterator<Item = &'a NodeRecord> + Clone, now: i64) -> Self {
        let nodes = |unchecked| records.clone().filter(move |record| record.may_be_copy == unchecked).map(|r| &*r.node);
        let newest = records.clone().map(|record| created(&record.node)).max().unwrap_or(0);
        let mut unchecked_times: Vec<_> = nodes(true).map(created).collect();
        unchecked_times.sort_unstable();
        let first_without_room = unchecked_times.get(MAX_LISTED).copied().unwrap_or(i64::MAX);
        let before = (newest.min(now) - CLOCK_SKEW_SECONDS).min(first_without_room);
        let uid = |node| short_uid(node).to_owned();
        Self {
            before,
            except: nodes(true).filter(|node| created(node) < before).map(uid).collect(),
            also: nodes(false).filter(|node| created(node) >= before).take(MAX_LISTED).map(uid).collect(),
            inventory_crd: None,
            revoked: records
                .clone()
                .filter(|record| record.lacks_revoked_label())
                .map(|record| uid(&record.node))
                .take(MAX_LISTED)
                .collect(),
        }
    }

    pub fn covers(&self, node: &Node) -> bool {
        if created(node) < self.before {
            !self.except.contains(short_uid(node))
        } else {
            self.also.contains(short_uid(node))
        }
    }
}
