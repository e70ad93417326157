//! The daily work with a fleet: strangers, lost devices, conditions, and pools that scale from zero.

use nodevouch_api::labels::{MACHINE, VERIFIED};
use nodevouch_harness::nodes::{MACHINES, NODES, REPORTS, merge, node};
use nodevouch_harness::process::output;
use nodevouch_harness::{Cluster, blocks, objects, until, until_equal};
use serde_json::{Value, json};

use crate::api::reader;
use crate::guard::attest;
use crate::outputs::{new_node, taints};

#[test]
fn a_stranger_keeps_the_startup_taint_and_an_auditor_sees_each_machines_history() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&["--require-machines"]);
    cluster.report(&controller, &new_node(&cluster, "stranger"), json!({})).ok();
    cluster.until_label("stranger", VERIFIED, "true");
    assert_eq!((cluster.label("stranger", MACHINE), taints(&cluster, "stranger").len()), ("unproven".into(), 1));
    until("doctor names it", || cluster.findings().contains("--require-machines keeps them unproven"));
    cluster.apply_machine("stranger", json!({}));
    until_equal(|| taints(&cluster, "stranger").len(), 0);

    let tpm = attest(&cluster, &controller, "a");
    let status = || cluster.admin.get(&format!("{MACHINES}/a")).ok()["status"].take();
    until_equal(|| status()["endorsementKey"].take(), json!(tpm.key_hash()));
    let (proven, agent) = (status(), cluster.https(&controller, None).with_token(&cluster.agent_token("a")));
    assert_eq!([&proven["conditions"][0]["type"], &proven["conditions"][0]["status"]], ["Proven", "True"]);
    let writes = ["nodemachines", "nodereports"].map(|resource| cluster.writes(resource));
    tpm.report(&agent, &cluster.node("a"), &json!({}), None).ok();
    cluster.flush("a");
    assert_eq!(["nodemachines", "nodereports"].map(|resource| cluster.writes(resource)), writes);

    cluster.apply_machine(
        "a",
        json!({"endorsementKeys": [tpm.key_hash()], "revoked": true, "attributes": {"note": "=cmd|x"}}),
    );
    until_equal(|| status()["observedGeneration"].take(), 2);
    let api = reader(&cluster, &controller);
    let listed = api.get("/v1/machines").ok();
    let (machine, history) = (&listed["items"][0], listed["items"][0]["history"].as_array().unwrap());
    let [.., attested, revoked] = &history[..] else { panic!("{machine}") };
    assert_eq!([&attested["state"], &attested["endorsementKey"]], ["attested", &tpm.key_hash()]);
    assert_eq!(
        [&revoked["reason"], &revoked["time"], &machine["endorsementKey"]],
        [&json!("Revoked"), &machine["since"], &json!("")]
    );
    assert_eq!(serde_json::from_str::<Value>(&cluster.plugin(&["machines", "-o", "json"], "").ok()).unwrap(), listed);
    assert!(cluster.plugin(&["machines", "-o", "csv"], "").ok().contains(",'=cmd|x\n"));
    assert_eq!(api.get("/v1/machines?labelSelector=kubernetes.io/hostname%3Da").ok()["items"], json!([machine]));
    cluster.run("kubectl", &["get", "nodemachines", "--as=system:serviceaccount:default:reader"], "").ok();

    // The right to read reports does not open the inventory.
    cluster.add_account("default", "narrow");
    cluster.shell("kubectl create clusterrole narrow --verb=list --resource=nodereports; kubectl create clusterrolebinding narrow --clusterrole=narrow --serviceaccount=default:narrow").ok();
    let narrow = api.with_token(&cluster.token("default", "narrow", &["nodevouch"]));
    until_equal(|| narrow.get("/v1/nodes").status, 200);
    assert_eq!(narrow.get("/v1/machines").refusal(), "403 Forbidden");
}

/// Applies the rules under this heading of the recipes.
fn apply_recipe(cluster: &Cluster, heading: &str) {
    for mut rule in blocks("docs/recipes.md", heading, "yaml").iter().flat_map(|block| objects(block)) {
        let spec = rule["spec"].take();
        assert_eq!(cluster.apply_rule(rule["metadata"]["name"].as_str().unwrap(), spec), "Accepted");
    }
}

