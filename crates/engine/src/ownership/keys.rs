//! How the owned keys change as rules come and go.
//!
//! ```text
//! a rule names the key -> owned -> the rule drops it -> the delay runs -> values are removed -> no longer owned
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use nodevouch_api::owned_keys::{DeletionPolicy, FormerRule, Key, OwnedKey, OwnedKeys};

use crate::rules::{LoadedRule, Operand, Rules};
use crate::time::{deadline, unix};

/// What the watch has shown of a rule that a live list no longer has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tombstone {
    /// The watch is behind, and may yet bring a new deletion policy.
    Awaited,
    /// The deletion event had this policy.
    Deleted(DeletionPolicy),
    /// The watch missed the deletion, and last saw this policy.
    Vanished(DeletionPolicy),
}

pub struct Situation<'a> {
    pub loaded: &'a BTreeMap<String, LoadedRule>,
    pub rules: &'a Rules,
    pub crd_uid: &'a str,
    pub tombstones: &'a BTreeMap<String, Tombstone>,
    /// Whether some Node may have a value for the key that no other owner has taken over, or a write that is under way may give it one.
    pub is_in_use: &'a dyn Fn(&Key) -> bool,
    pub delay: Duration,
    pub now: SystemTime,
}

pub fn next_keys(owned: &OwnedKeys, situation: &Situation<'_>) -> OwnedKeys {
    let mut naming = BTreeMap::<&Key, Vec<&String>>::from_iter(owned.keys().map(|key| (key, Vec::new())));
    for (name, rule) in situation.rules.accepted() {
        rule.outputs.keys().for_each(|key| naming.entry(key).or_default().push(name));
    }
    let next = |(key, naming): (&Key, Vec<_>)| Some((key.clone(), situation.next_entry(key, owned.get(key), &naming)?));
    naming.into_iter().filter_map(next).collect()
}

impl Situation<'_> {
    /// `naming` has the accepted rules that name the key. None when the key is no longer ours.
    fn next_entry(&self, key: &Key, old: Option<&OwnedKey>, naming: &[&String]) -> Option<OwnedKey> {
        if naming.is_empty() && old?.crd_uid != self.crd_uid {
            return old.cloned();
        }
        let old = old.cloned().unwrap_or_else(|| OwnedKey { crd_uid: self.crd_uid.to_owned(), ..OwnedKey::default() });
        let before = if old.unnamed { BTreeSet::new() } else { old.rules.clone() };
        let is_refused = |name: &&String| self.rules.0.get(*name).is_some_and(Result::is_err);
        let active: BTreeSet<_> = naming.iter().copied().chain(before.iter().filter(is_refused)).cloned().collect();
        let holds =
            |name: &&String| is_refused(name) && !active.contains(*name) && self.loaded[*name].keys.contains(key);
        let mut entry = OwnedKey {
            held_by: self.loaded.keys().find(holds).cloned(),
            unnamed: active.is_empty(),
            crd_uid: self.crd_uid.to_owned(),
            ..old.clone()
        };

        // When the CRD is made again, its rules come back one at a time, so every rule that had the key gets the delay.
        let crd_returned = old.crd_uid != self.crd_uid;
        for name in before.iter().chain(&old.held_by) {
            if crd_returned || !(active.contains(name) || entry.held_by.as_ref() == Some(name)) {
                let is_owner = before.contains(name);
                let stated = self.loaded.get(name).filter(|_| is_owner).map(|rule| rule.deletion_policy);
                let former = FormerRule {
                    until: deadline(self.now, self.delay),
                    deletion_policy: stated.unwrap_or(old.deletion_policy),
                    deleted: !crd_returned && !self.loaded.contains_key(name),
                };
                entry.former_rules.insert(name.clone(), former);
            }
        }
        self.follow_tombstones(&mut entry);
        let policies = active.iter().map(|name| self.loaded[name].deletion_policy);
        let of_former = entry.former_rules.values().map(|former| former.deletion_policy);
        // Of rules that are deleted together, the one whose delay ends last must not decide alone.
        let earlier = old.unnamed.then_some(old.deletion_policy).filter(|_| entry.unnamed && self.is_final(&old));
        entry.deletion_policy = policies.chain(of_former).chain(earlier).max().unwrap_or(old.deletion_policy);

        let arrived = naming.iter().filter(|name| !before.contains(**name) && !entry.former_rules.contains_key(**name));
        entry.successors.extend(arrived.map(|name| (*name).clone()).collect::<Vec<_>>());
        self.end_delays(&mut entry);
        entry.successors.retain(|name| active.contains(name) && !entry.former_rules.is_empty());

        if entry.unnamed {
            entry.rules.retain(|name| self.loaded.contains_key(name));
        } else {
            entry.rules = active;
        }
        entry.dropped_by.extend(before.iter().cloned());
        entry.dropped_by.retain(|name| self.loaded.contains_key(name) && !entry.rules.contains(name));
        // A rule that is refused or has gone cannot be asked, so what was known of it stays.
        let is_all_known = entry.former_rules.is_empty() && !entry.unnamed && entry.rules.len() == naming.len();
        let rests_on = |is_read: fn(&Operand) -> bool| {
            naming.iter().any(|name| self.rules.0[*name].as_ref().is_ok_and(|rule| rule.rests_on(key, is_read)))
        };
        entry.from_inventory = rests_on(Operand::is_of_inventory) || (entry.from_inventory && !is_all_known);
        entry.from_boot = rests_on(Operand::is_boot) || (entry.from_boot && !is_all_known);
        let is_being_removed = || entry.deletion_policy == DeletionPolicy::Delete && (self.is_in_use)(key);
        (entry.is_named_or_held() || is_being_removed()).then_some(entry)
    }

    /// Whether the key's policy rests on nothing that a deletion event could still correct.
    fn is_final(&self, old: &OwnedKey) -> bool {
        old.former_rules.values().all(|former| former.deletion_policy < old.deletion_policy)
    }

    fn follow_tombstones(&self, entry: &mut OwnedKey) {
        for (name, former) in entry.former_rules.iter_mut().filter(|(_, former)| former.deleted) {
            match self.tombstones.get(name) {
                Some(Tombstone::Deleted(policy)) => former.deletion_policy = *policy,
                Some(Tombstone::Vanished(policy)) => former.deletion_policy = former.deletion_policy.max(*policy),
                Some(Tombstone::Awaited) | None => {}
            }
        }
    }

    fn end_delays(&self, entry: &mut OwnedKey) {
        entry.former_rules.retain(|name, former| {
            let is_over = unix(self.now) >= former.until && self.tombstones.get(name) != Some(&Tombstone::Awaited);
            // A rule that has come back under its name counts as edited, so its brake applies.
            entry.rule_deleted |= is_over && former.deleted && !self.loaded.contains_key(name);
            !is_over
        });
    }
}
