//! Tells what a write to a Node has done, in the log, in Events and in metrics.

use std::collections::BTreeMap;

use nodevouch_api::Node;
use nodevouch_api::labels::{MACHINE, SECURE_BOOT, VERIFIED};
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::status::NfdProblem;
use nodevouch_api::text::excerpt;
use nodevouch_engine::evidence::{NodeRecord, Reason};
use nodevouch_engine::outputs::{self, Changes};
use nodevouch_engine::plan::Plan;
use tracing::debug;

use crate::clock;
use crate::telemetry::Telemetry;
use crate::telemetry::events::{Event, Events};

/// A node can plant thousands of labels, and each would be named.
const MAX_KEYS_TEXT: usize = 500;

fn list<'a>(keys: impl Iterator<Item = &'a Key>) -> String {
    excerpt(&keys.map(Key::to_string).collect::<Vec<_>>().join(", "), MAX_KEYS_TEXT)
}

pub fn written(Telemetry { events, metrics, .. }: &Telemetry, record: &NodeRecord, plan: &Plan, changes: &Changes) {
    let node = &*record.node;
    debug!(node = node.name, "patched {}", excerpt(&changes.to_string(), MAX_KEYS_TEXT));
    let was_right = |settled: &Node, key: &Key| outputs::read(settled, key) == changes.0[key].as_deref();
    let repaired = changes.filter(|key| record.settled.as_ref().is_some_and(|settled| was_right(settled, key)));
    if !repaired.is_empty() {
        metrics.repairs.inc();
        let message = format!("Something else changed {}. nodevouch has undone that", list(repaired.0.keys()));
        events.log_and_publish(Event::on_node(node, "LabelsRepaired", &message).warning());
    }
    let verified = Key::new(Output::Label, VERIFIED);
    if changes.0.get(&verified) == Some(&Some("true".to_owned())) && !repaired.0.contains_key(&verified) {
        events.log_and_publish(Event::on_node(node, "Verified", "This node's agent has proven the node's name"));
    }
    let machine = changes.0.get(&Key::new(Output::Label, MACHINE));
    match (&plan.unproven_for, machine) {
        // A new node is unproven until its first report, so that needs no Event.
        (Some(Reason::NotVerified), _) if !record.is_labelled_verified() => {}
        // When an impostor reports, it is `verified` that changes.
        (Some(reason), _) if machine.is_some() || changes.0.contains_key(&verified) => {
            let event = Event::on_node(node, "MachineUnproven", &format!("This node is unproven: {reason}"));
            events.log_and_publish(event.with_topic(reason.code()).warning());
        }
        (None, Some(Some(state))) => {
            events.log_and_publish(Event::on_node(node, "MachineProven", &format!("This node's machine is {state}")));
        }
        _ => {}
    }
    if changes.0.get(&Key::new(Output::Label, SECURE_BOOT)) == Some(&None) && record.secure_boot_label().is_some() {
        let mut record = record.clone();
        record.see_time(clock::now());
        if let Err(why) = record.boot() {
            let message = format!("This node has lost its boot values: {why}");
            events.log_and_publish(Event::on_node(node, "BootUnproven", &message).warning());
        }
    }
    if let Some(taint) = plan.cordoned_for.as_ref().filter(|_| !changes.of(Output::Cordon).is_empty()) {
        let message = format!("Cordoned because it has the taint {taint} (--mark-unschedulable)");
        events.log_and_publish(Event::on_node(node, "MarkedUnschedulable", &message));
    }
}

pub fn denied(events: &Events, node: &Node, reason: &str, causes: &BTreeMap<Key, String>) {
    let cause = causes.values().next().map_or("", String::as_str);
    let keys = list(causes.keys());
    let message = format!("Cannot change {keys}. All else is written, and this is tried again. {cause}");
    events.log_and_publish(Event::on_node(node, reason, &message).with_topic(&keys).warning());
}

pub fn planned(events: &Events, record: &NodeRecord, plan: &Plan) {
    let node = &*record.node;
    if plan.ends_grace {
        let message = "This node is no longer verified: its report is gone, and its agent has not sent a new one \
                       within --report-grace. Check the agent's log";
        events.log_and_publish(Event::on_node(node, "ReportExpired", message).warning());
    }
    if !plan.invalid_values.is_empty() {
        events.publish(Event::on_node(node, "InvalidValue", &plan.invalid_values.join("; ")).warning());
    }
    // A new leader that finds nothing to change has nothing new to tell.
    if !plan.nfd_problems.is_empty() && (record.settled.is_some() || !plan.changes.is_empty()) {
        events.publish(Event::on_node(node, NfdProblem::DROPPED, &plan.nfd_problems.join("; ")).warning());
    }
}
