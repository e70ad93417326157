//! From the rules as they are listed, and the keys as they are stored, to the set that Nodes are planned by.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::nfd::{Owner, rule_name};
use nodevouch_api::owned_keys::{Key, OwnedKeys};
use nodevouch_api::settings::Settings;

use crate::brake::{Brakes, Control};
use crate::evidence::NodeRecord;
use crate::ownership::{Counts, RuleSet, Situation, Tombstone, next_keys};
use crate::rules::{LoadedRule, Rules, accept};
use crate::time::from_unix;
use crate::{nfd, outputs};

/// The rules, as one live list showed them.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub settings: Arc<Settings>,
    /// None while the CRD is missing or is being deleted.
    pub crd_uid: Option<String>,
    pub rules: BTreeMap<String, LoadedRule>,
    pub tombstones: BTreeMap<String, Tombstone>,
    /// As in [`RuleSet::edited`].
    pub edited: BTreeSet<String>,
    /// None unless NFD mode is on and its rules have been read.
    pub nfd: Option<Arc<nfd::RuleSet>>,
    /// The value of the annotation that releases the brake on edits to `--nfd-config`.
    pub config_release: Option<String>,
}

#[derive(Debug)]
pub struct Review {
    pub set: RuleSet,
    pub counts: Counts,
    /// When the rules must be reviewed again even if nothing changes.
    pub again_at: Option<SystemTime>,
}

/// `in_flight` has the earlier sets by which a write that is under way may have been planned.
pub fn rule_set(
    catalog: &Catalog,
    owned: &OwnedKeys,
    records: &[Arc<NodeRecord>],
    in_flight: &[Arc<RuleSet>],
    now: SystemTime,
) -> RuleSet {
    let settings = &catalog.settings;
    // A value that NFD mode has set is no one else's, or a node's file could have a rule refused.
    let has = |record: &NodeRecord, key: &Key| {
        let is_on_own_list = || record.nfd_keys.as_ref().is_some_and(|keys| keys.expand().contains_key(key));
        outputs::is_present(&record.node, key) && !(settings.writes_nfd_keys() && is_on_own_list())
    };
    let is_on_a_node = |key: &Key| records.iter().any(|record| has(record, key));
    let is_left_to_remove = |key: &Key| records.iter().any(|record| has(record, key) && !record.is_kubelets(key, None));
    let mut set = if let Some(crd_uid) = &catalog.crd_uid {
        let rules = accept(&catalog.rules, owned, crd_uid, is_on_a_node);
        let situation = Situation {
            loaded: &catalog.rules,
            rules: &rules,
            crd_uid,
            tombstones: &catalog.tombstones,
            is_in_use: &|key| {
                may_be_written(key, in_flight) || !outputs::is_cached(key, settings) || is_left_to_remove(key)
            },
            delay: settings.rule_removal_delay,
            now,
        };
        let keys = next_keys(owned, &situation);
        RuleSet::new(settings, rules, keys, crd_uid.clone())
    } else {
        RuleSet::new(settings, Rules::default(), owned.clone(), String::new())
    };
    set.edited.clone_from(&catalog.edited);
    set.nfd = catalog.nfd.clone().filter(|_| settings.writes_nfd_keys());
    if let Some(rules) = &set.nfd {
        set.wanted.add(&rules.wanted);
    }
    set
}

fn may_be_written(key: &Key, in_flight: &[Arc<RuleSet>]) -> bool {
    in_flight.iter().any(|set| set.rules.writes(key))
}

/// The set, with what it makes of the whole cluster.
///
/// It waits for no evaluation that can be remembered, since a slow rule must hold up no other. A Node that has just
/// reported is planned soon, and counted in the next review.
pub fn review(
    catalog: &Catalog,
    owned: &OwnedKeys,
    records: &[Arc<NodeRecord>],
    in_flight: &[Arc<RuleSet>],
    now: SystemTime,
) -> Review {
    let mut set = rule_set(catalog, owned, records, in_flight, now);
    let counts = match &set.nfd {
        Some(rules) if !rules.forget_others(records) => set.count(records, |record| rules.evaluate(record)),
        rules => set.count(records, |record| rules.as_ref()?.recall(record)),
    };
    let mut deadlines = Vec::from_iter(catalog.nfd.as_ref().and_then(|rules| rules.next_deadline()));
    let mut waits_for_writes = false;
    for (key, entry) in set.keys.iter_mut().filter(|(_, entry)| Some(&entry.crd_uid) == catalog.crd_uid.as_ref()) {
        if entry.former_rules.is_empty() && !counts.leaving.contains(key) {
            entry.rule_deleted = false;
            entry.dropped_by.clear();
        }
        deadlines.extend(entry.former_rules.values().map(|former| former.until));
        // The end of a write that changes nothing is no event that we watch.
        waits_for_writes |= entry.unnamed && may_be_written(key, in_flight);
    }
    let again_at = deadlines.into_iter().filter_map(from_unix).chain(waits_for_writes.then_some(now)).min();
    Review { set, counts, again_at }
}

impl Review {
    /// Tells whether a change that had to wait may now go ahead.
    pub fn apply_to(&self, brakes: &mut Brakes, catalog: &Catalog, now: SystemTime) -> bool {
        let mut controls: BTreeMap<_, _> =
            catalog.rules.iter().map(|(name, rule)| (name.clone(), rule.brake.clone())).collect();
        if let Some(rules) = &self.set.nfd {
            controls.extend(rules.catalog.objects.iter().map(|(name, object)| (rule_name(name), object.brake.clone())));
            let (spec, release) = (rules.worker.revision().to_owned(), catalog.config_release.clone());
            controls.insert(Owner::CONFIG.to_owned(), Control { spec, release, is_off: false });
        }
        // A NodeLabelRule's name has neither of these.
        let is_unread =
            |name: &str| if name.contains(['/', '@']) { self.set.nfd.is_none() } else { catalog.crd_uid.is_none() };
        brakes.review(&self.counts.exposure, &controls, is_unread, now)
    }
}
