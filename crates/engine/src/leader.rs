//! What the leader holds during one term, and how each of its reads and writes changes that.
//!
//! ```text
//! read the rules and the owned keys -> review -> store the owned keys -> put the rules in force -> plan Nodes
//! ```
//!
//! Keys are stored before any Node is written by them, and dropped only once no Node has them, so a crash at any
//! point leaves no label unowned.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use nodevouch_api::nfd::Owner;
use nodevouch_api::owned_keys::{KnownFeatureRules, OwnedKeys, StoredKeys};
use nodevouch_api::settings::Settings;
use nodevouch_api::status::NfdProblem;

use crate::brake::Brakes;
use crate::denial::Denials;
use crate::evidence::NodeRecord;
use crate::nfd::{self, Before, Worker};
use crate::ownership::{RuleCounts, RuleSet, Tombstone};
use crate::plan::{Catalog, Review, review};
use crate::rules::LoadedRule;
use crate::time::{deadline, unix};

/// They go into one ConfigMap, and each can take 2 kB.
const MAX_NFD_PROBLEMS: usize = 200;

/// The ConfigMap of owned keys, as a live read has found it.
pub struct Stored {
    pub contents: StoredKeys,
    /// None if the ConfigMap does not exist.
    pub version: Option<String>,
    /// The value of its annotation that releases the brake on edits to `--nfd-config`.
    pub release: Option<String>,
}

pub struct Leader {
    pub catalog: Catalog,
    /// What the ConfigMap should hold. One that is deleted is made again from this.
    keys: OwnedKeys,
    known_feature_rules: KnownFeatureRules,
    has_read_keys: bool,
    /// The ConfigMap's version when this leader last read or wrote it.
    version: Option<String>,
    worker: Option<Arc<Worker>>,
    feature_rules: Option<nfd::Catalog>,
    /// It comes into force once every Node has been evaluated, so that the brakes see all that it would change.
    next_nfd: Option<Arc<nfd::RuleSet>>,
    /// None until the rules have been read. Their keys are stored before they get here.
    in_force: Option<Arc<RuleSet>>,
    /// Every set by which a write that is under way may have been planned.
    published: Vec<Weak<RuleSet>>,
    pub brakes: Brakes,
    pub denials: Denials,
}

/// A review can take a second, so this has all that it needs to run on another thread.
pub struct PendingReview {
    catalog: Catalog,
    keys: OwnedKeys,
    in_flight: Vec<Arc<RuleSet>>,
    now: SystemTime,
}

impl PendingReview {
    /// `records` must be taken after this was made. A write that an earlier set has planned is then either still under
    /// way or in them.
    pub fn run(self, records: &[Arc<NodeRecord>]) -> Review {
        review(&self.catalog, &self.keys, records, &self.in_flight, self.now)
    }
}

impl Leader {
    /// `worker` is None unless NFD mode is on.
    pub fn new(settings: &Arc<Settings>, worker: Option<Arc<Worker>>) -> Self {
        Self {
            catalog: Catalog { settings: Arc::clone(settings), ..Catalog::default() },
            keys: OwnedKeys::new(),
            known_feature_rules: KnownFeatureRules::new(),
            has_read_keys: false,
            version: None,
            worker,
            feature_rules: None,
            next_nfd: None,
            in_force: None,
            published: Vec::new(),
            brakes: Brakes::new(settings.brake, &BTreeMap::new()),
            denials: Denials::default(),
        }
    }

    pub fn in_force(&self) -> Option<Arc<RuleSet>> {
        self.in_force.clone()
    }

    pub fn stored_version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Whether a review would find nothing, whatever the Nodes are like.
    pub fn has_no_owner(&self) -> bool {
        self.catalog.rules.is_empty() && self.keys.is_empty() && self.worker.is_none()
    }

    /// `crd_uid` is None while the CRD is missing or is being deleted.
    pub fn read_rules(&mut self, crd_uid: Option<String>, rules: BTreeMap<String, LoadedRule>) {
        let edited = &mut self.catalog.edited;
        edited.extend(rules.iter().filter(|(_, rule)| !rule.is_in_force).map(|(name, _)| name.clone()));
        edited.retain(|name| rules.contains_key(name));
        self.catalog.crd_uid = crd_uid;
        self.catalog.rules = rules;
    }

    pub fn read_keys(&mut self, Stored { contents, version, release }: Stored, now: SystemTime) {
        // What we hold is newer than a ConfigMap that has not changed since we read it, if storing it has failed.
        if version.is_some() && version != self.version {
            let number = |version: &Option<String>| version.as_ref()?.parse::<u64>().ok();
            let is_restored = number(&version).zip(number(&self.version)).is_some_and(|(new, old)| new < old);
            // After etcd is restored, a Node can be written by a rule that is gone before we see that it is.
            if !is_restored {
                self.keys.clear();
            }
            self.keys.extend(contents.keys);
        }
        if !self.has_read_keys {
            self.has_read_keys = true;
            self.known_feature_rules = contents.feature_rules;
            self.brakes = Brakes::new(self.catalog.settings.brake, &contents.brakes);
            self.catalog.edited.extend(self.brakes.engaged_names().cloned());
            self.extend_delays(now);
        }
        self.version = version;
        self.catalog.config_release = release;
    }

    /// A new leader starts each delay again, because its clock can be ahead of the last leader's.
    fn extend_delays(&mut self, now: SystemTime) {
        let of_keys =
            self.keys.values_mut().flat_map(|entry| entry.former_rules.values_mut()).map(|former| &mut former.until);
        let of_objects =
            self.known_feature_rules.values_mut().filter_map(|known| Some(&mut known.former.as_mut()?.until));
        for until in of_keys.chain(of_objects) {
            *until = deadline(now, self.catalog.settings.rule_removal_delay).max(*until);
        }
    }

