//! The small copy of a Node. A whole Node is about 11 kB, most of it the list of images.

mod json;

use std::collections::BTreeSet;
use std::sync::Arc;

use nodevouch::{Address, NodeView, Taint, Verdict, classify_view};

use crate::labels::LEGACY_TAINTS;
use crate::owned_keys::Output;
use crate::pairs::{Pairs, Pool};
use crate::quantity::whole_number;
use crate::settings::Writable;

/// The parts of a Node that nodevouch reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(from = "json::Node")]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// `metadata.creationTimestamp` in Unix time. Only the API server sets it.
    pub created: Option<i64>,
    pub terminating: bool,
    pub labels: Pairs,
    pub annotations: Pairs,
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
    /// The status of each condition, by its type.
    pub conditions: Pairs,
    pub addresses: Vec<Address>,
    pub kubelet_version: String,
    /// What [`Node::read_resources`] makes of the extended resources.
    pub resources: Pairs,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.get("Ready") == Some("True")
    }

    /// Windows, Fargate and virtual nodes cannot. A node can claim to be one.
    pub fn can_run_agent(&self) -> bool {
        let is_virtual = self.classify().reasons.iter().any(|reason| reason.code == nodevouch::ReasonCode::VirtualNode);
        !is_virtual && self.label("kubernetes.io/os").is_none_or(|os| os == "linux")
    }

    pub fn classify(&self) -> Verdict {
        classify_view(self)
    }

    /// Of two conditions with one type, the first counts.
    pub fn read_conditions<T: Into<Arc<str>> + Into<Box<str>>>(all: impl DoubleEndedIterator<Item = (T, T)>) -> Pairs {
        all.rev().collect()
    }

    /// Each extended resource as a plain number, since the API server rewrites `1000` as `1k`. Where capacity and
    /// allocatable differ, the value names both, and so equals no number that a rule gives.
    pub fn read_resources(capacity: &Pairs, allocatable: &Pairs) -> Pairs {
        let amount = |all: &Pairs, name| all.get(name).and_then(whole_number).unwrap_or(0);
        let value = |name| match (amount(capacity, name), amount(allocatable, name)) {
            (capacity, allocatable) if capacity == allocatable => capacity.to_string(),
            (capacity, allocatable) => format!("{capacity} ({allocatable} allocatable)"),
        };
        let names = capacity.keys().chain(allocatable.keys()).filter(|name| name.contains('/'));
        names.map(|name| (name, value(name))).collect()
    }

    /// Whether this value of a resource has some of its capacity allocatable and not all, as with a device that is unhealthy.
    pub fn has_unallocatable(value: &str) -> bool {
        let numbers: Vec<_> = value.split([' ', '(']).filter_map(|word| word.parse::<u128>().ok()).collect();
        matches!(numbers[..], [capacity, allocatable] if (1..capacity).contains(&allocatable))
    }

    /// Drops the annotations and resources that no rule may write, and the conditions that neither a verdict nor a rule
    /// reads. A kubelet can write 256 KiB of annotations.
    pub fn narrow(&mut self, writable: &Writable, conditions: &BTreeSet<String>) {
        self.conditions =
            self.conditions.filter(|kind| matches!(kind, "Ready" | "NetworkUnavailable") || conditions.contains(kind));
        self.annotations =
            self.annotations.filter(|key| key == LEGACY_TAINTS || writable.allows(Output::Annotation, key));
        self.resources = self.resources.filter(|key| writable.allows(Output::Resource, key));
    }

    /// Shares memory with the other Nodes that have the same labels, annotations, conditions or resources.
    pub fn share(&mut self, pool: &mut Pool) {
        // They have its hostname.
        pool.share_entries(&mut self.labels);
        for pairs in [&mut self.annotations, &mut self.conditions, &mut self.resources] {
            pool.share(pairs);
        }
    }
}

impl NodeView for Node {
    fn name(&self) -> &str {
        &self.name
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    fn legacy_taints(&self) -> Option<&str> {
        self.annotations.get(LEGACY_TAINTS)
    }

    fn is_terminating(&self) -> bool {
        self.terminating
    }

    fn is_cordoned(&self) -> bool {
        self.unschedulable
    }

    fn taints(&self) -> &[Taint] {
        &self.taints
    }

    fn ready(&self) -> Option<&str> {
        self.conditions.get("Ready")
    }

    fn is_network_unavailable(&self) -> bool {
        self.conditions.get("NetworkUnavailable") == Some("True")
    }

    fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    fn kubelet_version(&self) -> &str {
        &self.kubelet_version
    }
}
