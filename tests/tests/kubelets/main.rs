//! The chart and the image, with the real Helm, on real kubelets. It needs root.

#![allow(clippy::unwrap_used)]

mod join;
mod machine;
mod registry;

use nodevouch_api::labels::{CONTROL_PLANE, MACHINE, SCHEDULABLE, VERIFIED};
use nodevouch_harness::nodes::{NODES, REPORTS, name_of};
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Client, Cluster, NAMESPACE, image, repository, until, until_equal};
use serde_json::{Value, json};

const PODS: &str = "/api/v1/namespaces/nodevouch/pods";

#[test]
fn the_chart_installs_upgrades_and_leaves_cleanly() {
    let Some(archive) = machine::enter("the_chart_installs_upgrades_and_leaves_cleanly") else { return };
    let mut cluster = machine::start(&archive);
    let _nodes = [(0, "cp", "cp"), (1, "worker", "Real-Host.example.com")]
        .map(|(index, name, hostname)| machine::start_node(&cluster, &archive, index, name, hostname));
    let untainted = || {
        cluster
            .admin
            .items(NODES)
            .iter()
            .filter(|node| {
                node["spec"]["taints"].is_null() && node["status"]["conditions"].to_string().contains("KubeletReady")
            })
            .count()
    };
    until_equal(untainted, 2);
    cluster.mark_control_plane("cp");
    let state = |cluster: &Cluster| {
        cluster
            .admin
            .items(NODES)
            .iter()
            .map(|node| json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"]]))
            .collect::<Vec<_>>()
    };
    let before = state(&cluster);

    install(&cluster);
    a_kubelet_gets_the_serving_certificate_that_its_entry_lists(&cluster);
    node_ports_answer(&cluster);
    machine::start_dns(&mut cluster);
    a_name_is_looked_up_inside_the_image(&cluster);

    a_rules_resource_and_taint_place_pods(&cluster);

    cluster.apply_file("examples/rules/worker.yaml");
    cluster.until_label("worker", "node-role.kubernetes.io/worker", "");
    let (recorder, old_pods) = (Recorder::start(&cluster), pods(&cluster));
    // These nodes have no TPM, which must not stop a node that needs no proof.
    let tag = format!("--set=image.tag={}", if registry::is_used() { registry::DOCKERFILE_TAG } else { "" });
    helm(&cluster, &["upgrade", "--set=logFormat=json", &format!("--set={}", join::values()), &tag]);
    until("every pod is a new one", || {
        pods(&cluster).len() == 4 && pods(&cluster).iter().all(|pod| !old_pods.contains(pod))
    });
    cluster.flush("worker");
    join::a_fresh_machine_joins_by_its_tpm(&cluster, &archive);
    cluster.run("helm", &["uninstall", "nodevouch", "--namespace", NAMESPACE, "--wait"], "").ok();
    until_equal(|| pods(&cluster).len(), 0);
    let changes: Vec<_> = recorder.lines().into_iter().filter(|line| !line.starts_with(join::NAME)).collect();
    assert_eq!((changes, cluster.admin.items(REPORTS).len()), (vec![], 2));
    cluster.until_guarded(false);

    cluster.prune(&[]).ok();
    assert_eq!(state(&cluster), before);
}

fn pods(cluster: &Cluster) -> Vec<String> {
    cluster
        .admin
        .items(&format!("{PODS}?labelSelector=app.kubernetes.io/name"))
        .iter()
        .map(|pod| name_of(pod).to_owned())
        .collect()
}

fn helm(cluster: &Cluster, args: &[&str]) {
    let chart = repository("deploy/chart");
    let image = if registry::is_used() {
        format!("--set=image.repository={}", registry::REPOSITORY)
    } else {
        "--set=image.pullPolicy=Never".to_owned()
    };
    let common = [
        "nodevouch",
        chart.to_str().unwrap(),
        "--namespace",
        NAMESPACE,
        &image,
        "--set=writable.taints={example.com/*},writable.resources={example.com/*}",
        "--set=servingCertificates.approve=true",
        "--wait",
        "--timeout=4m",
    ];
    let result = cluster.run("helm", &[args, &common].concat(), "");
    let show = |args: &[&str]| cluster.run("kubectl", &[args, &["--namespace", NAMESPACE]].concat(), "").stdout;
    assert!(
        result.status.success(),
        "{result:?}\n{}{}",
        show(&["get", "pods,events"]),
        show(&["logs", "-l", "app.kubernetes.io/name"])
    );
}

/// No cluster DNS runs yet.
fn install(cluster: &Cluster) {
    cluster.run("kubectl", &["apply", "-f", repository("deploy/manifests/namespace.yaml").to_str().unwrap()], "").ok();
    helm(cluster, &["install"]);
    let cordon = json!({"spec": {"unschedulable": true}});
    until_equal(|| cluster.as_controller().merge(&format!("{NODES}/worker?dryRun=All"), &cordon).status, 403);
    until_equal(|| cluster.count(&format!("{VERIFIED}=true,facts.nodevouch.io/os.id")), 2);
    assert_eq!(
        ["cp", "worker"].map(|name| cluster.label(name, "facts.nodevouch.io/hostname")),
        ["cp", "Real-Host.example.com"]
    );
    assert_eq!([cluster.label("cp", CONTROL_PLANE), cluster.label("cp", SCHEDULABLE)], ["true", "false"]);
    let controllers = cluster.admin.items(&format!("{PODS}?labelSelector=app.kubernetes.io/component%3Dcontroller"));
    assert_eq!([0, 1].map(|index| &controllers[index]["spec"]["nodeName"]), ["cp"; 2]);
    let facts = cluster.admin.get(&format!("{REPORTS}/worker")).ok()["spec"]["facts"].take();
    assert!(["memory.bytes", "cpu.count", "system.cgroup"].iter().all(|name| facts[name].is_string()), "{facts}");
}

/// The API server verifies kubelets, so it can fetch no log until then.
fn a_kubelet_gets_the_serving_certificate_that_its_entry_lists(cluster: &Cluster) {
    let logs = || cluster.run("kubectl", &["logs", "--namespace", NAMESPACE, "deployment/nodevouch-controller"], "");
    assert!(logs().stderr.contains("tls"), "{:?}", logs());
    cluster.apply_machine("cp", json!({"serving": {"dnsNames": ["cp"], "addresses": ["10.77.0.10"]}}));
    until("kubectl logs works", || logs().status.success());
    cluster.until_label("cp", MACHINE, "listed");
}

fn node_ports_answer(cluster: &Cluster) {
    // The backends are the controllers on the control plane, and one more on the worker that only watches.
    let mut pod = cluster.admin.get("/apis/apps/v1/namespaces/nodevouch/deployments/nodevouch-controller").ok()["spec"]
        ["template"]
        .take();
    pod["metadata"] = json!({"name": "backend", "labels": {"app.kubernetes.io/component": "controller"}});
    pod["spec"]["nodeName"] = json!("worker");
    pod["spec"]["containers"][0]["args"] = json!(["--dry-run"]);
    cluster.admin.post(PODS, &pod).ok();
    for policy in ["Cluster", "Local"] {
        let spec = json!({"type": "NodePort", "externalTrafficPolicy": policy, "selector": {"app.kubernetes.io/component": "controller"}, "ports": [{"port": 8080}]});
        let name = policy.to_lowercase();
        cluster.admin.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec})).ok();
        let addresses = || cluster.plugin(&["endpoints", "--service", &name, "-n", NAMESPACE], "").stdout;
        // Until the worker's backend is ready, the fallback for Local is the control plane.
        until("the worker is listed", || addresses().contains("10.77.0.11:"));
        for address in addresses().lines() {
            assert!(address.starts_with("10.77.0.11:"), "{address} is not the worker's");
            until_equal(|| Client::new(&format!("http://{address}"), "", None).get("/healthz").status, 200);
        }
    }
}

