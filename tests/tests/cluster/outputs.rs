//! Taints, annotations and extended resources.

use std::sync::atomic::{AtomicBool, Ordering};

use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::nodes::{NODES, RULES, rule};
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Cluster, NAMESPACE, in_parallel, until, until_equal};
use serde_json::{Value, json};

pub const STARTUP: &str = "nodevouch.io/unverified";
pub const WRITABLE_VALUES: [&str; 3] =
    ["writable.taints={example.com/*}", "writable.annotations={example.com/*}", "writable.resources={example.com/*}"];
pub const WRITABLE_FLAGS: [&str; 3] =
    ["--writable-taints=example.com/*", "--writable-annotations=example.com/*", "--writable-resources=example.com/*"];
const KEY: &str = "example.com/k";

/// Joins a node that has the startup taint. Gives its token.
pub fn new_node(cluster: &Cluster, name: &str) -> String {
    cluster.add_node(name, json!({"spec": {"taints": [{"key": STARTUP, "effect": "NoSchedule"}]}}));
    cluster.agent_token(name)
}

pub fn taints(cluster: &Cluster, name: &str) -> Vec<String> {
    let text = |taint: &Value, field| taint[field].as_str().unwrap_or_default().to_owned();
    let line = |taint| format!("{}={}:{}", text(taint, "key"), text(taint, "value"), text(taint, "effect"));
    cluster.node(name)["spec"]["taints"].as_array().into_iter().flatten().map(line).collect()
}

/// The taints, the annotation, the capacity and the allocatable amount. `-` stands for none.
pub fn outputs(cluster: &Cluster, name: &str) -> String {
    let node = cluster.node(name);
    let maps = [&node["metadata"]["annotations"], &node["status"]["capacity"], &node["status"]["allocatable"]];
    format!("[{}] {}", taints(cluster, name).join(" "), maps.map(|map| map[KEY].as_str().unwrap_or("-")).join(" "))
}

fn all_three(value: &str) -> Value {
    json!({
        "taints": [{"key": KEY, "value": value, "effect": "NoSchedule"}],
        "annotations": {KEY: value}, "extendedResources": {KEY: value}, "trustNodeClaims": true,
    })
}

fn confined() -> Cluster {
    let cluster = Cluster::start_for_policies();
    cluster.confine(&WRITABLE_VALUES);
    cluster
}

#[test]
fn they_are_previewed_written_repaired_explained_and_pruned() {
    const WRITTEN: &str = "[example.com/k=4:NoSchedule] 4 4 4";
    let cluster = confined();
    let mut controller = cluster.controller(&WRITABLE_FLAGS);
    cluster.join_verified(&controller, "a", json!({"hostname": "a", "facts": {"local.n": "4"}}));
    let spec = all_three("${fact:local.n}");
    let preview =
        cluster.plugin(&["rules", "preview", "-f", "-", "-o", "json"], &rule("r", spec.clone()).to_string()).ok();
    assert_eq!(preview.matches(KEY).count(), 3, "{preview}");
    assert_eq!(cluster.apply_rule("r", spec), "Accepted");
    until_equal(|| outputs(&cluster, "a"), WRITTEN);
    let explained = cluster.plugin(&["explain", "a"], "").ok();
    assert!(["taint", "annotation", "resource"].iter().all(|word| explained.contains(word)), "{explained}");

    for amount in [json!("0"), Value::Null] {
        let status = json!({"status": {"capacity": {KEY: amount}, "allocatable": {KEY: amount}}});
        cluster.kubelet("a").merge(&format!("{NODES}/a/status"), &status).ok();
        until_equal(|| outputs(&cluster, "a"), WRITTEN);
    }
    cluster.patch_node("a", json!({"spec": {"taints": null}, "metadata": {"annotations": {KEY: "other"}}}));
    until_equal(|| outputs(&cluster, "a"), WRITTEN);

    controller.process.stop(Signal::SIGTERM);
    cluster.prune(&[]).ok();
    assert_eq!(outputs(&cluster, "a"), "[] - - -");
}

#[test]
fn they_are_adopted_outlast_a_rename_and_go_with_their_rule_and_a_dry_run_writes_none() {
    let cluster = confined();
    cluster.add_node("a", json!({"metadata": {"annotations": {KEY: "theirs"}}}));
    let mut adopting = all_three("1");
    adopting["adopt"] = json!(true);
    cluster.admin.apply(&rule("old", adopting)).ok();
    let mut dry = cluster.controller(&[&WRITABLE_FLAGS[..], &["--dry-run"]].concat());
    dry.process.until_logged("taint example.com/k");
    dry.process.stop(Signal::SIGTERM);
    assert_eq!(outputs(&cluster, "a"), "[] theirs - -");

    let _controller = cluster.controller(&[&WRITABLE_FLAGS[..], &["--rule-removal-delay=10s"]].concat());
    until_equal(|| outputs(&cluster, "a"), "[example.com/k=1:NoSchedule] 1 1 1");
    let version = cluster.node("a")["metadata"]["resourceVersion"].clone();
    cluster.admin.delete(&format!("{RULES}/old")).ok();
    assert_eq!(cluster.apply_rule("new", all_three("1")), "Accepted");
    assert_eq!(cluster.node("a")["metadata"]["resourceVersion"], version);
    cluster.admin.delete(&format!("{RULES}/new")).ok();
    until_equal(|| outputs(&cluster, "a"), "[] - - -");
}

