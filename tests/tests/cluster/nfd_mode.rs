//! NFD mode, with real agents on made-up hosts.

use std::collections::BTreeMap;
use std::path::Path;

use nodevouch_api::labels::is_built_in;
use nodevouch_harness::nfd::{FEATURE_RULES, FILES, WRITABLE, feature_rule, hosts};
use nodevouch_harness::nodes::{REPORTS, labels_of, with_labels};
use nodevouch_harness::process::{Signal, output};
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Cluster, Controller, until, until_equal};
use serde_json::{Value, json};

use crate::outputs::{new_node, taints};

pub fn key(name: &str) -> String {
    format!("feature.node.kubernetes.io/{name}")
}

pub fn start(cluster: &Cluster, flags: &[&str]) -> Controller {
    cluster.controller(&[&WRITABLE[..], &["--nfd"], flags].concat())
}

pub fn report_once(cluster: &Cluster, controller: &Controller, token: &str, root: &Path) {
    output(cluster.agent_on_host(controller, token, root).arg("--once"), "").ok();
}

/// In the form of a host's `expect`.
pub fn outputs(cluster: &Cluster, name: &str) -> Value {
    let of_this_machine = ["/cpu-cpuid.", "/cpu-model.", "/kernel-version.", "/my-avx-feature", "vendor.io/dynamic"];
    let counts = |key: &String| {
        key.contains('/')
            && !key.starts_with("kubernetes.io/")
            && !is_built_in(key)
            && !of_this_machine.iter().any(|part| key.contains(part))
    };
    let node = cluster.node(name);
    let only = |map: &Value| -> Value {
        map.as_object().into_iter().flatten().filter(|(key, _)| counts(key)).map(|(k, v)| (k, v.clone())).collect()
    };
    json!({
        "labels": only(&node["metadata"]["labels"]),
        "annotations": only(&node["metadata"]["annotations"]),
        "taints": taints(cluster, name).into_iter().map(|taint| (taint, "")).collect::<BTreeMap<_, _>>(),
        "resources": only(&node["status"]["allocatable"]),
    })
}

fn on_cards(vendor: &str) -> Value {
    json!([{"feature": "pci.device", "matchExpressions": {"vendor": {"op": "In", "value": [vendor]}}}])
}

#[test]
fn four_hosts_get_exactly_what_nfd_gave_them_and_keep_it_through_failures_with_no_write() {
    let cluster = Cluster::start();
    let taint_flag = "--writable-taints=feature.node.kubernetes.io/*";
    cluster.enable_nfd(&["writable.taints={feature.node.kubernetes.io/*}"]);
    cluster.apply_nfd_rules();
    let mut controller = start(&cluster, &[taint_flag, "--rule-removal-delay=0s"]);
    let mut agents = Vec::new();
    for (name, host) in hosts() {
        let (root, token) = (cluster.write_host(&name, &host), new_node(&cluster, &name));
        report_once(&cluster, &controller, &token, &root);
        until_equal(|| outputs(&cluster, &name), host["expect"].clone());
        assert!(labels_of(&cluster.node(&name)).contains_key(&key("cpu-model.vendor_id")));
        agents.push((name, token, root));
    }
    cluster.until_event("nvidia", "node-role.kubernetes.io/master from @files is left out");
    let explained = cluster.plugin(&["explain", "intel"], "").ok();
    assert!(
        explained.contains("gpu.intel.com/device.count=2") && explained.contains("nodefeaturerule/"),
        "{explained}"
    );
    assert!(!cluster.findings().contains("NfdDiffers"), "{}", cluster.findings());

    let writes = || ["nodes", "nodereports", "configmaps"].map(|resource| cluster.writes(resource));
    let (recorder, before) = (Recorder::start(&cluster), writes());
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    controller.until_ready();
    for (name, token, root) in &agents {
        report_once(&cluster, &controller, token, root);
        for folder in ["sys", "proc", "boot", "lib", FILES] {
            let _ = std::fs::remove_dir_all(root.join(folder));
            cluster.folder.write(&format!("{name}/{folder}"), "");
        }
        std::fs::write(root.join("etc/os-release"), "").unwrap();
        report_once(&cluster, &controller, token, root);
    }
    cluster.flush("nvidia");
    assert_eq!((recorder.lines(), writes()), (Vec::new(), [before[0] + 2, before[1], before[2]]));

    // Without the right to list the rules, a new leader keeps what they gave.
    cluster.apply_file("deploy/manifests/rbac.yaml");
    until_equal(|| cluster.as_controller().get(FEATURE_RULES).status, 403);
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    until("readiness names the cause", || {
        controller.admin.get("/readyz").text.contains("nodefeaturerules: MissingPermission")
    });
    assert_eq!(recorder.lines(), [""; 0]);

    controller.process.stop(Signal::SIGTERM);
    cluster.enable_nfd(&[]);
    cluster.admin.delete(FEATURE_RULES).ok();
    cluster.restart(&mut controller);
    cluster.until_label("intel", "gpu.intel.com/device-id.0380-56c0.count", "-");
    until_equal(|| outputs(&cluster, "intel")["resources"].clone(), json!({}));
    assert_eq!(cluster.label("intel", &key("memory-numa")), "true");

    controller.process.stop(Signal::SIGTERM);
    cluster.prune(&[]).ok();
    assert_eq!(outputs(&cluster, "nvidia")["labels"], json!({}));
}

