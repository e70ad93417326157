//! Patches to Nodes.

use http::Method;
use nodevouch_api::Node;
use serde_json::{Value, json};

use crate::api::{Api, MERGE_PATCH};
use crate::error::ApiError;

#[derive(Clone, Debug, Default)]
pub struct NodePatch {
    /// An object is a merge patch, and an array is a JSON patch.
    pub body: Value,
    /// It goes to `nodes/status`.
    pub status: bool,
    /// The API server runs admission, and stores nothing.
    pub dry_run: bool,
    /// Send it as this node's kubelet.
    pub as_kubelet: bool,
}

impl Api<Node> {
    /// In protobuf a kubelet can store what JSON cannot hold, such as the year 36812, and then every patch fails.
    /// A patch that drops those parts passes, and the API server keeps them as they were.
    pub async fn patch(&self, name: &str, mut patch: NodePatch) -> Result<Node, ApiError> {
        match self.patch_once(name, &patch).await {
            Err(ApiError::Undecodable(_)) => {}
            result => return result,
        }
        if let Value::Array(operations) = &mut patch.body {
            let drop_part = |path| json!({"op": "add", "path": path, "value": null});
            operations.extend(["/status", "/metadata/managedFields"].map(drop_part));
        } else {
            patch.body["metadata"]["managedFields"] = Value::Null;
            if !patch.status {
                patch.body["status"] = Value::Null;
            }
        }
        self.patch_once(name, &patch).await
    }

    async fn patch_once(&self, name: &str, patch: &NodePatch) -> Result<Node, ApiError> {
        let subresource = if patch.status { "/status" } else { "" };
        // Looking for unknown fields, of which we send none, takes a fifth of the API server's time for a patch.
        let query = if patch.dry_run { "?dryRun=All" } else { "?fieldValidation=Ignore" };
        let mut request = self.request(Method::PATCH, &format!("{}{subresource}{query}", self.path_of(name)));
        if patch.as_kubelet {
            request = request.header("Impersonate-User", format!("system:node:{name}"));
            request = request.header("Impersonate-Group", "system:nodes");
        }
        let content_type = if patch.body.is_array() { "application/json-patch+json" } else { MERGE_PATCH };
        self.send(request, content_type, &patch.body).await
    }
}
