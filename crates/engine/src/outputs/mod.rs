//! The parts of a Node that the controller writes, each in a module of its own, and a set of changes to them.

mod annotation;
pub mod built_in;
pub mod cordon;
mod kind;
mod label;
mod resource;
pub mod taint;

use std::collections::BTreeMap;
use std::fmt;

pub use kind::{Change, OutputKind};
use nodevouch::kubelet_can_set;
use nodevouch_api::Node;
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::settings::Settings;
use serde_json::{Value, json};

/// Of the keys that differ from node to node. Every label goes to every watcher of Nodes. NFD gives a large server
/// about 150.
pub const MAX_NODE_KEYS: usize = 512;

const ALL: [Output; 5] = [Output::Label, Output::Annotation, Output::Resource, Output::Taint, Output::Cordon];

pub fn kind(output: Output) -> &'static dyn OutputKind {
    match output {
        Output::Label => &label::Label,
        Output::Annotation => &annotation::Annotation,
        Output::Resource => &resource::Resource,
        Output::Taint => &taint::Taints,
        Output::Cordon => &cordon::Cordon,
    }
}

pub fn read<'a>(node: &'a Node, key: &Key) -> Option<&'a str> {
    kind(key.output).read(node, &key.name)
}

/// Whether the Node has a value that a rule could own. A taint that marks a role is never ours, whatever its key.
pub fn is_present(node: &Node, key: &Key) -> bool {
    read(node, key).is_some_and(|value| key.output != Output::Taint || taint::marked_role(&key.name, value).is_none())
}

/// Whether the cache would show the key on a Node that has it. It keeps only the annotations and resources that are
/// writable.
pub fn is_cached(key: &Key, settings: &Settings) -> bool {
    matches!(key.output, Output::Label | Output::Taint) || settings.writable.allows(key.output, &key.name)
}

/// Whether this is a label that a kubelet cannot set.
pub fn is_protected_label(key: &Key) -> bool {
    key.output == Output::Label && !kubelet_can_set(&key.name)
}

/// New values, with None for a key to remove.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes(pub BTreeMap<Key, Option<String>>);

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a change, unless the Node already has this value.
    pub fn want(&mut self, node: &Node, key: Key, value: Option<&str>) {
        if read(node, &key) != value {
            self.0.insert(key, value.map(str::to_owned));
        }
    }

    #[must_use]
    pub fn filter(&self, passes: impl Fn(&Key) -> bool) -> Self {
        Self(self.0.iter().filter(|(key, _)| passes(key)).map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    pub fn of(&self, output: Output) -> Vec<Change<'_>> {
        let entries = self.0.iter().filter(|(key, _)| key.output == output);
        entries.map(|(key, value)| (key.name.as_str(), value.as_deref())).collect()
    }

    fn by_output(&self) -> impl Iterator<Item = (&'static dyn OutputKind, Vec<Change<'_>>)> {
        ALL.into_iter().map(|output| (kind(output), self.of(output))).filter(|(_, changes)| !changes.is_empty())
    }

    /// The Node as it will be.
    pub fn applied_to(&self, node: &Node) -> Node {
        let mut node = node.clone();
        self.by_output().for_each(|(kind, changes)| kind.apply(&mut node, &changes));
        node
    }

    /// The changes that this Node does not show.
    #[must_use]
    pub fn missing_on(&self, node: &Node) -> Self {
        self.filter(|key| read(node, key) != self.0[key].as_deref())
    }

    /// Removes each label that is wrong, and so needs no room in the Node.
    #[must_use]
    pub fn label_removals(&self, node: &Node) -> Self {
        let wrong = self.0.keys().filter(|key| key.output == Output::Label && read(node, key).is_some());
        Self(wrong.map(|key| (key.clone(), None)).collect())
    }

    /// The UID keeps the patch from a namesake. Taints need a `version`. Resources need `nodes/status`.
    pub fn merge_patch(&self, node: &Node, version: Option<&str>) -> Value {
        let mut patch = json!({"metadata": {"uid": node.uid}});
        if let Some(version) = version {
            patch["metadata"]["resourceVersion"] = json!(version);
        }
        self.by_output().for_each(|(kind, changes)| kind.add_to_patch(&mut patch, node, &changes));
        patch
    }
}

/// As `kubectl label` takes them: `key=value` and `key-`.
impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let write = |(key, value): (&Key, &Option<String>)| match value {
            Some(value) => format!("{key}={value}"),
            None => format!("{key}-"),
        };
        f.write_str(&self.0.iter().map(write).collect::<Vec<_>>().join(" "))
    }
}
