//! The guard, with the real kube-controller-manager and kubeadm's own bindings.

use std::cell::Cell;

use nodevouch_api::join::{CLEARED, GROUP, REFUSED};
use nodevouch_api::labels::{MACHINE, REVOKED};
use nodevouch_harness::join::{GUARD, KUBEADM_GROUP, REQUESTS, request, subject};
use nodevouch_harness::nodes::{MACHINES, REPORTS};
use nodevouch_harness::pretend_tpm::PretendTpm;
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Client, Cluster, Controller, NAMESPACE, repository, until, until_equal};
use serde_json::json;

struct Requests<'a> {
    cluster: &'a Cluster,
    token: Client,
    sent: Cell<usize>,
}

impl<'a> Requests<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, token: cluster.admin.with_token(&cluster.bootstrap_token(KUBEADM_GROUP)), sent: Cell::new(0) }
    }

    /// Gives the request's name.
    fn send(&self, sender: &Client, node: &str) -> String {
        let name = format!("{node}-{}", self.sent.replace(self.sent.get() + 1));
        sender.post(REQUESTS, &request(&name, &subject(node))).ok();
        name
    }

    /// Each row has a name, and words from the outcomes of its renewal and of a bootstrap token's request.
    #[track_caller]
    fn check(&self, table: &[(&str, &'static str, &'static str)]) {
        let both = |(node, renewal, other): &(&str, &'static str, &'static str)| {
            [(self.send(&self.cluster.kubelet(node), node), *renewal), (self.send(&self.token, node), *other)]
        };
        for (name, words) in table.iter().flat_map(both).collect::<Vec<_>>() {
            let outcome = self.cluster.outcome(&name);
            assert!(outcome.contains(words), "{name}: {outcome}");
        }
    }
}

/// Enrolls a new TPM under this name, and has a new Node prove it.
pub fn attest(cluster: &Cluster, controller: &Controller, name: &str) -> PretendTpm {
    let tpm = PretendTpm::new(cluster);
    cluster.apply_machine(name, json!({"endorsementKeys": [tpm.key_hash()]}));
    let agent = cluster.https(controller, None).with_token(&cluster.join(name));
    tpm.report(&agent, &cluster.node(name), &json!({}), None).ok();
    cluster.until_label(name, MACHINE, "attested");
    tpm
}

const TABLE: [(&str, &str, &str); 10] = [
    ("new", "signed", "signed"),
    ("plain", "signed", "a Node has that name"),
    ("keyless", "signed", "a Node has that name"),
    ("attested", "signed", "lists a TPM key"),
    ("silent", "is silent", "lists a TPM key"),
    ("unproven", "is unproven", "lists a TPM key"),
    ("not-here", "has no Node", "lists a TPM key"),
    ("revoked", "is revoked", "is revoked"),
    ("was-revoked", "is revoked", "is revoked"),
    ("deleted", "waits", "waits"),
];

#[test]
fn every_cell_of_the_table_holds_through_a_failover_and_with_the_crd_missing() {
    let cluster = Cluster::for_joining(&[GUARD]);
    let (requests, flags) = (Requests::new(&cluster), ["--join-guard", "--rule-removal-delay=1h"]);
    let mut first = cluster.controller(&flags);
    until("it leads", || first.leads());
    let mut second = cluster.controller(&flags);
    for name in ["attested", "silent"] {
        attest(&cluster, &first, name);
    }
    cluster.admin.merge(&format!("{REPORTS}/silent"), &json!({"spec": {"silentSince": "2026-01-01T00:00:00Z"}})).ok();
    let with_key = || json!({"endorsementKeys": [PretendTpm::new(&cluster).key_hash()]});
    cluster.add_node("plain", json!({}));
    cluster.apply_machine("not-here", with_key());
    let revoked = json!({"revoked": true});
    for (name, spec) in [
        ("keyless", json!({})),
        ("unproven", with_key()),
        ("revoked", revoked.clone()),
        ("was-revoked", revoked),
        ("deleted", json!({})),
    ] {
        cluster.add_node(name, json!({}));
        cluster.apply_machine(name, spec);
        cluster.until_label(name, MACHINE, "unproven");
    }
    cluster.until_label("was-revoked", REVOKED, "true");
    for name in ["was-revoked", "deleted"] {
        cluster.admin.delete(&format!("{MACHINES}/{name}")).ok();
    }
    requests.check(&TABLE);
    assert_eq!(first.metric("client_requests_total", &["refused"]), 13.0);
    until("doctor names a request", || cluster.findings().contains("it is refused, because it is revoked"));
    cluster.until_event("attested", "ClientCertificateRefused");
    let refused = requests.send(&cluster.kubelet("unproven"), "unproven");
    assert!(cluster.outcome(&refused).contains("is unproven"));

    first.process.stop(Signal::SIGTERM);
    requests.check(&TABLE);

    // While no controller runs, a request waits. One that has been refused is never cleared.
    second.process.stop(Signal::SIGTERM);
    cluster.apply_machine("unproven", json!({"revoked": false}));
    let waiting = requests.send(&cluster.kubelet("unproven"), "unproven");
    let mut third = cluster.controller(&[&flags[..], &["--require-machines"]].concat());
    assert_eq!(cluster.outcome(&waiting), "signed");
    requests.check(&[
        ("stranger", "--require-machines", "--require-machines"),
        ("plain", "--require-machines", "--require-machines"),
    ]);
    assert!(cluster.outcome(&refused).contains("is unproven"));
    cluster.run("kubectl", &["certificate", "approve", &refused], "").ok();
    until_equal(|| cluster.outcome(&refused), "signed");

    crate::machines::until_crd_is_noted(&cluster);
    third.process.stop(Signal::SIGTERM);
    cluster.run("kubectl", &["delete", "crd", "nodemachines.nodevouch.io"], "").ok();
    let _fourth = cluster.controller(&["--join-guard", "--rule-removal-delay=20s"]);
    requests.check(&[
        ("attested", "waits", "waits"),
        ("not-here", "waits", "waits"),
        ("revoked", "is revoked", "is revoked"),
    ]);
    // The inventory comes back empty, and then one entry at a time.
    let [free, enrolled] = ["new", "not-here"].map(|name| requests.send(&requests.token, name));
    assert_eq!([cluster.outcome(&free), cluster.outcome(&enrolled)], ["waits"; 2]);
    cluster.apply_crds();
    until("the controller has listed it", || cluster.findings().contains("InventoryLost"));
    cluster.apply_machine("keyless", json!({}));
    cluster.until_label("keyless", MACHINE, "unproven");
    assert_eq!(cluster.outcome(&requests.send(&requests.token, "not-here")), "waits");
    cluster.apply_machine("not-here", with_key());
    until("it is refused", || cluster.outcome(&enrolled) != "waits");
    assert!(cluster.outcome(&enrolled).contains("lists a TPM key"));
    until_equal(|| cluster.outcome(&free), "signed");
}

