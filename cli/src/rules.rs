//! The cluster's rules and owned keys, made into the set that the controller plans by.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::PartialObjectMeta;
use nodevouch_api::owned_keys::{OwnedKeys, StoredKeys};
use nodevouch_api::rule::{RULES_CRD, RuleObject};
use nodevouch_api::settings::Settings;
use nodevouch_client::{FEATURE_OBJECTS, FEATURE_RULES};
use nodevouch_engine::brake::Brakes;
use nodevouch_engine::evidence::{FeatureObjects, NodeRecord};
use nodevouch_engine::nfd::{self, Before, FeatureRuleObject, Worker};
use nodevouch_engine::plan::{Catalog, rule_set};
use nodevouch_engine::rules::Loader;

use crate::error::{Error, Result};
use crate::input::Source;
use crate::installation::Installation;
use crate::output::note;

pub struct ClusterRules {
    pub settings: Settings,
    pub rules: BTreeMap<String, RuleObject>,
    pub feature_rules: BTreeMap<String, FeatureRuleObject>,
    pub objects: FeatureObjects,
    pub stored: StoredKeys,
    /// Empty where the owned keys cannot be read.
    crd_uid: String,
    feature_rules_crd_uid: String,
}

fn crd_uid(source: &Source, name: &str) -> Option<String> {
    source.get::<PartialObjectMeta<CustomResourceDefinition>>("", name).ok()?.metadata.uid
}

impl ClusterRules {
    /// Where the controller's list of owned keys cannot be read, the rules that pass `is_in_force` own theirs.
    pub fn new(
        installation: &Installation<'_>,
        source: &Source,
        settings: Settings,
        rules: Vec<RuleObject>,
        is_in_force: impl Fn(&RuleObject) -> bool,
    ) -> Self {
        let (crd_uid, stored) = crd_uid(source, RULES_CRD)
            .zip(installation.stored_keys().ok().and_then(|read| read.ok()))
            .unwrap_or_else(|| {
                let catalog =
                    catalog(rules.iter().filter(|rule| is_in_force(rule)).cloned(), &Arc::new(settings.clone()), "");
                let keys = rule_set(&catalog, &OwnedKeys::new(), &[], &[], SystemTime::now()).keys;
                (String::new(), StoredKeys { keys, ..StoredKeys::default() })
            });
        let rules = rules.into_iter().map(|rule| (rule.metadata.name.clone(), rule)).collect();
        let (feature_rules, objects, feature_rules_crd_uid) = Default::default();
        Self { settings, rules, feature_rules, objects, stored, crd_uid, feature_rules_crd_uid }
    }

    /// In NFD mode, adds the NodeFeatureRules and NodeFeatures. Where that mode only compares, it is taken as writing.
    pub fn read_feature_rules(&mut self, source: &Source) -> Result<()> {
        let Some(nfd) = &mut self.settings.nfd else { return Ok(()) };
        nfd.compare_only = false;
        self.feature_rules_crd_uid = crd_uid(source, nodevouch_api::nfd::RULES_CRD).unwrap_or_default();
        let add = |object: FeatureRuleObject| drop(self.feature_rules.insert(object.metadata.name.clone(), object));
        match source.visit_as(FEATURE_RULES, add) {
            Ok(()) | Err(Error::Missing(_)) => {}
            Err(error) => {
                self.settings.nfd = None;
                return Err(error);
            }
        }
        if let Err(error) = source.visit_as(FEATURE_OBJECTS, |object| self.objects.add(object, &nfd.config)) {
            self.objects.lose();
            if !matches!(error, Error::Missing(_)) {
                note(format!("the NodeFeatures are taken as unknown: {error}"));
            }
        }
        Ok(())
    }

    /// The records with their NodeFeatures, as a review takes them.
    pub fn with_objects(&self, records: Vec<NodeRecord>) -> Vec<Arc<NodeRecord>> {
        let add = |record: NodeRecord| NodeRecord { objects: self.objects.of(record.node.name()), ..record };
        records.into_iter().map(add).map(Arc::new).collect()
    }

    /// So that the set shows where the rules end up.
    pub fn end_delays(&mut self) {
        self.settings.rule_removal_delay = Duration::ZERO;
        for former in self.stored.keys.values_mut().flat_map(|entry| entry.former_rules.values_mut()) {
            former.until = 0;
        }
        for known in self.stored.feature_rules.values_mut() {
            known.former = None;
        }
    }

    pub fn brakes(&self) -> Brakes {
        Brakes::new(self.settings.brake, &self.stored.brakes)
    }

    pub fn catalog(&self, now: SystemTime) -> Result<Catalog> {
        let settings = Arc::new(self.settings.clone());
        let mut catalog = catalog(self.rules.values().cloned(), &settings, &self.crd_uid);
        catalog.edited.extend(self.brakes().engaged_names().cloned());
        if let Some(mode) = &settings.nfd {
            let worker =
                Worker::new(&mode.config).map_err(|refusal| Error::Input(format!("--nfd-config: {refusal}")))?;
            let known = &self.stored.feature_rules;
            let mut loader =
                nfd::Loader::new(Some(&self.feature_rules_crd_uid), nfd::Catalog::default(), known.clone());
            for object in self.feature_rules.values() {
                loader.add(object);
            }
            let mut rules = nfd::RuleSet::new(&worker.into(), loader.finish(), Before::Stored(known), &settings, now);
            rules.is_edited |= self.brakes().engaged_names().next().is_some();
            catalog.nfd = Some(rules.into());
        }
        Ok(catalog)
    }
}

/// Compiles rules as the controller does.
pub fn catalog(rules: impl IntoIterator<Item = RuleObject>, settings: &Arc<Settings>, crd_uid: &str) -> Catalog {
    let nothing = BTreeMap::new();
    let mut loader = Loader::new(settings, &nothing);
    for rule in rules {
        loader.add(rule);
    }
    let edited = loader.rules.iter().filter(|(_, rule)| !rule.is_in_force).map(|(name, _)| name.clone()).collect();
    let (settings, crd_uid) = (Arc::clone(settings), Some(crd_uid.to_owned()));
    Catalog { settings, crd_uid, rules: loader.rules, edited, ..Catalog::default() }
}
