//! The leader's job for NodeMachines: it ends the delay after a deletion, and writes each one's status.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use nodevouch_api::machine::{MACHINES_CRD, MachineStatus, NodeMachine};
use nodevouch_client::optional;
use nodevouch_engine::evidence::{Cluster, CrdCheck};
use nodevouch_engine::plan::machine_status;
use serde_json::json;
use tracing::warn;

use super::in_force::InForce;
use super::runner::{Outcome, changes, run_single};
use super::writer::{WriteError, Writer};
use crate::clock;
use crate::index::Index;
use crate::index::live::crd_uid;

/// Changes within this time go in one pass.
const BATCH: Duration = Duration::from_millis(500);
/// Few, since Nodes come first.
const IN_FLIGHT: usize = 4;
/// How often a CRD that is being deleted is looked at.
const RECHECK: Duration = Duration::from_secs(5);

pub async fn run(writer: &Writer, index: &Index, in_force: &InForce) {
    let job = async || match tokio::try_join!(end_deletions(writer, index, in_force), write_statuses(writer, index)) {
        Ok((delay, ())) => Outcome::Done(delay),
        Err(error) => {
            warn!("NodeMachines are out of date: {error}");
            Outcome::Failed
        }
    };
    let triggers =
        stream::select(changes(index.nodes_changed.subscribe()), changes(index.machines_changed.subscribe()));
    run_single(triggers.map(|()| BATCH), job).await;
}

/// Gives the time until the CRD must be read again.
async fn end_deletions(writer: &Writer, index: &Index, in_force: &InForce) -> Result<Option<Duration>, WriteError> {
    let needs_check = || index.read(|cluster| cluster.inventory().needs_crd_check(clock::now()));
    if needs_check() {
        let uid = crd_uid(&writer.reader, MACHINES_CRD).await?;
        let first = index.read(|cluster| cluster.inventory().entries().keys().next().cloned());
        let has_entry = match first.filter(|_| uid.is_some()) {
            Some(name) => writer.reader.api::<NodeMachine>("").find(&name).await?.is_some(),
            None => false,
        };
        index.end_deletions(&CrdCheck { uid, has_entry });
        in_force.changed.send_replace(());
    }
    if needs_check() {
        return Ok(Some(RECHECK));
    }
    Ok(index.read(|cluster| cluster.inventory().next_deletion()).map(clock::until))
}

struct NewStatus {
    name: String,
    uid: String,
    status: MachineStatus,
}

fn new_statuses(cluster: &Cluster) -> Vec<NewStatus> {
    let new = cluster.inventory().entries().iter().filter_map(|(name, entry)| {
        let status = machine_status(cluster.record(name)).filter(|status| *status != entry.status)?;
        Some(NewStatus { name: name.clone(), uid: entry.uid.clone(), status })
    });
    new.collect()
}

async fn write_statuses(writer: &Writer, index: &Index) -> Result<(), WriteError> {
    let write = async |NewStatus { name, uid, status }| {
        let (patch, what) = (
            json!({"metadata": {"uid": uid}, "status": status}),
            format!("write the status of the NodeMachine {name}"),
        );
        writer
            .write(what, async |client| optional(client.api::<NodeMachine>("").merge_status(&name, &patch).await))
            .await
            .map(drop)
    };
    stream::iter(index.read(new_statuses)).map(write).buffer_unordered(IN_FLIGHT).try_collect().await
}
