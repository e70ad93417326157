//! Readiness, as a set of named things that are still waited for.

use std::collections::BTreeMap;

use tokio::sync::watch;
use tracing::info;

pub const NODES: &str = "nodes";
pub const REPORTS: &str = "nodereports";
pub const RULES: &str = "nodelabelrules";
pub const MACHINES: &str = "nodemachines";
pub const FEATURE_RULES: &str = "nodefeaturerules";
pub const FEATURE_OBJECTS: &str = "nodefeatures";
pub const CERTIFICATE: &str = "certificate";
pub const CA_SECRET: &str = "ca-secret";
pub const CA_BUNDLE: &str = "ca-bundle";
pub const CA_PUBLISHED: &str = "ca-published";
pub const CLIENT_CA: &str = "client-ca";
pub const INSTALLATION: &str = "installation";
pub const STOPPING: &str = "stopping";

/// Nothing is planned or answered until these have been listed whole.
pub const CACHES: [&str; 6] = [NODES, REPORTS, RULES, MACHINES, FEATURE_RULES, FEATURE_OBJECTS];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    NotYet,
    /// An installation in another namespace has the cluster.
    AnotherInstallation,
}

struct Wait {
    blocker: Blocker,
    /// For people.
    why: String,
}

#[derive(Default)]
pub struct Readiness(watch::Sender<BTreeMap<&'static str, Wait>>);

impl Readiness {
    pub fn block(&self, name: &'static str, why: impl ToString) {
        self.block_with(name, Blocker::NotYet, why);
    }

    pub fn block_with(&self, name: &'static str, blocker: Blocker, why: impl ToString) {
        self.0.send_modify(|blockers| {
            blockers.insert(name, Wait { blocker, why: why.to_string() });
        });
    }

    /// Says why something is still waited for. What has been cleared stays so: a replica whose API server is away
    /// can still answer from its cache.
    pub fn explain(&self, name: &str, why: impl ToString) {
        self.0.send_modify(|blockers| {
            if let Some(wait) = blockers.get_mut(name) {
                wait.why = why.to_string();
            }
        });
    }

    pub fn clear(&self, name: &str) {
        if self.0.send_if_modified(|blockers| blockers.remove(name).is_some()) && self.0.borrow().is_empty() {
            info!("ready");
        }
    }

    /// A line for each blocker.
    pub fn waiting(&self) -> Vec<String> {
        self.0.borrow().iter().map(|(name, wait)| format!("waiting for {name}: {}", wait.why)).collect()
    }

    /// What blocks the first of these that is still waited for.
    pub fn blocked_by(&self, names: &[&str]) -> Option<Blocker> {
        let blockers = self.0.borrow();
        names.iter().find_map(|name| Some(blockers.get(name)?.blocker))
    }

    pub async fn wait_until_ready(&self, names: &[&str]) {
        let _ = self.0.subscribe().wait_for(|blockers| !names.iter().any(|name| blockers.contains_key(name))).await;
    }

    pub async fn wait_until_blocked(&self, names: &[&str]) {
        let _ = self.0.subscribe().wait_for(|blockers| names.iter().any(|name| blockers.contains_key(name))).await;
    }
}
