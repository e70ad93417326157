//! The devices that have gone from a node, and are not back.

use nodevouch_api::node_report::{LostDevice, NodeReport};
use nodevouch_client::Object;
use serde::Deserialize;

use super::check::{Outcome, Snapshot, warning};
use crate::input::Source;
use crate::output::shell_word;

/// All that this needs of a NodeReport.
#[derive(Deserialize)]
struct Stored {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(rename = "nodeUID")]
    node_uid: String,
    #[serde(rename = "lostDevices", default)]
    lost: Vec<LostDevice>,
}

pub fn lost(snapshot: &Snapshot<'_>) -> Outcome {
    let mut findings = Vec::new();
    // One column takes the API server far less time than the reports do.
    if let Source::Cluster(cluster) = snapshot.source {
        let column =
            cluster.call("listing nodereports", cluster.client.api::<NodeReport>("").columns(["Lost device"], 0));
        if column.map_err(|error| error.to_string())?.iter().all(|[lost]| lost.is_empty()) {
            return Ok(findings);
        }
    }
    let add = |Stored { metadata: Metadata { name }, spec }| {
        if spec.lost.is_empty() || snapshot.node(&name).is_none_or(|node| node.uid != spec.node_uid) {
            return;
        }
        let describe = |LostDevice { what, had, has, since }: &LostDevice| {
            format!("{what} went from {had} to {has}, since {since}")
        };
        let losses: Vec<_> = spec.lost.iter().map(describe).collect();
        let fix = format!(
            "put the device back. If it was taken out on purpose: kubectl delete nodereport {}",
            shell_word(&name)
        );
        let finding = warning(format!("a device has gone: {}", losses.join("; ")), vec![name], fix);
        // A keyboard or a virtual disk comes and goes.
        findings.push(if spec.lost.iter().all(|lost| lost.what.starts_with("usb")) { finding.note() } else { finding });
    };
    snapshot.source.visit_as(NodeReport::KIND, add).map_err(|error| error.to_string())?;
    Ok(findings)
}
