//! The admission policy that confines the controller.

use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::cluster::{Options, helm};
use nodevouch_harness::nodes::{NODES, kubeadm_marks, with_labels};
use nodevouch_harness::process::{Signal, output};
use nodevouch_harness::{Cluster, NAMESPACE, repository, until, until_equal};
use serde_json::{Map, Value, json};

use crate::outputs::{STARTUP, WRITABLE_VALUES, taints};

fn with_taints(keys: &[&str]) -> Value {
    json!({"spec": {"taints": keys.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect::<Vec<_>>()}})
}

#[test]
fn the_controllers_token_can_change_what_is_ours_and_nothing_else() {
    let cluster = Cluster::start_with(Options { checks_owners: false, ..Options::for_policies() });
    drop(cluster.controller(&[]));
    let is_noted = || cluster.findings().contains("ControllerNotConfined");
    assert!(is_noted());
    cluster.confine(&[&WRITABLE_VALUES[..], &["writable.labels={example.com/*}"]].concat());
    assert!(!is_noted());
    cluster.add_node("a", with_taints(&[STARTUP, "other.io/t"]));
    cluster.add_node("cordoned", json!({"spec": {"unschedulable": true}}));
    let metadata = |field: &str, value| json!({"metadata": {field: value}});
    let capacity = |key: &str| json!({"status": {"capacity": {key: "1"}, "allocatable": {key: "1"}}});
    let owner = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "0"}]);
    let (node, status, both) = (&["a"][..], &["a/status"][..], &["a", "a/status"][..]);
    let table = [
        (true, both, with_labels(json!({VERIFIED: "true", "nodevouch.io/x": "x", "example.com/x": "x"}))),
        (true, both, metadata("annotations", json!({"example.com/x": "x"}))),
        (true, node, with_taints(&["other.io/t"])),
        (true, node, with_taints(&["other.io/t", "example.com/t"])),
        (true, status, capacity("example.com/r")),
        (false, node, with_labels((0..2001).map(|n| (format!("example.com/{n}"), json!(""))).collect())),
        (false, both, with_labels(json!({"other.io/x": "x"}))),
        (false, both, with_labels(json!({"kubernetes.io/hostname": null}))),
        (false, both, with_labels(json!({"node-role.kubernetes.io/control-plane": ""}))),
        (false, both, metadata("annotations", json!({"other.io/x": "x"}))),
        (false, both, metadata("finalizers", json!(["example.com/x"]))),
        (false, both, metadata("ownerReferences", owner)),
        (false, node, json!({"spec": {"providerID": "x://y"}})),
        (false, node, json!({"spec": {"podCIDR": "10.0.0.0/24"}})),
        (false, node, json!({"spec": {"unschedulable": true}})),
        (false, &["cordoned"], json!({"spec": {"unschedulable": null}})),
        (false, &["cordoned"], with_taints(&[STARTUP])),
        (false, node, with_taints(&[STARTUP])),
        (false, node, with_taints(&[STARTUP, "other.io/t", "other.io/new"])),
        (false, status, capacity("cpu")),
        (false, status, capacity("other.io/r")),
        (false, status, json!({"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.9"}]}})),
        (false, status, json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})),
    ];
    let controller = cluster.as_controller();
    for (is_allowed, paths, patch) in table {
        for path in paths.iter().map(|path| format!("{NODES}/{path}?dryRun=All")) {
            let answer = controller.merge(&path, &patch);
            let verdict = (answer.status, answer.text.contains("nodevouch may"));
            assert_eq!(verdict, if is_allowed { (200, false) } else { (403, true) }, "{path} {patch} {}", answer.text);
            cluster.admin.merge(&path, &patch).ok();
        }
    }

    // The policy reads nothing in our namespace.
    cluster.admin.delete(&format!("/api/v1/namespaces/{NAMESPACE}")).ok();
    cluster.kubelet("a").merge(&format!("{NODES}/a"), &with_labels(json!({"nodevouch.io/x": "x"}))).ok();
}

