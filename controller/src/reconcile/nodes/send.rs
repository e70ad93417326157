//! Sends a Node's changes in as few patches as Kubernetes allows.

use nodevouch_api::Node;
use nodevouch_api::owned_keys::Output;
use nodevouch_client::{ApiError, Client, NodePatch};
use nodevouch_engine::outputs::{Changes, taint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode<'a> {
    /// The changes hold only for this resource version of the Node.
    Version(&'a str),
    /// For a Node that changes faster than a read and a write. Its UID is still checked.
    AnyVersion,
}

pub struct Sent {
    pub node: Node,
    /// The changes that the API server took and does not show. A mutating webhook or policy has undone them.
    pub undone: Changes,
}

/// Resources go first and taints last, so that a Node has all else by the time that its startup taint is lifted.
pub async fn send(
    client: &Client,
    node: &Node,
    changes: &Changes,
    mode: Mode<'_>,
    dry_run: bool,
) -> Result<Sent, ApiError> {
    let resources = changes.filter(|key| key.output == Output::Resource);
    let taints = changes.filter(|key| key.output == Output::Taint && mode == Mode::AnyVersion);
    let rest = changes.filter(|key| !resources.0.contains_key(key) && !taints.0.contains_key(key));
    let (nodes, mut sent) = (client.nodes(), None::<Sent>);
    for part in [&resources, &rest, &taints] {
        // With no change at all, one empty patch shows whether admission lets the Node be written.
        if part.is_empty() && !(changes.is_empty() && sent.is_none()) {
            continue;
        }
        let current = sent.as_ref().map(|sent| &sent.node).filter(|_| !dry_run);
        let body = match mode {
            Mode::AnyVersion if !part.of(Output::Taint).is_empty() => {
                taint::json_patch(current.unwrap_or(node), &part.of(Output::Taint))
            }
            Mode::AnyVersion => part.merge_patch(node, None),
            Mode::Version(version) => {
                part.merge_patch(node, Some(current.map_or(version, |node| &node.resource_version)))
            }
        };
        let status = !part.of(Output::Resource).is_empty();
        let answer = match nodes.patch(&node.name, NodePatch { body, status, dry_run, as_kubelet: false }).await {
            // The chart grants `nodes/status` only where resources are writable. Without it, all else can be written.
            // So it must be where a kubelet has made its status one that cannot be patched.
            Err(ApiError::MissingPermission(cause) | ApiError::Undecodable(cause)) if status => {
                Err(ApiError::Denied(cause))
            }
            answer => answer,
        }?;
        let mut undone = sent.map(|sent| sent.undone).unwrap_or_default();
        undone.0.extend(part.missing_on(&answer).0);
        sent = Some(Sent { node: answer, undone });
    }
    Ok(sent.expect("at least one patch is sent"))
}
