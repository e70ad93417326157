//! The real kubeadm.

use std::process::Command;

use serde_json::json;

use crate::process::{Folder, output};
use crate::{Cluster, tools};

/// With a version and an address given, kubeadm looks up neither.
fn config(version: &str, node: &str, folder: &Folder) -> String {
    let api = if version == tools::KUBERNETES[0] { "kubeadm.k8s.io/v1beta4" } else { "kubeadm.k8s.io/v1beta3" };
    let registration = json!({"name": node, "criSocket": "unix:///none"});
    let init = json!({"apiVersion": api, "kind": "InitConfiguration", "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"}, "nodeRegistration": registration});
    let cluster = json!({"apiVersion": api, "kind": "ClusterConfiguration", "kubernetesVersion": format!("v{version}"), "certificatesDir": folder.path("")});
    format!("---\n{init}\n---\n{cluster}\n")
}

/// The RSA pair `sa.key` and `sa.pub`, which ring cannot make. Only the newest kubeadm takes a config here.
pub fn write_signing_key(folder: &Folder) {
    let version = tools::KUBERNETES[0];
    let config = folder.write("kubeadm.yaml", config(version, "none", folder));
    output(
        Command::new(tools::kubernetes(version, "kubeadm")).args(["init", "phase", "certs", "sa", "--config", &config]),
        "",
    )
    .ok();
}

impl Cluster {
    /// Runs one of the phases that need only the API server. Its words are separated by spaces.
    pub fn kubeadm_init(&self, phase: &str) {
        // With a CA and no key in its folder, kubeadm would look for every other certificate there.
        let folder = Folder::default();
        let config = folder.write("kubeadm.yaml", config(self.version, "none", &folder));
        let mut kubeadm = Command::new(tools::kubernetes(self.version, "kubeadm"));
        kubeadm.args(["init", "phase"]).args(phase.split(' ')).args([
            "--config",
            &config,
            "--kubeconfig",
            &self.kubeconfig,
        ]);
        output(&mut kubeadm, "").ok();
    }

    /// This phase reads only /etc/kubernetes/admin.conf, so it gets a root folder of its own.
    pub fn mark_control_plane(&self, node: &str) {
        self.folder.write("rootfs/etc/kubernetes/admin.conf", std::fs::read(&self.kubeconfig).unwrap());
        self.folder.write("rootfs/kubeadm.yaml", config(self.version, node, &self.folder));
        let mut unshare = Command::new("unshare");
        unshare
            .args((!nix::unistd::geteuid().is_root()).then_some("--map-root-user"))
            .arg(tools::kubernetes(self.version, "kubeadm"));
        unshare
            .args(["init", "phase", "mark-control-plane", "--config=/kubeadm.yaml", "--rootfs"])
            .arg(self.folder.path("rootfs"));
        output(&mut unshare, "").ok();
    }

    /// CoreDNS as this version's kubeadm deploys it.
    pub fn coredns_manifest(&self, version: &str) -> String {
        let mut kubeadm = Command::new(tools::kubernetes(version, "kubeadm"));
        kubeadm.args(["init", "phase", "addon", "coredns", "--print-manifest", "--kubeconfig", &self.kubeconfig]);
        output(kubeadm.arg(format!("--kubernetes-version=v{version}")), "").ok()
    }
}
