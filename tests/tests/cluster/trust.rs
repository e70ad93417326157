//! What must not be trusted: another TPM under an attested name, a revoked machine, and a stolen controller token.

use nodevouch_api::labels::MACHINE;
use nodevouch_harness::nodes::{MACHINES, NODES, REPORTS};
use nodevouch_harness::process::Signal;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, until, until_equal};
use serde_json::json;

use crate::attestation::report;
use crate::machines::{RACK, apply_rack_rule, reason};
use crate::outputs::{new_node, taints};
use crate::serving::{ask, cluster_with_rights, ends_approved};

const APPROVE: [&str; 2] = ["--approve-serving-certificates", "--serving-name-pattern=.*"];

#[test]
fn another_tpm_makes_an_attested_node_unproven_until_the_right_one_is_alone_for_the_grace() {
    let (cluster, real, other) = (cluster_with_rights(), Tpm::start(), Tpm::start());
    let flags = [&APPROVE[..], &["--report-grace=10s"]].concat();
    let mut leader = cluster.controller(&flags);
    until_equal(|| leader.metric("leader", &[]), 1.0);
    let standby = cluster.controller(&flags);
    apply_rack_rule(&cluster);
    let (token, key, offered) = (cluster.join("a"), real.key_hash("rsa"), other.key_hash("rsa"));
    cluster.apply_machine("a", json!({"endorsementKeys": [key], "attributes": {"rack": "r12"}}));
    report(&cluster, &leader, &token, Some(&real)).ok();
    cluster.until_label("a", RACK, "r12");

    assert!(report(&cluster, &standby, &token, Some(&other)).stderr.contains("403 ProofRequired"));
    cluster.until_label("a", RACK, "-");
    until_equal(|| reason(&cluster, "a"), "OtherTPM");
    cluster.until_event("a", &offered);
    assert!(standby.process.log().lines().any(|line| line.contains(&offered) && line.contains("node")));
    assert!(cluster.findings().contains(&offered) && cluster.plugin(&["explain", "a"], "").ok().contains(&offered));
    ask(&cluster, "impostor", "a", &["a"]);
    assert!(!ends_approved(&cluster, "impostor", "the node is unproven"));
    assert!(cluster.plugin(&["enroll", "a", "--serving"], "").stderr.contains("may have written its addresses"));
    assert!(report(&cluster, &standby, &token, None).stderr.contains("403 ProofRequired"));

    leader.process.stop(Signal::SIGTERM);
    until_equal(|| standby.metric("leader", &[]), 1.0);
    cluster.flush("a");
    assert_eq!(cluster.label("a", MACHINE), "unproven");
    report(&cluster, &standby, &token, Some(&real)).ok();
    cluster.until_label("a", RACK, "r12");
    let other_tpm = cluster.admin.get(&format!("{REPORTS}/a")).ok()["spec"]["otherTPM"].take();
    assert!(other_tpm["until"].as_u64().unwrap() >= other_tpm["seenAt"].as_u64().unwrap() + 10);
    assert!(!ends_approved(&cluster, "impostor", "may have sent it"));

    // The board has been replaced.
    report(&cluster, &standby, &token, Some(&other));
    cluster.until_label("a", MACHINE, "unproven");
    cluster.apply_machine("a", json!({"endorsementKeys": [offered], "attributes": {"rack": "r12"}}));
    until_equal(|| reason(&cluster, "a"), "OtherKey");
    report(&cluster, &standby, &token, Some(&other)).ok();
    cluster.until_label("a", RACK, "r12");
}

#[test]
fn a_revocation_outlasts_its_entry_and_a_restart_but_not_its_node_or_a_new_entry() {
    let cluster = cluster_with_rights();
    let mut controller = cluster.controller(&[&APPROVE[..], &["--rule-removal-delay=0s"]].concat());
    for name in ["a", "b"] {
        cluster.apply_machine(name, json!({"revoked": true}));
        let token = new_node(&cluster, name);
        cluster.until_label(name, MACHINE, "unproven");
        cluster.report(&controller, &token, json!({})).ok();
        cluster.admin.delete(&format!("{MACHINES}/{name}")).ok();
    }
    ask(&cluster, "of-a", "a", &["a"]);
    assert!(!ends_approved(&cluster, "of-a", "it was revoked"));
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    controller.until_ready();
    cluster.flush("a");
    assert_eq!((cluster.label("a", MACHINE), taints(&cluster, "a").len()), ("unproven".into(), 1));
    assert!(cluster.findings().contains("RevokedWithoutEntry"));
    assert!(cluster.plugin(&["enroll", "a"], "").ok().contains("revoked: true"));

    cluster.apply_machine("a", json!({}));
    cluster.until_label("a", MACHINE, "listed");
    assert!(ends_approved(&cluster, "of-a", "no such Event"));
    let labels = cluster.node("b")["metadata"]["labels"].take();
    cluster.admin.delete(&format!("{NODES}/b")).ok();
    cluster.admin.post(NODES, &json!({"metadata": {"name": "b", "labels": labels}})).ok();
    cluster.until_label("b", MACHINE, "-");
}

#[test]
fn the_controllers_token_can_make_no_secret_but_its_own() {
    let cluster = Cluster::start_for_policies();
    cluster.confine(&[]);
    let create = |name: &str, kind: &str| {
        let annotations = json!({"kubernetes.io/service-account.name": "nodevouch-agent"});
        let secret = json!({"metadata": {"name": name, "annotations": annotations}, "type": kind});
        cluster.as_controller().post("/api/v1/namespaces/nodevouch/secrets?dryRun=All", &secret).status
    };
    until("the policy is in force", || create("nodevouch-attestation", "kubernetes.io/service-account-token") == 403);
    assert_eq!([create("other", "Opaque"), create("nodevouch-attestation", "Opaque")], [403, 201]);
}
