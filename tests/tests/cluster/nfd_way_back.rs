//! The move from NFD and the way back, by the manual's steps.

use nodevouch_harness::nfd::hosts;
use nodevouch_harness::process::Signal;
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Cluster, repository, until};
use serde_json::{Value, json};

use crate::nfd_mode::{key, report_once, start};

const LISTED: &str = "nfd.node.kubernetes.io/feature-labels";

/// As NFD's master does: it sets what its worker has found, and removes all else that its annotation lists.
fn run_master(cluster: &Cluster, node: &str, found: &Value) {
    let listed = cluster.node(node)["metadata"]["annotations"][LISTED].take();
    let old = listed.as_str().into_iter().flat_map(|list| list.split(','));
    let removed = old.map(|name| (if name.contains('/') { name.to_owned() } else { key(name) }, Value::Null));
    let found = found.as_object().unwrap();
    let labels: Value = removed.chain(found.clone()).collect();
    let names: Vec<_> = found.keys().map(|name| name.replace(&key(""), "")).collect();
    let annotation = (!names.is_empty()).then(|| names.join(","));
    cluster.patch_node(node, json!({"metadata": {"labels": labels, "annotations": {LISTED: annotation}}}));
}

#[test]
fn no_label_leaves_on_the_way_there_or_back_though_nfds_master_starts_before_its_workers() {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    cluster.apply_nfd_rules();
    let (host, token) = (&hosts()["nvidia"], cluster.join("a"));
    run_master(&cluster, "a", &host["expect"]["labels"]);
    let recorder = Recorder::start(&cluster);
    let mut controller = start(&cluster, &["--nfd-compare"]);
    report_once(&cluster, &controller, &token, &cluster.write_host("a", host));
    if cfg!(target_arch = "x86_64") {
        until("doctor tells the labels that are newer", || cluster.findings().contains("newer than your NFD"));
        assert!(!cluster.findings().contains("X86_64_V1 is absent"));
    }
    controller.process.stop(Signal::SIGTERM);
    controller = start(&cluster, &[]);
    until("nodevouch has taken over", || cluster.label("a", &key("kernel-version.major")) != "-");

    let manual = std::fs::read_to_string(repository("docs/nfd.md")).unwrap();
    let way_back = manual.split("### The way back").nth(1).unwrap();
    let command = way_back.lines().find_map(|line| line.trim().strip_prefix("kubectl ")).unwrap();
    until("doctor gives the same command", || cluster.findings().contains(command));
    cluster.run("kubectl", &command.split(' ').collect::<Vec<_>>(), "").ok();
    assert!(!cluster.findings().contains("NfdAnnotationsLeft"));
    run_master(&cluster, "a", &json!({}));
    run_master(&cluster, "a", &host["expect"]["labels"]);
    controller.process.stop(Signal::SIGTERM);
    controller = start(&cluster, &["--nfd-compare"]);
    cluster.flush("a");
    controller.process.stop(Signal::SIGTERM);
    cluster.prune(&[]).ok();
    let lost =
        recorder.changes().into_iter().filter(|change| change.from.is_some() && !change.key.contains("nodevouch"));
    assert_eq!(lost.map(|change| change.key).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn doctor_names_the_rules_in_openshifts_earlier_group() {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    let crd = std::fs::read_to_string(repository("deploy/chart/files/nodefeaturerule.yaml")).unwrap();
    cluster.apply_yaml(&crd.replace("nfd.k8s-sigs.io", "nfd.openshift.io"));
    let mut rule = nodevouch_harness::nfd::feature_rule("old", json!([]));
    rule["apiVersion"] = json!("nfd.openshift.io/v1alpha1");
    until("the rule is stored", || cluster.admin.apply(&rule).status < 300);
    let _controller = start(&cluster, &["--nfd-compare"]);
    until("doctor names it", || cluster.findings().contains("objects old of nfd.openshift.io/v1alpha1"));
}
