//! Accidents with what is stored.

use std::process::Command;

use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::nodes::{OWNED_KEYS, RULES};
use nodevouch_harness::process::{Signal, output};
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Cluster, until, until_equal};
use serde_json::json;

use crate::outputs::{new_node, taints};

#[test]
fn a_rule_that_is_deleted_right_after_it_was_set_to_orphan_leaves_its_labels() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&["--rule-removal-delay=0s"]);
    cluster.add_node("a", json!({}));
    cluster.apply_rule("leaves", json!({"labels": {"example.com/leaves": "x"}}));
    cluster.until_label("a", "example.com/leaves", "x");
    let (recorder, path) = (Recorder::start(&cluster), format!("{RULES}/leaves"));
    // The controller gets both changes at once.
    controller.process.signal(Signal::SIGSTOP);
    cluster.admin.merge(&path, &json!({"spec": {"deletionPolicy": "Orphan"}})).ok();
    cluster.admin.delete(&path).ok();
    controller.process.signal(Signal::SIGCONT);
    until("the key is given up", || !cluster.owned_keys().contains("example.com/leaves"));
    cluster.flush("a");
    assert_eq!(recorder.lines(), [""; 0]);
}

#[test]
fn the_controller_recovers_when_etcd_is_restored_from_a_snapshot() {
    let mut cluster = Cluster::start();
    let controller = cluster.controller(&["--rule-removal-delay=1s"]);
    cluster.join_verified(&controller, "a", json!({"hostname": "a"}));
    cluster.apply_rule("kept", json!({"labels": {"example.com/kept": "x"}}));
    let snapshot = cluster.folder.path("snapshot");
    cluster.with_etcd_stopped(|data| drop(output(Command::new("cp").arg("-a").arg(data).arg(&snapshot), "").ok()));
    cluster.apply_rule("lost", json!({"labels": {"example.com/lost": "x"}}));
    for count in 0..500 {
        cluster.patch_node("a", json!({"metadata": {"annotations": {"count": count.to_string()}}}));
    }
    cluster.flush("a");
    cluster.with_etcd_stopped(|data| {
        std::fs::remove_dir_all(data).unwrap();
        std::fs::rename(&snapshot, data).unwrap();
    });

    cluster.flush("a");
    assert_eq!(cluster.apply_rule("new", json!({"labels": {"example.com/new": "x"}})), "Accepted");
    cluster.until_label("a", "example.com/new", "x");
    cluster.join_verified(&controller, "b", json!({"hostname": "b"}));
    cluster.until_label("a", "example.com/lost", "-");
    assert_eq!([VERIFIED, "example.com/kept"].map(|key| cluster.label("a", key)), ["true", "x"]);
}

#[test]
fn broken_owned_keys_are_reported_and_the_repair_in_the_manual_works() {
    let cluster = Cluster::start();
    let mut controller = cluster.controller(&[]);
    cluster.add_node("old", json!({}));
    cluster.apply_rule("every", json!({"labels": {"example.com/every": "x"}}));
    cluster.until_label("old", "example.com/every", "x");
    let recorder = Recorder::start(&cluster);
    cluster.admin.merge(OWNED_KEYS, &json!({"data": {"keys.json": "{\"example.com/every\": "}})).ok();
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    until_equal(|| controller.find_metric("owned_keys_broken", &[]), Some(1.0));
    assert!(cluster.findings().contains("BrokenOwnedKeys"));
    cluster.report(&controller, &new_node(&cluster, "new"), json!({"hostname": "new"})).ok();
    cluster.until_label("new", VERIFIED, "true");
    assert_eq!(taints(&cluster, "new").len(), 1);

    cluster.admin.merge(&format!("{RULES}/every"), &json!({"spec": {"adopt": true}})).ok();
    cluster.admin.delete(OWNED_KEYS).ok();
    cluster.until_label("new", "example.com/every", "x");
    until_equal(|| (taints(&cluster, "new").len(), controller.metric("owned_keys_broken", &[])), (0, 0.0));
    assert!(!recorder.lines().iter().any(|line| line.starts_with("old ")));
}

#[test]
fn two_agents_that_disagree_are_reported() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let token = cluster.join("a");
    let _agents = ["one", "two"].map(|name| {
        cluster.start_agent(name, cluster.agent(&controller, &token).args(["--hostname", name, "--interval=1s"]))
    });
    cluster.until_event("a", "ReportFlapping");
    assert!(controller.metric("report_flaps_total", &[]) >= 1.0);
}
