//! Joins the inventory to the Nodes.

use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::machine::NodeMachine;

use super::Cluster;
use crate::evidence::event::{Event, ListedNames};
use crate::evidence::inventory::{CrdCheck, Inventory};
use crate::evidence::machine::has_label;
use crate::evidence::record::NodeRecord;

impl Cluster {
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Gives the Nodes to plan again.
    pub fn on_machine(&mut self, event: Event<NodeMachine>, now: SystemTime) -> Vec<String> {
        let touched = match event {
            Event::ListStarted => Vec::new(),
            Event::Listed(object) | Event::Applied(object) => self.inventory.put(object),
            Event::ListEnded(listed) => self.end_machine_list(Some(&listed), now),
            Event::Deleted(object) => {
                // The deletion event can have a revocation that no other event had.
                let name = object.name().to_owned();
                let touched = self.inventory.put(object);
                self.inventory.delete(&name, now + self.settings.rule_removal_delay);
                [touched, vec![name]].concat()
            }
        };
        self.join_machines(touched, now)
    }

    /// NodeMachines cannot be listed, and the controller goes on without them. Gives the Nodes to plan again.
    pub fn lose_inventory(&mut self, now: SystemTime) -> Vec<String> {
        let touched = self.end_machine_list(None, now);
        self.join_machines(touched, now)
    }

    fn end_machine_list(&mut self, listed: Option<&ListedNames>, now: SystemTime) -> Vec<String> {
        let was_unknown = self.inventory.is_unknown();
        let gone = self.inventory.end_list(listed, now + self.settings.rule_removal_delay);
        if was_unknown == self.inventory.is_unknown() { gone } else { self.names() }
    }

    /// Takes in what the leader has read live, and ends each deletion that is due. Gives the Nodes to plan again.
    pub fn end_deletions(&mut self, check: &CrdCheck, now: SystemTime) -> Vec<String> {
        if !self.inventory.see_crd(check, now + self.settings.rule_removal_delay) {
            return Vec::new();
        }
        // A revocation must be on the Node before its entry is forgotten.
        let due = self.inventory.deletions().filter(|(_, until)| *until <= now).map(|(name, _)| name.clone());
        let ended: Vec<_> =
            due.filter(|name| !self.record(name).is_some_and(NodeRecord::lacks_revoked_label)).collect();
        let touched = ended.iter().flat_map(|name| self.inventory.neighbours(name)).collect();
        for name in &ended {
            self.inventory.end_deletion(name);
        }
        self.join_machines(touched, now)
    }

    /// A Node that has the label and no entry may have lost its entry a moment before this replica looked.
    pub(super) fn expect_machine(&mut self, name: &str, now: SystemTime) {
        if self.nodes.get(name).is_some_and(|record| has_label(&record.node) && !record.may_be_copy) {
            self.inventory.expect(name, now + self.settings.rule_removal_delay);
        }
    }

    /// A standby learns from the label that the leader has ended a deletion.
    pub(super) fn follow_machine_label(&mut self, name: &str, had_label: bool) {
        if had_label && self.nodes.get(name).is_some_and(|record| !has_label(&record.node)) {
            self.inventory.end_deletion(name);
        }
    }

    /// Brings these Nodes, and those whose entries share a key with theirs, up to date. Gives all their names.
    pub(super) fn join_machines(&mut self, names: Vec<String>, now: SystemTime) -> Vec<String> {
        let mut names: Vec<_> = names.iter().flat_map(|name| self.inventory.neighbours(name)).collect();
        names.sort();
        names.dedup();
        for name in &names {
            if let Some(record) = self.nodes.get_mut(name).map(Arc::make_mut) {
                record.machine.listing = self.inventory.listing(name);
                record.machine.was_revoked &= record.machine.present_entry().is_none();
                record.machine.term_began = self.term_began;
                record.machine.follow(&self.settings);
                record.see_time(now);
            }
        }
        for name in &names {
            let with_keys = self.nodes.get(name).filter(|record| record.machine.proof.is_some());
            let key_holder = with_keys.and_then(|record| self.inventory.key_holder(record, |other| self.record(other)));
            if let Some(record) = self.record_mut(name) {
                record.machine.key_holder = key_holder;
            }
        }
        names
    }
}
