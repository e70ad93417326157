//! Every Node and report, as the watches have shown them.

mod machines;
mod objects;
mod silence;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use nodevouch::kubelet_can_set;
use nodevouch_api::nfd::{Feature, NodeKeys};
use nodevouch_api::node_report::{NodeReport, owner_uid};
use nodevouch_api::owned_keys::Output;
use nodevouch_api::settings::Settings;
use nodevouch_api::wanted::Wanted;
use nodevouch_api::{Node, Pool, SharedValues};

use super::checkpoint::{Checkpoint, short_uid};
use super::event::Event;
use super::feature_objects::FeatureObjects;
use super::flapping::History;
use super::givers::Givers;
use super::inventory::Inventory;
use super::machine::has_label;
use super::record::{NodeRecord, Verification};
use super::report::CachedReport;
use crate::outputs::Changes;
use crate::time::unix;

/// What an event leads to.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Touched {
    /// The Nodes to plan again.
    pub nodes: Vec<String>,
    /// Their report keeps going back and forth.
    pub is_flapping: bool,
}

/// Resource versions of one resource grow with time. One that is not a number is taken as new.
fn is_older(version: &str, than: &str) -> bool {
    version.parse::<u128>().ok().zip(than.parse::<u128>().ok()).is_some_and(|(version, than)| version < than)
}

#[derive(Debug, Default)]
pub struct Cluster {
    settings: Arc<Settings>,
    /// A record is copied only if it changes while a snapshot has it.
    nodes: BTreeMap<String, Arc<NodeRecord>>,
    reports: HashMap<String, Arc<CachedReport>>,
    /// The versions of reports that this replica has written, and that the watch has not brought back yet.
    written: HashMap<String, String>,
    histories: HashMap<String, History>,
    nodes_listed_once: bool,
    /// The types of the conditions that rules read.
    conditions: BTreeSet<String>,
    /// What the last leader had checked when this replica took over.
    inherited: Option<Checkpoint>,
    /// None unless this replica is the leader.
    term_began: Option<SystemTime>,
    inventory: Inventory,
    objects: FeatureObjects,
    schedulable: usize,
    pool: Pool,
    features: SharedValues<Feature>,
    nfd_keys: SharedValues<NodeKeys>,
    givers: SharedValues<Givers>,
}

impl Cluster {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn record(&self, name: &str) -> Option<&NodeRecord> {
        self.nodes.get(name).map(Arc::as_ref)
    }

    fn record_mut(&mut self, name: &str) -> Option<&mut NodeRecord> {
        self.nodes.get_mut(name).map(Arc::make_mut)
    }

    /// Sorted by name.
    pub fn records(&self) -> impl Iterator<Item = &NodeRecord> + Clone {
        self.nodes.values().map(Arc::as_ref)
    }

    /// The records as they are now, for work that is done with no lock held.
    pub fn snapshot(&self) -> Vec<Arc<NodeRecord>> {
        self.nodes.values().cloned().collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.nodes.keys().cloned().collect()
    }

    pub fn has_schedulable_node(&self) -> bool {
        self.schedulable > 0
    }

    /// The Nodes must then be listed again.
    pub fn keep_conditions(&mut self, conditions: BTreeSet<String>) {
        self.conditions = conditions;
    }

    /// Gives the Nodes to plan again.
    pub fn on_node(&mut self, event: Event<Node>, now: SystemTime) -> Vec<String> {
        let had_schedulable_node = self.has_schedulable_node();
        let touched = match event {
            Event::ListStarted => Vec::new(),
            // A list is believed even where its versions go back, as they do when etcd is restored.
            Event::Listed(node) => self.put_node(node, now),
            Event::ListEnded(listed) => {
                self.nodes_listed_once = true;
                listed.gone(self.nodes.keys()).iter().filter_map(|name| self.remove_node(name)).collect()
            }
            Event::Applied(node) if self.is_stale(&node) => Vec::new(),
            Event::Applied(node) => self.put_node(node, now),
            Event::Deleted(node) => self.remove_node(node.name()).into_iter().collect(),
        };
        let touched = self.join_machines(touched, now);
        // Control planes are not cordoned while there is no other place for pods.
        if !had_schedulable_node && self.has_schedulable_node() { self.names() } else { touched }
    }

    /// Takes in a Node from a call's answer, ahead of the watch. Only the watch adds or replaces a Node.
    pub fn saw_node(&mut self, node: Node, now: SystemTime) -> Vec<String> {
        if self.record_of(&node).is_some() { self.on_node(Event::Applied(node), now) } else { Vec::new() }
    }

