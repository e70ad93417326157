//! Every owner's keys get the same protection. The engine's tests have the tables of cases; these show the wiring.

use nodevouch_api::labels::MACHINE;
use nodevouch_harness::nfd::{FEATURE_RULES, WRITABLE, feature_rule};
use nodevouch_harness::nodes::RULES;
use nodevouch_harness::process::Signal;
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Cluster, Controller, until, until_equal};
use serde_json::{Value, json};

use crate::machines::{RACK, apply_rack_rule, until_crd_is_noted};
use crate::outputs::{new_node, taints};

const KEY: &str = "example.com/k";

fn start(cluster: &Cluster, flags: &[&str]) -> Controller {
    cluster.controller(&[&["--nfd"], flags].concat())
}

fn with_file(lines: &str) -> Value {
    json!({"looked": [], "nfd": {"local.label": {"attributes": lines}}})
}

#[test]
fn a_template_that_is_too_deep_or_too_slow_stops_nothing_and_explain_names_each_keys_winner() {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    let mut controller = start(&cluster, &[&WRITABLE[..], &["--rule-removal-delay=0s"]].concat());
    for name in ["a", "b", "c"] {
        cluster.join_verified(&controller, name, with_file(&format!("{KEY}=file\nown={name}")));
    }
    let on_files = json!([{"feature": "local.label", "matchName": {"op": "Exists"}}]);
    let template = |text: &str| json!([{"name": "t", "labelsTemplate": text, "matchFeatures": on_files}]);
    let deep = format!("a={{{{ {}1{} }}}}", "(".repeat(10_000), ")".repeat(10_000));
    let slow = r#"{{ range 9999 }}{{ $_ := regexFindAll "a*b|a" (repeat 60000 "a") -1 }}{{ end }}"#;
    cluster.admin.apply(&feature_rule("deep", template(&deep))).ok();
    cluster.admin.apply(&feature_rule("slow", template(slow))).ok();
    cluster.admin.apply(&feature_rule("sound", json!([{"name": "s", "labels": {KEY: "nfd"}}]))).ok();
    until_equal(|| cluster.count(&format!("{KEY}=nfd")), 3);
    until("doctor names both", || {
        ["NfdRuleRefused", "NfdRuleFails"].iter().all(|code| cluster.findings().contains(code))
    });

    assert_eq!(cluster.apply_rule("own", json!({"labels": {KEY: "own"}})), "Accepted");
    cluster.until_label("a", KEY, "own");
    let explained = cluster.plugin(&["explain", "a"], "").ok();
    let lines = [
        "example.com/k=own, from own",
        r#"nodefeaturerule/sound "s" loses, with "nfd""#,
        r#"@files loses, with "file""#,
    ];
    assert!(explained.contains(&lines.join("\n      ")) && !explained.contains("k=nfd"), "{explained}");

    let recorder = Recorder::start(&cluster);
    cluster.admin.delete(&format!("{RULES}/own")).ok();
    cluster.until_label("a", KEY, "nfd");
    until_equal(|| cluster.owned_keys(), "{}");
    assert!(recorder.changes().iter().all(|change| change.to.is_some()), "{:?}", recorder.lines());
    assert!(controller.process.status().is_none() && !controller.process.log().contains("no longer the leader"));
}

#[test]
fn a_slip_in_the_config_is_braked_and_keys_that_are_no_longer_writable_are_still_pruned() {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    let mut controller = start(&cluster, &WRITABLE);
    let note = "feature.node.kubernetes.io/note";
    cluster.admin.apply(&feature_rule("r", json!([{"name": "a", "annotations": {note: "x"}}]))).ok();
    assert_eq!(cluster.apply_rule("own", json!({"extendedResources": {KEY: "1"}})), "Accepted");
    for name in ["a", "b"] {
        cluster.join_verified(&controller, name, with_file(&format!("{KEY}=file")));
    }
    let outputs = || {
        let node = cluster.node("a");
        [&node["metadata"]["annotations"][note], &node["status"]["capacity"][KEY]].map(Value::is_string)
    };
    until_equal(|| (cluster.count(KEY), outputs()), (2, [true; 2]));

    controller.process.stop(Signal::SIGTERM);
    for rule in [format!("{RULES}/own"), format!("{FEATURE_RULES}/r")] {
        cluster.admin.delete(&rule).ok();
    }
    let config = format!("--nfd-config={}", cluster.folder.write("slip.conf", "core: {labelWhiteList: typo}"));
    let mut controller = start(&cluster, &[&config, "--brake-nodes=1", "--rule-removal-delay=0s"]);
    until("doctor gives the command", || cluster.findings().contains("kubectl annotate"));
    assert!(cluster.plugin(&["explain", "a"], "").ok().contains("because the brake of @config is engaged"));
    assert_eq!(cluster.count(KEY), 2);
    let findings = cluster.findings();
    let command =
        findings.split("kubectl ").find(|rest| rest.starts_with("annotate")).unwrap().split('"').next().unwrap();
    cluster.run("kubectl", &command.split(' ').collect::<Vec<_>>(), "").ok();
    until_equal(|| cluster.count(KEY), 0);

    controller.process.stop(Signal::SIGTERM);
    assert_eq!(outputs(), [true; 2]);
    cluster.prune(&[]).ok();
    assert_eq!(outputs(), [false; 2]);
}

#[test]
fn an_inventory_that_comes_back_empty_with_its_crd_changes_nothing_until_its_first_new_entry() {
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodemachines.nodevouch.io";
    let cluster = Cluster::start();
    let mut controller = cluster.controller(&["--rule-removal-delay=1s"]);
    apply_rack_rule(&cluster);
    cluster.apply_machine("listed", json!({"attributes": {"rack": "r1"}}));
    cluster.apply_machine("revoked", json!({"revoked": true}));
    for name in ["listed", "revoked"] {
        cluster.report(&controller, &new_node(&cluster, name), json!({})).ok();
    }
    let state =
        || (cluster.label("listed", RACK), cluster.label("revoked", MACHINE), taints(&cluster, "revoked").len());
    let before = ("r1".to_owned(), "unproven".to_owned(), 1);
    until_equal(state, before.clone());
    until_crd_is_noted(&cluster);

    controller.process.stop(Signal::SIGTERM);
    cluster.admin.delete(crd).ok();
    until_equal(|| cluster.admin.get(crd).status, 404);
    cluster.apply_crds();
    cluster.restart(&mut controller);
    until("doctor says so, or a label has gone", || cluster.findings().contains("InventoryLost") || state() != before);
    assert_eq!(state(), before);

    cluster.apply_machine("revoked", json!({"revoked": true}));
    until_equal(state, ("-".to_owned(), "unproven".to_owned(), 1));
    until("doctor is content", || !cluster.findings().contains("InventoryLost"));
}
