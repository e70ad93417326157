//! The annotation in which Kubernetes kept taints until 1.5: a JSON array in a string.

use serde_json::{Map, Value};

use crate::node::Taint;

/// Room for hundreds of taints. A node can write the annotation, and it is parsed for every verdict.
const MAX_BYTES: usize = 32 * 1024;

/// The annotation's taints. An empty string and `null` mean none, as they did to Kubernetes.
pub fn parse_legacy_taints(annotation: &str) -> Result<Vec<Taint>, serde_json::Error> {
    if annotation.trim().is_empty() {
        return Ok(Vec::new());
    } else if annotation.len() > MAX_BYTES {
        return Err(serde::de::Error::custom(format!("it is over the limit of {MAX_BYTES} bytes")));
    }
    let objects: Option<Vec<Map<String, Value>>> = serde_json::from_str(annotation)?;
    objects.into_iter().flatten().map(taint).collect()
}

/// Go matches JSON field names without regard to case, so `{"Key": ...}` was a working taint.
fn taint(object: Map<String, Value>) -> Result<Taint, serde_json::Error> {
    serde_json::from_value(object.into_iter().map(|(field, value)| (field.to_ascii_lowercase(), value)).collect())
}
