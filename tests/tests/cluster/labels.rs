use nodevouch::{kubelet_can_set, markers};
use nodevouch_api::labels::{CONTROL_PLANE, ENDPOINT, ETCD, NAME, SCHEDULABLE, VERIFIED};
use nodevouch_harness::nodes::{NODES, node, with_labels};
use nodevouch_harness::process::Signal;
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Cluster, until_equal};
use serde_json::json;

use crate::HOSTNAME;

#[test]
fn the_table_of_what_a_kubelet_can_set_is_the_api_servers() {
    let cluster = Cluster::start();
    let kubelet = cluster.kubelet("a");
    let managed = "kubernetes.io/hostname kubernetes.io/os kubernetes.io/arch beta.kubernetes.io/os \
                   beta.kubernetes.io/arch beta.kubernetes.io/instance-type topology.kubernetes.io/zone \
                   topology.kubernetes.io/region failure-domain.beta.kubernetes.io/zone \
                   failure-domain.beta.kubernetes.io/region";
    let managed = managed.split(' ');
    let others = [
        VERIFIED,
        NAME,
        CONTROL_PLANE,
        ETCD,
        SCHEDULABLE,
        HOSTNAME,
        "plain",
        "example.com/x",
        "k8s.io/x",
        "x.k8s.io/x",
        "kubernetes.io/x",
        "notkubernetes.io/x",
        "xnode.kubernetes.io/x",
        "feature.node.kubernetes.io/x",
        "x.kubelet.kubernetes.io/x",
        "topology.kubernetes.io/rack",
        "node.k8s.io/x",
        "node-restriction.kubernetes.io/x",
    ];
    let markers = markers().iter().filter(|marker| marker.source == nodevouch::Source::Label).map(|marker| marker.key);
    let keys: Vec<_> = markers.chain(managed).chain(others).collect();
    for key in &keys {
        let answer = kubelet.post(&format!("{NODES}?dryRun=All"), &node("a", with_labels(json!({*key: "x"}))));
        assert_eq!(answer.status, if kubelet_can_set(key) { 201 } else { 403 }, "{key} at registration");
    }
    cluster.join("a");
    for key in &keys {
        let answer = kubelet.merge(&format!("{NODES}/a"), &with_labels(json!({*key: "x"})));
        assert_eq!(answer.status, if kubelet_can_set(key) { 200 } else { 403 }, "{key} later");
    }
}

