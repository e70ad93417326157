use std::collections::BTreeSet;

use nodevouch_harness::certificates::Ca;
use nodevouch_harness::{Client, Cluster, NAMESPACE, until, until_equal};
use serde_json::json;

const SECRET: &str = "/api/v1/namespaces/nodevouch/secrets/nodevouch-ca";
const CONFIG_MAP: &str = "/api/v1/namespaces/nodevouch/configmaps/nodevouch-ca";

#[test]
fn certificates_and_the_ca_renew_with_no_report_refused() {
    let cluster = Cluster::start();
    let token = cluster.join("a");
    let short = ["--ca-lifetime=40s", "--certificate-lifetime=12s"];
    let replicas =
        [(); 2].map(|()| cluster.start_controller(&cluster.url, NAMESPACE, &short)).map(|replica| replica.ready());
    let first = cluster.bundle();
    let agents =
        [0, 1].map(|n| cluster.start_agent(&n.to_string(), cluster.agent(&replicas[n], &token).arg("--interval=1s")));
    let mut expiries = BTreeSet::new();
    until("the first CA has been dropped", || {
        // As a kubelet does.
        let bundle = cluster.bundle();
        cluster.folder.write("agent-ca.crt", &bundle);
        expiries.insert(replicas[0].metric("certificate_expiry_timestamp_seconds", &["serving"]) as u64);
        !bundle.contains(&first)
    });
    assert!(expiries.len() >= 4, "{expiries:?}");
    for (replica, agent) in replicas.iter().zip(&agents) {
        assert!(replica.metric("reports_total", &["accepted"]) >= 15.0);
        assert!(!agent.log().contains("WARN"), "{}", agent.log());
    }
}

#[test]
fn replicas_agree_on_one_ca_and_heal_its_secret_and_config_map() {
    let cluster = Cluster::start();
    let replicas =
        [(); 2].map(|()| cluster.start_controller(&cluster.url, NAMESPACE, &[])).map(|replica| replica.ready());
    let (bundle, data) = (cluster.bundle(), cluster.admin.get(SECRET).ok()["data"].take());
    assert_eq!(bundle.matches("BEGIN").count(), 1);
    cluster.admin.delete(SECRET).ok();
    cluster.admin.delete(CONFIG_MAP).ok();
    until_equal(|| (cluster.bundle(), cluster.admin.get(SECRET).json()["data"].take()), (bundle.clone(), data));
    cluster.admin.merge(CONFIG_MAP, &json!({"data": {"ca.crt": Ca::default().pem()}})).ok();
    until_equal(|| cluster.bundle(), bundle);

    cluster.admin.merge(SECRET, &json!({"data": {"ca-0.key": "eA=="}})).ok();
    for replica in &replicas {
        replica.process.until_logged("BrokenCaSecret");
        assert_eq!(cluster.https(replica, None).get("/v1/nodes").refusal(), "401 NoCredential");
    }
    assert_eq!(cluster.admin.get(SECRET).ok()["data"]["ca-0.key"], "eA==");
}

#[test]
fn certificate_files_are_read_again_and_a_broken_one_leaves_the_last_good_one() {
    let cluster = Cluster::start();
    let [first, second] = [(); 2].map(|()| Ca::default());
    let install = |ca: &Ca| {
        let identity = ca.server(&["127.0.0.1"]);
        [("tls.crt", identity.certificate), ("tls.key", identity.key), ("tls-ca.crt", ca.pem() + &ca.key_pem())]
            .map(|(name, pem)| cluster.folder.write(name, pem))
    };
    let [certificate, key, ca] = install(&first);
    let controller =
        cluster.controller(&["--tls-cert-file", &certificate, "--tls-key-file", &key, "--tls-ca-file", &ca]);
    let serves = |ca: &Ca| Client::new(&controller.url(), &ca.pem(), None).get("/").status == 404;
    assert!(serves(&first) && !serves(&second));
    assert_eq!((cluster.bundle(), cluster.admin.get(SECRET).status), (first.pem(), 404));

    cluster.folder.write("tls.crt", &second.server(&["127.0.0.1"]).certificate[..200]);
    controller.process.until_logged("BrokenCertificateFile");
    assert!(serves(&first));
    install(&second);
    until("the new certificate is served", || serves(&second));
    until_equal(|| cluster.bundle(), second.pem());
}
