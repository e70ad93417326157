//! What rules read of a report. The controller asks agents for it, and keeps nothing else in memory.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::nfd::Selection;

/// It only selects among what an agent can read, and never names a path.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Wanted {
    /// The names of facts.
    pub facts: BTreeSet<String>,
    /// Each kind of device, with the attributes that are read.
    pub devices: BTreeMap<String, BTreeSet<String>>,
    /// In NFD mode, each of NFD's features, with the part of it that is read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nfd: BTreeMap<String, Selection>,
    /// The types of a Node's conditions. No agent is told of them.
    #[serde(skip)]
    pub conditions: BTreeSet<String>,
}

impl Wanted {
    pub fn add(&mut self, other: &Self) {
        self.facts.extend(other.facts.iter().cloned());
        self.conditions.extend(other.conditions.iter().cloned());
        for (kind, attributes) in &other.devices {
            self.devices.entry(kind.clone()).or_default().extend(attributes.iter().cloned());
        }
        for (feature, selection) in &other.nfd {
            self.add_feature(feature, selection);
        }
    }

    pub fn add_feature(&mut self, feature: &str, selection: &Selection) {
        self.nfd.entry(feature.to_owned()).or_default().add(selection);
    }

    /// Whether a report that is narrowed to this has all that one narrowed to `other` has. Features are kept whole.
    pub fn includes(&self, other: &Self) -> bool {
        let has_devices = |(kind, attributes)| self.devices.get(kind).is_some_and(|ours| ours.is_superset(attributes));
        self.facts.is_superset(&other.facts)
            && other.devices.iter().all(has_devices)
            && other.nfd.keys().all(|feature| self.nfd.contains_key(feature))
    }
}
