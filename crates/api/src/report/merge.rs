//! What is stored when a report follows another, and what the controller keeps of it in memory.

use std::collections::BTreeSet;

use super::{Fact, HOSTNAME, LATER_SOURCES, LISTED_SOURCES, Report, covers, is_under};
use crate::devices::source_name;
use crate::nfd;
use crate::wanted::Wanted;

impl Report {
    /// What to store when this report follows another of the same node.
    ///
    /// Under an unknown prefix, each fact stays as it was: known, absent or unknown. What the agent did not look at
    /// keeps its value for as long as a rule wants it. An agent that has just restarted has not been asked yet.
    #[must_use]
    pub fn following(&self, previous: &Self, wanted: &Wanted) -> Self {
        let is_carried = |name: &str| match self.fact(name) {
            Fact::Unknown | Fact::NotAsked => covers(&self.unknown, name) || wanted.facts.contains(name),
            Fact::Known(_) | Fact::Absent => false,
        };
        let within = |ours: &BTreeSet<String>, theirs| ours.iter().filter(|p| covers(theirs, p)).cloned().collect();
        let (ours, theirs): (BTreeSet<_>, BTreeSet<_>) =
            (within(&self.unknown, &previous.unknown), within(&previous.unknown, &self.unknown));
        let mut merged = Self {
            hostname: self.hostname.clone().or(previous.hostname.clone().filter(|_| self.unknown.contains(HOSTNAME))),
            facts: previous.facts.iter().filter(|(name, _)| is_carried(name)).chain(self.facts.iter()).collect(),
            unknown: &ours | &theirs,
            pci_counts: self
                .pci_counts
                .clone()
                .or(previous.pci_counts.clone().filter(|_| self.unknown.contains("pci"))),
            ..self.clone()
        };
        merged.carry_looked(self, previous, wanted);
        if self.looked.is_some() {
            merged.carry_devices(self, previous, wanted);
            merged.carry_features(self, previous, wanted);
        }
        // Carried facts could pile up without end. Letting them go back to unknown removes no label.
        if merged.check().is_ok() { merged } else { self.clone() }
    }

    fn carry_looked(&mut self, new: &Self, previous: &Self, wanted: &Wanted) {
        let is_listed = |name: &&String| LISTED_SOURCES.iter().any(|source| is_under(name, source));
        let names = wanted.facts.iter().chain(new.looked.iter().flatten()).filter(is_listed);
        for name in names.filter(|name| matches!(new.fact(name), Fact::Unknown | Fact::NotAsked)) {
            match (previous.fact(name), self.fact(name)) {
                (Fact::Known(_) | Fact::Absent, _) | (Fact::Unknown, Fact::Unknown)
                    if previous.looked_at(name) && !self.looked_at(name) =>
                {
                    if let Some(looked) = &mut self.looked {
                        looked.insert(name.clone());
                    }
                }
                // The agent has looked for it only while the source was unreadable.
                (Fact::NotAsked | Fact::Unknown, Fact::Absent) => {
                    self.unknown.insert(name.clone());
                }
                _ => {}
            }
        }
    }

    fn carry_devices(&mut self, new: &Self, previous: &Self, wanted: &Wanted) {
        for (kind, attributes) in &wanted.devices {
            let source = source_name(kind);
            if new.devices.contains_key(kind) {
                // The agent has left out the attributes that do not fit in a report.
                if covers(&new.unknown, &source) {
                    self.unknown.insert(source);
                }
                continue;
            }
            let old = previous.devices.get(kind).map(|list| list.narrowed(attributes));
            let is_enough = old.as_ref().is_some_and(|list| list.attributes == *attributes);
            if covers(&previous.unknown, &source) || (covers(&new.unknown, &source) && !is_enough) {
                self.unknown.insert(source);
            }
            self.devices.extend(old.map(|list| (kind.clone(), list)));
        }
    }

    fn carry_features(&mut self, new: &Self, previous: &Self, wanted: &Wanted) {
        for (name, feature) in new.nfd.iter().filter(|(_, feature)| feature.is_partial()) {
            if let Some(old) = previous.nfd.get(name) {
                self.nfd.insert(name, feature.with_attributes_of(old).into());
            }
        }
        let is_unread = |name: &str| new.nfd.get(name).is_none_or(|feature| feature.not_found);
        for (name, selection) in wanted.nfd.iter().filter(|(name, _)| is_unread(name)) {
            let source = nfd::source_name(name);
            let is_enough = !previous.feature(name, selection).is_unknown();
            if covers(&previous.unknown, &source) || (covers(&new.unknown, &source) && !is_enough) {
                self.unknown.insert(source);
            }
            if let Some(old) = previous.nfd.get(name) {
                self.nfd.insert(name, old.clone());
            }
        }
    }

    /// A report that answers the same for the hostname and for what is wanted, and holds nothing else.
    #[must_use]
    pub fn narrowed(&self, wanted: &Wanted) -> Self {
        let features = wanted.nfd.keys().map(|name| nfd::source_name(name));
        let sources: Vec<_> = wanted.devices.keys().map(|kind| source_name(kind)).chain(features).collect();
        let names = || wanted.facts.iter().chain(&sources).map(String::as_str).chain([HOSTNAME]);
        let is_looked_at = |name: &&String| Self::is_listed(name) && self.looked_at(name);
        let is_later_source =
            |source: &&String| LATER_SOURCES.contains(&source.as_str()) && names().any(|name| is_under(name, source));
        let devices = wanted.devices.iter().filter_map(|(kind, attributes)| {
            self.devices.get(kind).map(|list| (kind.clone(), list.narrowed(attributes)))
        });
        Self {
            hostname: self.hostname.clone(),
            facts: self.facts.filter(|name| wanted.facts.contains(name)),
            unknown: self.unknown.iter().filter(|prefix| names().any(|name| is_under(name, prefix))).cloned().collect(),
            looked: self.looked.as_ref().map(|looked| {
                wanted.facts.iter().filter(is_looked_at).chain(looked.iter().filter(is_later_source)).cloned().collect()
            }),
            devices: devices.collect(),
            pci_counts: None,
            nfd: self.nfd.filter(|name| wanted.nfd.contains_key(name)),
        }
    }
}
