//! The keys that NFD mode owns on one Node. They are stored in its NodeReport, which only the controller writes, and
//! every later release must read them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PREFIX, rule_name};
use crate::owned_keys::{Key, Output};

/// What gave a key.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Owner {
    /// The name of a NodeFeatureRule, or @built-in, @config, @files or @objects.
    pub by: String,
    /// The name of the rule within it. For @objects, the NodeFeature's namespace and name, with * for the Node's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub rule: String,
    /// It changes when the NodeFeatureRule's keys or templates do. For the others, it changes with --nfd-config.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// The start of the UID that the rules' CRD had.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub crd: String,
}

impl Owner {
    pub const BUILT_IN: &str = "@built-in";
    pub const CONFIG: &str = "@config";
    pub const FILES: &str = "@files";
    pub const OBJECTS: &str = "@objects";

    /// Whether `--nfd-config` decides what it gives. No object's name starts with `@`.
    pub fn follows_config(&self) -> bool {
        self.by.starts_with('@')
    }

    /// What it is called beside NodeLabelRules.
    pub fn object_name(&self) -> String {
        if self.follows_config() { self.by.clone() } else { rule_name(&self.by) }
    }

    pub fn brake_name(&self) -> String {
        if self.follows_config() { Self::CONFIG.to_owned() } else { rule_name(&self.by) }
    }

    /// A node decides how many labels its files and NodeFeatures give, so at a Node's limit of keys those give way.
    pub fn gives_way(&self) -> bool {
        self.by == Self::FILES || self.by == Self::OBJECTS
    }
}

/// One owner's keys, separated by spaces. NFD's own prefix is left out, and a.{b,c} stands for a.b and a.c.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(default)]
struct Group {
    #[serde(flatten)]
    owner: Owner,
    #[serde(skip_serializing_if = "String::is_empty")]
    labels: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    annotations: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    resources: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    taints: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
pub struct NodeKeys(Vec<Group>);

impl NodeKeys {
    pub fn new(keys: &BTreeMap<&Key, &Owner>) -> Self {
        let mut by_owner = BTreeMap::<&Owner, Vec<&Key>>::new();
        for (key, owner) in keys {
            by_owner.entry(owner).or_default().push(key);
        }
        let group = |(owner, keys): (&Owner, Vec<&Key>)| {
            let of = |output| shorten(keys.iter().filter(|key| key.output == output).map(|key| key.name.as_str()));
            Group {
                owner: owner.clone(),
                labels: of(Output::Label),
                annotations: of(Output::Annotation),
                resources: of(Output::Resource),
                taints: of(Output::Taint),
            }
        };
        Self(by_owner.into_iter().map(group).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_owner(&self, by: &str) -> bool {
        self.0.iter().any(|group| group.owner.by == by)
    }

    pub fn expand(&self) -> BTreeMap<Key, &Owner> {
        let mut keys = BTreeMap::new();
        for group in &self.0 {
            for (output, text) in [
                (Output::Label, &group.labels),
                (Output::Annotation, &group.annotations),
                (Output::Resource, &group.resources),
                (Output::Taint, &group.taints),
            ] {
                keys.extend(expand(text).map(|name| (Key::new(output, name), &group.owner)));
            }
        }
        keys
    }
}

fn shorten<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut by_start = BTreeMap::<&str, Vec<&str>>::new();
    for name in names.map(|name| name.strip_prefix(PREFIX).unwrap_or(name)) {
        let (start, end) = name.split_at(name.rfind(['.', '/']).map_or(0, |index| index + 1));
        by_start.entry(start).or_default().push(end);
    }
    let write = |(start, ends): (&str, Vec<&str>)| match ends[..] {
        [only] => format!("{start}{only}"),
        _ => format!("{start}{{{}}}", ends.join(",")),
    };
    by_start.into_iter().map(write).collect::<Vec<_>>().join(" ")
}

fn expand(text: &str) -> impl Iterator<Item = String> {
    text.split_ascii_whitespace().flat_map(|word| {
        let (start, ends) = word.trim_end_matches('}').split_once('{').unwrap_or(("", word));
        let prefix = if word.contains('/') { "" } else { PREFIX };
        ends.split(',').map(move |end| format!("{prefix}{start}{end}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_stored_short_and_read_back_whole() {
        let owner = Owner { by: "gpu".to_owned(), ..Owner::default() };
        let labels = ["cpu-cpuid.ADX", "cpu-cpuid.AVX", "rack", "row", "a.b/c", "a.b/d", "a.b/e.f"];
        let full = |name: &str| if name.contains('/') { name.to_owned() } else { format!("{PREFIX}{name}") };
        let mut keys = labels.map(|name| Key::new(Output::Label, full(name))).to_vec();
        keys.push(Key::taint("a.b/c", "NoSchedule"));
        let stored = NodeKeys::new(&keys.iter().map(|key| (key, &owner)).collect());
        let expected = serde_json::json!([
            {"by": "gpu", "labels": "{rack,row} a.b/{c,d} a.b/e.f cpu-cpuid.{ADX,AVX}", "taints": "a.b/c:NoSchedule"}
        ]);
        assert_eq!(serde_json::json!(stored), expected);
        assert_eq!(stored.expand(), keys.into_iter().map(|key| (key, &owner)).collect());
    }
}
