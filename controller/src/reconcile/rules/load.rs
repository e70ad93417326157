//! Reads the rules live.

use std::sync::Mutex;
use std::time::Duration;

use nodevouch_api::rule::{RULES_CRD, RuleObject};
use nodevouch_api::wanted::Wanted;
use nodevouch_client::{ApiError, Client};
use nodevouch_engine::leader::Leader;
use nodevouch_engine::rules::Loader;

use crate::index::Index;
use crate::index::live::{check_same_crd, crd_uid, feature_rules};
use crate::lock::lock;

/// Several times what a list of 5,000 reports takes.
const REPORTS_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn read_feature_rules(client: &Client, leader: &Mutex<Leader>) -> Result<(), ApiError> {
    let catalog = feature_rules(client, |crd_uid| lock(leader).feature_rule_loader(crd_uid)).await?;
    lock(leader).read_feature_rules(catalog);
    Ok(())
}

pub async fn read_rules(client: &Client, index: &Index, leader: &Mutex<Leader>) -> Result<(), ApiError> {
    let previous = lock(leader).catalog.rules.clone();
    let mut loader = Loader::new(&index.settings, &previous);
    let uid = crd_uid(client, RULES_CRD).await?;
    if uid.is_some() {
        client.api::<RuleObject>("").visit(|rule| loader.add(rule)).await?;
    }
    check_same_crd(client, RULES_CRD, uid.as_deref()).await?;
    let mut wanted = Wanted::default();
    for rule in loader.rules.values().flat_map(|rule| &rule.compiled) {
        wanted.add(&rule.wanted());
    }
    let timed_out =
        |_| ApiError::Unreachable("the Nodes and reports could not be listed again for what the rules read".to_owned());
    tokio::time::timeout(REPORTS_TIMEOUT, index.wait_until_kept(&wanted)).await.map_err(timed_out)?;
    lock(leader).read_rules(uid, loader.rules);
    Ok(())
}
