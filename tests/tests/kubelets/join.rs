//! A machine with nothing but its TPM and the join token runs `join` and then the real `kubeadm join`.

use std::path::Path;

use nodevouch_api::join::{CLEARED, GROUP, KUBELET_SIGNER};
use nodevouch_api::labels::{MACHINE, SECURE_BOOT};
use nodevouch_harness::boot::Log;
use nodevouch_harness::join::{JOIN, REQUESTS};
use nodevouch_harness::nodes::{NODES, name_of};
use nodevouch_harness::programs::build;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, NAMESPACE, tools, until, until_equal};
use serde_json::json;

use crate::machine;

pub const NAME: &str = "fresh";

/// The chart cannot mount a socket, so the TPM's is in the folder of local facts.
pub fn values() -> String {
    let tpm =
        "agent.tpm.enabled=true,agent.localFactsDir=/var/lib/tpm,agent.tpm.device=/host/etc/nodevouch/features.d/tpm";
    format!("{},{tpm},measuredBoot.enabled=true", JOIN.join(","))
}

/// It leaves no Node behind.
pub fn a_fresh_machine_joins_by_its_tpm(cluster: &Cluster, archive: &Path) {
    for phase in ["bootstrap-token", "upload-config all"] {
        cluster.kubeadm_init(phase);
    }
    cluster.until_guarded(true);
    let mut tpm = Tpm::start();
    let serving = json!({"dnsNames": [NAME], "addresses": ["10.77.0.12"]});
    cluster.apply_machine(NAME, json!({"endorsementKeys": [tpm.key_hash("rsa")], "serving": serving}));
    tpm.boot(&Log::of_boot(true, "kernel"));

    let token = cluster.folder.write("join-token", cluster.bootstrap_token(GROUP));
    let (programs, kubernetes) = (build().display(), tools::tool("kubeadm").with_file_name(""));
    let script = [
        format!("PATH={programs}:{}:$PATH; cd /run", kubernetes.display()),
        format!(
            "name=$(nodevouch-agent join --server {} --ca-file {} --token-file {token} --tpm /var/lib/tpm/tpm --output join.conf)",
            cluster.url,
            cluster.folder.path("ca.crt").display()
        ),
        r#"kubeadm join --discovery-file join.conf --node-name "$name" --ignore-preflight-errors=all"#.to_owned(),
    ];
    cluster.folder.write(&format!("{NAME}/join.sh"), script.join("\n"));
    std::os::unix::fs::symlink(tpm.folder.path(""), cluster.folder.path(&format!("{NAME}/tpm"))).unwrap();
    let node = machine::start_node(cluster, archive, 2, NAME, "same-image");
    node.until_logged("kubeadm has ended");

    cluster.until_label(NAME, MACHINE, "attested");
    cluster.until_label(NAME, SECURE_BOOT, "true");
    until("it is Ready, and has no taint", || {
        let node = cluster.node(NAME);
        node["spec"]["taints"].is_null() && node["status"]["conditions"].to_string().contains("KubeletReady")
    });
    let pod = cluster.admin.items(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{NAME}")).remove(0);
    until("it has its serving certificate", || {
        cluster.run("kubectl", &["logs", "--namespace", NAMESPACE, name_of(&pod)], "").status.success()
    });
    let mut approvals: Vec<_> = (cluster.admin.items(REQUESTS).iter())
        .filter(|request| {
            request["spec"]["signerName"] == KUBELET_SIGNER && request["status"]["certificate"].is_string()
        })
        .map(|request| {
            let is_cleared = request["metadata"]["annotations"][CLEARED].is_string();
            let is_own = request["spec"]["username"] == format!("system:node:{NAME}");
            format!("{} {is_own} {is_cleared}", request["status"]["conditions"][0]["reason"].as_str().unwrap())
        })
        .collect();
    approvals.sort();
    assert_eq!(approvals, ["AutoApproved true true", "JoinedByTPM false false"], "the reason, a renewal, cleared");

    drop(node);
    cluster.admin.delete(&format!("{NODES}/{NAME}")).ok();
    until_equal(|| cluster.admin.delete(&format!("/api/v1/namespaces/{NAMESPACE}/pods/{}", name_of(&pod))).status, 404);
    until_equal(|| cluster.admin.get(&format!("{}/{NAME}", nodevouch_harness::nodes::REPORTS)).status, 404);
}
