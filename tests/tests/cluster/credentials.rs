//! Every supported version of Kubernetes proves names differently, so these run on each.

use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::certificates::{Ca, Identity, client};
use nodevouch_harness::cluster::Options;
use nodevouch_harness::nodes::{AGENT, NODES, REPORTS, until_older_than_a_new_node};
use nodevouch_harness::process::output;
use nodevouch_harness::programs::program;
use nodevouch_harness::tools::KUBERNETES;
use nodevouch_harness::{Cluster, Controller, NAMESPACE, until_equal};
use serde_json::json;

use crate::HOSTNAME;

#[test]
fn only_a_good_credential_proves_a_name_on_1_34() {
    credentials(KUBERNETES[0]);
}

#[test]
fn only_a_good_credential_proves_a_name_on_1_30() {
    credentials(KUBERNETES[1]);
}

#[test]
fn only_a_good_credential_proves_a_name_on_1_25() {
    credentials(KUBERNETES[2]);
}

fn credentials(version: &'static str) {
    let cluster = Cluster::start_with(Options { version, ..Options::default() });
    cluster.apply_rbac(NAMESPACE, &["acceptKubeletCertificates=true"]);
    let controller = cluster.controller(&["--accept-kubelet-certificates", "--log-level=debug"]);
    let good = cluster.join("a");
    let mut tokens = bad_tokens(&cluster, &controller, &good);
    bad_certificates(&cluster, &controller);
    assert_eq!((cluster.writes("nodereports"), cluster.label("a", VERIFIED)), (0, "false".to_owned()));

    good_certificate(&cluster, &controller);
    tokens.extend([namesake(&cluster, &controller, &good), good]);
    let log = controller.process.log() + &cluster.admin.get(REPORTS).text;
    assert!(
        log.contains("WrongAccount") && tokens.iter().all(|token| !log.contains(token.rsplit('.').next().unwrap()))
    );
}

fn bad_tokens(cluster: &Cluster, controller: &Controller, good: &str) -> Vec<String> {
    cluster.add_namespace("elsewhere");
    cluster.add_account("elsewhere", AGENT);
    let of_pod = |node, account, audience| cluster.pod_token(&cluster.admin, node, account, audience);
    let forged = format!("{}.{}", good.rsplit_once('.').unwrap().0, "A".repeat(86));
    let tokens = [
        ("not-a-token-at-all".to_owned(), "401 InvalidToken"),
        (forged, "401 InvalidToken"),
        (of_pod("a", (NAMESPACE, AGENT), "https://kubernetes.default.svc"), "401 WrongAudience"),
        (of_pod("a", (NAMESPACE, "default"), "nodevouch"), "403 WrongAccount"),
        (of_pod("a", ("elsewhere", AGENT), "nodevouch"), "403 WrongAccount"),
        (cluster.token(NAMESPACE, AGENT, &["nodevouch"]), "403 UnboundToken"),
        (of_pod("no-such-node", (NAMESPACE, AGENT), "nodevouch"), "403 NodeNotFound"),
    ];
    assert_eq!(cluster.https(controller, None).post("/v1/report", &json!({})).refusal(), "401 NoCredential");
    for (token, refusal) in &tokens {
        assert_eq!(cluster.report(controller, token, json!({"hostname": "a"})).refusal(), *refusal);
    }
    tokens.map(|(token, _)| token).into()
}

fn bad_certificates(cluster: &Cluster, controller: &Controller) {
    let refusal = |controller, identity: Identity| {
        cluster.https(controller, Some(&identity)).post("/v1/report", &json!({})).refusal()
    };
    let [mut expired, mut for_serving] = [(); 2].map(|()| client("system:nodes", "system:node:a"));
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    for_serving.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    for (identity, wanted) in [
        (cluster.ca.issue(&expired), "401 InvalidCertificate"),
        (cluster.ca.issue(&for_serving), "401 InvalidCertificate"),
        (Ca::default().kubelet("a"), "401 InvalidCertificate"),
        (cluster.ca.issue(&client("system:masters", "system:node:a")), "403 NotANode"),
        (cluster.ca.issue(&client("system:nodes", "a")), "403 NotANode"),
        (cluster.ca.kubelet("no-such-node"), "403 NodeNotFound"),
        (cluster.ca.kubelet("b/../a"), "403 NodeNotFound"),
    ] {
        assert_eq!(refusal(controller, identity), wanted);
    }
    assert_eq!(refusal(&cluster.controller(&[]), cluster.ca.kubelet("a")), "401 CertificatesOff");
}

fn good_certificate(cluster: &Cluster, controller: &Controller) {
    cluster.add_node("b", json!({}));
    let file = cluster.folder.write("kubelet-client-current.pem", cluster.ca.kubelet("b").combined());
    let mut agent = program("nodevouch-agent");
    agent.args([
        "--once",
        "--hostname=by-certificate",
        "--controller-url",
        &controller.url(),
        "--client-cert-file",
        &file,
    ]);
    output(
        agent.args(["--client-key-file", &file, "--ca-file", &cluster.folder.write("bundle", cluster.bundle())]),
        "",
    )
    .ok();
    cluster.until_label("b", HOSTNAME, "by-certificate");
    assert_eq!(cluster.admin.get(&format!("{REPORTS}/b")).ok()["spec"]["credential"], "KubeletCertificate");
}

/// Gives the namesake's token.
fn namesake(cluster: &Cluster, controller: &Controller, old: &str) -> String {
    assert_eq!(
        cluster.report(controller, old, json!({"hostname": "first", "facts": {"os.id": "old"}})).ok()["node"],
        "a"
    );
    cluster.until_label("a", HOSTNAME, "first");
    let copied = cluster.node("a")["metadata"]["labels"].clone();
    cluster.admin.delete(&format!("{NODES}/a")).ok();
    until_equal(
        || cluster.report(controller, old, json!({"hostname": "first", "facts": {"os.id": "old"}})).refusal(),
        "403 NodeNotFound",
    );
    until_older_than_a_new_node(old);
    cluster.add_node("a", json!({"metadata": {"labels": copied}}));
    cluster.until_label("a", VERIFIED, "false");
    assert_eq!(cluster.label("a", HOSTNAME), "-");
    assert_eq!(cluster.report(controller, old, json!({"hostname": "ghost"})).refusal(), "403 NodeReplaced");
    cluster.until_event("a", "NodeReplaced");

    let new = cluster.agent_token("a");
    cluster.report(controller, &new, json!({"hostname": "second", "unknown": ["os"]})).ok();
    cluster.until_label("a", HOSTNAME, "second");
    let (report, uid) = (cluster.admin.get(&format!("{REPORTS}/a")).ok(), cluster.node("a")["metadata"]["uid"].clone());
    assert_eq!((&report["spec"]["facts"], &report["metadata"]["ownerReferences"][0]["uid"]), (&json!({}), &uid));
    new
}