    /// For a list of the NodeFeatureRules. The owned keys must have been read.
    pub fn feature_rule_loader(&self, crd_uid: Option<&str>) -> nfd::Loader {
        let known = self.catalog.nfd.as_ref().map_or(&self.known_feature_rules, |rules| &rules.known);
        nfd::Loader::new(crd_uid, self.feature_rules.clone().unwrap_or_default(), known.clone())
    }

    pub fn read_feature_rules(&mut self, catalog: nfd::Catalog) {
        self.feature_rules = Some(catalog);
    }

    /// Makes NFD mode's next set, if the objects have changed or a delay has ended. The caller must then have it
    /// [evaluate every Node](nfd::RuleSet::evaluate_all). Until that is done, the set before it stays in force.
    pub fn next_feature_rules(&mut self, now: SystemTime) -> Option<Weak<nfd::RuleSet>> {
        let (worker, catalog) = self.worker.as_ref().zip(self.feature_rules.as_ref())?;
        let is_waiting = self.next_nfd.as_ref().is_some_and(|next| next.catalog.is_like(catalog));
        let is_current = |set: &Arc<nfd::RuleSet>| {
            set.catalog.is_like(catalog) && set.next_deadline().is_none_or(|deadline| unix(now) < deadline)
        };
        if is_waiting {
            return None;
        }
        self.next_nfd = None;
        if self.catalog.nfd.as_ref().is_some_and(is_current) {
            return None;
        }
        let before = self.catalog.nfd.as_deref().map_or(Before::Stored(&self.known_feature_rules), Before::Set);
        let mut set = nfd::RuleSet::new(worker, catalog.clone(), before, &self.catalog.settings, now);
        set.is_edited |= self.brakes.engaged_names().any(|name| name.contains(['/', '@']));
        Some(Arc::downgrade(self.next_nfd.insert(Arc::new(set))))
    }

    /// `tombstones` are of the NodeLabelRules that the last list did not have.
    pub fn start_review(&mut self, tombstones: BTreeMap<String, Tombstone>, now: SystemTime) -> PendingReview {
        let is_ready = |next: &mut Arc<nfd::RuleSet>| next.has_evaluated_all();
        if let Some(next) = self.next_nfd.take_if(is_ready) {
            self.known_feature_rules.clone_from(&next.known);
            self.catalog.nfd = Some(next);
        }
        self.catalog.tombstones = tombstones;
        let in_flight = self.published.iter().filter_map(Weak::upgrade).collect();
        PendingReview { catalog: self.catalog.clone(), keys: self.keys.clone(), in_flight, now }
    }

    /// Engages and releases the brakes. Tells whether a change that had to wait may now go ahead.
    pub fn review_brakes(&mut self, review: &Review, now: SystemTime) -> bool {
        review.apply_to(&mut self.brakes, &self.catalog, now)
    }

    /// What must be stored before the review's set is put in force.
    pub fn to_store(&self, review: &Review) -> StoredKeys {
        let (keys, feature_rules) = (review.set.keys.clone(), self.known_feature_rules.clone());
        StoredKeys { keys, feature_rules, brakes: self.brakes.to_stored() }
    }

    /// `version` is the ConfigMap's, now that the keys are stored. Tells whether every Node must be planned again.
    pub fn put_in_force(&mut self, review: &Review, version: Option<String>) -> bool {
        self.version = version;
        self.keys.clone_from(&review.set.keys);
        for (name, rule) in &mut self.catalog.rules {
            rule.is_in_force = review.set.rules.0.get(name).is_some_and(Result::is_ok);
        }
        if self.in_force.as_ref().is_some_and(|current| current.decides_like(&review.set)) {
            return false;
        }
        self.published.retain(|set| set.strong_count() > 0);
        self.published.push(Arc::downgrade(self.in_force.insert(Arc::new(review.set.clone()))));
        true
    }

    /// None until the NodeFeatureRules have been read. `config_map` is the ConfigMap of owned keys, as kubectl takes it.
    pub fn nfd_problems(&self, review: &Review, config_map: &str) -> Option<Vec<NfdProblem>> {
        let rules = self.catalog.nfd.as_ref()?;
        let of = |object: &nfd::FeatureRule, uid: &str, to_annotate: &str| {
            let name = object.owner.brake_name();
            let braked = self.brakes.engaged(&name).map(|engaged| (NfdProblem::BRAKED, engaged.message(to_annotate)));
            let failure = review.counts.rules.get(&name).and_then(|counts| counts.first_failure.as_ref());
            let failure =
                failure.map(|first| (NfdProblem::FAILS, format!("on the Node {}, {}", first.node, first.what)));
            let contests = review.counts.rules.get(&name).into_iter().flat_map(RuleCounts::contests);
            let found = braked.into_iter().chain(failure).chain(contests.map(|line| (NfdProblem::FAILS, line)));
            nfd::problems(object, uid, found.collect(), &self.catalog.settings)
        };
        let of_objects = rules
            .catalog
            .objects
            .iter()
            .flat_map(|(name, object)| of(&object.rule, &object.uid, &format!("nodefeaturerule {name}")));
        let of_config = rules.object(Owner::CONFIG).into_iter().flat_map(|config| of(config, "", config_map));
        Some(of_config.chain(of_objects).take(MAX_NFD_PROBLEMS).collect())
    }
}
