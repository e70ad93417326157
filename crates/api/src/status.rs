//! What the leader publishes in a ConfigMap, so that the plugin can give the same answers.

use serde::{Deserialize, Serialize};

use crate::owned_keys::Key;
use crate::settings::Settings;

pub const CONFIG_MAP: &str = "nodevouch-status";
pub const ENTRY: &str = "status.json";

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default)]
pub struct Status {
    pub settings: Settings,
    pub denied: Vec<DeniedKey>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nfd: Vec<NfdProblem>,
    /// The NodeMachines' CRD was deleted with its entries, and no entry has come since.
    #[serde(rename = "inventoryLost", skip_serializing_if = "std::ops::Not::not")]
    pub inventory_lost: bool,
    #[serde(rename = "pendingRequests", skip_serializing_if = "Vec::is_empty")]
    pub pending_requests: Vec<PendingRequest>,
}

/// A node's newest request for a certificate, which stays pending.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default)]
pub struct PendingRequest {
    pub name: String,
    pub node: String,
    pub cause: String,
    pub fix: String,
}

/// What would be in a NodeFeatureRule's status, if it had one.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default)]
pub struct NfdProblem {
    pub rule: String,
    pub uid: String,
    /// The code of a refusal, or one of the constants below.
    pub code: String,
    pub message: String,
}

impl NfdProblem {
    pub const DROPPED: &str = "OutputDropped";
    pub const BRAKED: &str = "MassRemoval";
    /// On some node, a rule is past a limit or its template fails.
    pub const FAILS: &str = "RuleFails";
}

/// A change that the API server's admission denies or undoes.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub struct DeniedKey {
    pub key: Key,
    /// On how many Nodes.
    pub count: usize,
    /// The first few of them.
    pub nodes: Vec<String>,
    /// What the API server said about the first.
    pub cause: String,
}
