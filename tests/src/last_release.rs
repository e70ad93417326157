//! The last release, taken from the repository's history, and the manual's way to it and back.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::output;
use crate::{Cluster, NAMESPACE, repository, tools};

const COMMIT: &str = "24c33e0e31c580f21464d0fe0d5dfa1a7d71fea6";
const KEEP_CRDS: &str = " --set installCRDs=false";

pub struct LastRelease<'a> {
    cluster: &'a Cluster,
    /// Its checkout.
    pub source: PathBuf,
}

impl<'a> LastRelease<'a> {
    /// Installs it with Helm as revision 1, and upgrades to today's chart as revision 2.
    pub fn install_and_upgrade(cluster: &'a Cluster) -> Self {
        let (archive, source) = (cluster.folder.path("last-release.tar"), cluster.folder.path("last-release"));
        let mut git = Command::new("git");
        // CI runs as root, on another user's clone.
        git.args(["-c", "safe.directory=*", "archive", "--prefix=last-release/", COMMIT, "--output"]).arg(&archive);
        let archived = output(git.current_dir(repository("")), "");
        assert!(archived.status.success(), "this test needs the history; run `git fetch --unshallow`: {archived:?}");
        output(Command::new("tar").arg("-xf").arg(archive).current_dir(cluster.folder.path("")), "").ok();
        cluster.add_namespace(NAMESPACE);
        for chart in [source.join("deploy/chart"), repository("deploy/chart")] {
            let args = ["upgrade", "--install", "nodevouch", chart.to_str().unwrap(), "--namespace", NAMESPACE];
            cluster.run("helm", &args, "").ok();
        }
        Self { cluster, source }
    }

    pub fn go_back(&self) {
        self.run(&way_back("1", &self.source.join("deploy/chart")));
    }

    pub fn go_forward(&self) {
        self.run(&way_back("2", &repository("deploy/chart")).replace(KEEP_CRDS, ""));
    }

    fn run(&self, script: &str) {
        let mut shell = Command::new("/bin/sh");
        shell.env("PATH", tools::tool("helm").parent().unwrap()).env("KUBECONFIG", &self.cluster.kubeconfig);
        shell.env("HOME", self.cluster.folder.path("home")).current_dir(self.cluster.folder.path(""));
        output(shell.args(["-c", script]), "").ok();
    }
}

/// The manual's commands. They do not wait, since no kubelet is there to start a pod.
fn way_back(revision: &str, chart: &Path) -> String {
    let manual = std::fs::read_to_string(repository("docs/operations.md")).unwrap();
    let block = manual.split_once("## Going back").unwrap().1.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    block.replace(" --wait", "").replace("REVISION", revision).replace("CHART", &format!("'{}'", chart.display()))
}