    fn is_stale(&self, node: &Node) -> bool {
        self.record(node.name()).is_some_and(|record| is_older(&node.resource_version, &record.version))
    }

    fn record_of(&mut self, node: &Node) -> Option<&mut NodeRecord> {
        self.record_mut(node.name()).filter(|record| record.node.uid == node.uid)
    }

    fn put_node(&mut self, mut node: Node, now: SystemTime) -> Vec<String> {
        let version: Arc<str> = std::mem::take(&mut node.resource_version).into();
        node.narrow(&self.settings.writable, &self.conditions);
        if let Some(record) = self.record_of(&node).filter(|record| *record.node == node) {
            record.version = version;
            return Vec::new();
        }
        node.share(&mut self.pool);
        let (name, node, grace) = (node.name.clone(), Arc::new(node), self.settings.report_grace);
        let stored = self.reports.get(&name).cloned();
        let old = self.nodes.remove(&name);
        self.schedulable -= usize::from(old.as_ref().is_some_and(|old| old.node.classify().schedulable));
        self.schedulable += usize::from(node.classify().schedulable);
        let old = old.filter(|old| old.node.uid == node.uid).map(Arc::unwrap_or_clone);
        let had_machine_label = old.as_ref().map(|old| has_label(&old.node));
        let record = if let Some(mut old) = old {
            old.contests.see_change(&old.node, &node, now);
            let mut record = NodeRecord { node, version, ..old };
            record.see_report(stored, grace, now);
            record
        } else {
            let is_checked = !self.nodes_listed_once || self.inherited.as_ref().is_some_and(|last| last.covers(&node));
            let may_be_copy = !is_checked && has_protected_label(&node);
            let objects = self.objects.of(&name);
            let mut record = NodeRecord { version, may_be_copy, objects, ..NodeRecord::new(node, None, grace, now) };
            record.trust_label(stored, grace, now);
            record
        };
        self.nodes.insert(name.clone(), Arc::new(record));
        match had_machine_label {
            Some(had_label) => self.follow_machine_label(&name, had_label),
            None => self.expect_machine(&name, now),
        }
        vec![name]
    }

    fn remove_node(&mut self, name: &str) -> Option<String> {
        self.written.remove(name);
        self.histories.remove(name);
        let (name, old) = self.nodes.remove_entry(name)?;
        self.schedulable -= usize::from(old.node.classify().schedulable);
        Some(name)
    }

    /// Keeps what is `wanted` of the report. When more is wanted, the reports must be listed again.
    pub fn on_report(&mut self, event: Event<NodeReport>, wanted: &Wanted, now: SystemTime) -> Touched {
        let touched = match event {
            Event::ListStarted => Touched::default(),
            Event::Listed(stored) | Event::Applied(stored) => self.put_report(&stored, wanted, now),
            Event::ListEnded(listed) => {
                // After etcd is restored, a version that we wrote may never come back.
                self.written.clear();
                let gone = listed.gone(self.reports.keys());
                for name in &gone {
                    self.reports.remove(name);
                }
                Touched { nodes: gone, is_flapping: false }
            }
            Event::Deleted(stored) => {
                self.reports.remove(stored.name());
                Touched { nodes: vec![stored.name().to_owned()], is_flapping: false }
            }
        };
        for name in &touched.nodes {
            if let Some(record) = self.nodes.get_mut(name).map(Arc::make_mut) {
                record.see_report(self.reports.get(name).cloned(), self.settings.report_grace, now);
            }
        }
        Touched { nodes: self.join_machines(touched.nodes, now), ..touched }
    }

    fn put_report(&mut self, stored: &NodeReport, wanted: &Wanted, now: SystemTime) -> Touched {
        let (name, mut new) = (stored.name().to_owned(), CachedReport::new(stored, wanted));
        if self.written.get(&name).is_some_and(|version| !is_older(&new.resource_version, version)) {
            self.written.remove(&name);
        }
        let mut is_flapping = false;
        match self.reports.get(&name) {
            Some(old) if **old == new => return Touched::default(),
            Some(old) if old.node_uid == new.node_uid && old.digest != new.digest && self.nodes.contains_key(&name) => {
                is_flapping = self.histories.entry(name.clone()).or_default().note(old.digest, new.digest, now);
            }
            _ => {}
        }
        self.pool.share(&mut new.report.facts);
        for device in new.report.devices.values_mut().flat_map(|list| &mut list.items) {
            self.pool.share(&mut device.values);
        }
        new.report.nfd.share(&mut self.features);
        if let Some(keys) = &mut new.nfd_keys {
            self.nfd_keys.share(keys);
        }
        self.reports.insert(name.clone(), Arc::new(new));
        Touched { nodes: vec![name], is_flapping }
    }

