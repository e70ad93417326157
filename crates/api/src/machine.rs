//! The NodeMachine resource: which machine a Node's name belongs to, and what the administrator knows about it.

// clippy takes the columns of a CRD for one attribute that is repeated.
#![allow(clippy::duplicated_attributes)]

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::MAX_NAME_BYTES;
use crate::rule::{Condition, MAX_TEXT_BYTES};
use crate::{Pairs, nullable};

pub const MACHINES_CRD: &str = "nodemachines.nodevouch.io";
pub const MAX_ATTRIBUTES: usize = 64;
/// Of keys, of DNS names and of addresses.
pub const MAX_ITEMS: usize = 32;
pub const MAX_HISTORY: usize = 16;

/// The machine that the Node of this name must be. It may exist before the Node, and outlives it.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[kube(group = "nodevouch.io", version = "v1", kind = "NodeMachine", shortname = "nvmachine", status = "MachineStatus")]
#[kube(doc = "Says which machine a Node's name belongs to, and what is known about that machine.")]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.state"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(default, rename_all = "camelCase")]
pub struct NodeMachineSpec {
    /// The node must prove one of these TPM keys. Each is sha256: and the SHA-256 of the key's PKIX DER.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_ITEMS), inner(regex(pattern = "^sha256:[0-9a-f]{64}$")))]
    pub endorsement_keys: Option<Vec<String>>,
    /// The Node must have this UID.
    #[serde(rename = "nodeUID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub node_uid: Option<String>,
    /// What rules read as inventory.
    #[serde(skip_serializing_if = "Pairs::is_empty", deserialize_with = "nullable")]
    #[schemars(with = "BTreeMap<String, String>", extend("maxProperties" = MAX_ATTRIBUTES))]
    #[schemars(extend("additionalProperties" = {"type": "string", "maxLength": MAX_TEXT_BYTES}))]
    pub attributes: Pairs,
    /// All that the kubelet's serving certificate may name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<Serving>,
    /// Makes the node unproven, whatever it shows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub revoked: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct Serving {
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "nullable")]
    #[schemars(length(max = MAX_ITEMS), inner(length(max = MAX_NAME_BYTES)))]
    pub dns_names: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "nullable")]
    #[schemars(length(max = MAX_ITEMS), inner(length(max = 45), regex(pattern = "^[0-9a-fA-F:.]+$")))]
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    pub observed_generation: i64,
    /// attested, pinned, listed or unproven.
    pub state: String,
    /// Why it is unproven.
    pub reason: String,
    /// The same for people, with what to do.
    pub message: String,
    /// The enrolled key that the machine has proven. Empty unless it is attested.
    pub endorsement_key: String,
    /// Proven is true while the state is attested or pinned.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The latest changes of state, reason or key, oldest first.
    #[schemars(length(max = MAX_HISTORY))]
    pub history: Vec<StateChange>,
}

/// A state that a machine came into.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct StateChange {
    pub time: String,
    pub state: String,
    pub reason: String,
    /// The key that was proven. With the reasons OtherKey and OtherTPM, it is not an enrolled one.
    pub endorsement_key: String,
}

impl NodeMachine {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}