#[test]
fn a_file_gives_labels_on_its_own_node_and_no_key_that_is_protected_or_a_rules() {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    let controller = start(&cluster, &[]);
    cluster.add_node("other", with_labels(json!({"example.com/team": "set-by-hand"})));
    let never = json!([{"field": "name", "operator": "In", "values": ["nobody"]}]);
    assert_eq!(cluster.apply_rule("owner", json!({"match": never, "labels": {"example.com/owned": "x"}})), "Accepted");
    let reader = json!([{"label": "example.com/team", "operator": "In", "values": ["a"]}]);
    assert_eq!(cluster.apply_rule("reader", json!({"match": reader, "labels": {"example.com/read": "x"}})), "Accepted");
    let forbidden = [
        "example.com/owned=x",
        "node-restriction.kubernetes.io/pci=true",
        "example.k8s.io/x=true",
        "node-role.kubernetes.io/control-plane=true",
        "topology.kubernetes.io/zone=z",
        "type=virtual-kubelet",
        "nodevouch.io/endpoint=no",
        "example.com/value=@system.name.nodename",
    ];
    let root = cluster.write_host("a", &hosts()["small"]);
    let write = |text: &str| cluster.folder.write(&format!("a/{FILES}/vendor"), text);
    write(&format!("example.com/team=a\nexample.com/next=a\n{}\n", forbidden.join("\n")));
    let (recorder, token) = (Recorder::start(&cluster), new_node(&cluster, "a"));
    let _agent = cluster.start_agent("a", cluster.agent_on_host(&controller, &token, &root).arg("--interval=1s"));
    cluster.until_label("a", "example.com/read", "x");
    assert_eq!(cluster.apply_rule("next", json!({"match": never, "labels": {"example.com/next": "x"}})), "Accepted");
    cluster.until_label("a", "example.com/next", "-");

    write(&(0..600).map(|index| format!("example.com/n{index}\n")).collect::<String>());
    cluster.until_label("a", "example.com/team", "-");
    until("the limit is reached", || cluster.plugin(&["explain", "a"], "").stdout.contains("one Node may have 512"));
    assert!(labels_of(&cluster.node("a")).len() < 512 + 20);
    assert_eq!(cluster.label("a", &key("memory-swap")), "true");
    assert_eq!(cluster.label("other", "example.com/team"), "set-by-hand");
    for (key, value) in forbidden.iter().filter_map(|line| line.split_once('=')) {
        assert!(!recorder.lines().contains(&format!("a {key} -->{value}")), "{key}");
    }
    assert_eq!(cluster.label("a", "nodevouch.io/endpoint"), "true");
}