#[test]
fn the_recipes_taint_a_node_that_lacks_a_gpu_or_its_driver_or_has_a_fault() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&["--writable-taints=example.com/*"]);
    let token = cluster.join("a");
    let set_condition = |status: &str| {
        let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "KernelDeadlock", "status": status}]);
        cluster.kubelet("a").merge(&format!("{NODES}/a/status"), &json!({"status": {"conditions": conditions}})).ok();
    };
    // The cache has dropped this condition before any rule reads it.
    set_condition("True");
    cluster.flush("a");
    cluster.apply_machine("a", json!({"attributes": {"gpus": "2"}}));
    apply_recipe(&cluster, "## Taint a machine that has lost a GPU");
    apply_recipe(&cluster, "## Keep pods off a node until it is ready");
    let card = |slot: usize| format!("host/sys/bus/pci/devices/0000:0{slot}:00.0");
    let add_card = |slot| {
        for (name, value) in [
            ("class", "0x030200"),
            ("vendor", "0x10de"),
            ("device", "0x2330"),
            ("subsystem_vendor", "0x10de"),
            ("subsystem_device", "0x16c1"),
        ] {
            cluster.folder.write(&format!("{}/{name}", card(slot)), value);
        }
    };
    (0..2).for_each(add_card);
    cluster.folder.write("host/sys/module/other/refcnt", "0");
    let expect = |wanted: &[&str]| {
        output(cluster.agent(&controller, &token).args(["--once", "--host-root"]).arg(cluster.folder.path("host")), "")
            .ok();
        let keys = || {
            let mut keys: Vec<_> = cluster.node("a")["spec"]["taints"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|taint| taint["key"].as_str().unwrap().replace("example.com/", ""))
                .collect();
            keys.sort();
            keys
        };
        until_equal(keys, wanted);
    };
    expect(&["fault", "no-driver"]);
    set_condition("False");
    cluster.folder.write("host/sys/module/nvidia/version", "535.104.05\n");
    expect(&["no-driver"]);
    cluster.folder.write("host/sys/module/nvidia/version", "570.86.15\n");
    expect(&[]);

    for slot in 0..2 {
        std::fs::remove_dir_all(cluster.folder.path(&card(slot))).unwrap();
        expect(&["missing-gpu"]);
    }
    assert!(cluster.findings().contains("pci.0302_10de went from 2 to 0"));
    add_card(0);
    expect(&["missing-gpu"]);
    assert!(cluster.findings().contains("pci.0302_10de went from 2 to 1"));
    add_card(1);
    expect(&[]);
    assert!(cluster.admin.get(&format!("{REPORTS}/a")).ok()["spec"]["lostDevices"].is_null());
}

#[test]
fn a_node_that_registers_with_a_rules_label_takes_no_pod_until_it_has_earned_that() {
    const TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/nodevouch";
    const PODS: &str = "/api/v1/namespaces/default/pods";
    let (mut cluster, value) = (Cluster::start(), format!("startupTaint={TAINT}"));
    let values = [value.as_str()];
    cluster.confine_if_possible(&values);
    cluster.start_component("kube-scheduler", &[]);
    let controller = cluster.controller(&[&format!("--startup-taint={TAINT}")]);
    cluster.apply_rule(
        "fast",
        json!({"match": [{"fact": "storage.nvme", "operator": "Exists"}], "labels": {"example.com/fast": "true"}}),
    );
    let join = |name: &str, report: Value| {
        let mut object = node(name, json!({"spec": {"taints": [{"key": TAINT, "effect": "NoSchedule"}]}}));
        merge(&mut object, json!({"metadata": {"labels": {"example.com/fast": "true"}}}));
        cluster.kubelet(name).post(NODES, &object).ok();
        cluster.until_label(name, VERIFIED, "false");
        assert_eq!(cluster.label(name, "example.com/fast"), "true", "an autoscaler must go on seeing the label");
        cluster.report(&controller, &cluster.agent_token(name), report).ok();
        cluster.until_label(name, VERIFIED, "true");
    };
    let spec = json!({"nodeSelector": {"example.com/fast": "true"}, "containers": [{"name": "c", "image": "none"}]});
    cluster.admin.post(PODS, &json!({"metadata": {"name": "p"}, "spec": spec})).ok();
    let pod = || cluster.admin.get(&format!("{PODS}/p")).ok();
    until_equal(|| pod()["status"]["conditions"][0]["reason"].clone(), "Unschedulable");

    join("cannot-tell", json!({"unknown": ["storage"]}));
    join("slow", json!({}));
    until_equal(|| taints(&cluster, "slow").len(), 0);
    cluster.flush("cannot-tell");
    assert_eq!((taints(&cluster, "cannot-tell").len(), cluster.label("slow", "example.com/fast")), (1, "-".into()));
    join("fast", json!({"facts": {"storage.nvme": "true"}}));
    until("the pod has a node", || pod()["spec"]["nodeName"].is_string());
    assert_eq!(pod()["spec"]["nodeName"], "fast");
}