#[test]
fn no_request_keeps_the_others_from_being_read() {
    let cluster = Cluster::for_joining(&[GUARD]);
    let requests = Requests::new(&cluster);
    let mut deep = request("deep", &subject("deep"));
    deep["metadata"]["managedFields"] = json!([{"manager": "m", "operation": "Apply", "apiVersion": "certificates.k8s.io/v1", "fieldsType": "FieldsV1", "fieldsV1": "DEEP"}]);
    let fields = format!("{}{{}}{}", r#"{"f:a":"#.repeat(200), "}".repeat(200));
    let stored =
        requests.token.send("POST", REQUESTS, "application/json", deep.to_string().replace("\"DEEP\"", &fields));
    assert!(stored.text.contains(&fields), "{}", stored.text);
    // After the small ones, a list's next page would have all the large ones.
    for number in 0..100 {
        let mut large = request(&format!("z-{number:03}"), &subject("plain"));
        large["metadata"]["annotations"] = json!({"large": "x".repeat(if number < 20 { 0 } else { 250_000 })});
        requests.token.post(REQUESTS, &large).ok();
    }
    let proxy = nodevouch_harness::proxy::Proxy::start(&cluster);
    let (sender, calls) = std::sync::mpsc::channel();
    proxy.fail(move |line| sender.send(line.to_owned()).ok().and(None));
    let _controller = cluster.start_controller(&proxy.url, NAMESPACE, &["--join-guard"]).ready();
    requests.check(&[("new", "signed", "signed")]);
    assert!(calls.try_iter().any(|line| line.contains("certificatesigningrequests?limit=32&")));
}

#[test]
fn only_the_controller_sets_a_mark_and_removing_the_policy_ends_the_guard() {
    let cluster = Cluster::for_joining(&[GUARD]);
    let requests = Requests::new(&cluster);
    let mut controller = cluster.controller(&[]);
    until("doctor misses the flag", || cluster.findings().contains("runs without --join-guard"));
    cluster.apply_machine("a", json!({"endorsementKeys": [PretendTpm::new(&cluster).key_hash()]}));
    assert!(cluster.findings().contains("NamesNotGuarded"));
    controller.process.stop(Signal::SIGTERM);
    let _controller = cluster.controller(&["--join-guard"]);

    let name = requests.send(&requests.token, "a");
    assert!(cluster.outcome(&name).contains("lists a TPM key"));
    let path = format!("{REQUESTS}/{name}");
    let uid = cluster.admin.get(&path).ok()["metadata"]["uid"].take();
    for marks in [json!({CLEARED: uid}), json!({REFUSED: null})] {
        for part in ["", "/status", "/approval"] {
            let answer = cluster.admin.merge(&format!("{path}{part}"), &json!({"metadata": {"annotations": marks}}));
            assert!(answer.text.contains("only nodevouch's controller"), "{part}: {}", answer.text);
        }
    }
    let mut marked = request("marked", &subject("a"));
    marked["metadata"]["annotations"] = json!({CLEARED: uid});
    assert!(requests.token.post(REQUESTS, &marked).text.contains("only nodevouch's controller"));
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
    assert_eq!(cluster.as_controller().merge(&format!("{path}/approval"), &approval).status, 403);

    // As in the clusters that let every bootstrap token have a kubelet's certificate.
    for role in ["system:node-bootstrapper", "system:certificates.k8s.io:certificatesigningrequests:nodeclient"] {
        cluster
            .run(
                "kubectl",
                &[
                    "create",
                    "clusterrolebinding",
                    &format!("all-{role}"),
                    "--clusterrole",
                    role,
                    "--group=system:bootstrappers",
                ],
                "",
            )
            .ok();
    }
    let join_token = cluster.admin.with_token(&cluster.bootstrap_token(GROUP));
    assert!(cluster.outcome(&requests.send(&join_token, "new")).contains("the join token sent it"));

    cluster.run("kubectl", &["delete", "-f", repository("deploy/guarded/join.yaml").to_str().unwrap()], "").ok();
    cluster.until_guarded(false);
    assert_eq!(cluster.outcome(&requests.send(&requests.token, "a")), "signed");
    assert!(cluster.findings().contains("the guard's admission policy is missing"));
}