#[test]
fn a_rule_is_previewed_refused_by_name_braked_and_renamed_with_no_gap() {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    let controller = start(&cluster, &["--brake-nodes=1", "--rule-removal-delay=20s"]);
    let root = cluster.write_host("host", &hosts()["nvidia"]);
    let rules = |vendor: &str| {
        json!([
            {"name": "clock", "labelsTemplate": "example.com/at={{ now }}"},
            {"name": "tainted", "taints": [{"key": "example.com/t", "effect": "NoSchedule"}]},
            {"name": "cards", "labelsTemplate": "example.com/n{{ len .pci.device }}=x", "matchFeatures": on_cards(vendor)},
        ])
    };
    let mut first = feature_rule("first", rules("10de"));
    let preview = cluster.plugin(&["rules", "preview", "-f", "-"], &first.to_string());
    assert!(preview.answer().0 == 1 && preview.stdout.contains("now"), "{}", preview.stdout);
    assert!(preview.stderr.trim_end().ends_with("refused, as shown above: nodefeaturerule/first"), "{preview:?}");
    cluster.admin.apply(&first).ok();
    cluster.until_event("first", "Unsupported: its rule \"clock\" is refused");
    cluster.until_event("first", "OutputDropped: taint example.com/t:NoSchedule");
    for name in ["a", "b", "c"] {
        report_once(&cluster, &controller, &new_node(&cluster, name), &root);
    }
    let counted = || labels_of(&cluster.node("a")).into_keys().find(|key| key.starts_with("example.com/n"));
    until("the template has given its label", || counted().is_some());
    let counted = counted().unwrap();
    until_equal(|| cluster.count(&counted), 3);
    assert_eq!(controller.metric("rule_accepted", &["nodefeaturerule/first"]), 0.0);
    assert!(cluster.findings().contains("NfdRuleRefused"));

    // A refused template holds all of its object's keys, so it goes.
    let recorder = Recorder::start(&cluster);
    first["spec"]["rules"] = json!([rules("10de")[2]]);
    cluster.admin.apply(&first).ok();
    until_equal(|| controller.find_metric("rule_accepted", &["nodefeaturerule/first"]), Some(1.0));
    cluster.admin.delete(&format!("{FEATURE_RULES}/first")).ok();
    until_equal(|| controller.find_metric("rule_accepted", &["nodefeaturerule/first"]), None);
    cluster.flush("a");
    cluster.admin.apply(&feature_rule("second", json!([rules("10de")[2]]))).ok();
    let owners = || {
        cluster
            .admin
            .items(REPORTS)
            .iter()
            .filter(|report| report["spec"]["nfdKeys"].to_string().contains("second"))
            .count()
    };
    until_equal(owners, 3);

    let typo = feature_rule("second", json!([rules("10df")[2]]));
    let preview = cluster.plugin(&["rules", "preview", "-f", "-"], &typo.to_string());
    assert!(preview.stdout.ends_with("3 removed\n") && preview.stderr.contains("MassRemoval"), "{}", preview.stdout);
    cluster.admin.apply(&typo).ok();
    cluster.until_event("second", "MassRemoval");
    assert_eq!(controller.metric("rule_braked", &["nodefeaturerule/second"]), 1.0);
    assert_eq!(recorder.lines(), [""; 0]);
    let findings = cluster.findings();
    let command = findings.split("kubectl annotate ").nth(1).unwrap().split('"').next().unwrap();
    cluster.run("kubectl", &[&["annotate"], &command.split(' ').collect::<Vec<_>>()[..]].concat(), "").ok();
    until_equal(|| cluster.count(&counted), 0);
}

