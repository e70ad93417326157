//! The status of a rule, and of a NodeMachine.

use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use nodevouch_api::machine::{MAX_HISTORY, MachineStatus, StateChange};
use nodevouch_api::rule::{Condition, RuleStatus};
use nodevouch_api::status::DeniedKey;

use super::review::Review;
use crate::brake::Engaged;
use crate::evidence::{Entry, Machine, NodeRecord, Reason};
use crate::rules::LoadedRule;
use crate::time::{rfc3339, unix};

/// The most conflicts or denials that a message names.
const MAX_NAMED: usize = 8;

struct Conditions<'a> {
    old: &'a [Condition],
    generation: i64,
    now: SystemTime,
}

impl Conditions<'_> {
    /// A condition that has not flipped keeps its time, so a status that says nothing new equals the old one.
    fn next(&self, kind: &str, holds: bool, reason: &str, message: String) -> Condition {
        let unflipped = self.old.iter().find(|old| old.kind == kind && old.is_true() == holds);
        let since = unflipped.and_then(|old| old.last_transition_time.clone());
        Condition {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation: self.generation,
            last_transition_time: since.or_else(|| Timestamp::from_second(unix(self.now) as i64).ok().map(Time)),
        }
    }
}

pub fn rule_status(
    (name, rule): (&str, &LoadedRule),
    review: &Review,
    engaged: Option<Engaged>,
    denied: &[DeniedKey],
    now: SystemTime,
) -> RuleStatus {
    let counts = review.counts.rules.get(name).cloned().unwrap_or_default();
    let conditions = Conditions { old: &rule.status.conditions, generation: rule.generation, now };
    let condition = |kind, holds, reason: &str, message| conditions.next(kind, holds, reason, message);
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
    let braked = problem("Braked", ("MassRemoval", "NotBraked"), braked.into_iter().collect());
    let denied = problem("Denied", ("ChangeDenied", "NotDenied"), denials.collect());
    // Flux and Helm read these two. A stalled rule needs a person, so they need not wait for it.
    let stall =
        Some(&accepted).filter(|accepted| !accepted.is_true()).or(Some(&braked).filter(|braked| braked.is_true()));
    let summary = |kind, holds, cause: Option<&Condition>| match cause {
        Some(cause) => condition(kind, holds, &cause.reason, cause.message.clone()),
        None => condition(kind, !holds, "InForce", String::new()),
    };
    let ready = summary("Ready", false, stall.or(Some(&denied).filter(|denied| denied.is_true())));
    let stalled = summary("Stalled", true, stall);
    let conflicted = problem("Conflicted", ("Conflict", "NoConflict"), conflicts.chain(counts.contests()).collect());
    RuleStatus {
        observed_generation: rule.generation,
        matched: counts.matched,
        not_matched: counts.not_matched,
        unknown: counts.unknown,
        conditions: vec![accepted, conflicted, braked, denied, ready, stalled],
    }
}

/// `record` is of the Node that the NodeMachine is named after. None if the status stays as it is.
pub fn machine_status(
    record: Option<&NodeRecord>,
    Entry { generation, spec, status: old }: &Entry,
    now: SystemTime,
) -> Option<MachineStatus> {
    let machine = record.map(NodeRecord::machine).or(spec.revoked.then_some(Machine::Unproven(Reason::Revoked)));
    let generation = *generation;
    let (state, reason, message) = match &machine {
        None => (Machine::UNPROVEN, "NoNode", "There is no Node of this name".to_owned()),
        Some(Machine::Unproven(reason)) => {
            (Machine::UNPROVEN, reason.code(), format!("The node is unproven: {reason}"))
        }
        Some(machine) => (machine.value()?, "", String::new()),
    };
    let attested = record.filter(|_| machine == Some(Machine::Attested));
    let key = attested.and_then(|record| record.machine.matched_keys().next()).map_or("", String::as_str);
    let (shown_key, is_proven, cause) = match &machine {
        Some(Machine::Attested) => (key, true, "Attested"),
        Some(Machine::Pinned) => (key, true, "Pinned"),
        Some(Machine::Listed) => (key, false, "NoProofAskedFor"),
        Some(Machine::Unproven(Reason::OtherKey(other) | Reason::OtherTpm(other))) => (&**other, false, reason),
        _ => (key, false, reason),
    };
    let is_as_last =
        |last: &StateChange| (&*last.state, &*last.reason, &*last.endorsement_key) == (state, reason, shown_key);
    let has_changed = !old.history.last().is_some_and(is_as_last);
    let is_same = (old.observed_generation, &*old.state, &*old.message) == (generation, state, &*message);
    if is_same && !has_changed {
        return None;
    }
    let [state, reason, key, shown_key] = [state, reason, key, shown_key].map(str::to_owned);
    let mut history = old.history.clone();
    if has_changed {
        history.push(StateChange {
            time: rfc3339(now),
            state: state.clone(),
            reason: reason.clone(),
            endorsement_key: shown_key,
        });
        history.drain(..history.len().saturating_sub(MAX_HISTORY));
    }
    let proven = Conditions { old: &old.conditions, generation, now }.next("Proven", is_proven, cause, message.clone());
    Some(MachineStatus {
        observed_generation: generation,
        state,
        reason,
        message,
        endorsement_key: key,
        conditions: vec![proven],
        history,
    })
}