/// A statically linked glibc program can crash on that. This pod also tolerates the control plane, and keeps away by our label.
fn a_name_is_looked_up_inside_the_image(cluster: &Cluster) {
    let mut spec: Value = cluster.admin.get("/apis/apps/v1/namespaces/nodevouch/daemonsets/nodevouch-agent").ok()
        ["spec"]["template"]["spec"]
        .take();
    nodevouch_harness::nodes::merge(
        &mut spec,
        json!({"enableServiceLinks": false, "restartPolicy": "OnFailure", "nodeSelector": {CONTROL_PLANE: "false"}}),
    );
    spec["containers"][0]["args"].as_array_mut().unwrap().push(json!("--once"));
    cluster.admin.post(PODS, &json!({"metadata": {"name": "by-name"}, "spec": spec})).ok();
    let pod = || cluster.admin.get(&format!("{PODS}/by-name")).ok();
    until_equal(|| pod()["status"]["phase"].take(), "Succeeded");
    assert_eq!(pod()["spec"]["nodeName"], "worker");
}

fn a_rules_resource_and_taint_place_pods(cluster: &Cluster) {
    let spec = json!({
        "match": [{"field": "name", "operator": "In", "values": ["worker"]}],
        "extendedResources": {"example.com/slots": "2"},
        "taints": [{"key": "example.com/reserved", "effect": "NoSchedule"}],
    });
    assert_eq!(cluster.apply_rule("slots", spec), "Accepted");
    until("the worker is tainted", || cluster.node("worker")["spec"].to_string().contains("example.com/reserved"));
    let start = |name: &str, resources: Value, tolerations: Value| {
        let container = json!({"name": "c", "image": image::NAME, "args": ["--help"], "resources": resources});
        let spec = json!({"containers": [container], "tolerations": tolerations, "restartPolicy": "Never"});
        cluster.admin.post(PODS, &json!({"metadata": {"name": name}, "spec": spec})).ok();
    };
    let pod = |name| cluster.admin.get(&format!("{PODS}/{name}")).ok();
    start("asks", json!({"limits": {"example.com/slots": "1"}}), json!([{"operator": "Exists"}]));
    start("ordinary", json!({}), json!([]));
    until_equal(|| pod("asks")["status"]["phase"].take(), "Succeeded");
    until_equal(|| pod("ordinary")["status"]["conditions"][0]["reason"].take(), "Unschedulable");
    assert_eq!(
        [pod("asks"), pod("ordinary")].map(|pod| pod["spec"]["nodeName"].clone()),
        [json!("worker"), json!(null)]
    );
}