#[test]
fn a_busy_kubelet_gets_its_taint_in_the_write_that_lifts_the_startup_taint_and_no_other_taint_is_lost() {
    let cluster = confined();
    let controller = cluster.controller(&WRITABLE_FLAGS);
    cluster.apply_rule("r", json!({"taints": [{"key": KEY, "effect": "NoSchedule"}]}));
    let (token, path, is_done) = (new_node(&cluster, "a"), format!("{NODES}/a"), AtomicBool::new(false));
    let has = |node: &Value, key| node["spec"]["taints"].to_string().contains(key);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let kubelet = cluster.kubelet("a");
            for count in (0..20_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let node = kubelet.merge(&path, &json!({"metadata": {"annotations": {"n": count.to_string()}}})).ok();
                assert!(has(&node, STARTUP) || has(&node, KEY), "the node was open to every pod");
            }
        });
        scope.spawn(|| cluster.report(&controller, &token, json!({"hostname": "a"})).ok());
        for index in 0..20 {
            let taint = json!({"key": format!("other.io/{index}"), "effect": "NoSchedule"});
            let patch = json!([{"op": "add", "path": "/spec/taints/-", "value": taint}]).to_string();
            cluster.admin.send("PATCH", &path, "application/json-patch+json", patch).ok();
        }
        until("the startup taint is lifted", || !has(&cluster.node("a"), STARTUP));
        is_done.store(true, Ordering::Relaxed);
    });
    assert_eq!(taints(&cluster, "a").len(), 21);
}

#[test]
fn the_brake_holds_a_taint_that_evicts_but_not_on_a_new_node() {
    let cluster = confined();
    let controller = cluster.controller(&WRITABLE_FLAGS);
    in_parallel(30, |index| cluster.add_node(&format!("n{index}"), json!({})));
    cluster.apply_rule("evicts", json!({"taints": [{"key": KEY, "effect": "NoExecute"}]}));
    until_equal(|| controller.find_metric("rule_braked", &["evicts"]), Some(1.0));
    cluster.report(&controller, &new_node(&cluster, "new"), json!({"hostname": "new"})).ok();
    until_equal(|| taints(&cluster, "new"), ["example.com/k=:NoExecute"]);
    let tainted = (0..30).filter(|index| !taints(&cluster, &format!("n{index}")).is_empty()).count();
    assert!(tainted <= 10, "{tainted}");
}

#[test]
fn what_kubernetes_or_the_administrator_would_refuse_is_refused_and_one_bad_value_costs_only_itself() {
    let cluster = Cluster::start();
    cluster.apply_rbac(NAMESPACE, &WRITABLE_VALUES);
    let controller = cluster.controller(&WRITABLE_FLAGS);
    for spec in [json!({}), json!({"taints": [{"key": KEY, "effect": "Never"}]})] {
        let is_refused = cluster.admin.apply(&rule("bad", spec.clone())).status == 422;
        assert!(is_refused || cluster.apply_rule("bad", spec) == "InvalidRule");
    }
    for (spec, reason, words) in [
        (json!({"annotations": {"other.io/a": "x"}}), "NotWritable", ["other.io/a", "--writable-annotations"]),
        (json!({"extendedResources": {"other.io/a": "1"}}), "NotWritable", ["other.io/a", "--writable-resources"]),
        (json!({"extendedResources": {KEY: "many"}}), "InvalidRule", [KEY, "many"]),
        (json!({"extendedResources": {KEY: "1.5"}}), "InvalidRule", [KEY, "1.5"]),
    ] {
        assert_eq!(cluster.apply_rule("bad", spec), reason);
        let status = cluster.rule_status("bad").to_string();
        assert!(words.iter().all(|word| status.contains(word)), "{status}");
    }
    cluster.admin.delete(&format!("{RULES}/bad")).ok();

    assert_eq!(cluster.apply_rule("r", all_three("${fact:local.n}")), "Accepted");
    cluster.join_verified(&controller, "a", json!({"hostname": "a", "facts": {"local.n": "many"}}));
    cluster.until_event("a", "InvalidValue");
    assert_eq!(outputs(&cluster, "a"), "[example.com/k=many:NoSchedule] many - -");
    assert_eq!(cluster.label("a", VERIFIED), "true");
}

#[test]
fn a_resource_that_the_kubelet_manages_is_left_to_it() {
    let cluster = confined();
    let controller = cluster.controller(&[&WRITABLE_FLAGS[..], &["--rule-removal-delay=0s"]].concat());
    let as_kubelet = |name: &str, capacity: &str, allocatable: &str| {
        let status = json!({"status": {"capacity": {KEY: capacity}, "allocatable": {KEY: allocatable}}});
        cluster.kubelet(name).merge(&format!("{NODES}/{name}/status"), &status).ok();
    };
    for name in ["fewer", "unhealthy"] {
        cluster.join_verified(&controller, name, json!({}));
    }
    as_kubelet("unhealthy", "8", "7");
    assert_eq!(cluster.apply_rule("r", json!({"extendedResources": {KEY: "8"}, "adopt": true})), "Accepted");
    for _ in 0..3 {
        until_equal(|| outputs(&cluster, "fewer"), "[] - 8 8");
        cluster.flush("fewer");
        as_kubelet("fewer", "4", "4");
    }
    until("the rule says so", || {
        cluster.rule_status("r").to_string().contains("manages resource example.com/k on 2 nodes")
    });
    cluster.admin.delete(&format!("{RULES}/r")).ok();
    until("the key is no longer owned", || !cluster.admin.get(nodevouch_harness::nodes::OWNED_KEYS).text.contains(KEY));
    assert_eq!(["fewer", "unhealthy"].map(|name| outputs(&cluster, name)), ["[] - 4 4", "[] - 8 7"]);
}
