//! The inventory, with no TPM.

use nodevouch_api::labels::MACHINE;
use nodevouch_harness::nodes::{MACHINES, NODES};
use nodevouch_harness::process::Signal;
use nodevouch_harness::proxy::{Fault, Proxy};
use nodevouch_harness::recorder::Recorder;
use nodevouch_harness::{Cluster, LEASE, NAMESPACE, until, until_equal};
use serde_json::{Value, json};

use crate::outputs::{WRITABLE_FLAGS, new_node, taints};

pub const RACK: &str = "example.node-restriction.kubernetes.io/rack";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodemachines.nodevouch.io";

/// Only then can a later leader tell that the CRD has been deleted and applied again.
pub fn until_crd_is_noted(cluster: &Cluster) {
    until("the Lease has the CRD's UID", || cluster.admin.get(LEASE).text.contains("inventoryCRD"));
}

pub fn apply_rack_rule(cluster: &Cluster) {
    assert_eq!(cluster.apply_rule("rack", json!({"labels": {RACK: "${inventory:rack}"}})), "Accepted");
}

pub fn reason(cluster: &Cluster, name: &str) -> Value {
    cluster.admin.get(&format!("{MACHINES}/{name}")).ok()["status"]["reason"].take()
}

#[test]
fn enrolling_and_replacing_lose_no_label_and_revoking_takes_them_past_the_brake() {
    let cluster = Cluster::start();
    let mut controller =
        cluster.controller(&[&WRITABLE_FLAGS[..], &["--brake-nodes=0", "--rule-removal-delay=6s"]].concat());
    apply_rack_rule(&cluster);
    let in_scope = json!([{"inventory": "scope", "operator": "In", "values": ["pci"]}]);
    let spec = json!({"match": in_scope, "labels": {"example.com/pci": ""}, "taints": [{"key": "example.com/pci", "effect": "NoSchedule"}]});
    assert_eq!(cluster.apply_rule("pci", spec), "Accepted");
    for name in ["a", "b", "c"] {
        cluster.join_verified(&controller, name, json!({}));
    }
    let recorder = Recorder::start(&cluster);
    let csv = "name,Rack,scope\r\na,007,pci\r\nb,r2,pci\r\n";
    cluster.run("kubectl", &["apply", "-f", "-"], &cluster.plugin(&["enroll", "--csv", "-"], csv).ok()).ok();
    until_equal(|| cluster.count(&format!("{MACHINE}=listed,example.com/pci")), 2);
    let pinned = cluster.plugin(&["enroll", "a", "b"], "").ok();
    cluster.run("kubectl", &["replace", "--force", "-f", "-"], &pinned).ok();
    until_equal(|| cluster.count(&format!("{MACHINE}=pinned")), 2);
    assert!(
        recorder.changes().iter().all(|change| change.to.is_some() && change.node != "c"),
        "{:?}",
        recorder.lines()
    );
    assert_eq!(cluster.label("a", RACK), "007");
    until("kubectl shows the state", || {
        cluster.run("kubectl", &["get", "nodemachines"], "").ok().matches("pinned").count() == 2
    });
    assert!(cluster.plugin(&["nodes", "-o", "json"], "").ok().contains(r#""machine": "pinned""#));

    let revoke = json!({"spec": {"revoked": true}});
    assert_eq!(cluster.as_controller().merge(&format!("{MACHINES}/a"), &revoke).status, 403);
    assert_eq!(cluster.admin.merge(&format!("{MACHINES}/a"), &json!({"spec": {"endorsementKeys": []}})).status, 422);
    cluster.admin.merge(&format!("{MACHINES}/a"), &revoke).ok();
    cluster.until_label("a", MACHINE, "unproven");
    assert_eq!([RACK, "example.com/pci"].map(|key| cluster.label("a", key)), ["-"; 2]);
    assert_eq!(taints(&cluster, "a"), ["example.com/pci=:NoSchedule"]);

    cluster.admin.delete(&format!("{NODES}/b")).ok();
    cluster.report(&controller, &new_node(&cluster, "b"), json!({})).ok();
    until_equal(|| reason(&cluster, "b"), "OtherNode");
    until_equal(|| taints(&cluster, "b").len(), 2);
    assert_eq!(cluster.label("b", RACK), "-");

    // An entry that is deleted while no controller runs still gets its delay.
    controller.process.stop(Signal::SIGTERM);
    cluster.admin.delete(&format!("{MACHINES}/b")).ok();
    cluster.restart(&mut controller);
    cluster.flush("b");
    assert_eq!((cluster.label("b", MACHINE), taints(&cluster, "b").len()), ("unproven".into(), 2));
    cluster.until_label("b", MACHINE, "-");
}

#[test]
fn without_the_crd_or_the_right_to_list_it_the_controller_works_and_what_rested_on_it_stays() {
    let cluster = Cluster::start();
    let mut controller = cluster.controller(&["--rule-removal-delay=0s"]);
    apply_rack_rule(&cluster);
    cluster.apply_machine("a", json!({"attributes": {"rack": "r1"}}));
    cluster.join_verified(&controller, "a", json!({}));
    cluster.until_label("a", RACK, "r1");
    let recorder = Recorder::start(&cluster);
    cluster.admin.delete(CRD).ok();
    controller.process.until_logged("going on without nodemachines");
    cluster.flush("a");

    let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{NAMESPACE}-controller");
    let mut rules = cluster.admin.get(&role).ok()["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| !rule["resources"].to_string().contains("nodemachines"));
    for (name, patch) in [("no-crd", json!({})), ("no-right", json!({"rules": rules}))] {
        cluster.admin.merge(&role, &patch).ok();
        controller.process.stop(Signal::SIGTERM);
        cluster.restart(&mut controller);
        controller.until_ready();
        cluster.report(&controller, &new_node(&cluster, name), json!({})).ok();
        until_equal(|| taints(&cluster, name).len(), 0);
        cluster.flush("a");
    }
    assert!(
        recorder.changes().iter().all(|change| change.node != "a" || change.key.ends_with("probe")),
        "{:?}",
        recorder.lines()
    );

    cluster.apply_file("deploy/manifests/rbac.yaml");
    cluster.apply_crds();
    cluster.apply_file("examples/machines.yaml");
    cluster.apply_machine("a", json!({"attributes": {"rack": "r2"}}));
    cluster.until_label("a", RACK, "r2");
    until_equal(|| reason(&cluster, "worker-7"), "NoNode");
}

#[test]
fn a_status_that_cannot_be_written_holds_up_no_other() {
    let cluster = Cluster::start();
    let proxy = Proxy::start(&cluster);
    proxy.fail(|line| line.starts_with(&format!("PATCH {MACHINES}/refused-")).then_some(Fault::Status(403)));
    for name in (0..10).map(|index| format!("refused-{index}")).chain(["written".to_owned()]) {
        cluster.apply_machine(&name, json!({}));
    }
    let _controller = cluster.start_controller(&proxy.url, NAMESPACE, &[]).ready();
    until_equal(|| reason(&cluster, "written"), "NoNode");
    assert_eq!(reason(&cluster, "refused-0"), Value::Null);
    proxy.heal();
    until_equal(|| reason(&cluster, "refused-0"), "NoNode");
}