#[test]
fn the_move_from_nfd_lists_each_difference_and_changes_no_label() {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    cluster.apply_nfd_rules();
    let config = cluster.folder.write("nfd-worker.conf", "core:\n  sleepInterval: 9s\n  labelWhiteList: '^[^c]'\n");
    let config = format!("--nfd-config={config}");
    let mut controller = start(&cluster, &["--nfd-compare", &config]);
    assert!(controller.process.log().contains("core.sleepInterval is ignored"));
    let (host, token) = (&hosts()["small"], cluster.join("small"));
    let mut labels = host["expect"]["labels"].clone();
    labels[key("memory-swap")] = json!("stale");
    labels["vendor.io/third-party"] = json!("x");
    let listed = json!({"nfd.node.kubernetes.io/feature-labels": "memory-swap,vendor.io/third-party"});
    cluster.patch_node("small", json!({"metadata": {"labels": labels, "annotations": listed}}));
    report_once(&cluster, &controller, &token, &cluster.write_host("small", host));
    report_once(&cluster, &controller, &cluster.join("without-nfd"), &cluster.write_host("without-nfd", host));
    cluster.flush("small");
    let findings = cluster.findings();
    let all: Vec<Value> = serde_json::from_str(&findings).unwrap();
    let is_about_it = |finding: &&Value| finding["code"] == "NfdDiffers" && finding["nodes"] != json!(["small"]);
    let [unlabelled] = all.iter().filter(is_about_it).collect::<Vec<_>>()[..] else { panic!("{findings}") };
    assert_eq!((&unlabelled["nodes"], &unlabelled["severity"]), (&json!(["without-nfd"]), &json!("note")));
    for expected in [
        "memory-swap is stale, and nodevouch would make it true",
        "resource vendor.io/static is absent",
        "NFD has set vendor.io/third-party, and nodevouch would not",
        "cpu-hardware_multithreading, and nodevouch would not",
    ] {
        assert!(findings.contains(expected), "{expected} in {findings}");
    }
    assert!(
        !findings.contains("usb-ef")
            && cluster.admin.get(&format!("{REPORTS}/small")).ok()["spec"]["nfdKeys"].is_null()
    );

    let recorder = Recorder::start(&cluster);
    controller.process.stop(Signal::SIGTERM);
    let _controller = start(&cluster, &[&config]);
    cluster.until_label("small", &key("memory-swap"), "true");
    cluster.until_label("without-nfd", &key("memory-swap"), "true");
    let changed: Vec<_> =
        recorder.changes().into_iter().filter(|change| change.from.is_some()).map(|change| change.key).collect();
    assert_eq!(changed, [key("memory-swap")]);
    assert!(!cluster.findings().contains("NfdDiffers") && cluster.findings().contains("NfdKeyLeftAlone"));
    cluster.patch_node("small", with_labels(json!({key("memory-swap"): null})));
    cluster.until_label("small", &key("memory-swap"), "true");
}

#[test]
fn the_chart_installs_the_crd_only_where_the_cluster_lacks_it() {
    let cluster = Cluster::bare(&Default::default());
    let chart = nodevouch_harness::repository("deploy/chart").display().to_string();
    let install = || {
        let values = "--set=nfd.enabled=true,nfd.config.sources.pci.deviceLabelFields={vendor}";
        cluster
            .run(
                "helm",
                &["upgrade", "--install", "nodevouch", &chart, "-n", "nodevouch", "--create-namespace", values],
                "",
            )
            .ok();
        cluster.run("helm", &["get", "manifest", "nodevouch", "-n", "nodevouch"], "").ok()
    };
    let crd = "name: nodefeaturerules.nfd.k8s-sigs.io";
    let manifest = install();
    assert!(manifest.contains(crd) && manifest.contains("name: nodefeatures.nfd.k8s-sigs.io"));
    until_equal(|| cluster.admin.get(FEATURE_RULES).status, 200);
    cluster.apply_nfd_rules();
    let manifest = install();
    assert!(!manifest.contains(crd) && cluster.admin.items(FEATURE_RULES).len() >= 3);
    assert!(manifest.contains("features.d\", type: DirectoryOrCreate") && !manifest.contains("path: /etc,"));
    let config = cluster.admin.get("/api/v1/namespaces/nodevouch/configmaps/nodevouch-nfd").ok();
    let file = cluster.folder.write("nfd-worker.conf", config["data"]["nfd-worker.conf"].as_str().unwrap());
    let controller = start(&cluster, &[&format!("--nfd-config={file}")]);
    report_once(&cluster, &controller, &cluster.join("a"), &cluster.write_host("a", &hosts()["nvidia"]));
    cluster.until_label("a", &key("pci-10de.present"), "true");
}