#[test]
fn a_kubelet_can_only_claim_and_what_it_plants_is_removed() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    let (kubelet, path) = (cluster.kubelet("a"), format!("{NODES}/a"));
    let taint = json!({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"});
    kubelet.post(NODES, &node("a", json!({"spec": {"taints": [taint]}}))).ok();
    cluster.until_label("a", CONTROL_PLANE, "claimed");
    assert_eq!(kubelet.merge(&path, &with_labels(json!({CONTROL_PLANE: "true"}))).status, 403);

    cluster.report(&controller, &cluster.agent_token("a"), json!({"hostname": "true-name"})).ok();
    cluster.until_label("a", HOSTNAME, "true-name");
    let planted = json!({"facts.nodevouch.io/gpu": "yes", HOSTNAME: "other", SCHEDULABLE: "true", ENDPOINT: null});
    let right = cluster.all_labels();
    kubelet.merge(&path, &json!({"metadata": {"managedFields": [{}], "labels": planted}})).ok();
    until_equal(|| cluster.all_labels(), right);
    cluster.until_event("a", "Verified");
    cluster.until_event("a", "LabelsRepaired");
    until_equal(|| controller.metric("repairs_total", &[]), 1.0);
}

#[test]
fn every_node_gets_its_labels_in_one_write_and_strangers_labels_are_left() {
    let cluster = Cluster::start();
    let long = ["a", "b"].map(|end| format!("{}.{end}", "n".repeat(63)));
    let strangers = json!({"example.com/team": "x", "x.nodevouch.io/y": "z", "nodevouch.io.example.com/y": ""});
    for name in ["cp", &long[0], &long[1]] {
        cluster.add_node(name, with_labels(strangers.clone()));
    }
    let (recorder, writes) = (Recorder::start(&cluster), cluster.writes("nodes"));
    let _controller = cluster.controller(&[]);
    until_equal(
        || {
            cluster.count(&format!(
                "{NAME},{VERIFIED}=false,{CONTROL_PLANE}=false,{ETCD}=false,{SCHEDULABLE}=true,{ENDPOINT}=true"
            ))
        },
        3,
    );
    assert_eq!((recorder.lines().len(), cluster.writes("nodes") - writes), (18, 3));
    assert_ne!(cluster.label(&long[0], NAME), cluster.label(&long[1], NAME));

    cluster.mark_control_plane("cp");
    cluster.until_label("cp", CONTROL_PLANE, "true");
    cluster.until_label("cp", SCHEDULABLE, "false");
}

#[test]
fn a_repeated_report_and_a_restart_write_nothing() {
    let cluster = Cluster::start();
    let mut controller = cluster.controller(&[]);
    let report = json!({"hostname": "A.example.com", "facts": {"kernel.version": "5.4.51-v8+", "cpu.count": "4"}});
    let token = cluster.join_verified(&controller, "a", report.clone());
    assert_eq!(cluster.label("a", "facts.nodevouch.io/kernel.version"), "5.4.51-v8");
    assert_eq!(cluster.apply_rule("r", json!({"labels": {"example.com/cpus": "${fact:cpu.count}"}})), "Accepted");
    cluster.until_label("a", "example.com/cpus", "4");
    cluster.flush("a");
    let writes = || ["nodes", "nodereports", "nodelabelrules", "secrets"].map(|resource| cluster.writes(resource));
    let stored = || cluster.admin.get("/api/v1/namespaces/nodevouch/configmaps").ok()["items"].clone();
    let (mut before, config_maps) = (writes(), stored());

    cluster.report(&controller, &token, report.clone()).ok();
    assert!(controller.process.stop(Signal::SIGTERM).success());
    cluster.restart(&mut controller);
    controller.until_ready();
    cluster.report(&controller, &token, report).ok();
    cluster.flush("a");
    before[0] += 2;
    until_equal(writes, before);
    assert_eq!(stored(), config_maps);
}

#[test]
fn a_deleted_node_is_never_made_again() {
    let cluster = Cluster::start();
    let proxy = nodevouch_harness::proxy::Proxy::start(&cluster);
    let controller = cluster.start_controller(&proxy.url, "nodevouch", &[]).ready();
    // The Node goes at the worst moment: while its patch is on the way.
    let admin = cluster.admin.clone();
    proxy.fail(move |line| {
        line.starts_with("PATCH /api/v1/nodes/a").then(|| admin.delete(&format!("{NODES}/a"))).and(None)
    });
    cluster.add_node("a", json!({}));
    until_equal(|| controller.metric("patches_total", &["conflict"]), 1.0);
    assert_eq!(cluster.admin.get(&format!("{NODES}/a")).status, 404);
}

#[test]
fn a_dry_run_logs_its_changes_and_makes_none() {
    let cluster = Cluster::start();
    let before = cluster.add_node("a", json!({}));
    cluster.admin.apply(&nodevouch_harness::nodes::rule("r", json!({"labels": {"example.com/x": "y"}}))).ok();
    let dry = cluster.controller(&["--dry-run", "--name-label=false", "--log-format=json"]);
    dry.process.until_logged("dry run: would patch example.com/x=y");
    assert!(dry.process.log().lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()));
    assert!(dry.process.log().contains(VERIFIED) && !dry.process.log().contains(NAME));
    assert_eq!((cluster.node("a"), cluster.rule_status("r")), (before, json!({"observedGeneration": -1})));
    // It holds no Lease against a real controller.
    let _real = cluster.controller(&[]);
    cluster.until_label("a", NAME, "a");
}
