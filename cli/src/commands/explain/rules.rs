//! What the rules make of a node, by the controller's own plan for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use nodevouch_api::nfd::rule_name;
use nodevouch_api::rule::RuleObject;
use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::nfd::RuleOutcome;
use nodevouch_engine::ownership::RuleSet;
use nodevouch_engine::plan::{plan_with_fates, review};
use nodevouch_engine::rules::{Outcome, Subject};
use serde::Serialize;

use super::keys::KeyResult;
use crate::error::Result;
use crate::rules::ClusterRules;

#[derive(Serialize)]
pub struct RulesResult {
    pub rules: Vec<RuleResult>,
    pub keys: Vec<KeyResult>,
    /// None unless NFD mode is on and the node has reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nfd: Option<NfdResult>,
}

#[derive(Serialize)]
pub struct RuleResult {
    pub name: String,
    pub outcome: Outcome,
    pub why: String,
    /// The values with which a NodeLabelRule wins on this node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct NfdResult {
    /// By the NodeFeatureRule that wins them, or by @built-in, @config, @files or @objects.
    sets: BTreeMap<String, Vec<String>>,
    pub problems: Vec<String>,
}

/// `record` is one of `records`.
pub fn explain(rules: &ClusterRules, records: &[Arc<NodeRecord>], record: &NodeRecord) -> Result<RulesResult> {
    let now = SystemTime::now();
    let (catalog, mut brakes, mut keys) = (rules.catalog(now)?, rules.brakes(), Vec::new());
    // Only this Node is evaluated, so that a slow rule does not make this slow.
    let has_evaluation = catalog.nfd.as_ref().and_then(|nfd| nfd.evaluate(record)).is_some();
    let review = review(&catalog, &rules.stored.keys, records, &[], now);
    review.apply_to(&mut brakes, &catalog, now);
    let plan = plan_with_fates(&review.set, record, &mut brakes, now, |fate| keys.extend(KeyResult::new(fate)));
    keys.sort_by_key(KeyResult::key);

    let subject = Subject::of(record);
    let mut results: Vec<_> =
        rules.rules.values().map(|object| of_label_rule(object, &review.set, &subject, &keys)).collect();
    results.extend(catalog.nfd.iter().flat_map(|nfd| nfd.explain(record)).map(of_feature_rule));
    let mut nfd = NfdResult { problems: plan.nfd_problems, ..NfdResult::default() };
    for key in &keys {
        if let Some(owner) = key.winner.as_ref().and_then(|winner| winner.stored_as.clone()) {
            nfd.sets.entry(owner).or_default().extend(key.set_by(|_| true));
        }
    }
    Ok(RulesResult { rules: results, keys, nfd: has_evaluation.then_some(nfd) })
}

fn of_label_rule(object: &RuleObject, set: &RuleSet, subject: &Subject<'_>, keys: &[KeyResult]) -> RuleResult {
    let name = &object.metadata.name;
    // The controller may know of a cause that the plugin cannot read.
    let refused = object.status.condition("Accepted").filter(|_| object.is_accepted() == Some(false));
    let (outcome, why) = match (&set.rules.0[name], refused) {
        (_, Some(condition)) => {
            (Outcome::Unknown, format!("it is refused: {}: {}", condition.reason, condition.message))
        }
        (Err(refusal), None) => (Outcome::Unknown, format!("it is refused: {refusal}")),
        (Ok(rule), None) => (rule.outcome(subject), rule.why(subject)),
    };
    let sets = keys.iter().filter_map(|key| key.set_by(|winner| winner.owner == *name)).collect();
    RuleResult { name: name.clone(), outcome, why, sets }
}

fn of_feature_rule(RuleOutcome { owner, outcome, why }: RuleOutcome) -> RuleResult {
    RuleResult { name: format!("{} \"{}\"", rule_name(&owner.by), owner.rule), outcome, why, sets: Vec::new() }
}
