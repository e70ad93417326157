//! The invariants, in terms of what the manual promises.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use nodevouch_api::Node;
use nodevouch_api::labels::{VERIFIED, is_built_in};
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_engine::outputs::{Changes, read};

use super::rules::{Nodes, ORPHANED, PROTECTED, keys};
use crate::world::World;

pub const DELAY: Duration = Duration::from_secs(60);
pub const GRACE: Duration = Duration::from_secs(300);
/// The longest that a cache is behind.
pub const LAG: Duration = Duration::from_secs(10);
pub const STARTUP_TAINT: &str = "nodevouch.io/unverified";

/// A rule that a leader has seen keeps its key on these nodes.
#[derive(Clone, Debug)]
struct Promise {
    nodes: Nodes,
    was_accepted: bool,
    crd_uid: String,
    /// None while the rule is there.
    until: Option<SystemTime>,
}

#[derive(Default)]
pub struct Oracle {
    promises: BTreeMap<(String, Key), Promise>,
    /// The UIDs of Nodes that were made from a copy.
    pub copies: BTreeSet<String>,
    /// By UID: when the Node was last labelled verified.
    verified_at: BTreeMap<String, SystemTime>,
    pub checked_removals: usize,
}

fn require(holds: bool, broken: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(broken()) }
}

impl Oracle {
    pub fn leader_has_read_rules(&mut self, world: &World) {
        let Some(crd_uid) = &world.crd_uid else { return };
        let is_named = |key: &Key| world.rules.values().any(|(model, _)| model.key == *key && !model.is_refused());
        for ((name, key), promise) in self.promises.iter_mut().filter(|(_, promise)| promise.until.is_none()) {
            let is_refused = world.rules.get(name).is_some_and(|(model, _)| model.is_refused());
            if promise.crd_uid != *crd_uid {
                promise.until = is_named(key).then_some(world.now + DELAY);
            } else if is_refused && promise.was_accepted {
                promise.nodes = Nodes::All;
            } else {
                promise.until = Some(world.now + DELAY);
            }
        }
        for (name, (model, _)) in &world.rules {
            let (nodes, was_accepted) = if model.is_refused() { (Nodes::All, false) } else { (model.nodes, true) };
            let id = (name.clone(), model.key.clone());
            // A refused rule holds only a key that is owned.
            let is_owned = world.owned_keys.values().any(|entry| entry.contains(&format!("\"{}\"", model.key.name)));
            if was_accepted || (is_owned && self.promises.get(&id).is_none_or(|old| old.until.is_some())) {
                self.promises.insert(id, Promise { nodes, was_accepted, crd_uid: crd_uid.clone(), until: None });
            }
        }
    }

    pub fn check_write(&mut self, world: &World, node: &Node, changes: &Changes) -> Result<(), String> {
        let since_report = world.last_reported.get(&node.uid).map(|time| world.now.duration_since(*time).unwrap());
        let had_report_within =
            |time| world.report_of(node).is_some() || since_report.is_some_and(|since| since < time);
        for (key, value) in &changes.0 {
            let is_startup_taint = key.name.starts_with(STARTUP_TAINT) && key.output == Output::Taint;
            let is_ours = is_built_in(&key.name) || keys().contains(key) || key.name == ORPHANED;
            require(is_ours, || format!("{key}, which is not ours, was changed on {}", node.name))?;
            if is_startup_taint || (key.name == VERIFIED && value.as_deref() == Some("true")) {
                require(had_report_within(2 * LAG), || format!("{} was verified with no report", node.name))?;
                self.verified_at.insert(node.uid.clone(), world.now);
            } else if key.name == VERIFIED && node.label(VERIFIED) == Some("true") && !self.copies.contains(&node.uid) {
                // A standby can see the report go before it sees the label come. It then gives no grace, which is safe.
                let is_brief = world.last_reported[&node.uid] <= self.verified_at[&node.uid] + LAG;
                require(is_brief || !had_report_within(GRACE), || {
                    format!("{} lost its verification within the grace", node.name)
                })?;
            } else if value.is_none() {
                self.check_removal(world, node, key)?;
            }
        }
        Ok(())
    }

