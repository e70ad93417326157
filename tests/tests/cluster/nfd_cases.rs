//! Small cases in which a rule, a config or a host is unusual, against what the real NFD gave.

use nodevouch_harness::nfd::{FEATURE_RULES, feature_rule, hosts};
use nodevouch_harness::nodes::{REPORTS, merge};
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Cluster, repository, until, until_equal};
use serde_json::{Value, json};

use crate::nfd_mode::{key, outputs, report_once, start};
use crate::outputs::new_node;

fn fixture() -> Value {
    serde_json::from_slice(&std::fs::read(repository("tests/fixtures/nfd/cases.json")).unwrap()).unwrap()
}

#[test]
fn each_case_gives_what_nfd_gave() {
    let (cluster, fixture) = (Cluster::start(), fixture());
    cluster.enable_nfd(&[]);
    for (name, case) in fixture["cases"].as_object().unwrap() {
        let mut host = fixture["host"].clone();
        merge(&mut host["files"], case.get("files").cloned().unwrap_or(json!({})));
        host["files"].as_object_mut().unwrap().retain(|_, text| !text.is_null());
        cluster.admin.delete(FEATURE_RULES).ok();
        cluster.admin.apply(&feature_rule(name, case["rules"].clone())).ok();
        let config = cluster.folder.write("nfd-worker.conf", case["config"].as_str().unwrap_or_default());
        let mut controller = start(&cluster, &[&format!("--nfd-config={config}"), "--rule-removal-delay=0s"]);
        report_once(&cluster, &controller, &new_node(&cluster, name), &cluster.write_host(name, &host));
        until_equal(|| (name, outputs(&cluster, name)["labels"].take()), (name, case["labels"].clone()));
        let has_serial = cluster.admin.get(&format!("{REPORTS}/{name}")).text.contains("stick01");
        assert_eq!(has_serial, name.starts_with("usb-serial"), "{name}");
        controller.process.stop(Signal::SIGTERM);
    }
}

#[test]
fn a_kernel_config_that_a_host_once_had_is_not_taken_for_empty() {
    let (cluster, fixture) = (Cluster::start(), fixture());
    cluster.enable_nfd(&[]);
    let controller = start(&cluster, &[]);
    let (token, root) = (cluster.join("a"), cluster.write_host("a", &fixture["host"]));
    report_once(&cluster, &controller, &token, &root);
    cluster.until_label("a", &key("kernel-config.NO_HZ_IDLE"), "true");
    std::fs::remove_dir_all(root.join("boot")).unwrap();
    cluster.folder.write("a/etc/os-release", "ID=next\n");
    report_once(&cluster, &controller, &token, &root);
    cluster.until_label("a", &key("system-os_release.ID"), "next");
    assert_eq!(cluster.label("a", &key("kernel-config.NO_HZ_IDLE")), "true");
}

#[test]
fn a_new_node_takes_three_writes_on_either_replica() {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    let rules = json!([{"name": "a", "labels": {"a": "1"}, "extendedResources": {"example.com/slots": "2"}}]);
    cluster.admin.apply(&feature_rule("slots", rules)).ok();
    let leader = start(&cluster, &[]);
    until("the rule is in force", || leader.find_metric("rule_accepted", &["slots"]).is_some());
    let (standby, root) = (start(&cluster, &[]), cluster.write_host("host", &hosts()["nvidia"]));
    until("the standby has read the rules", || standby.process.log().contains("has read the NodeFeatureRules"));
    for (name, replica) in [("a", &leader), ("b", &standby)] {
        let token = new_node(&cluster, name);
        cluster.until_label(name, nodevouch_api::labels::VERIFIED, "false");
        let writes = || ["nodereports", "nodes"].map(|resource| cluster.writes(resource));
        let before = writes();
        report_once(&cluster, replica, &token, &root);
        until_equal(|| outputs(&cluster, name)["resources"].take(), json!({"example.com/slots": "2"}));
        cluster.until_label(name, &key("a"), "1");
        assert_eq!(writes(), [before[0] + 1, before[1] + 2], "{name}");
    }

    // A report that is not marked as provisional is stored, however little it has.
    let agent = nodevouch_harness::Client::new(&leader.url(), &cluster.bundle(), None).with_token(&cluster.join("c"));
    let provisional = agent.with_header("nodevouch-provisional", "true").post("/v1/report", &json!({"looked": []}));
    assert_eq!(
        (&provisional.ok()["sendAgain"], cluster.admin.get(&format!("{REPORTS}/c")).status),
        (&json!(true), 404)
    );
    agent.post("/v1/report", &json!({"looked": []})).ok();
    cluster.admin.get(&format!("{REPORTS}/c")).ok();
}
