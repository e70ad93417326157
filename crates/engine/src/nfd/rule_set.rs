//! All that NFD mode evaluates a Node by: the config, the NodeFeatureRules, and those whose removal delay runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use nodevouch_api::nfd::{Owner, PREFIX};
use nodevouch_api::owned_keys::{GivenNames, Key, KnownFeatureRule, KnownFeatureRules, Output};
use nodevouch_api::settings::Settings;
use nodevouch_api::wanted::Wanted;

use super::catalog::Catalog;
use super::evaluation::Evaluation;
use super::evaluator::{Evaluator, RuleOutcome};
use super::feature_rule::FeatureRule;
use super::features::{Features, NODE_NAME, is_from_objects};
use super::history::next_known;
use super::remembered::Remembered;
use super::rule::Rule;
use super::worker::Worker;
use crate::digest;
use crate::evidence::NodeRecord;
use crate::time::{deadline, unix};

/// What a set follows.
#[derive(Clone, Copy)]
pub enum Before<'a> {
    /// It is the first of a term, and the last leader has stored this.
    Stored(&'a KnownFeatureRules),
    Set(&'a RuleSet),
}

#[derive(Debug)]
pub struct RuleSet {
    pub worker: Arc<Worker>,
    pub catalog: Catalog,
    /// To be stored before any Node is written by this set. It has an entry for the config too.
    pub known: KnownFeatureRules,
    pub wanted: Wanted,
    /// Of the config and of every spec.
    pub specs_digest: u64,
    /// Some spec, or the config, is not as the last leader knew it.
    pub is_edited: bool,
    /// The objects that have come or changed their keys, each with the time until which it may be a successor.
    arrived: BTreeMap<String, u64>,
    /// Where no leader has stored what it knew, any owner may have been deleted a moment before this term.
    first_delay: Option<u64>,
    reads_node_name: bool,
    reads_objects_features: bool,
    settings: Arc<Settings>,
    remembered: Arc<Mutex<Remembered>>,
}

impl RuleSet {
    pub fn new(
        worker: &Arc<Worker>,
        catalog: Catalog,
        before: Before<'_>,
        settings: &Arc<Settings>,
        now: SystemTime,
    ) -> Self {
        let (delay_ends, now) = (deadline(now, settings.rule_removal_delay), unix(now));
        let (mut old, previous) = match before {
            Before::Stored(known) => (known.clone(), None),
            Before::Set(set) => (set.known.clone(), Some(set)),
        };
        let config = KnownFeatureRule { in_force: worker.revision().to_owned(), ..KnownFeatureRule::default() };
        let old_config = old.remove(Owner::CONFIG);
        let first_delay = previous.map_or(old_config.is_none().then_some(delay_ends), |set| set.first_delay);
        let mut known = next_known(&old, &catalog, now, delay_ends);

        let mut arrived = previous.map(|set| set.arrived.clone()).unwrap_or_default();
        for (name, new) in &known {
            if old.get(name).is_none_or(|old| old.outputs != new.outputs) {
                arrived.insert(name.clone(), delay_ends);
            }
        }
        arrived.retain(|name, until| *until > now && catalog.objects.contains_key(name));
        let is_edited = previous.is_some_and(|set| set.is_edited)
            || old_config.as_ref() != Some(&config)
            || !specs(&old).eq(specs(&known));
        known.insert(Owner::CONFIG.to_owned(), config);

        let objects = catalog.objects.values().map(|object| &*object.rule);
        let reads_objects_features = objects.clone().any(|object| object.reads(is_from_objects));
        let reads_node_name = objects.chain([&worker.rules]).any(|object| object.reads(|name| name == NODE_NAME));
        let mut set = Self {
            worker: Arc::clone(worker),
            wanted: worker.wanted(&catalog.wanted),
            specs_digest: digest::of(specs(&known).collect::<Vec<_>>()),
            reads_node_name,
            reads_objects_features,
            first_delay: first_delay.filter(|until| *until > now),
            settings: Arc::clone(settings),
            remembered: Arc::default(),
            catalog,
            known,
            is_edited,
            arrived,
        };
        if let Some(previous) = previous.filter(|previous| previous.inputs_digest() == set.inputs_digest()) {
            set.remembered = Arc::clone(&previous.remembered);
        }
        set
    }

    /// Equal for sets that evaluate every node alike.
    fn inputs_digest(&self) -> u64 {
        let objects: Vec<_> = self.catalog.objects.iter().map(|(name, object)| (name, &object.brake.spec)).collect();
        let former = self.known.iter().filter_map(|(name, known)| Some((name, &known.former.as_ref()?.gave)));
        digest::of((self.specs_digest, &self.catalog.crd, objects, former.collect::<Vec<_>>()))
    }

    /// When a delay ends next. A new set must then be made.
    pub fn next_deadline(&self) -> Option<u64> {
        let waits_for_crd = |known: &&KnownFeatureRule| self.catalog.crd.as_ref() != Some(&known.crd);
        let running =
            self.known.values().filter(|known| !waits_for_crd(known)).filter_map(|known| known.former.as_ref());
        running.map(|former| former.until).chain(self.first_delay).min()
    }

    /// The end of the delay for a key that this object no longer gives, if one runs. An object may have taken the key
    /// over and have gone in its turn, before the Node's own list was brought up to date.
    pub fn delay_of(&self, name: &str, key: &Key) -> Option<u64> {
        let gave_it = |gave: &GivenNames| {
            let mut names = [Some(key.name.as_str()), key.name.strip_prefix(PREFIX)].into_iter().flatten();
            (gave.any && key.output == Output::Label) || names.any(|name| gave.names.contains(name))
        };
        let running = self.known.iter().filter_map(|(other, known)| Some((other, known.former.as_ref()?)));
        let ends =
            running.filter(|(other, former)| *other == name || gave_it(&former.gave)).map(|(_, former)| former.until);
        ends.chain(self.first_delay).max()
    }

    /// Whether this object may be a deleted one's successor. Where more have gone than come, another may yet follow.
    pub fn is_successor(&self, name: &str) -> bool {
        let deleted = self.known.iter().filter(|(name, known)| known.former.is_some() && self.object(name).is_none());
        self.arrived.contains_key(name) && self.arrived.len() >= deleted.count()
    }

    /// The NodeFeatureRule of this name, or the config's rules.
    pub fn object(&self, name: &str) -> Option<&FeatureRule> {
        let of_catalog = self.catalog.objects.get(name).map(|object| &*object.rule);
        of_catalog.or((name == Owner::CONFIG).then_some(&self.worker.rules))
    }

    /// Names need not be unique within an object.
    fn rules_of<'a>(&'a self, owner: &'a Owner) -> impl Iterator<Item = &'a Rule> {
        let rules = self.object(&owner.by).into_iter().flat_map(|object| &object.rules);
        rules.filter(|rule| rule.owner.rule == owner.rule)
    }

    /// Whether the owner that is stored with this key is still there, and could still give it.
    pub fn could_still_give(&self, owner: &Owner, key: &Key) -> bool {
        let Some(object) = self.object(&owner.by) else { return owner.follows_config() };
        let is_same_template = |rule: &Rule| rule.has_template_for(key) && rule.owner.revision == owner.revision;
        let could_give =
            |rule: &Rule| rule.compiled.is_err() || rule.names.keys.contains(key) || is_same_template(rule);
        object.refusal.is_some() || self.rules_of(owner).any(could_give)
    }

    /// Whether this owner names the key, as the built-in labels do all of theirs.
    pub fn names(&self, owner: &Owner, key: &Key) -> bool {
        owner.by == Owner::BUILT_IN || self.rules_of(owner).any(|rule| rule.names.keys.contains(key))
    }

    /// The last rule of a NodeFeatureRule that names this key.
    pub fn rule_naming(&self, key: &Key) -> Option<&Owner> {
        let mut rules = self.catalog.objects.values().flat_map(|object| &object.rule.rules);
        rules.rfind(|rule| rule.names.keys.contains(key)).map(|rule| &*rule.owner)
    }

    fn remembered(&self) -> MutexGuard<'_, Remembered> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn digest_of(&self, record: &NodeRecord) -> Option<u64> {
        let reported = record.stored().map(|stored| stored.features_digest);
        let name = self.reads_node_name.then_some(record.node.name());
        record.has_features().then(|| digest::of((reported, name, record.objects.digest(), self.may_lack(record))))
    }

    fn may_lack(&self, record: &NodeRecord) -> bool {
        self.reads_objects_features && record.may_lack_features()
    }

    /// The evaluation of this record's report, if it has been made. This takes no time.
    pub fn recall(&self, record: &NodeRecord) -> Option<Arc<Evaluation>> {
        self.remembered().get(self.digest_of(record)?)
    }

    /// None for a record with no features. It can take long, so the controller calls it on another thread.
    pub fn evaluate(&self, record: &NodeRecord) -> Option<Arc<Evaluation>> {
        let digest = self.digest_of(record)?;
        let remembered = self.remembered().get(digest);
        remembered.or_else(|| {
            let evaluation = self.run(record, None);
            Some(self.remembered().add(digest, evaluation))
        })
    }

    /// Evaluates every Node, unless the set is dropped meanwhile.
    pub fn evaluate_all(set: &Weak<Self>, records: &[Arc<NodeRecord>]) {
        for record in records {
            let Some(set) = set.upgrade() else { return };
            set.evaluate(record);
        }
        if let Some(set) = set.upgrade() {
            set.remembered().has_all_nodes = true;
        }
    }

    pub fn has_evaluated_all(&self) -> bool {
        self.remembered().has_all_nodes
    }

    /// Forgets the evaluations that these records do not need. Tells whether there is room for all that they do.
    pub fn forget_others(&self, records: &[Arc<NodeRecord>]) -> bool {
        let in_use = records.iter().filter_map(|record| self.digest_of(record)).collect();
        let mut remembered = self.remembered();
        remembered.keep_only(&in_use);
        !remembered.is_full()
    }

    /// What each rule makes of the node, and why.
    pub fn explain(&self, record: &NodeRecord) -> Vec<RuleOutcome> {
        let mut outcomes = Vec::new();
        if record.has_features() {
            self.run(record, Some(&mut outcomes));
        }
        outcomes
    }

    fn run(&self, record: &NodeRecord, outcomes: Option<&mut Vec<RuleOutcome>>) -> Evaluation {
        // An empty report leaves all that an agent reads unknown.
        let (name, nothing) = (record.node.name(), Default::default());
        let features = Features::new(name, record.report().unwrap_or(&nothing), &self.worker.config);
        let mut evaluator = Evaluator::new(features, outcomes);
        evaluator.run_worker(&self.worker);
        evaluator.add_objects(&self.worker, name, record.objects.list(), self.may_lack(record));
        for name in self.catalog.objects.keys().chain(self.known.keys()).collect::<BTreeSet<_>>() {
            let known = self.known.get(name);
            if let Some(former) = known.and_then(|known| known.former.as_ref()) {
                evaluator.add_former(&former.gave);
            }
            if let Some(object) = self.catalog.objects.get(name) {
                evaluator.run_object(&object.rule, known.map(|known| &known.gives));
            }
        }
        evaluator.finish(&self.settings)
    }
}

/// The name and the hash of each spec that is in force.
fn specs(known: &KnownFeatureRules) -> impl Iterator<Item = (&String, &String)> {
    known.iter().map(|(name, known)| (name, &known.in_force)).filter(|(_, spec)| !spec.is_empty())
}