    fn check_removal(&mut self, world: &World, node: &Node, key: &Key) -> Result<(), String> {
        self.checked_removals += 1;
        require(key.name != ORPHANED, || {
            format!("{} lost the label of a rule that was deleted with Orphan", node.name)
        })?;
        if key.name == PROTECTED && self.copies.contains(&node.uid) {
            return Ok(());
        }
        let is_running = |promise: &Promise| promise.until.is_none_or(|until| world.now < until);
        for ((rule, _), promise) in
            self.promises.iter().filter(|((_, named), promise)| named == key && is_running(promise))
        {
            let is_unverified = promise.nodes == Nodes::Verified && node.label(VERIFIED) != Some("true");
            let has_lost_it = is_unverified || world.is_among(node, promise.nodes) == Some(false);
            require(has_lost_it, || format!("{} lost {key}, which {rule} keeps: {promise:?}", node.name))?;
        }
        Ok(())
    }

    /// For when the leader has caught up, with no time passing.
    pub fn check_namesakes(&self, world: &World) -> Result<(), String> {
        let is_silent_copy =
            |node: &&Node| self.copies.contains(&node.uid) && !world.last_reported.contains_key(&node.uid);
        for node in world.nodes.values().filter(is_silent_copy) {
            require(node.label(VERIFIED) == Some("false"), || format!("the namesake {} is verified", node.name))?;
        }
        Ok(())
    }

    /// A copied protected label goes with the first write, unless a rule gives it. Nothing holds it.
    pub fn check_copy(&self, world: &World, node: &Node) -> Result<(), String> {
        let gives_it = |nodes| world.is_among(node, nodes) == Some(true);
        let mut rules = world.rules.values().map(|(model, _)| model).filter(|model| !model.is_refused());
        let is_owned = world.owned_keys.get("keys.json").is_some_and(|keys| keys.contains(PROTECTED));
        let may_have_it = !is_owned || rules.any(|model| model.key.name == PROTECTED && gives_it(model.nodes));
        require(node.label(PROTECTED).is_none() || may_have_it, || {
            format!("the namesake {} keeps {PROTECTED}", node.name)
        })
    }

    /// For when every delay and grace is over, and no brake is engaged.
    pub fn check_end(&self, world: &World) -> Result<(), String> {
        for node in world.nodes.values() {
            let is_verified = world.report_of(node).is_some();
            require(node.label(VERIFIED) == Some(&is_verified.to_string()), || {
                format!("{} ends wrongly verified", node.name)
            })?;
            for key in keys().iter().filter(|key| self.is_decided(world, node, key)) {
                let mut rules = world.rules.values().map(|(model, _)| model).filter(|model| model.key == *key);
                let wanted = rules
                    .find(|model| world.is_among(node, model.nodes) == Some(true))
                    .map(|model| model.value.to_string());
                let found = read(node, key);
                require(found == wanted.as_deref(), || {
                    format!("{} ends with {key} = {found:?}, not {wanted:?}", node.name)
                })?;
            }
        }
        Ok(())
    }

    /// An accepted rule names the key, and no rule that is refused or unknown has a say in it.
    fn is_decided(&self, world: &World, node: &Node, key: &Key) -> bool {
        let current = self.promises.iter().filter(|((_, named), promise)| named == key && promise.until.is_none());
        let is_clear = |rule: &String| {
            world.rules.get(rule).is_some_and(|(model, _)| {
                model.key == *key && !model.is_refused() && world.is_among(node, model.nodes).is_some()
            })
        };
        // A rule that is refused during the delay goes on holding the keys that it had dropped.
        let is_refused = |rule: &String| world.rules.get(rule).is_some_and(|(model, _)| model.is_refused());
        let is_held = self.promises.keys().any(|(rule, named)| named == key && is_refused(rule));
        !is_held && current.clone().next().is_some() && current.into_iter().all(|((rule, _), _)| is_clear(rule))
    }
}