    /// The report under this name, whatever its UID. None if this replica has written one that has not come back.
    pub fn current_report(&self, name: &str) -> Option<Option<Arc<CachedReport>>> {
        (!self.written.contains_key(name)).then(|| self.reports.get(name).cloned())
    }

    pub fn wrote_report(&mut self, name: &str, version: &str) {
        if self.reports.get(name).is_none_or(|seen| is_older(&seen.resource_version, version)) {
            self.written.insert(name.to_owned(), version.to_owned());
        }
    }

    /// This replica has become the leader. `inherited` is None where no controller has run before.
    ///
    /// What it saw as a standby counts for nothing, since the last leader may have ended a grace meanwhile.
    pub fn begin_term(&mut self, inherited: Option<Checkpoint>, now: SystemTime) {
        for (name, record) in &mut self.nodes {
            let (record, stored) = (Arc::make_mut(record), self.reports.get(name).cloned());
            let is_checked = inherited.as_ref().map_or_else(
                || stored.as_ref().is_none_or(|stored| owner_uid(&stored.node_uid) == record.node.uid),
                |checkpoint| checkpoint.covers(&record.node),
            );
            record.may_be_copy = !is_checked && has_protected_label(&record.node);
            record.settled = None;
            record.givers = None;
            record.machine.was_revoked =
                inherited.as_ref().is_some_and(|checkpoint| checkpoint.revoked.contains(short_uid(&record.node)));
            record.trust_label(stored, self.settings.report_grace, now);
        }
        self.inventory.inherit_crd(inherited.as_ref().and_then(|checkpoint| checkpoint.inventory_crd.clone()));
        (self.inherited, self.term_began) = (inherited, Some(now));
        self.inventory.extend_deletions(now + self.settings.rule_removal_delay);
        self.names().iter().for_each(|name| self.expect_machine(name, now));
        self.join_machines(self.names(), now);
    }

    pub fn is_leading(&self) -> bool {
        self.term_began.is_some()
    }

    pub fn end_term(&mut self, now: SystemTime) {
        self.term_began = None;
        self.join_machines(self.names(), now);
    }

    pub fn checkpoint(&self, now: SystemTime) -> Checkpoint {
        Checkpoint { inventory_crd: self.inventory.crd().cloned(), ..Checkpoint::new(self.records(), unix(now) as i64) }
    }

    /// The leader has found this Node right, or has made it so. `copy_checked` is the plan's field of that name.
    pub fn settle(&mut self, node: &Node, copy_checked: bool) {
        let mut node = Node { resource_version: String::new(), ..node.clone() };
        node.narrow(&self.settings.writable, &self.conditions);
        let Some(record) = self.record_of(&node) else { return };
        record.settled = Some(if *record.node == node { Arc::clone(&record.node) } else { Arc::new(node) });
        record.may_be_copy &= !copy_checked;
    }

    /// The leader is about to write these changes.
    pub fn note_repairs(&mut self, node: &Node, changes: &Changes, now: SystemTime) {
        let Some(NodeRecord { settled: Some(settled), contests, .. }) = self.record_of(node) else { return };
        for (name, value) in changes.of(Output::Resource) {
            if let Some(value) = value.filter(|value| settled.resources.get(name) == Some(value)) {
                contests.note_repair(name, value, now);
            }
        }
    }

    pub fn remember_givers(&mut self, node: &Node, givers: Givers) {
        let Some(record) = self.nodes.get_mut(node.name()).filter(|record| record.node.uid == node.uid) else { return };
        if record.givers.as_deref() != Some(&givers) {
            self.givers.share(Arc::make_mut(record).givers.insert(givers.into()));
        }
    }

    /// Its grace is over, and a live read has found no report.
    pub fn end_grace(&mut self, node: &Node) {
        if let Some(record) = self.record_of(node).filter(|record| record.report().is_none()) {
            record.verification = Verification::Unverified;
        }
    }

    /// Reports cannot be read, so its agent cannot have stored one either.
    pub fn restart_grace(&mut self, node: &Node, now: SystemTime) {
        let grace = self.settings.report_grace;
        if let Some(NodeRecord { verification: Verification::InGrace { until }, .. }) = self.record_of(node) {
            *until = now + grace;
        }
    }
}

fn has_protected_label(node: &Node) -> bool {
    node.labels.keys().any(|key| !kubelet_can_set(key))
}
