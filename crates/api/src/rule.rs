//! The NodeLabelRule resource, and the limits on one rule.

// clippy takes the columns of a CRD for one attribute that is repeated.
#![allow(clippy::duplicated_attributes)]

mod object;
mod status;
mod term;

use std::collections::BTreeMap;

use kube::CustomResource;
pub use object::{RuleMetadata, RuleObject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use status::{Condition, RuleStatus};
pub use term::{
    AttributeTest, BootValue, Field, MAX_TERMS, MAX_TEXT_BYTES, MAX_VALUES, Operator, TERM_SHAPE, TermSpec,
};

use crate::nullable;
use crate::owned_keys::DeletionPolicy;

/// Of each of labels, taints, annotations and extended resources.
pub const MAX_OUTPUTS: usize = 32;
pub const MAX_ANNOTATION_BYTES: usize = 1024;

pub const RULES_CRD: &str = "nodelabelrules.nodevouch.io";
/// Set to the brake's number, it lets the changes that wait go ahead.
pub const RELEASE_ANNOTATION: &str = "nodevouch.io/release-brake";
/// Set to `false`, it turns a NodeFeatureRule's brake off.
pub const BRAKE_ANNOTATION: &str = "nodevouch.io/brake";

const LABEL_TEMPLATE: &str = r"^([-A-Za-z0-9_.]|\$\{(fact|field|label|count):[^} ]+\}|\$\{inventory:[^}]+\})*$";

/// Which nodes match, and what they get.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[kube(group = "nodevouch.io", version = "v1", kind = "NodeLabelRule", shortname = "nvrule", status = "RuleStatus")]
#[kube(doc = "Sets labels, taints, annotations and extended resources on the nodes that match it.")]
#[kube(printcolumn(
    name = "Accepted",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Accepted")].status"#
))]
#[kube(printcolumn(name = "Matched", type_ = "integer", json_path = ".status.matched"))]
#[kube(printcolumn(name = "Not-Matched", type_ = "integer", json_path = ".status.notMatched"))]
#[kube(printcolumn(name = "Unknown", type_ = "integer", json_path = ".status.unknown"))]
#[kube(printcolumn(
    name = "Braked",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Braked")].status"#
))]
#[kube(printcolumn(
    name = "Reason",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Accepted")].reason"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.labels) || has(self.taints) || has(self.annotations) || has(self.extendedResources)",
    "message": "a rule sets at least one of labels, taints, annotations and extendedResources",
}]))]
pub struct RuleSpec {
    /// Terms that must all hold. With none, every node matches.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "nullable")]
    #[schemars(length(max = MAX_TERMS))]
    pub r#match: Vec<TermSpec>,
    /// Alternatives, of which one must hold as well: each a term, or match with terms.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "nullable")]
    #[schemars(schema_with = "term::alternatives_schema")]
    pub match_any: Vec<TermSpec>,
    /// The labels of a node that matches. A value may hold ${fact:NAME}, ${field:NAME}, ${label:KEY}, ${inventory:KEY} and
    /// ${count:NAME}.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "nullable")]
    #[schemars(extend("minProperties" = 1, "maxProperties" = MAX_OUTPUTS))]
    #[schemars(extend("additionalProperties" = {"type": "string", "maxLength": MAX_TEXT_BYTES, "pattern": LABEL_TEMPLATE}))]
    pub labels: BTreeMap<String, String>,
    /// Its taints. The controller's --writable-taints must allow each key.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "nullable")]
    #[schemars(length(min = 1, max = MAX_OUTPUTS))]
    pub taints: Vec<TaintSpec>,
    /// Its annotations. The controller's --writable-annotations must allow each key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "nullable")]
    #[schemars(extend("minProperties" = 1, "maxProperties" = MAX_OUTPUTS))]
    #[schemars(extend("additionalProperties" = {"type": "string", "maxLength": MAX_ANNOTATION_BYTES}))]
    pub annotations: BTreeMap<String, String>,
    /// Its extended resources, each a whole number in quotes. The controller's --writable-resources must allow each key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "nullable")]
    #[schemars(extend("minProperties" = 1, "maxProperties" = MAX_OUTPUTS))]
    #[schemars(extend("additionalProperties" = {"type": "string", "maxLength": MAX_TEXT_BYTES}))]
    pub extended_resources: BTreeMap<String, String>,
    /// Lets what a node can set about itself decide a taint, or a label that a node cannot set.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trust_node_claims: bool,
    /// Takes over a key that is already on some node.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
    /// Set to false, the brake holds back none of this rule's changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brake: Option<bool>,
    /// What becomes of a key's values when no rule names the key any more.
    pub deletion_policy: DeletionPolicy,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(deny_unknown_fields)]
pub struct TaintSpec {
    #[schemars(length(max = term::MAX_KEY_BYTES), regex(pattern = term::LABEL_KEY))]
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty", deserialize_with = "nullable")]
    #[schemars(length(max = MAX_TEXT_BYTES), regex(pattern = LABEL_TEMPLATE))]
    pub value: String,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}
