//! Finds the agents that have stopped reporting.
//!
//! Each replica sees only some reports, so all merge their times into one Lease, which also outlasts a restart. The
//! leader then marks a silent node's report, and the agent's next report clears the mark.

use std::time::{Duration, Instant, SystemTime};

use k8s_openapi::api::coordination::v1::Lease;
use nodevouch_api::Node;
use nodevouch_api::node_report::NodeReport;
use nodevouch_client::{Api, ApiError};
use nodevouch_engine::evidence::Heard;
use nodevouch_engine::time::rfc3339;
use tracing::warn;

use super::election::Elector;
use super::writer::{WriteError, Writer};
use crate::clock;
use crate::index::Index;
use crate::objects::blank;
use crate::telemetry::Telemetry;
use crate::telemetry::events::Event;
use crate::telemetry::readiness::INSTALLATION;

const LEASE: &str = "nodevouch-heard";
const ANNOTATION: &str = "nodevouch.io/last-heard";
/// Only another replica can get in between.
const ATTEMPTS: usize = 3;

/// Runs on every replica.
pub async fn run(
    writer: &Writer,
    elector: &Elector,
    index: &Index,
    telemetry: &Telemetry,
    (namespace, silent_after): (&str, Duration),
) {
    let (leases, mut in_touch_since) = (writer.reader.api::<Lease>(namespace), None);
    loop {
        telemetry.readiness.wait_until_ready(&[INSTALLATION]).await;
        match share(&leases, index).await {
            // After an outage every agent looks silent, until it has tried again and its replica has shared that.
            Ok(())
                if in_touch_since.get_or_insert_with(Instant::now).elapsed() < silent_after / 2
                    || !elector.may_write() => {}
            Ok(()) => {
                let silent = index.read(|cluster| cluster.newly_silent(silent_after, clock::now()));
                for (node, since) in silent {
                    if let Err(error) = mark(writer, telemetry, &node, since).await {
                        warn!("the Node {} cannot be marked as silent: {error}", node.name);
                    }
                }
            }
            Err(error) => {
                warn!("silent agents cannot be found without the Lease {LEASE}: {error}");
                index.merge_heard(&Heard::default());
                in_touch_since = None;
            }
        }
        tokio::time::sleep(silent_after / 5).await;
    }
}

async fn share(leases: &Api<Lease>, index: &Index) -> Result<(), ApiError> {
    let mut attempts = 1..ATTEMPTS;
    loop {
        let mut lease = leases.find(LEASE).await?.unwrap_or_else(|| blank(LEASE));
        let text = lease.metadata.annotations.get_or_insert_default().entry(ANNOTATION.to_owned()).or_default();
        let shared = Heard::parse(text);
        let merged = index.merge_heard(&shared);
        if merged == shared {
            return Ok(());
        }
        *text = merged.to_text();
        match leases.save(&lease).await {
            Err(ApiError::Conflict(_)) if attempts.next().is_some() => {}
            saved => return saved.map(drop),
        }
    }
}

async fn mark(writer: &Writer, telemetry: &Telemetry, node: &Node, since: SystemTime) -> Result<(), WriteError> {
    let stored = writer.reader.api::<NodeReport>("").find(&node.name).await?;
    let Some(mut stored) = stored.filter(|stored| stored.spec.is_for(node) && stored.spec.silent_since.is_none())
    else {
        return Ok(());
    };
    stored.spec.silent_since = Some(rfc3339(since));
    writer.write("mark a silent agent", async |client| client.api("").replace(&stored).await).await?;
    let message = format!("The agent has not reported since {}. The Node keeps its labels", rfc3339(since));
    telemetry.events.publish(Event::on_node(node, "AgentSilent", &message).warning());
    Ok(())
}
