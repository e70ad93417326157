//! The real kubeadm.

use std::process::Command;

use serde_json::json;

use crate::process::{Folder, output};
use crate::{Cluster, tools};

/// With a version and an address given, kubeadm looks up neither.
fn phase(version: &str, folder: &Folder, node: &str, phase: &[&str]) -> Command {
    let api = if version == tools::KUBERNETES[0] { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" };
    let registration = json!({"name": node, "criSocket": "unix:///none"});
    let init = json!({"apiVersion": api, "kind": "InitConfiguration", "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"}, "nodeRegistration": registration});
    let cluster =
        json!({"apiVersion": api, "kind": "ClusterConfiguration", "kubernetesVersion": format!("v{version}")});
    let mut kubeadm = Command::new(tools::kubernetes(version, "kubeadm"));
    kubeadm
        .args(["init", "phase"])
        .args(phase)
        .arg("--config")
        .arg(folder.write("kubeadm.yaml", format!("---\n{init}\n---\n{cluster}\n")));
    kubeadm
}

impl Cluster {
    pub fn mark_control_plane(&self, node: &str) {
        output(
            phase(self.version, &self.folder, node, &["mark-control-plane", "--kubeconfig", &self.kubeconfig])
                .env("KUBECONFIG", &self.kubeconfig),
            "",
        )
        .ok();
    }

    /// CoreDNS as this version's kubeadm deploys it.
    pub fn coredns_manifest(&self, version: &str) -> String {
        output(
            &mut phase(
                version,
                &self.folder,
                "a",
                &["addon", "coredns", "--print-manifest", "--kubeconfig", &self.kubeconfig],
            ),
            "",
        )
        .ok()
    }
}
