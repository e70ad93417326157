//! NFD mode: made-up hosts, rules for them, and a cluster that is set up as the chart does it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::client::path_of;
use crate::process::output;
use crate::programs::program;
use crate::{Cluster, Controller, objects, repository, until};

pub const FEATURE_RULES: &str = "/apis/nfd.k8s-sigs.io/v1alpha1/nodefeaturerules";
pub const FEATURE_OBJECTS: &str = "/apis/nfd.k8s-sigs.io/v1alpha1/nodefeatures";
pub const FILES: &str = "etc/kubernetes/node-feature-discovery/features.d";
/// What the chart gives the controller for `nfd.enabled`, but for `--nfd`.
pub const WRITABLE: [&str; 2] = ["--writable-resources=*", "--writable-annotations=feature.node.kubernetes.io/*"];

pub fn hosts() -> serde_json::Map<String, Value> {
    serde_json::from_slice(&std::fs::read(repository("tests/fixtures/nfd/hosts.json")).unwrap()).unwrap()
}

pub fn feature_rule(name: &str, rules: Value) -> Value {
    let version = nodevouch_api::nfd::API_VERSION;
    json!({"apiVersion": version, "kind": "NodeFeatureRule", "metadata": {"name": name}, "spec": {"rules": rules}})
}

/// As NVIDIA's gpu-feature-discovery names it.
pub fn feature_object(namespace: &str, node: &str, spec: Value) -> Value {
    let labels = json!({nodevouch_api::nfd::NODE_LABEL: node});
    let metadata = json!({"name": format!("features-for-{node}"), "namespace": namespace, "labels": labels});
    json!({"apiVersion": nodevouch_api::nfd::API_VERSION, "kind": "NodeFeature", "metadata": metadata, "spec": spec})
}

impl Cluster {
    /// With the chart's RBAC and policy for `nfd.enabled` and these values, and with the rules' CRD.
    pub fn enable_nfd(&self, values: &[&str]) {
        self.confine_if_possible(&[&["nfd.enabled=true"], values].concat());
        self.apply_nfd_crd();
    }

    /// The CRDs that the cluster has are left as they are, so that its servers can be passed on.
    pub fn apply_nfd_crd(&self) {
        for crd in objects(&output(program("nodevouch-controller").args(["crds", "--nfd"]), "").ok()) {
            if self.admin.get(&path_of(&crd)).status == 404 {
                self.admin.apply(&crd).ok();
            }
        }
        until("the CRDs are served", || {
            [FEATURE_RULES, FEATURE_OBJECTS].iter().all(|path| self.admin.get(path).status == 200)
        });
    }

    /// The rules under which the hosts must get what they expect.
    pub fn apply_nfd_rules(&self) {
        let Some(folder) = std::env::var_os("NODEVOUCH_TEST_NFD_RULES") else {
            return self.apply_file("tests/fixtures/nfd/rules.yaml");
        };
        for file in Path::new(&folder).read_dir().unwrap() {
            self.apply_yaml(&std::fs::read_to_string(file.unwrap().path()).unwrap());
        }
    }

    /// Writes one of [`hosts`] into a folder of this name.
    pub fn write_host(&self, name: &str, host: &Value) -> PathBuf {
        let release = output(Command::new("uname").arg("-r"), "").ok();
        for (path, text) in host["files"].as_object().unwrap() {
            self.folder.write(&format!("{name}/{}", path.replace("RELEASE", release.trim())), text.as_str().unwrap());
        }
        for (path, target) in host["links"].as_object().unwrap() {
            let path = self.folder.path(&format!("{name}/{path}"));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::os::unix::fs::symlink(target.as_str().unwrap(), path).unwrap();
        }
        self.folder.path(name)
    }

    pub fn agent_on_host(&self, controller: &Controller, token: &str, root: &Path) -> Command {
        let mut agent = self.agent(controller, token);
        agent.arg("--host-root").arg(root).arg(format!("--local-facts-dir=/{FILES}"));
        agent
    }
}
