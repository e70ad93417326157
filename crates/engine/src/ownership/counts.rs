//! What the owners make of the whole cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use nodevouch_api::nfd::rule_name;
use nodevouch_api::owned_keys::Key;

use super::fate::{Fate, Why};
use super::resolve::{InvalidValue, NodeState};
use super::set::RuleSet;
use crate::brake::{CountIds, Exposure, ShortUid};
use crate::digest;
use crate::evidence::NodeRecord;
use crate::nfd::Evaluation;
use crate::rules::Outcome;

/// For one rule. A node's files can name any number of keys.
const MAX_CONFLICTS: usize = 64;

/// One object's share.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleCounts {
    pub matched: usize,
    pub not_matched: usize,
    pub unknown: usize,
    /// On how many nodes a key has another object's value, by key and that object.
    pub conflicts: BTreeMap<(Key, String), usize>,
    /// On how many nodes the kubelet manages one of its resources, by key.
    pub contested: BTreeMap<Key, usize>,
    /// The first node for which it has no valid result.
    pub first_invalid: Option<OnNode>,
    /// The first node on which it cannot be run, so that what it had set there stays.
    pub first_failure: Option<OnNode>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OnNode {
    pub node: String,
    pub what: String,
}

#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// By the name of each object, as [`super::Owner::object`] gives it.
    pub rules: BTreeMap<String, RuleCounts>,
    pub exposure: Exposure,
    /// The keys on the cluster's list that are about to leave some node.
    pub leaving: BTreeSet<Key>,
    /// By a digest of an owner and a key. It spares making their names again for each node.
    counts_by_digest: HashMap<u64, CountIds>,
}

impl RuleCounts {
    /// A line for each of its resources that the kubelet manages.
    pub fn contests(&self) -> impl Iterator<Item = String> {
        self.contested.iter().map(|(key, nodes)| {
            format!(
                "the kubelet manages {key} on {nodes} nodes, as it does for a device plugin, so it is left alone there"
            )
        })
    }

    fn add(&mut self, outcome: Option<&Outcome>) {
        match outcome {
            Some(Outcome::Match) => self.matched += 1,
            Some(Outcome::NoMatch) => self.not_matched += 1,
            Some(Outcome::Unknown) | None => self.unknown += 1,
        }
    }
}

impl RuleSet {
    pub fn count(
        &self,
        records: &[Arc<NodeRecord>],
        evaluation: impl Fn(&NodeRecord) -> Option<Arc<Evaluation>>,
    ) -> Counts {
        let objects: Vec<_> =
            self.nfd.iter().flat_map(|rules| rules.catalog.objects.keys()).map(|name| rule_name(name)).collect();
        let mut counts = Counts::default();
        for record in records {
            let (node, state) = (&*record.node, NodeState::new(record, evaluation(record)));
            let resolution = self.resolve(&state, node, |_| true);
            for name in self.rules.0.keys() {
                counts.of(name).add(resolution.outcomes.get(name.as_str()));
            }
            let summary = state.evaluation.as_ref().map(|evaluation| &evaluation.summary);
            for (index, name) in objects.iter().enumerate() {
                counts.of(name).add(summary.and_then(|summary| summary.outcomes.get(index)));
            }
            let here = |what| OnNode { node: node.name.clone(), what };
            for InvalidValue { rule, key, why } in &resolution.invalid {
                counts.of(rule).first_invalid.get_or_insert_with(|| here(format!("{key}, because {why}")));
            }
            for problem in summary.iter().flat_map(|summary| &summary.problems).filter(|problem| problem.key.is_none())
            {
                let (rule, why) = (&problem.owner.rule, &problem.why);
                let object = counts.of(&problem.owner.object_name());
                object.first_invalid.get_or_insert_with(|| here(format!("result of \"{rule}\", because {why}")));
                if problem.leaves_unknown {
                    object.first_failure.get_or_insert_with(|| here(format!("its rule \"{rule}\": {why}")));
                }
            }
            if !node.terminating {
                counts.exposure.add_node(ShortUid::of(node));
            }
            for fate in &resolution.fates {
                counts.add_fate(fate, ShortUid::of(node));
                if fate.changes() && fate.winner.is_none() && self.keys.contains_key(fate.key) {
                    counts.leaving.insert(fate.key.clone());
                }
            }
        }
        counts
    }
}

impl Counts {
    fn of(&mut self, name: &str) -> &mut RuleCounts {
        if !self.rules.contains_key(name) {
            self.rules.insert(name.to_owned(), RuleCounts::default());
        }
        self.rules.get_mut(name).expect("it has just been added")
    }

    fn add_fate(&mut self, fate: &Fate<'_>, node: ShortUid) {
        if let Some(winner) = &fate.winner {
            if fate.hold.as_ref().is_some_and(|hold| hold.why == Why::DevicePlugin) {
                *self.of(&winner.owner.object()).contested.entry(fate.key.clone()).or_default() += 1;
            }
            for loser in fate.losers.iter().filter(|loser| loser.value != winner.value) {
                let (name, conflict) = (loser.owner.object(), (fate.key.clone(), winner.owner.object().into_owned()));
                let conflicts = &mut self.of(&name).conflicts;
                if name != conflict.1 && (conflicts.len() < MAX_CONFLICTS || conflicts.contains_key(&conflict)) {
                    *conflicts.entry(conflict).or_default() += 1;
                }
            }
        }
        let givers = fate.winner.iter().chain(&fate.losers).map(|given| given.owner);
        for owner in givers.chain(fate.hold.as_ref().and_then(|hold| hold.owner)).filter(|_| fate.current.is_some()) {
            let spelled_out = || self.exposure.counts_of(&owner.counted(fate.key));
            let counts = self.counts_by_digest.entry(digest::of((owner, fate.key))).or_insert_with(spelled_out);
            self.exposure.add_given(counts, node);
        }
        for key in fate.counted() {
            self.exposure.add_harmed(key, node);
        }
    }
}
