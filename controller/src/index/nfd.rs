//! Follows NFD's kinds of object.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use nodevouch_api::nfd::NODE_LABEL;
use nodevouch_api::nfd::object::FeatureObject;
use nodevouch_api::owned_keys::{CONFIG_MAP, StoredKeys};
use nodevouch_client::{ApiError, Client, FEATURE_OBJECTS, FEATURE_RULES};
use nodevouch_engine::evidence::Cluster;
use nodevouch_engine::nfd::{self, Before, Catalog, FeatureRuleObject, Loader, Worker};
use nodevouch_engine::ownership::RuleSet;
use tokio::time::sleep;
use tracing::info;

use super::cache::Index;
use super::live::feature_rules;
use super::watcher::{Followed, Seen, Watcher};
use crate::clock;
use crate::telemetry::readiness;

/// Between two looks at the delays of NodeFeatures, and between two of a standby's lists of the rules.
const PAUSE: Duration = Duration::from_secs(1);

pub async fn follow(index: &Index, watcher: &Watcher, namespace: &str) {
    if let Some(worker) = &index.nfd_worker {
        tokio::join!(
            follow_feature_rules(index, watcher, namespace),
            follow_feature_objects(index, watcher),
            load_as_standby(index, &watcher.client, worker),
        );
    }
}

/// NFD's built-in labels need no CRD.
async fn follow_feature_rules(index: &Index, watcher: &Watcher, namespace: &str) {
    let name = |object: &FeatureRuleObject| object.metadata.name.clone();
    let objects = Followed::cache(watcher.client.api_of(FEATURE_RULES, ""), name, readiness::FEATURE_RULES);
    let on_object = |event| index.update_rules(|rules| rules.on_nfd_event(event));
    let is_missing = |error: &_| matches!(error, ApiError::MissingCrd(_));
    let mut stored = watcher.one::<ConfigMap>(namespace, CONFIG_MAP, None);
    let follow_known = async {
        while stored.changed().await.is_ok() {
            if let Seen::Present(ConfigMap { data: Some(data), .. }) = &*stored.borrow_and_update()
                && let Ok(known) = StoredKeys::parse_feature_rules(data)
            {
                // The leader has stored these itself.
                let is_standby = !index.read(Cluster::is_leading);
                index.update_rules(|rules| rules.on_known_feature_rules(known) && is_standby);
            }
        }
    };
    tokio::join!(watcher.follow_if_served(objects, on_object, is_missing), follow_known);
}

/// A cluster that was set up for an earlier release has neither the CRD nor the right to list NodeFeatures.
async fn follow_feature_objects(index: &Index, watcher: &Watcher) {
    let api = watcher.client.api_of(FEATURE_OBJECTS, "").with_labels(NODE_LABEL);
    let objects = Followed::cache(api, FeatureObject::full_name, readiness::FEATURE_OBJECTS);
    let on_object = |event| index.update(|cluster, now| cluster.on_feature_object(event, now));
    let goes_on_without = |error: &ApiError| {
        if error.is_not_set_up() {
            index.update(|cluster, _| cluster.lose_feature_objects());
        }
        error.is_not_set_up()
    };
    let end_delays = async {
        loop {
            sleep(PAUSE).await;
            index.update(Cluster::end_object_delays);
        }
    };
    tokio::join!(watcher.follow_if_served(objects, on_object, goes_on_without), end_delays);
}

/// A standby takes reports too, and stores a Node's keys with the first. Where this fails, the leader stores them.
async fn load_as_standby(index: &Index, client: &Client, worker: &Arc<Worker>) {
    let mut changed = index.rules_changed.subscribe();
    while index.settings.writes_nfd_keys() {
        sleep(PAUSE).await;
        changed.mark_unchanged();
        let known = index.known_feature_rules();
        let loader = |crd_uid: Option<&str>| Loader::new(crd_uid, Catalog::default(), known.clone());
        if !index.read(Cluster::is_leading)
            && let Ok(catalog) = feature_rules(client, loader).await
            && !index.read(Cluster::is_leading)
        {
            let rules = nfd::RuleSet::new(worker, catalog, Before::Stored(&known), &index.settings, clock::now());
            info!("this standby has read the NodeFeatureRules");
            index.use_rules(Some(Arc::new(RuleSet::of_nfd(&index.settings, rules))));
        }
        let _ = changed.changed().await;
    }
}
