//! The keys that rules own, and the state of each brake. They are stored in a ConfigMap that only the
//! controller writes, and every later release must read them. All times are Unix times.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const CONFIG_MAP: &str = "nodevouch-owned-keys";
const BRAKES_ENTRY: &str = "brakes.json";
const FEATURE_RULES_ENTRY: &str = "feature-rules.json";

/// A part of a Node that the controller writes.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    Label,
    Annotation,
    Resource,
    Taint,
    /// `spec.unschedulable`, which no rule owns.
    Cordon,
}

/// Each output has its own entry, so that a release that knows only labels takes no taint for a label.
const ENTRIES: [(Output, &str); 4] = [
    (Output::Label, "keys.json"),
    (Output::Annotation, "annotations.json"),
    (Output::Resource, "resources.json"),
    (Output::Taint, "taints.json"),
];

/// One thing on a Node that has a value. A taint's name is `key:effect`.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub output: Output,
    pub name: String,
}

impl Key {
    pub fn new(output: Output, name: impl Into<String>) -> Self {
        Self { output, name: name.into() }
    }

    pub fn taint(key: &str, effect: &str) -> Self {
        Self::new(Output::Taint, format!("{key}:{effect}"))
    }
}

/// A label is written by its key alone, and anything else after its kind: `taint example.com/gpu:NoSchedule`.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.output != Output::Label {
            self.output.serialize(&mut *f)?;
            f.write_str(" ")?;
        }
        f.write_str(&self.name)
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub enum DeletionPolicy {
    #[default]
    Delete,
    // The greater, so that `max` picks the policy that loses nothing.
    Orphan,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnedKey {
    pub deletion_policy: DeletionPolicy,
    /// The rules that name the key, or that did before they were refused.
    pub rules: BTreeSet<String>,
    /// No rule names the key any more. `rules` then has the rules that were the last to, whose brakes still apply.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unnamed: bool,
    /// The CRD's UID when a rule last named the key. Under another UID, its rules were deleted along with the CRD.
    #[serde(rename = "crdUID")]
    pub crd_uid: String,
    /// One of its rules has been deleted, and that rule's values are still being removed. No brake holds those.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rule_deleted: bool,
    /// The rules that were edited to drop the key, while their values are still being removed. Their brakes apply.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub dropped_by: BTreeSet<String>,
    /// One of its rules reads the inventory, or did. A node that becomes unproven loses the key at once.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_inventory: bool,
    /// One of its rules reads boot values, or did. A node whose boot changes keeps the key only if a rule still gives it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_boot: bool,
    /// The first refused rule that names the key and never set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_by: Option<String>,
    /// The rules that have stopped naming the key, while the removal delay runs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[serde(rename = "departed")]
    pub former_rules: BTreeMap<String, FormerRule>,
    /// The rules that began to name the key while that delay ran.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub successors: BTreeSet<String>,
}

impl OwnedKey {
    /// Whether a rule names the key, or did within the removal delay. If not, its values are being removed.
    pub fn is_named_or_held(&self) -> bool {
        !self.unnamed || self.held_by.is_some() || !self.former_rules.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct FormerRule {
    /// The end of its removal delay.
    pub until: u64,
    pub deletion_policy: DeletionPolicy,
    /// An administrator deleted the rule. It was not edited, and it did not go with the CRD.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
}

pub type OwnedKeys = BTreeMap<Key, OwnedKey>;

/// A NodeFeatureRule as the leader last saw it. It has no status that could tell this.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct KnownFeatureRule {
    /// A hash of its spec, if that is in force.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub in_force: String,
    /// The start of the UID that the CRD had.
    pub crd: String,
    /// A hash of its keys, variables and templates. Empty once it is deleted.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub outputs: String,
    pub gives: GivenNames,
    /// What it has stopped giving, while the removal delay runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former: Option<FormerNames>,
}

/// The keys and variables that a NodeFeatureRule can give, its labels as `rule.matched` has them.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct GivenNames {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub names: BTreeSet<String>,
    /// It has a template, or too many names to store.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub any: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default)]
pub struct FormerNames {
    /// The end of the removal delay.
    pub until: u64,
    pub gave: GivenNames,
}

pub type KnownFeatureRules = BTreeMap<String, KnownFeatureRule>;

/// What a rule's brake remembers across restarts. Under the brake's name, a space and more, it is the count of one part.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct BrakeState {
    /// When it engaged. This is also the number that releases it, so that an old annotation releases no later brake.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engaged_at: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_at: Option<u64>,
    /// The version of the rule's spec that it holds, or was released for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<String>,
    /// When each Node last lost a value, by the start of its UID.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<String, u64>,
    /// How many other Nodes did, by the end of the minute. These are the ones for which `nodes` had no room.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub removals: BTreeMap<u64, usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredKeys {
    pub keys: OwnedKeys,
    /// Empty until NFD mode has run.
    pub feature_rules: KnownFeatureRules,
    pub brakes: BTreeMap<String, BrakeState>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{entry} in the ConfigMap {CONFIG_MAP} is broken: {cause}")]
pub struct UnreadableKeys {
    entry: &'static str,
    cause: String,
}

type Data = BTreeMap<String, String>;

fn read<T: DeserializeOwned>(data: &Data, entry: &'static str) -> Result<BTreeMap<String, T>, UnreadableKeys> {
    serde_json::from_str(data.get(entry).map_or("{}", String::as_str))
        .map_err(|error| UnreadableKeys { entry, cause: crate::text::excerpt(&error.to_string(), 200) })
}

impl StoredKeys {
    /// Reads a ConfigMap's data.
    pub fn parse(data: &Data) -> Result<Self, UnreadableKeys> {
        let mut keys = OwnedKeys::new();
        for (output, entry) in ENTRIES {
            keys.extend(read(data, entry)?.into_iter().map(|(name, owned)| (Key { output, name }, owned)));
        }
        Ok(Self { keys, feature_rules: Self::parse_feature_rules(data)?, brakes: read(data, BRAKES_ENTRY)? })
    }

    pub fn parse_feature_rules(data: &Data) -> Result<KnownFeatureRules, UnreadableKeys> {
        read(data, FEATURE_RULES_ENTRY)
    }

    /// Writes into a ConfigMap's data, and leaves the entries that a later release may have added.
    pub fn write(&self, data: &mut Data) {
        for (output, entry) in ENTRIES {
            let keys = self.keys.iter().filter(|(key, _)| key.output == output);
            let keys: BTreeMap<_, _> = keys.map(|(key, owned)| (&key.name, owned)).collect();
            if keys.is_empty() && output != Output::Label {
                data.remove(entry);
            } else {
                data.insert(entry.to_owned(), serde_json::json!(keys).to_string());
            }
        }
        if !self.feature_rules.is_empty() {
            data.insert(FEATURE_RULES_ENTRY.to_owned(), serde_json::json!(self.feature_rules).to_string());
        }
        data.insert(BRAKES_ENTRY.to_owned(), serde_json::json!(self.brakes).to_string());
    }
}
