//! The limits on all rules together.

use std::collections::BTreeSet;

use nodevouch_api::owned_keys::{Key, OwnedKeys};
use nodevouch_api::report::Report;

use super::refusal::Refusal;
use super::rule::Rule;

/// Every rule is tried on a node at each change, so this bounds the time that one label can take.
pub const MAX_RULES: usize = 256;
/// Each key can be on every Node, and so costs memory in every program that watches Nodes.
const MAX_KEYS: usize = 1024;
/// A ConfigMap holds 1 MiB, and the brakes need the rest.
const MAX_STORED_KIB: usize = 768;
/// An eighth of the chart's memory limit. Reloading the rules can hold three times this.
pub(super) const MAX_COMPILED_KIB: usize = 16 * 1024;
/// CPU flags, modules and config options that rules ask agents for. A report has room for 512 facts in all.
const MAX_LISTED_FACTS: usize = 256;

/// What a key takes when it is stored, and what each rule that names it adds, apart from their names.
const BYTES_PER_KEY: usize = 160;
const BYTES_PER_NAMING_RULE: usize = 80;

#[derive(Clone, Default)]
pub struct Usage<'a> {
    rules: usize,
    keys: BTreeSet<&'a Key>,
    stored_bytes: usize,
    compiled_bytes: usize,
    listed_facts: BTreeSet<String>,
}

impl<'a> Usage<'a> {
    /// Keys whose values are still being removed take room too.
    pub fn new(owned: &'a OwnedKeys) -> Self {
        let former = owned.values().flat_map(|entry| entry.former_rules.keys().chain(&entry.dropped_by));
        let stored_bytes = owned.keys().map(|key| key.name.len() + BYTES_PER_KEY).sum::<usize>()
            + former.map(|name| name.len() + BYTES_PER_NAMING_RULE).sum::<usize>();
        Self { keys: owned.keys().collect(), stored_bytes, ..Self::default() }
    }

    /// Counts a rule, unless that passes a limit. A rule that is in force already is counted in any case.
    pub fn add(&mut self, name: &str, rule: &'a Rule, is_in_force: bool) -> Result<(), Refusal> {
        let new_keys: Vec<_> = rule.outputs.keys().filter(|key| !self.keys.contains(key)).collect();
        let mut new_facts = rule.wanted().facts;
        new_facts.retain(|fact| Report::is_listed(fact) && !self.listed_facts.contains(fact));
        // When a rule is renamed, its old name stays for the delay, and its new name is listed twice.
        let stored_bytes = self.stored_bytes
            + new_keys.iter().map(|key| key.name.len() + BYTES_PER_KEY).sum::<usize>()
            + rule.outputs.len() * (2 * name.len() + BYTES_PER_NAMING_RULE);
        let compiled_bytes = self.compiled_bytes + rule.bytes();
        if !is_in_force {
            Refusal::limit(self.rules + 1, MAX_RULES, "rules")?;
            if !new_keys.is_empty() {
                Refusal::limit(self.keys.len() + new_keys.len(), MAX_KEYS, "keys in all rules")?;
            }
            Refusal::limit(stored_bytes.div_ceil(1024), MAX_STORED_KIB, "KiB of owned keys and their rules' names")?;
            Refusal::limit(compiled_bytes.div_ceil(1024), MAX_COMPILED_KIB, "KiB of compiled rules")?;
            if !new_facts.is_empty() {
                let what = "CPU flags, kernel modules and config options in all rules";
                Refusal::limit(self.listed_facts.len() + new_facts.len(), MAX_LISTED_FACTS, what)?;
            }
        }
        (self.rules, self.stored_bytes, self.compiled_bytes) = (self.rules + 1, stored_bytes, compiled_bytes);
        self.keys.extend(new_keys);
        self.listed_facts.extend(new_facts);
        Ok(())
    }
}
