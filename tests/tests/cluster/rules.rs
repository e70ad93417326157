use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::nodes::{OWNED_KEYS, RULES, kubeadm_marks, rule, with_labels};
use nodevouch_harness::process::Signal;
use nodevouch_harness::proxy::{Fault, Proxy};
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Cluster, NAMESPACE, repository, until, until_equal};
use serde_json::{Value, json};

const RULES_CRD: &str = "nodelabelrules.nodevouch.io";
const NO_DELAY: &[&str] = &["--rule-removal-delay=0s"];
const KEY: &str = "example.com/gpu";

fn gpu(more: Value) -> Value {
    let mut spec = json!({"match": [{"fact": "pci.0302_10de", "operator": "Exists"}], "labels": {KEY: "yes"}});
    nodevouch_harness::nodes::merge(&mut spec, more);
    spec
}

fn has_gpu() -> Value {
    json!({"facts": {"pci.0302_10de": "true"}})
}

fn counts(cluster: &Cluster, name: &str) -> [Option<u64>; 3] {
    let status = cluster.rule_status(name);
    ["matched", "notMatched", "unknown"].map(|count| status[count].as_u64())
}

#[test]
fn the_examples_are_accepted_and_label_the_right_nodes() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    cluster.run("kubectl", &["apply", "-f", repository("examples/rules").to_str().unwrap()], "").ok();
    cluster.add_node("cp", kubeadm_marks());
    cluster.report(&controller, &cluster.agent_token("cp"), has_gpu()).ok();
    cluster.add_node("unverified", json!({}));
    let facts = json!({"pci.0302_10de": "true", "kernel.version": "6.10.2-arch1", "kernel.major": "6", "kernel.minor": "10", "storage.nvme": "true"});
    cluster.join_verified(&controller, "w", json!({"facts": facts}));
    let all =
        "node-role.kubernetes.io/worker,node-role.kubernetes.io/gpu,example.com/kernel=6.10,example.com/fast-storage";
    until_equal(|| cluster.count(all), 1);
    assert_eq!(cluster.count("node-role.kubernetes.io/worker") + cluster.count("node-role.kubernetes.io/gpu"), 2);
    let table = || {
        cluster
            .run("kubectl", &["get", "nodelabelrules"], "")
            .ok()
            .lines()
            .map(|line| line.split_whitespace().take(5).collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    };
    until_equal(
        table,
        [
            "NAME ACCEPTED MATCHED NOT-MATCHED UNKNOWN",
            "fast-storage True 1 1 1",
            "gpu True 1 1 1",
            "kernel True 1 1 1",
            "worker True 1 2 0",
        ],
    );
}

#[test]
fn the_schema_refuses_what_it_can_and_the_status_explains_the_rest() {
    let cluster = Cluster::start();
    let _controller = cluster.controller(&[]);
    cluster.add_node("a", with_labels(json!({"example.com/theirs": "x"})));
    let term = |term: Value| gpu(json!({"match": [term]}));
    for spec in [
        json!({}),
        gpu(json!({"labels": {KEY: "not valid"}})),
        gpu(json!({"deletionPolicy": "Keep"})),
        gpu(json!({"mach": []})),
        term(json!({"fact": "a", "operator": "Equals", "values": ["x"]})),
        term(json!({"fact": "a", "label": "b", "operator": "Exists"})),
        term(json!({"fact": "a", "operator": "In"})),
        term(json!({"fact": "a", "operator": "Gt", "values": ["1", "2"]})),
        term(json!({"field": "role", "operator": "Exists"})),
    ] {
        assert!(cluster.admin.apply(&rule("bad", spec.clone())).status >= 400, "{spec}");
    }
    assert_eq!(cluster.apply_rule("good", json!({"labels": {"example.com/good": "a"}})), "Accepted");
    for (spec, reason) in [
        (term(json!({"fact": "a", "operator": "Matches", "values": ["("]})), "InvalidRule"),
        (term(json!({"label": "example.com/good", "operator": "Exists"})), "ReadsOwnedKey"),
        (gpu(json!({"labels": {"node-role.kubernetes.io/master": ""}})), "ReservedKey"),
        (gpu(json!({"labels": {"node-role.kubernetes.io/gpu": ""}})), "NeedsTrustNodeClaims"),
        (gpu(json!({"labels": {"example.com/theirs": ""}})), "NeedsAdopt"),
    ] {
        assert_eq!(cluster.apply_rule("bad", spec), reason);
    }
    cluster.apply_rule("later", json!({"labels": {"example.com/good": "b"}}));
    assert_eq!(
        cluster.rule_status("later")["conditions"][1]["message"],
        "example.com/good has the value of the rule good on 1 nodes"
    );
    cluster.flush("a");
    assert_eq!(["example.com/good", "example.com/theirs"].map(|key| cluster.label("a", key)), ["a", "x"]);
}

#[test]
fn unknown_keeps_a_label_and_absent_removes_it() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    cluster.add_node("no-report", with_labels(json!({KEY: "by-hand"})));
    let token = cluster.join_verified(&controller, "a", has_gpu());
    assert_eq!(cluster.apply_rule("gpu", gpu(json!({"adopt": true}))), "Accepted");
    cluster.until_label("a", KEY, "yes");
    let recorder = Recorder::start(&cluster);

    cluster.report(&controller, &token, json!({"hostname": "seen", "unknown": ["pci"]})).ok();
    cluster.until_label("a", crate::HOSTNAME, "seen");
    // Edited into an invalid rule, and one that no longer even names the key.
    let invalid = gpu(json!({"labels": {KEY: null, "example.com/typo": "${fact:a}-"}}));
    assert_eq!(cluster.apply_rule("gpu", invalid), "InvalidRule");
    assert_eq!(counts(&cluster, "gpu"), [0, 0, 2].map(Some));
    cluster.report(&controller, &token, json!({})).ok();
    cluster.until_label("a", crate::HOSTNAME, "-");
    assert!(recorder.lines().iter().all(|line| !line.contains(KEY)));

    cluster.apply_rule("gpu", gpu(json!({})));
    cluster.until_label("a", KEY, "-");
    assert_eq!((cluster.label("no-report", KEY), counts(&cluster, "gpu")), ("by-hand".to_owned(), [0, 1, 1].map(Some)));
}

