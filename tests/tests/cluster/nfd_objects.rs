//! NodeFeatures, as vendors' programs write them.

use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::client::path_of;
use nodevouch_harness::nfd::{feature_object, feature_rule, hosts};
use nodevouch_harness::process::Signal;
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Cluster, until, until_equal};
use serde_json::{Value, json};

use crate::nfd_mode::{key, report_once, start};

const FAMILY: &str = "example.com/family";

fn card(family: &str) -> Value {
    let features = json!({"attributes": {"vendor.card": {"elements": {"memory": "80"}}}, "flags": {"vendor.has": {"elements": {"nvlink": {}}}}});
    json!({"labels": {FAMILY: family, "node-restriction.kubernetes.io/pci": "true"}, "features": features})
}

#[test]
fn an_object_labels_its_node_with_or_without_an_agent_and_the_plugin_and_prune_know_it() {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    ["vendor", "tenant"].into_iter().for_each(|namespace| cluster.add_namespace(namespace));
    let terms = json!([{"feature": "vendor.has", "matchExpressions": {"nvlink": {"op": "Exists"}}}]);
    let rules = json!([{"name": "a", "labels": {"memory": "@vendor.card.memory"}, "matchFeatures": terms}]);
    cluster.admin.apply(&feature_rule("cards", rules)).ok();
    let token = cluster.join("a");
    cluster.add_node("b", json!({}));
    let mut of_worker = feature_object("vendor", "a", json!({"labels": {"of-worker": "x"}}));
    of_worker["metadata"]["name"] = json!("a");
    let too_large = feature_object("default", "a", json!({"labels": {"large": "x".repeat(70_000)}}));
    let of_tenant = feature_object("tenant", "a", json!({"labels": {"of-tenant": "x"}}));
    let objects = ["a", "b"].map(|node| feature_object("vendor", node, card("hopper")));
    for object in objects.iter().chain([&of_worker, &too_large, &of_tenant]) {
        cluster.admin.apply(object).ok();
    }
    let mut comparing = start(&cluster, &["--nfd-compare"]);
    cluster.patch_node("b", json!({"metadata": {"labels": {key("memory"): "40"}}}));
    until("doctor compares", || {
        cluster.findings().contains("example.com/family is absent, and nodevouch would make it hopper")
    });
    comparing.process.stop(Signal::SIGTERM);

    let mut controller = start(&cluster, &["--nfd-feature-namespaces=vendor,default", "--rule-removal-delay=3s"]);
    for node in ["a", "b"] {
        cluster.until_label(node, FAMILY, "hopper");
        cluster.until_label(node, &key("memory"), "80");
        cluster.until_label(node, VERIFIED, "false");
    }
    let recorder = Recorder::start(&cluster);
    report_once(&cluster, &controller, &token, &cluster.write_host("a", &hosts()["small"]));
    cluster.until_label("a", &key("memory-swap"), "true");
    assert!(recorder.changes().iter().all(|change| change.from.is_none() || change.key == VERIFIED));
    for absent in [key("of-worker"), key("of-tenant"), "node-restriction.kubernetes.io/pci".to_owned()] {
        assert_eq!(cluster.label("a", &absent), "-");
    }
    until("doctor names it", || cluster.findings().contains("the NodeFeature default/features-for-a is refused"));
    let explained = cluster.plugin(&["explain", "b"], "").stdout;
    assert!(explained.contains("@objects \"vendor/features-for-*\""), "{explained}");
    let edited = feature_object("vendor", "b", card("blackwell")).to_string();
    let preview = cluster.plugin(&["rules", "preview", "-f", "-"], &edited).ok();
    assert!(preview.contains("blackwell") && preview.ends_with("0 added, 1 changed, 0 removed\n"), "{preview}");

    cluster.admin.delete(&path_of(&objects[0])).ok();
    cluster.until_label("a", FAMILY, "-");
    cluster.until_label("a", &key("memory"), "-");
    controller.process.stop(Signal::SIGTERM);
    cluster.prune(&[]).ok();
    assert_eq!([cluster.label("b", FAMILY), cluster.label("b", &key("memory"))], ["-", "-"]);
}

#[test]
fn the_policy_lets_a_pod_write_only_the_objects_of_its_own_node() {
    let cluster = Cluster::start_for_policies();
    cluster.enable_nfd(&["policy.bindNodeFeatures=true", "policy.nodeFeatureWriters={vendor/operator}"]);
    cluster.add_namespace("vendor");
    let grant = [
        "create",
        "clusterrolebinding",
        "vendor",
        "--clusterrole=cluster-admin",
        "--group=system:serviceaccounts:vendor",
    ];
    cluster.run("kubectl", &grant, "").ok();
    cluster.add_node("a", json!({}));
    let [pod, operator] = ["discovery", "operator"].map(|account| {
        cluster.add_account("vendor", account);
        let token = cluster.token("vendor", account, &[]);
        let audience = nodevouch_harness::nodes::claims(&token)["aud"][0].take();
        let token = cluster.pod_token(&cluster.admin, "a", ("vendor", account), audience.as_str().unwrap());
        nodevouch_harness::Client::new(&cluster.url, &cluster.ca.pem(), None).with_token(&token)
    });
    let [own, other] = ["a", "b"].map(|node| feature_object("vendor", node, card("hopper")));
    until("the policy is in force", || pod.apply(&other).text.contains("only the NodeFeatures of the Node"));
    until_equal(|| pod.apply(&own).status / 100, 2);
    operator.apply(&other).ok();
    let relabel = |node| json!({"metadata": {"labels": {nodevouch_api::nfd::NODE_LABEL: node}}});
    let refused = [
        pod.merge(&path_of(&own), &relabel("b")),
        pod.merge(&path_of(&other), &relabel("a")),
        pod.delete(&path_of(&other)),
        pod.with_token(&cluster.token("vendor", "discovery", &[])).delete(&path_of(&other)),
    ];
    assert_eq!(refused.map(|answer| answer.status), [403; 4]);
    pod.delete(&path_of(&own)).ok();
    cluster.admin.delete(&path_of(&other)).ok();
}
