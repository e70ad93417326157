//! What each release stored must open, whole, in every later one. A release adds a file to `fixtures/released`, and
//! none is ever edited.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::labels::{MACHINE, REVOKED, SECURE_BOOT, VERIFIED};
use nodevouch_api::machine::MachineStatus;
use nodevouch_api::node_report::NodeReportSpec;
use nodevouch_api::owned_keys::StoredKeys;
use nodevouch_harness::certificates::Ca;
use nodevouch_harness::client::path_of;
use nodevouch_harness::nodes::{REPORTS, with_labels};
use nodevouch_harness::process::Signal;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, NAMESPACE, nfd, objects, repository, until, until_equal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::machines::{RACK, apply_rack_rule};
use crate::outputs::{WRITABLE_FLAGS, WRITABLE_VALUES, outputs};

const RULES_CRD: &str = "nodelabelrules.nodevouch.io";

fn uid(object: &Value) -> String {
    object["metadata"]["uid"].as_str().unwrap().to_owned()
}

fn crd_uid(cluster: &Cluster, name: &str) -> String {
    uid(&cluster.admin.get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")).ok())
}

/// The sample of a format, with a value for each of its placeholders.
fn sample(format: u32, fills: &[(&str, String)]) -> String {
    let text = std::fs::read_to_string(repository(&format!("tests/fixtures/released/stored-{format}.yaml"))).unwrap();
    fills.iter().fold(text, |text, (name, value)| text.replace(name, value))
}

#[test]
fn what_the_first_release_stored_is_read_and_none_of_it_is_rewritten() {
    let cluster = Cluster::start();
    let keys = ["example.com/held", "example.com/orphan", "example.com/deleted", "example.com/dormant"];
    let node = cluster.add_node("a", with_labels(keys.iter().map(|key| (*key, json!("x"))).collect()));
    let ca = Ca::default();
    let fills = [
        ("NODE_UID", uid(&node)),
        ("CRD_UID", crd_uid(&cluster, RULES_CRD)),
        ("CA_CERTIFICATE", BASE64_STANDARD.encode(ca.pem())),
        ("CA_KEY", BASE64_STANDARD.encode(ca.key_pem())),
    ];
    cluster.apply_yaml(&sample(1, &fills));
    let (report, writes) = (cluster.admin.get(&format!("{REPORTS}/a")).ok(), cluster.writes("secrets"));

    let controller = cluster.controller(&["--rule-removal-delay=2s"]);
    cluster.until_label("a", "example.com/kernel", "6.1.0-a");
    assert_eq!(
        [VERIFIED, crate::HOSTNAME, "example.com/kernel"].map(|key| cluster.label("a", key)),
        ["true", "A.example.com", "6.1.0-a"]
    );
    until_equal(|| controller.find_metric("rule_braked", &["held"]), Some(1.0));
    assert_eq!(keys.map(|key| cluster.label("a", key)), ["x"; 4]);

    let said = json!({"hostname": report["spec"]["hostname"], "facts": report["spec"]["facts"], "unknown": report["spec"]["unknown"]});
    cluster.report(&controller, &cluster.agent_token("a"), said).ok();
    assert_eq!(
        (cluster.admin.get(&format!("{REPORTS}/a")).ok(), cluster.bundle(), cluster.writes("secrets")),
        (report, ca.pem(), writes)
    );
    cluster.run("kubectl", &["annotate", "nodelabelrule", "held", "nodevouch.io/release-brake=1798000000"], "").ok();
    until_equal(|| keys.map(|key| cluster.label("a", key)), ["-", "x", "-", "x"]);
}

#[test]
fn format_2_is_read() {
    let cluster = Cluster::start();
    cluster.apply_rbac(NAMESPACE, &WRITABLE_VALUES);
    // Were these not owned, the rule would be refused with NeedsAdopt.
    let old = json!({
        "metadata": {"labels": {"example.com/waits": "x", "example.com/goes": "x"}, "annotations": {"example.com/k": "1"}},
        "spec": {"taints": [{"key": "example.com/k", "value": "1", "effect": "NoSchedule"}]},
        "status": {"capacity": {"example.com/k": "1"}, "allocatable": {"example.com/k": "1"}},
    });
    let node = cluster.add_node("a", old);
    cluster.apply_yaml(&sample(2, &[("NODE_UID", uid(&node)), ("CRD_UID", crd_uid(&cluster, RULES_CRD))]));

    let _controller = cluster.controller(&WRITABLE_FLAGS);
    until_equal(|| outputs(&cluster, "a"), "[example.com/k=4:NoSchedule] 4 4 4");
    cluster.until_label("a", "example.com/goes", "-");
    assert_eq!(cluster.label("a", "example.com/waits"), "x");
}

#[test]
fn format_3_is_read() {
    const HEARD: u32 = 1_798_000_060;
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    let keys = ["old.one", "old.two", "not-ours"].map(|name| format!("feature.node.kubernetes.io/{name}"));
    let node = cluster.add_node("a", with_labels(keys.iter().map(|key| (key, json!("x"))).collect()));
    let crd_start = format!("'{}'", &crd_uid(&cluster, nodevouch_api::nfd::RULES_CRD)[..8]);
    let heard = BASE64_STANDARD.encode([&Sha256::digest(uid(&node))[..6], &HEARD.to_be_bytes()].concat());
    cluster.apply_yaml(&sample(3, &[("NODE_UID", uid(&node)), ("CRD_UID_START", crd_start), ("LAST_HEARD", heard)]));
    let spec = |name: &str| cluster.admin.get(&format!("{REPORTS}/{name}")).json()["spec"].take();
    let secret = || cluster.admin.get(&format!("/api/v1/namespaces/{NAMESPACE}/secrets/nodevouch-attestation")).ok();
    let (mut report, first_secret) = (spec("a"), secret());

    let controller = cluster.controller(&[&nfd::WRITABLE[..], &["--nfd", "--rule-removal-delay=1s"]].concat());
    apply_rack_rule(&cluster);
    cluster.until_label("a", RACK, "007");
    cluster.until_label("a", &keys[0], "-");
    assert_eq!(keys.map(|key| cluster.label("a", &key)), ["-", "-", "x"]);
    assert_eq!([MACHINE, "example.com/from-file"].map(|key| cluster.label("a", key)), ["attested", "1"]);
    until_equal(|| controller.find_metric("last_report_timestamp_seconds", &["\"a\""]), Some(HEARD.into()));
    assert!(cluster.plugin(&["explain", "a"], "").stdout.contains("kernel.release went from 6.1.0-a to 6.1.0-b"));
    let revision = || spec("a")["nfdKeys"][0]["revision"].take();
    until("the keys are stored anew", || revision() != "0a1b2c3d");
    report["nfdKeys"] = json!([{"by": "@files", "revision": revision(), "labels": "example.com/from-file"}]);
    until_equal(|| spec("a"), report);

    let tpm = Tpm::start();
    let _agent = cluster.start_agent("b", cluster.agent(&controller, &cluster.join("b")).args(["--tpm", &tpm.socket]));
    until("a TPM is proven with the stored key", || spec("b")["endorsementKeys"].is_array());
    assert_eq!(secret(), first_secret);
}

/// What comes back from one of our types.
fn through<T: Serialize + DeserializeOwned>(value: &Value) -> Value {
    json!(serde_json::from_value::<T>(value.clone()).unwrap())
}

/// Fails if the cluster's CRD, or the type that the controller reads it into, drops a field.
fn assert_opens_whole(cluster: &Cluster, object: &Value) {
    let live = cluster.admin.get(&path_of(object)).ok();
    assert_eq!(live["spec"], object["spec"]);
    match object["kind"].as_str().unwrap() {
        "NodeReport" => assert_eq!(through::<NodeReportSpec>(&live["spec"]), object["spec"]),
        "NodeMachine" if object["status"].is_object() => {
            assert_eq!(through::<MachineStatus>(&live["status"]), object["status"]);
        }
        "ConfigMap" => {
            let mut written = BTreeMap::new();
            StoredKeys::parse(&serde_json::from_value(live["data"].clone()).unwrap()).unwrap().write(&mut written);
            let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
            for (entry, text) in object["data"].as_object().unwrap() {
                assert_eq!(parsed(&written[entry]), parsed(text.as_str().unwrap()));
            }
        }
        _ => {}
    }
}

#[test]
fn format_4_is_read() {
    const BOOTED: &str = "example.com/booted";
    const FROM_OBJECT: &str = "example.com/from-object";
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    let node = |name, labels| uid(&cluster.add_node(name, with_labels(labels)));
    let fills = [
        ("MEASURED_UID", node("measured", json!({}))),
        // Were this label not owned, the rule would be refused with NeedsAdopt.
        ("CONTESTED_UID", node("contested", json!({BOOTED: "true"}))),
        ("AGENTLESS_UID", node("agentless", json!({FROM_OBJECT: "x"}))),
        ("REVOKED_START", node("revoked", json!({}))[..8].to_owned()),
        ("RULES_UID", crd_uid(&cluster, RULES_CRD)),
        ("MACHINES_UID", crd_uid(&cluster, "nodemachines.nodevouch.io")),
    ];
    for object in &objects(&sample(4, &fills)) {
        cluster.admin.apply(object).ok();
        if object["status"].is_object() {
            cluster.admin.merge(&format!("{}/status", path_of(object)), &json!({"status": object["status"]})).ok();
        }
        assert_opens_whole(&cluster, object);
    }

    let flags = [&nfd::WRITABLE[..], &["--nfd", "--measured-boot", "--attestation-max-age=87600h"]].concat();
    let mut controller = cluster.controller(&flags);
    let labels = |node| [MACHINE, SECURE_BOOT, BOOTED].map(|key| cluster.label(node, key));
    until_equal(|| labels("measured"), ["attested", "true", "true"]);
    until_equal(|| labels("contested"), ["unproven", "-", "-"]);
    cluster.until_label("revoked", REVOKED, "true");
    cluster.until_label("agentless", VERIFIED, "false");
    let explained = |node| cluster.plugin(&["explain", node], "").stdout;
    until("explain shows the stored key", || explained("agentless").contains(FROM_OBJECT));
    assert!(explained("measured").contains("CN=Example signer"));
    assert!(explained("contested").contains("sha256:3333"));
    assert!(cluster.findings().contains("pci.0302_10de went from 8 to 7"));
    let listed = cluster.plugin(&["machines", "-o", "json"], "").ok();
    assert!(listed.contains("2026-12-20T00:00:00Z"), "{listed}");

    // No NodeFeature gives it now, and only the stored list shows that it is ours to remove.
    controller.process.stop(Signal::SIGTERM);
    let _controller = cluster.controller(&[&flags[..], &["--rule-removal-delay=1s"]].concat());
    cluster.until_label("agentless", FROM_OBJECT, "-");
}
