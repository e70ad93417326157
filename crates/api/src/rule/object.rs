//! A rule as it is read from a cluster or a file.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::status::RuleStatus;
use crate::nullable;
use crate::owned_keys::DeletionPolicy;

/// The spec stays untyped until it is compiled, so that a spec that does not parse refuses one rule and not the list.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct RuleObject {
    pub metadata: RuleMetadata,
    pub spec: Value,
    #[serde(deserialize_with = "default_if_unreadable")]
    pub status: RuleStatus,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct RuleMetadata {
    pub name: String,
    pub uid: String,
    pub generation: i64,
    #[serde(deserialize_with = "nullable")]
    pub annotations: BTreeMap<String, String>,
}

fn default_if_unreadable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RuleStatus, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).unwrap_or_default())
}

impl RuleObject {
    /// It counts even if the rest of the spec is refused.
    pub fn deletion_policy(&self) -> DeletionPolicy {
        DeletionPolicy::deserialize(&self.spec["deletionPolicy"]).unwrap_or_default()
    }

    /// Whether the controller has accepted the spec as it is now. None if its status does not say yet.
    pub fn is_accepted(&self) -> Option<bool> {
        let accepted = self.status.condition("Accepted")?;
        (accepted.observed_generation == self.metadata.generation).then(|| accepted.is_true())
    }
}
