//! Tells how each rule fares: in its status, in Events and in metrics.

use nodevouch_api::nfd::{Owner, rule_name};
use nodevouch_api::owned_keys::CONFIG_MAP;
use nodevouch_api::rule::{RuleObject, RuleStatus};
use nodevouch_client::{Object, optional};
use nodevouch_engine::leader::Leader;
use nodevouch_engine::plan::{Review, rule_status};
use nodevouch_engine::rules::LoadedRule;
use serde_json::json;

use super::pass::Pass;
use crate::clock;
use crate::lock::lock;
use crate::reconcile::writer::WriteError;
use crate::telemetry::events::{Event, Events};
use crate::telemetry::metrics::RuleState;

pub async fn write_statuses(pass: &Pass<'_>, review: &Review) -> Result<(), WriteError> {
    let Pass { writer, in_force, telemetry, namespace, .. } = pass;
    telemetry.metrics.rules(rule_states(&lock(&in_force.leader), review));
    // A NodeFeatureRule has no status, so its problems go into the leader's.
    let mut problems = lock(&in_force.leader).nfd_problems(review, &format!("-n {namespace} configmap {CONFIG_MAP}"));
    if let Some(problems) = &mut problems {
        problems.extend(pass.index.read(|cluster| cluster.feature_objects().problems()));
    }
    if std::mem::replace(&mut *lock(&in_force.nfd_problems), problems.clone()) != problems {
        in_force.changed.send_replace(());
    }
    let (changed, mut outcome) = (changed_statuses(&lock(&in_force.leader), review), Ok(()));
    for Changed { name, rule, status } in changed {
        announce(&telemetry.events, &name, &rule, &status);
        let (patch, what) =
            (json!({"metadata": {"uid": rule.uid}, "status": status}), format!("write the status of {name}"));
        let written =
            writer.write(what, async |client| optional(client.api::<RuleObject>("").merge_status(&name, &patch).await));
        match written.await {
            Ok(_) => drop(lock(&in_force.leader).catalog.rules.insert(name, LoadedRule { status, ..rule })),
            // One rule whose status cannot be written stops no other's.
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

struct Changed {
    name: String,
    rule: LoadedRule,
    status: RuleStatus,
}

fn changed_statuses(leader: &Leader, review: &Review) -> Vec<Changed> {
    let denied = leader.denials.summary();
    let changed = leader.catalog.rules.iter().filter_map(|(name, rule)| {
        let status = rule_status((name, rule), review, leader.brakes.engaged(name), &denied, clock::now());
        (status != rule.status).then(|| Changed { name: name.clone(), rule: rule.clone(), status })
    });
    changed.collect()
}

fn rule_states(leader: &Leader, review: &Review) -> Vec<RuleState> {
    let state =
        |name: String, is_accepted| RuleState { is_braked: leader.brakes.engaged(&name).is_some(), is_accepted, name };
    let mut states: Vec<_> = review.set.rules.0.iter().map(|(name, rule)| state(name.clone(), rule.is_ok())).collect();
    if let Some(rules) = &leader.catalog.nfd {
        states.push(state(Owner::CONFIG.to_owned(), rules.worker.rules.refusals().next().is_none()));
        for (name, object) in &rules.catalog.objects {
            states.push(state(rule_name(name), object.rule.refusals().next().is_none()));
        }
    }
    states
}

/// An Event for a new refusal, and for a brake that has just engaged.
fn announce(events: &Events, name: &str, rule: &LoadedRule, status: &RuleStatus) {
    let old = |kind| rule.status.condition(kind);
    let refused = status.condition("Accepted").filter(|new| !new.is_true());
    let refused = refused.filter(|new| old("Accepted").is_none_or(|old| old.message != new.message));
    let braked =
        status.condition("Braked").filter(|new| new.is_true() && old("Braked").is_none_or(|old| !old.is_true()));
    for condition in braked.into_iter().chain(refused) {
        events.log_and_publish(
            Event::new(RuleObject::KIND, (name, &rule.uid), &condition.reason, &condition.message).warning(),
        );
    }
}
