//! Which rules are accepted, given the other rules and the keys that are owned.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nodevouch_api::owned_keys::{Key, Output, OwnedKeys};

use super::claims::check_fallback;
use super::limits::Usage;
use super::load::LoadedRule;
use super::operand::Operand;
use super::refusal::{Refusal, RefusalCode};
use super::rule::Rule;

/// Each rule by name, accepted or refused.
#[derive(Clone, Debug, Default)]
pub struct Rules(pub BTreeMap<String, Result<Arc<Rule>, Refusal>>);

/// `is_on_a_node` tells whether some Node has a value for a key.
pub fn accept(
    loaded: &BTreeMap<String, LoadedRule>,
    owned: &OwnedKeys,
    crd_uid: &str,
    is_on_a_node: impl Fn(&Key) -> bool,
) -> Rules {
    let mut rules = Rules(loaded.iter().map(|(name, rule)| (name.clone(), rule.compiled.clone())).collect());
    rules.refuse_unadopted(owned, &is_on_a_node);
    rules.refuse_past_limits(loaded, owned);
    rules.refuse_readers(owned, crd_uid);
    rules.refuse_fallbacks();
    // A rule that has just been refused adopts nothing for the others.
    rules.refuse_unadopted(owned, &is_on_a_node);
    rules
}

impl Rules {
    pub fn accepted(&self) -> impl Iterator<Item = (&String, &Rule)> {
        self.0.iter().filter_map(|(name, rule)| Some((name, &**rule.as_ref().ok()?)))
    }

    /// Whether an accepted rule may set this key on a Node.
    pub fn writes(&self, key: &Key) -> bool {
        self.accepted().any(|(_, rule)| rule.outputs.contains_key(key))
    }

    fn refuse(&mut self, refused: Vec<(String, Refusal)>) {
        self.0.extend(refused.into_iter().map(|(name, refusal)| (name, Err(refusal))));
    }

    /// One rule adopts a key for all that name it, so that they come into force together, with no gap between them.
    fn refuse_unadopted(&mut self, owned: &OwnedKeys, is_on_a_node: impl Fn(&Key) -> bool) {
        let adopting = self.accepted().filter(|(_, rule)| rule.adopt);
        let adopted: BTreeSet<_> = adopting.flat_map(|(_, rule)| rule.outputs.keys()).collect();
        let is_someone_elses = |key: &&Key| !adopted.contains(*key) && !owned.contains_key(*key) && is_on_a_node(key);
        let check = |(name, rule): (&String, &Rule)| {
            let key = rule.outputs.keys().find(is_someone_elses)?;
            let message = format!(
                "{key} is already on a node; set adopt: true to take it over, which also removes it from every node \
                 that no rule matches"
            );
            Some((name.clone(), Refusal::new(RefusalCode::NeedsAdopt, message)))
        };
        self.refuse(self.accepted().filter_map(check).collect());
    }

    /// Rules that are in force are counted first, so that a limit refuses the rule that was added or edited.
    fn refuse_past_limits(&mut self, loaded: &BTreeMap<String, LoadedRule>, owned: &OwnedKeys) {
        let owners: BTreeSet<_> = owned.values().flat_map(|entry| &entry.rules).collect();
        let mut order: Vec<_> = self.accepted().collect();
        order.sort_by_key(|(name, _)| (!loaded[*name].is_in_force, !owners.contains(name)));
        let mut usage = Usage::new(owned);
        let check =
            |(name, rule): (&String, _)| Some((name.clone(), usage.add(name, rule, loaded[name].is_in_force).err()?));
        self.refuse(order.into_iter().filter_map(check).collect());
    }

    /// A chain of rules could loop, or turn a claim into a protected label one step at a time.
    fn refuse_readers(&mut self, owned: &OwnedKeys, crd_uid: &str) {
        let named = self.accepted().flat_map(|(_, rule)| rule.outputs.keys());
        let in_force = owned.iter().filter(|(_, entry)| entry.crd_uid == crd_uid).map(|(key, _)| key);
        let labels = named.chain(in_force).filter(|key| key.output == Output::Label);
        let written: BTreeSet<_> = labels.map(|key| &key.name).collect();
        let check = |(name, rule): (&String, &Rule)| {
            let operand =
                rule.operands().find(|operand| matches!(operand, Operand::Label(key) if written.contains(key)))?;
            let message = format!("it reads {operand}, which a rule writes");
            Some((name.clone(), Refusal::new(RefusalCode::ReadsOwnedKey, message)))
        };
        self.refuse(self.accepted().filter_map(check).collect());
    }

    fn refuse_fallbacks(&mut self) {
        let check = |(name, rule): (&String, &Rule)| {
            let mut earlier = self.accepted().take_while(|(other, _)| *other < name);
            Some((name.clone(), earlier.try_for_each(|(other, first)| check_fallback(rule, other, first)).err()?))
        };
        self.refuse(self.accepted().filter_map(check).collect());
    }
}
