//! The status of a rule, and of a NodeMachine.

use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use nodevouch_api::machine::MachineStatus;
use nodevouch_api::rule::{Condition, RuleStatus};
use nodevouch_api::status::DeniedKey;

use super::review::Review;
use crate::brake::Engaged;
use crate::evidence::{Machine, NodeRecord};
use crate::rules::LoadedRule;
use crate::time::unix;

/// The most conflicts or denials that a message names.
const MAX_NAMED: usize = 8;

/// A condition that has not flipped keeps its time, so a status that says nothing new equals the old one.
pub fn rule_status(
    (name, rule): (&str, &LoadedRule),
    review: &Review,
    engaged: Option<Engaged>,
    denied: &[DeniedKey],
    now: SystemTime,
) -> RuleStatus {
    let counts = review.counts.rules.get(name).cloned().unwrap_or_default();
    let condition = |kind: &str, holds: bool, reason: &str, message: String| {
        let unflipped = rule.status.condition(kind).filter(|old| old.is_true() == holds);
        let since = unflipped.and_then(|old| old.last_transition_time.clone());
        Condition {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation: rule.generation,
            last_transition_time: since.or_else(|| Timestamp::from_second(unix(now) as i64).ok().map(Time)),
        }
    };
    let problem = |kind, (reason, no_reason), lines: Vec<String>| {
        condition(kind, !lines.is_empty(), if lines.is_empty() { no_reason } else { reason }, lines.join("; "))
    };
    let accepted = match &review.set.rules.0[name] {
        Err(refusal) => condition("Accepted", false, &format!("{:?}", refusal.code), refusal.message.clone()),
        Ok(_) => condition("Accepted", true, "Accepted", String::new()),
    };
    let conflicts = counts.conflicts.iter().take(MAX_NAMED);
    let conflicts =
        conflicts.map(|((key, winner), nodes)| format!("{key} has the value of the rule {winner} on {nodes} nodes"));
    let braked = engaged.map(|engaged| engaged.message(&format!("nodelabelrule {name}")));
    let is_its = |denied: &&DeniedKey| review.set.keys.get(&denied.key).is_some_and(|entry| entry.rules.contains(name));
    let denials = denied.iter().filter(is_its).take(MAX_NAMED);
    let denials =
        denials.map(|DeniedKey { key, count, cause, .. }| format!("{key} cannot be changed on {count} nodes: {cause}"));
    RuleStatus {
        observed_generation: rule.generation,
        matched: counts.matched,
        not_matched: counts.not_matched,
        unknown: counts.unknown,
        conditions: vec![
            accepted,
            problem("Conflicted", ("Conflict", "NoConflict"), conflicts.chain(counts.contests()).collect()),
            problem("Braked", ("MassRemoval", "NotBraked"), braked.into_iter().collect()),
            problem("Denied", ("ChangeDenied", "NotDenied"), denials.collect()),
        ],
    }
}

/// `record` is of the Node that the NodeMachine is named after. None where the state is unknown.
pub fn machine_status(record: Option<&NodeRecord>) -> Option<MachineStatus> {
    let unproven = |reason: &str, message| MachineStatus {
        state: Machine::UNPROVEN.to_owned(),
        reason: reason.to_owned(),
        message,
    };
    Some(match record.map(NodeRecord::machine) {
        None => unproven("NoNode", "There is no Node of this name".to_owned()),
        Some(Machine::Unproven(reason)) => unproven(reason.code(), format!("The node is unproven: {reason}")),
        Some(machine) => MachineStatus { state: machine.value()?.to_owned(), ..MachineStatus::default() },
    })
}
