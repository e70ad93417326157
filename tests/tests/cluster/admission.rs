//! Admission that denies or undoes a part of what the controller writes.

use nodevouch_api::labels::{SCHEDULABLE, VERIFIED};
use nodevouch_harness::nodes::kubeadm_marks;
use nodevouch_harness::{Cluster, until, until_equal};
use serde_json::json;

use crate::outputs::{STARTUP, new_node, taints};

#[test]
fn a_denied_key_costs_that_key_alone_and_is_named() {
    let cluster = Cluster::start_for_policies();
    let allow = cluster.allow_only(
        "!('example.com/denied' in object.metadata.labels) && object.spec.?taints == oldObject.spec.?taints",
    );
    let controller = cluster.controller(&[]);
    cluster.apply_rule("two", json!({"labels": {"example.com/denied": "x", "example.com/allowed": "x"}}));
    let token = new_node(&cluster, "a");
    cluster.report(&controller, &token, json!({"hostname": "a"})).ok();
    cluster.until_label("a", VERIFIED, "true");
    cluster.patch_node("a", json!({"spec": {"unschedulable": true}}));
    cluster.until_label("a", SCHEDULABLE, "false");
    assert_eq!(["example.com/allowed", "example.com/denied"].map(|key| cluster.label("a", key)), ["x", "-"]);

    for key in ["example.com/denied", STARTUP] {
        let names_it = |text: &str| text.contains("ChangeDenied") && text.contains(key);
        until("an Event names the key", || cluster.events("a").iter().any(|event| names_it(event)));
        until("doctor names the key", || names_it(&cluster.findings()));
    }
    until("the rule's status names the key", || {
        let denied = &cluster.rule_status("two")["conditions"][3];
        denied["status"] == "True" && denied["message"].as_str().unwrap().contains("example.com/denied")
    });
    assert_eq!(controller.metric("nodes_denied", &[]), 1.0);

    allow();
    cluster.until_label("a", "example.com/denied", "x");
    until_equal(|| (taints(&cluster, "a").len(), controller.metric("nodes_denied", &[])), (0, 0.0));
}

#[test]
fn the_startup_taint_stays_while_a_rules_taint_is_denied() {
    let cluster = Cluster::start_for_policies();
    let allow = cluster.allow_only("!object.spec.?taints.orValue([]).exists(t, t.key == 'example.com/t')");
    let controller = cluster.controller(&["--writable-taints=example.com/*"]);
    cluster.apply_rule("t", json!({"taints": [{"key": "example.com/t", "effect": "NoSchedule"}]}));
    cluster.report(&controller, &new_node(&cluster, "a"), json!({"hostname": "a"})).ok();
    cluster.until_label("a", VERIFIED, "true");
    cluster.until_event("a", "ChangeDenied");
    cluster.flush("a");
    assert_eq!(taints(&cluster, "a"), [format!("{STARTUP}=:NoSchedule")]);
    allow();
    until_equal(|| taints(&cluster, "a"), ["example.com/t=:NoSchedule"]);
}

#[test]
fn a_change_that_a_webhook_undoes_is_reported_and_tried_again() {
    let cluster = Cluster::start_for_policies();
    let allow = cluster.undo_spec_changes();
    cluster.add_node("control", kubeadm_marks());
    cluster.add_node("worker", json!({}));
    let controller = cluster.controller(&["--mark-unschedulable"]);
    cluster.report(&controller, &new_node(&cluster, "a"), json!({"hostname": "a"})).ok();
    cluster.until_event("a", "ChangeUndone");
    cluster.until_event("control", "ChangeUndone");
    assert_eq!((cluster.label("a", VERIFIED), taints(&cluster, "a").len()), ("true".to_owned(), 1));
    allow();
    until_equal(|| taints(&cluster, "a").len(), 0);
    until_equal(|| cluster.node("control")["spec"]["unschedulable"].clone(), true);
}
