//! The NodeReport resource. Every later release must read what is written here.

// clippy takes the columns of a CRD for one attribute that is repeated.
#![allow(clippy::duplicated_attributes)]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Shared;
use crate::boot::Boot;
use crate::nfd::NodeKeys;
use crate::node::Node;
use crate::report::Report;

/// A kernel update and a few devices, several times over.
pub const MAX_CHANGES: usize = 16;

/// One thing that was different in a report.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct Change {
    /// When the controller took the report.
    pub time: String,
    /// The name of a fact, or of the devices that are counted.
    pub what: String,
    /// Empty if it was absent.
    pub from: String,
    /// Empty if it is absent.
    pub to: String,
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|value| if value.is_empty() { "<none>" } else { value });
        write!(f, "{} went from {from} to {to}", self.what)
    }
}

pub const MAX_LOST_DEVICES: usize = 32;

/// Devices of which a node has fewer than it once had.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct LostDevice {
    /// The name of the devices that are counted, as in changes.
    pub what: String,
    pub had: u64,
    pub has: u64,
    /// When the first of them went.
    pub since: String,
}

/// A proof of another TPM than the one by which the Node was attested. Times are Unix times.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
pub struct OtherTpm {
    /// The hashes of its keys.
    pub keys: Vec<String>,
    /// When it last gave a proof.
    pub seen_at: u64,
    /// The node is unproven until then. It is set once the right TPM has proven itself again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<u64>,
}

/// What proved the node's name.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
pub enum Credential {
    ServiceAccountToken,
    KubeletCertificate,
    /// One that a later release added.
    #[default]
    #[serde(other)]
    Other,
}

/// The last report of the Node of this name. Only the controller writes it.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[kube(group = "nodevouch.io", version = "v1", kind = "NodeReport", shortname = "nvreport", derive = "PartialEq")]
#[kube(doc = "What a node's agent last reported.")]
// The plugin asks for these columns by name, which spares the API server sending every fact.
#[kube(printcolumn(name = "Hostname", type_ = "string", json_path = ".spec.hostname"))]
#[kube(printcolumn(name = "Credential", type_ = "string", json_path = ".spec.credential"))]
#[kube(printcolumn(name = "Node UID", type_ = "string", json_path = ".spec.nodeUID"))]
#[kube(printcolumn(name = "Silent since", type_ = "string", json_path = ".spec.silentSince"))]
#[kube(printcolumn(name = "Lost device", type_ = "string", json_path = ".spec.lostDevices[0].what", priority = 1))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
// Otherwise `managedFields` names every fact, which nearly doubles the object.
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct NodeReportSpec {
    /// The UID of the Node that the credential proved. After "unreported/", that of a Node with no report.
    #[serde(rename = "nodeUID")]
    pub node_uid: String,
    /// ServiceAccountToken or KubeletCertificate.
    #[serde(default)]
    #[schemars(with = "String")]
    pub credential: Credential,
    #[serde(flatten)]
    pub report: Report,
    /// The hashes of the TPM keys that the report came with proof of. If one is enrolled, also of those that were
    /// proven together with it before.
    #[serde(rename = "endorsementKeys", default, skip_serializing_if = "Vec::is_empty")]
    pub endorsement_keys: Vec<String>,
    /// The keys of the enrolled TPM, while the last report came with no proof of the enrolled one.
    #[serde(rename = "formerKeys", default, skip_serializing_if = "Vec::is_empty")]
    pub former_keys: Vec<String>,
    /// Another machine has used this Node's credential.
    #[serde(rename = "otherTPM", default, skip_serializing_if = "Option::is_none")]
    pub other_tpm: Option<OtherTpm>,
    /// When the keys were last proven, in Unix time. It is stored only where proofs have a maximum age.
    #[serde(rename = "provenAt", default, skip_serializing_if = "Option::is_none")]
    pub proven_at: Option<u64>,
    /// With --measured-boot. Its values count only while the node is attested, and for --attestation-max-age.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<Boot>,
    /// When the agent last reported, if that is too long ago. The leader sets this, and the next report clears it.
    #[serde(rename = "silentSince", default, skip_serializing_if = "Option::is_none")]
    pub silent_since: Option<String>,
    /// The latest changes of hostname, kernel, OS, devices and boot values, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_CHANGES))]
    pub changes: Vec<Change>,
    /// Each stays until the node has as many again, or this object is deleted.
    #[serde(rename = "lostDevices", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_LOST_DEVICES))]
    pub lost_devices: Vec<LostDevice>,
    /// The keys that NFD mode owns on the Node. The controller writes this field, and no agent can.
    #[serde(rename = "nfdKeys", default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<NodeKeys>")]
    pub nfd_keys: Option<Shared<NodeKeys>>,
}

/// It starts the `nodeUID` of a Node that has no report, and something else to store. No release takes
/// that for a report.
const UNREPORTED: &str = "unreported/";

/// The UID of the Node that a NodeReport with this `nodeUID` belongs to.
pub fn owner_uid(node_uid: &str) -> &str {
    node_uid.strip_prefix(UNREPORTED).unwrap_or(node_uid)
}

impl NodeReportSpec {
    pub fn unreported(node: &Node) -> Self {
        Self { node_uid: format!("{UNREPORTED}{}", node.uid), ..Self::default() }
    }

    /// Whether it has this Node's report, or only its keys.
    pub fn belongs_to(&self, node: &Node) -> bool {
        owner_uid(&self.node_uid) == node.uid
    }

    /// A new UID is a new node, so an earlier Node's report says nothing about its namesake.
    pub fn is_for(&self, node: &Node) -> bool {
        self.node_uid == node.uid
    }
}

impl NodeReport {
    /// The object to store. Its owner blocks no deletion, because an admission plugin would refuse us that.
    pub fn owned_by(node: &Node, spec: NodeReportSpec) -> Self {
        let mut object = Self::new(&node.name, spec);
        object.metadata.owner_references = Some(vec![OwnerReference {
            api_version: "v1".to_owned(),
            kind: "Node".to_owned(),
            name: node.name.clone(),
            uid: node.uid.clone(),
            ..OwnerReference::default()
        }]);
        object
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}
