//! What has lately happened to a node: its changes, and why a report was refused.

use k8s_openapi::api::core::v1::Event;
use nodevouch_api::Node;
use nodevouch_api::node_report::{NodeReport, NodeReportSpec};
use nodevouch_api::report::{REFUSAL_ACTION, REFUSED};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::input::Source;
use crate::output::note;

#[derive(Serialize)]
pub struct LastRefusal {
    pub code: String,
    pub message: String,
    pub time: String,
}

/// Empty where the node has no report, or that cannot be read.
pub fn stored(source: &Source, node: &Node) -> NodeReportSpec {
    let stored = source.get::<NodeReport>("", node.name()).ok();
    stored.map(|stored| stored.spec).filter(|spec| spec.is_for(node)).unwrap_or_default()
}

/// Events last an hour, and a refused agent keeps trying.
pub fn last_refusal(source: &Source, node: &Node) -> Option<LastRefusal> {
    let mut events = events_of(source, node).unwrap_or_else(|error| {
        if !matches!(error, Error::Missing(_)) {
            note(format!("its refusals are left out: {error}"));
        }
        Vec::new()
    });
    events.retain(|event| {
        event.involved_object.uid.as_deref() == Some(&node.uid) && event.action.as_deref() == Some(REFUSAL_ACTION)
    });
    events.sort_by_key(|event| event.last_timestamp.clone());
    events.into_iter().rev().find_map(|event| {
        let message = event.message?.trim_start_matches(REFUSED).to_owned();
        Some(LastRefusal { code: event.reason?, message, time: event.last_timestamp?.0.to_string() })
    })
}

fn events_of(source: &Source, node: &Node) -> Result<Vec<Event>> {
    let Source::Cluster(cluster) = source else { return source.list("default", "") };
    let events = cluster.client.api::<Event>("default").with_field("involvedObject.name", node.name());
    cluster.call("listing events", events.list())
}
