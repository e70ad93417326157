//! A replica that is behind the API server must not act on what it remembers.

use nodevouch_api::labels::{CONTROL_PLANE, MACHINE};
use nodevouch_harness::nodes::{NODES, REPORTS, until_older_than_a_new_node, with_labels};
use nodevouch_harness::process::output;
use nodevouch_harness::proxy::Proxy;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, LEASE, NAMESPACE, until, until_equal};
use serde_json::{Value, json};

fn stored_report(cluster: &Cluster, node: &str) -> Value {
    cluster.admin.get(&format!("{REPORTS}/{node}")).ok()["spec"].take()
}

#[test]
fn a_replica_that_has_not_seen_an_attested_node_takes_no_report_without_its_proof() {
    let (cluster, tpm) = (Cluster::start(), Tpm::start());
    let (leader, proxy) = (cluster.controller(&[]), Proxy::start(&cluster));
    until("it leads", || leader.leads());
    let lagging = cluster.start_controller(&proxy.url, NAMESPACE, &[]).ready();
    proxy.hold_back(&["nodes"]);
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash("ecc")]}));
    let token = cluster.join("a");
    output(cluster.agent(&leader, &token).args(["--once", "--tpm", &tpm.socket]), "").ok();
    cluster.until_label("a", MACHINE, "attested");

    let proven = stored_report(&cluster, "a");
    let without_proof = || cluster.report(&lagging, &token, json!({"hostname": "impostor"})).refusal();
    assert_eq!(without_proof(), "503 NotReady");
    proxy.heal();
    until_equal(without_proof, "403 ProofRequired");
    assert_eq!(stored_report(&cluster, "a"), proven);
}

#[test]
fn a_replica_that_remembers_a_deleted_node_lets_its_agent_overwrite_no_namesakes_report() {
    let cluster = Cluster::start();
    let (leader, proxy) = (cluster.controller(&[]), Proxy::start(&cluster));
    let old_token = cluster.join_verified(&leader, "a", json!({"hostname": "old"}));
    let lagging = cluster.start_controller(&proxy.url, NAMESPACE, &[]).ready();
    proxy.hold_back(&["nodes"]);
    cluster.admin.delete(&format!("{NODES}/a")).ok();
    until_older_than_a_new_node(&old_token);
    cluster.join_verified(&leader, "a", json!({"hostname": "new"}));

    let of_namesake = stored_report(&cluster, "a");
    let old_agent = || cluster.report(&lagging, &old_token, json!({"hostname": "ghost"})).refusal();
    assert_eq!(old_agent(), "403 NodeReplaced");
    cluster.admin.delete(&format!("{NODES}/a")).ok();
    assert_eq!(old_agent(), "403 NodeNotFound");
    assert_eq!(stored_report(&cluster, "a"), of_namesake);
}

/// After a few conflicts the leader patches with no resource version, which the API server would take from anyone.
#[test]
fn a_leader_whose_lease_was_taken_forces_no_patch_on_a_busy_node() {
    let role = "node-role.kubernetes.io/control-plane";
    let cluster = Cluster::start();
    let proxy = Proxy::start(&cluster);
    let controller = cluster.start_controller(&proxy.url, NAMESPACE, &[]).ready();
    cluster.add_node("busy", with_labels(json!({role: ""})));
    cluster.until_label("busy", CONTROL_PLANE, "true");

    let (kubelet, admin) = (cluster.kubelet("busy"), cluster.admin.clone());
    proxy.fail(move |line| {
        if line.starts_with("PATCH /api/v1/nodes/busy") {
            admin.merge(LEASE, &json!({"spec": {"holderIdentity": "successor"}})).ok();
            let annotations = json!({"n": fastrand::u64(..).to_string()});
            kubelet.merge(&format!("{NODES}/busy"), &json!({"metadata": {"annotations": annotations}})).ok();
        }
        None
    });
    cluster.patch_node("busy", with_labels(json!({role: null})));
    controller.process.until_logged("no longer the leader");
    assert_eq!(cluster.label("busy", CONTROL_PLANE), "true");

    proxy.heal();
    cluster.admin.merge(LEASE, &json!({"spec": {"holderIdentity": null}})).ok();
    cluster.until_label("busy", CONTROL_PLANE, "false");
}
