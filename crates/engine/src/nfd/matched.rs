//! The feature `rule.matched`: the labels and variables of earlier rules.

use std::collections::{BTreeMap, BTreeSet};

use nodevouch_api::owned_keys::GivenNames;

use super::values::{Devices, Values};

pub const MATCHED: &str = "rule.matched";
/// A rule that gives no more than this always has room, however much the others give. An honest rule gives less.
const FEW_BYTES: usize = 2048;
/// For all other rules together.
const MAX_LARGE_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub struct Matched {
    /// None until a rule has run. NFD has no such feature until then.
    pub values: Option<BTreeMap<String, String>>,
    /// The names that a rule which is unknown, refused or lately deleted could have set.
    unknown: BTreeSet<String>,
    /// Such a rule has a template, and so could have set any name.
    pub is_open: bool,
    /// What the rules that give more than [`FEW_BYTES`] have given together.
    large_bytes: usize,
}

impl Matched {
    /// Tells whether there is room for what one rule gives.
    pub fn make_room(&mut self, labels: &BTreeMap<String, String>, vars: &BTreeMap<String, String>) -> bool {
        let bytes: usize = labels.iter().chain(vars).map(|(name, value)| name.len() + value.len() + 64).sum();
        let fits = self.large_bytes + bytes <= MAX_LARGE_BYTES;
        if bytes > FEW_BYTES && fits {
            self.large_bytes += bytes;
        }
        bytes <= FEW_BYTES || fits
    }

    pub fn add(&mut self, pairs: impl Iterator<Item = (String, String)>) {
        for (name, value) in pairs {
            self.unknown.remove(&name);
            self.values.get_or_insert_default().insert(name, value);
        }
    }

    pub fn add_unknown(&mut self, GivenNames { names, any }: &GivenNames) {
        let values = self.values.get_or_insert_default();
        for name in names {
            values.remove(name);
            self.unknown.insert(name.clone());
        }
        self.is_open |= any;
    }

    pub fn forget_values(&mut self) {
        self.values.get_or_insert_default().clear();
    }
}

impl Values for Matched {
    fn has_flag(&self, _: &str) -> Option<bool> {
        None
    }

    fn has_attributes(&self) -> bool {
        true
    }

    fn devices(&self) -> Option<&Devices<'_>> {
        None
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.values.as_ref()?.get(name).map(String::as_str)
    }

    fn all(&self) -> Vec<(&str, Option<&str>)> {
        self.values.iter().flatten().map(|(name, value)| (name.as_str(), Some(value.as_str()))).collect()
    }

    fn is_unknown(&self, name: &str) -> bool {
        self.unknown.contains(name) || (self.is_open && self.value(name).is_none())
    }

    fn is_complete(&self) -> bool {
        self.unknown.is_empty() && !self.is_open
    }
}