#[test]
fn a_key_is_built_in_before_it_is_written_and_until_it_is_gone() {
    let cluster = Cluster::start();
    let proxy = Proxy::start(&cluster);
    let mut controller = cluster.start_controller(&proxy.url, NAMESPACE, NO_DELAY).ready();
    cluster.join_verified(&controller, "a", has_gpu());
    proxy.fail(|line| line.starts_with("POST /api/v1/namespaces/nodevouch/configmaps").then_some(Fault::Status(500)));
    cluster.admin.apply(&rule("gpu", gpu(json!({})))).ok();
    cluster.admin.apply(&rule("kept", json!({"labels": {"example.com/kept": ""}, "deletionPolicy": "Orphan"}))).ok();
    controller.process.until_logged("rule labels stay as they are");
    cluster.flush("a");
    assert_eq!(cluster.label("a", KEY), "-");
    proxy.heal();
    until_equal(|| cluster.count(&format!("{KEY},example.com/kept")), 1);

    let stored = cluster.owned_keys();
    cluster.admin.delete(OWNED_KEYS).ok();
    until_equal(|| cluster.owned_keys(), stored);

    // The rules go while no controller runs, and the next one cannot patch at first.
    controller.process.stop(Signal::SIGTERM);
    cluster.admin.delete(RULES).ok();
    proxy.fail(|line| line.starts_with("PATCH").then_some(Fault::Status(500)));
    cluster.restart(&mut controller);
    controller.process.until_logged("PatchFailed");
    assert!(cluster.owned_keys().contains(KEY) && !cluster.owned_keys().contains("kept"));
    proxy.heal();
    cluster.until_label("a", KEY, "-");
    until_equal(|| cluster.owned_keys(), "{}");
    cluster.patch_node("a", with_labels(json!({KEY: "by-hand"})));
    cluster.flush("a");
    assert_eq!([KEY, "example.com/kept"].map(|key| cluster.label("a", key)), ["by-hand", ""]);
}

#[test]
fn keys_whose_rules_went_with_the_crd_stay_until_a_rule_names_them_again() {
    let cluster = Cluster::start();
    let mut controller = cluster.controller(NO_DELAY);
    cluster.join_verified(&controller, "a", has_gpu());
    cluster.apply_rule("gpu", gpu(json!({})));
    cluster.until_label("a", KEY, "yes");
    let crd = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{RULES_CRD}");
    cluster.admin.delete(&crd).ok();
    until_equal(|| cluster.admin.get(&crd).status, 404);
    cluster.flush("a");
    cluster.apply_crds();
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    cluster.apply_rule("other", json!({"labels": {"example.com/other": ""}}));
    cluster.until_label("a", "example.com/other", "");
    assert_eq!(cluster.label("a", KEY), "yes");

    assert_eq!(cluster.apply_rule("gpu", gpu(json!({}))), "Accepted");
    cluster.admin.delete(&format!("{RULES}/gpu")).ok();
    cluster.until_label("a", KEY, "-");
}

#[test]
fn the_brake_holds_a_mass_removal_across_a_restart_until_it_is_released() {
    let cluster = Cluster::start();
    let mut controller = cluster.controller(NO_DELAY);
    (0..12).for_each(|n| drop(cluster.add_node(&format!("n{n}"), json!({}))));
    let when =
        |value| json!({"match": [{"field": "verified", "operator": "In", "values": [value]}], "labels": {KEY: "yes"}});
    let label_all = || {
        cluster.apply_rule("r", when("false"));
        until_equal(|| cluster.count(KEY), 12);
    };
    label_all();
    cluster.apply_rule("r", when("true"));
    cluster.until_event("r", "kubectl annotate nodelabelrule r");
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    // Our own prefixes are not held.
    cluster.flush("n0");
    until_equal(|| controller.find_metric("rule_braked", &["rule=\"r\""]), Some(1.0));
    assert_eq!(cluster.count(KEY), 12);

    let message = cluster.rule_status("r")["conditions"][2]["message"].take();
    let command: Vec<_> = message.as_str().unwrap().split_once("kubectl ").unwrap().1.split(' ').collect();
    cluster.run("kubectl", &command, "").ok();
    until_equal(|| cluster.count(KEY), 0);
    until("the release is used up", || cluster.admin.get(OWNED_KEYS).ok()["data"]["brakes.json"] == "{}");

    // The old annotation releases nothing more, and the deletion of the rule is never held.
    label_all();
    cluster.apply_rule("r", when("true"));
    assert_eq!(cluster.rule_status("r")["conditions"][2]["status"], "True");
    cluster.admin.delete(&format!("{RULES}/r")).ok();
    until_equal(|| cluster.count(KEY), 0);

    controller.process.stop(Signal::SIGTERM);
    let _controller = cluster.controller(&["--brake=false"]);
    label_all();
    cluster.apply_rule("r", when("true"));
    until_equal(|| (cluster.count(KEY), cluster.count(VERIFIED)), (0, 12));
}