#[test]
fn settings_from_extra_arguments_hostile_nodes_and_prune_work_under_it() {
    let flags = ["--startup-taint=example.org/new", "--mark-unschedulable"];
    let cluster = Cluster::start_for_policies();
    cluster.confine(&[&format!("controller.extraArgs={{{}}}", flags.join(",")), "writable.labels={example.com/*}"]);
    let many = |prefix: &str| (0..25_000).map(|n| (format!("{prefix}{n}"), json!(""))).collect::<Map<_, _>>();
    cluster.add_node("labels", with_labels(json!(many("x").into_iter().chain(many("y")).collect::<Map<_, _>>())));
    let keys: Vec<_> = (0..20_000).map(|n| format!("t{n}")).collect();
    cluster.add_node("taints", with_taints(&keys.iter().map(String::as_str).collect::<Vec<_>>()));
    cluster.add_node("control", kubeadm_marks());
    cluster.add_node("new", with_taints(&["example.org/new"]));

    let mut controller = cluster.controller(&flags);
    cluster.report(&controller, &cluster.agent_token("new"), json!({"hostname": "new"})).ok();
    until_equal(|| taints(&cluster, "new").len(), 0);
    until_equal(|| cluster.node("control")["spec"]["unschedulable"].clone(), true);
    until_equal(|| cluster.count(VERIFIED), 4);
    controller.process.stop(Signal::SIGTERM);
    let kubeconfig = cluster.folder.path(&format!("controller-{}.kubeconfig", controller.port));
    let mut prune = nodevouch_harness::programs::program("nodevouch-controller");
    // The controller's token may patch Nodes, but not delete what `prune` deletes after that.
    let result = output(prune.args(["prune", "--namespace", NAMESPACE, "--kubeconfig"]).arg(kubeconfig), "");
    assert_eq!(cluster.count(VERIFIED), 0, "{}", result.stderr);
}

#[test]
fn reserved_labels_are_refused_to_kubelets_alone() {
    let cluster = Cluster::start_for_policies();
    cluster.confine(&["policy.reserveLabels=true"]);
    cluster.add_node("a", json!({}));
    let (kubelet, path) = (cluster.kubelet("a"), format!("{NODES}/a?dryRun=All"));
    for key in ["nodevouch.io/endpoint", "facts.nodevouch.io/hostname"] {
        let patch = with_labels(json!({key: "x"}));
        until("the kubelet is refused", || kubelet.merge(&path, &patch).status == 403);
        cluster.admin.merge(&path, &patch).ok();
    }
    kubelet.merge(&path, &with_labels(json!({"example.com/x": "x"}))).ok();
    cluster.add_node("b", json!({}));
}

#[test]
fn the_policy_and_the_flow_schema_are_rendered_only_where_they_are_served() {
    for (version, kinds) in [("1.25.3", [false, false]), ("1.29.0", [false, true]), ("1.30.3-eks-1", [true, true])] {
        let mut command = helm(&["template", "nodevouch", "--kube-version", version]);
        let yaml = output(command.arg(repository("deploy/chart")), "").ok();
        assert_eq!(["kind: ValidatingAdmissionPolicy", "kind: FlowSchema"].map(|kind| yaml.contains(kind)), kinds);
    }
}

#[test]
fn the_overlay_confines_the_controller_and_renews_its_lease_apart_from_its_patches() {
    let cluster = Cluster::start_for_policies();
    cluster.run("kubectl", &["apply", "-k", repository("deploy/confined").to_str().unwrap()], "").ok();
    cluster.add_node("a", json!({}));
    let (client, cordon) = (cluster.as_controller(), json!({"spec": {"unschedulable": true}}));
    until_equal(|| client.merge(&format!("{NODES}/a?dryRun=All"), &cordon).status, 403);
    let _controller = cluster.controller(&[]);
    cluster.until_label("a", VERIFIED, "false");
    let parts = ["flow_schema=\"nodevouch-leader-election\"", "priority_level=\"leader-election\""];
    until("the Lease is renewed in its own level", || {
        let page = cluster.admin.get("/metrics").text;
        nodevouch_harness::client::metric(&page, "apiserver_flowcontrol_dispatched_requests_total", &parts) > Some(0.0)
    });
}
