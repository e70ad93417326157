//! The checks that need more of a cluster than its Nodes.

use nodevouch_api::labels::PROTECTED_PREFIX;
use nodevouch_client::{ApiError, NodePatch};
use serde_json::json;

use super::check::{Outcome, Snapshot, warning};
use crate::error::Error;
use crate::input::Source;
use crate::nodes::api_server_nodes;
use crate::pods::Pod;

pub fn unmarked_control_plane(snapshot: &Snapshot<'_>) -> Outcome {
    let backing = api_server_nodes(snapshot.source, &snapshot.nodes).map_err(|error| error.to_string())?;
    let names = snapshot.names(|_, verdict| !verdict.control_plane && backing.contains(&verdict.name));
    let fix = "if it runs an API server: kubectl label node NAME node-role.kubernetes.io/control-plane=";
    warning("the node serves the Service default/kubernetes, but nothing marks it as a control plane", names, fix)
        .note()
        .if_any()
}

pub fn controller_on_worker(snapshot: &Snapshot<'_>) -> Outcome {
    let is_controller = |pod: &&Pod| {
        let labels = ["app.kubernetes.io/name", "app.kubernetes.io/component"].map(|key| pod.metadata.labels.get(key));
        labels == [Some("nodevouch"), Some("controller")] && pod.is_active()
    };
    let pods = snapshot.pods.as_ref().map_err(ToString::to_string)?;
    let hosts: Vec<_> = pods.iter().filter(is_controller).filter_map(|pod| pod.spec.node_name.as_ref()).collect();
    if hosts.is_empty() {
        return Err("no controller pod is on a node".to_owned());
    }
    let is_trusted = |verdict: &nodevouch::Verdict| verdict.control_plane_trust == Some(nodevouch::Trust::Trusted);
    let names = snapshot.names(|_, verdict| !is_trusted(verdict) && hosts.contains(&&verdict.name));
    let message = "the controller runs on a worker, whose kubelet can get its token and so forge any label";
    if snapshot.verdicts.iter().any(is_trusted) {
        warning(message, names, "set the chart's controller.nodeSelector to the control planes' label").if_any()
    } else {
        warning(
            message,
            names,
            "this cluster shows no control plane, so run the controller in a pool that runs no untrusted pods",
        )
        .note()
        .if_any()
    }
}

/// Asks, as a kubelet and as a dry run, for a label that NodeRestriction refuses.
pub fn node_restriction(snapshot: &Snapshot<'_>) -> Outcome {
    let Source::Cluster(cluster) = snapshot.source else { return Err("a file cannot show it".to_owned()) };
    let node = snapshot.nodes.first().ok_or("there is no Node to try it on")?.name();
    if cluster.impersonates {
        return Err("this check must act as a node, which is not possible together with --as".to_owned());
    }
    let body = json!({"metadata": {"labels": {format!("{PROTECTED_PREFIX}probe"): "x"}}});
    let patch = NodePatch { body, dry_run: true, as_kubelet: true, ..NodePatch::default() };
    match cluster.block_on(cluster.client.nodes().patch(node, patch)) {
        Ok(_) => {
            let fix = "add NodeRestriction to the API server's --enable-admission-plugins";
            Ok(vec![warning("a kubelet can set protected labels, so no label can be trusted", Vec::new(), fix)])
        }
        Err(ApiError::LabelRestricted(_)) => Ok(Vec::new()),
        Err(error) => Err(Error::of_call("a dry run as a node", error).to_string()),
    }
}
