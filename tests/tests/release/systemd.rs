//! The agent's units under a real systemd, installed with the manual's own commands.

use nodevouch_api::join::GROUP;
use nodevouch_api::labels::MACHINE;
use nodevouch_harness::cluster::API_SERVER_NAME;
use nodevouch_harness::join::{FLAGS, JOIN};
use nodevouch_harness::nodes::REPORTS;
use nodevouch_harness::platform::{AMD64, Linking};
use nodevouch_harness::process::Folder;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, NAMESPACE, repository, until_equal};
use serde_json::json;

use crate::guest;

/// The guest has no kubectl, so this answers the manual's two questions.
const KUBECTL: &str = r#"kubectl() { case "$*" in *configmap*) cat ca.crt ;; *) cat address ;; esac; }"#;

/// The real one is run in the test on real kubelets. This notes the name each time that it is given a credential, and
/// fails after that the first time.
const KUBEADM: &str = r#"#!/bin/sh
    mkdir -p /etc/kubernetes && grep -q client-key-data "$3" && echo "$5" >>/etc/kubernetes/kubelet.conf
    ! mkdir /run/has-failed"#;

/// The block of commands on this page that holds these words.
fn commands(page: &str, words: &str) -> String {
    let page = std::fs::read_to_string(repository(page)).unwrap();
    page.split("```sh\n")
        .find_map(|rest| rest.split("```").next().filter(|block| block.contains(words)))
        .unwrap()
        .into()
}

#[test]
fn one_unit_joins_once_and_the_other_reports_with_the_kubelets_certificate_and_proves_the_tpm() {
    let agent = std::fs::read(AMD64.build("nodevouch-agent", Linking::Dynamic)).unwrap();
    let (cluster, mut tpm, work) = (Cluster::for_joining(&JOIN), Tpm::start(), Folder::default());
    cluster.apply_rbac(NAMESPACE, &["acceptKubeletCertificates=true"]);
    let controller = cluster.controller(
        &[&FLAGS[..], &["--accept-kubelet-certificates", "--measured-boot", "--attestation-max-age=1h"]].concat(),
    );
    cluster.add_node("a", json!({"status": {"conditions": []}}));
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash("rsa")]}));
    tpm.restart_for_qemu();

    work.write("target/release/nodevouch-agent", agent);
    for path in
        ["deploy/systemd/nodevouch-agent.service", "deploy/systemd/tpm.conf", "deploy/systemd/nodevouch-join.service"]
    {
        work.write(path, std::fs::read(repository(path)).unwrap());
    }
    work.write("ca.crt", cluster.bundle());
    work.write("kubelet.pem", cluster.ca.kubelet("a").combined());
    work.write("cluster-ca.crt", cluster.ca.pem());
    work.write("join-token", cluster.bootstrap_token(GROUP));
    work.write("kubeadm", KUBEADM);
    work.write("address", guest::LOOPBACK);
    // The Service's port is 443, and that of a test is not.
    let install = commands("docs/install.md", "systemctl enable");
    let install = install.replace("https://$address", &format!("https://$address:{}", controller.port));
    let script = [
        KUBECTL,
        &format!("server=https://{API_SERVER_NAME}:{}; install -D kubeadm /usr/local/bin/kubeadm", cluster.port),
        &commands("docs/joining.md", "systemctl enable"),
        "systemctl start nodevouch-join || systemctl restart nodevouch-join; systemctl start nodevouch-join; test ! -e /run/nodevouch-join",
        "echo kubeadm has run for: $(cat /etc/kubernetes/kubelet.conf).",
        "install -D -m 600 kubelet.pem /var/lib/kubelet/pki/kubelet-client-current.pem",
        &install,
        "until journalctl --unit nodevouch-agent | grep -q accepted; do sleep 1; done; echo It has reported",
        &commands("docs/machines.md", "tpm.conf"),
    ];
    work.write("script", script.join("\n"));

    let guest = guest::boot(&work, &tpm);
    guest.until_logged("kubeadm has run for: a.");
    guest.until_logged("It has reported");
    cluster.until_label("a", MACHINE, "attested");
    let spec = || cluster.admin.get(&format!("{REPORTS}/a")).ok()["spec"].take();
    until_equal(|| json!([spec()["credential"], spec()["hostname"]]), json!(["KubeletCertificate", "guest"]));
    // SeaBIOS measures no such variable. To tell that, the controller has had the log and a quote that fits it.
    until_equal(|| spec()["boot"]["problem"].take(), "its firmware has measured no valid SecureBoot");
    let facts = spec()["facts"].take();
    assert!(["kernel.version", "memory.bytes", "os.id"].iter().all(|name| facts[name].is_string()), "{facts}");
}
