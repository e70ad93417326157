//! The annotation in which Kubernetes kept taints until 1.5: a JSON array in a string.

use serde_json::{Map, Value};

use crate::node::Taint;

/// The annotation's taints. An empty string and `null` mean none, as they did to Kubernetes.
pub fn parse_legacy_taints(annotation: &str) -> Result<Vec<Taint>, serde_json::Error> {
    if annotation.trim().is_empty() {
        return Ok(Vec::new());
    }
    let objects: Option<Vec<Map<String, Value>>> = serde_json::from_str(annotation)?;
    objects.into_iter().flatten().map(taint).collect()
}

/// Go matches JSON field names without regard to case, so `{"Key": ...}` was a working taint.
fn taint(object: Map<String, Value>) -> Result<Taint, serde_json::Error> {
    serde_json::from_value(object.into_iter().map(|(field, value)| (field.to_ascii_lowercase(), value)).collect())
}
