//! What every replica keeps of the rules: what they read, and the deletion policy of each rule that has gone.
//!
//! The leader reads the rules live. The watch only tells it when to.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodevouch_api::owned_keys::{DeletionPolicy, KnownFeatureRules};
use nodevouch_api::rule::RuleObject;
use nodevouch_api::wanted::Wanted;

use crate::brake::Control;
use crate::evidence::Event;
use crate::nfd;
use crate::ownership::Tombstone;
use crate::rules::{MAX_RULES, brake_control, wanted_by};

struct Watched {
    /// It changes when the leader must read the rule again.
    revision: Control,
    deletion_policy: DeletionPolicy,
    is_refused: bool,
    wanted: Wanted,
}

pub struct WatchedRules {
    rules: BTreeMap<String, Watched>,
    /// The oldest first.
    tombstones: Vec<(String, Tombstone)>,
    for_fact_labels: Wanted,
    /// None unless NFD mode is on.
    nfd: Option<(Arc<nfd::Worker>, nfd::WatchedRules)>,
    /// None when it must be worked out again.
    wanted: Option<Arc<Wanted>>,
}

impl WatchedRules {
    pub fn new(for_fact_labels: Wanted, nfd: Option<Arc<nfd::Worker>>) -> Self {
        let (rules, tombstones) = Default::default();
        let nfd = nfd.map(|worker| (worker, nfd::WatchedRules::default()));
        Self { rules, tombstones, for_fact_labels, nfd, wanted: None }
    }

    /// The same as [`Self::on_event`], for a NodeFeatureRule.
    pub fn on_nfd_event(&mut self, event: Event<nfd::FeatureRuleObject>) -> bool {
        self.wanted = None;
        self.nfd.as_mut().is_some_and(|(_, rules)| rules.on_event(event))
    }

    /// Takes in which NodeFeatureRules the leader has in force. Tells whether that is news.
    pub fn on_known_feature_rules(&mut self, known: KnownFeatureRules) -> bool {
        let Some((_, rules)) = self.nfd.as_mut().filter(|(_, rules)| rules.known != known) else { return false };
        (rules.known, self.wanted) = (known, None);
        true
    }

    pub fn known_feature_rules(&self) -> KnownFeatureRules {
        self.nfd.as_ref().map(|(_, rules)| rules.known.clone()).unwrap_or_default()
    }

    /// Tells whether the leader must read the rules again.
    pub fn on_event(&mut self, event: Event<RuleObject>) -> bool {
        self.wanted = None;
        match event {
            Event::ListStarted => {
                // While the watch was away, a rule of the same name may have come and gone.
                for (_, tombstone) in &mut self.tombstones {
                    if let Tombstone::Deleted(policy) = *tombstone {
                        *tombstone = Tombstone::Vanished(policy);
                    }
                }
                false
            }
            Event::Listed(rule) => {
                self.put(rule);
                false
            }
            Event::ListEnded(listed) => {
                for name in listed.gone(self.rules.keys()) {
                    if let Some(old) = self.rules.remove(&name) {
                        self.bury(name, Tombstone::Vanished(old.deletion_policy));
                    }
                }
                true
            }
            Event::Applied(rule) => self.put(rule),
            Event::Deleted(rule) => {
                self.rules.remove(&rule.metadata.name);
                self.bury(rule.metadata.name.clone(), Tombstone::Deleted(rule.deletion_policy()));
                true
            }
        }
    }

    fn put(&mut self, rule: RuleObject) -> bool {
        let (name, revision) = (&rule.metadata.name, brake_control(&rule));
        let unchanged = self.rules.remove(name).filter(|old| old.revision == revision);
        let has_changed = unchanged.is_none();
        let watched = Watched {
            revision,
            deletion_policy: rule.deletion_policy(),
            is_refused: rule.is_accepted() == Some(false),
            wanted: unchanged.map_or_else(|| wanted_by(&rule.spec), |old| old.wanted),
        };
        self.tombstones.retain(|(buried, _)| buried != name);
        self.rules.insert(name.clone(), watched);
        has_changed
    }

    fn bury(&mut self, name: String, tombstone: Tombstone) {
        if self.tombstones.len() >= 4 * MAX_RULES {
            self.tombstones.remove(0);
        }
        self.tombstones.push((name, tombstone));
    }

    /// For the rules that a live list does not have.
    pub fn tombstones(&self, is_listed: impl Fn(&str) -> bool) -> BTreeMap<String, Tombstone> {
        let awaited = self.rules.keys().map(|name| (name.clone(), Tombstone::Awaited));
        self.tombstones.iter().cloned().chain(awaited).filter(|(name, _)| !is_listed(name)).collect()
    }

    /// What agents are asked for. A rule counts until its status says that it is refused.
    pub fn wanted(&mut self) -> Arc<Wanted> {
        let in_force = self.rules.values().filter(|rule| !rule.is_refused);
        let union = || {
            let mut wanted = self.for_fact_labels.clone();
            in_force.for_each(|rule| wanted.add(&rule.wanted));
            if let Some((worker, rules)) = &self.nfd {
                wanted.add(&worker.wanted(&rules.wanted()));
            }
            Arc::new(wanted)
        };
        Arc::clone(self.wanted.get_or_insert_with(union))
    }
}
