//! The leader's job for NodeMachines: it ends the delay after a deletion, and writes each one's status.

use std::time::Duration;

use futures::{StreamExt, stream};
use nodevouch_api::machine::{MACHINES_CRD, NodeMachine};
use nodevouch_client::{ApiError, Client};
use nodevouch_engine::evidence::{Cluster, CrdCheck, Entry};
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
/// A pass ends after this many, since the cause is then likely to be the same for all.
const MOST_FAILURES: usize = 16;
/// How often a CRD that is being deleted is looked at.
const RECHECK: Duration = Duration::from_secs(5);

pub async fn run(writer: &Writer, index: &Index, in_force: &InForce) {
    let pass = async || {
        let delay = end_deletions(writer, index, in_force).await?;
        write_statuses(writer, index).await.map(|()| delay)
    };
    let job = async || match pass().await {
        Ok(delay) => Outcome::Done(delay),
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

fn out_of_date(cluster: &Cluster) -> Vec<String> {
    let is_stale =
        |(name, entry): &(&String, &Entry)| machine_status(cluster.record(name), entry, clock::now()).is_some();
    cluster.inventory().entries().iter().filter(is_stale).map(|(name, _)| name.clone()).collect()
}

/// In a new order at each pass, so that a status that cannot be written holds up no other.
async fn write_statuses(writer: &Writer, index: &Index) -> Result<(), WriteError> {
    let mut names = index.read(out_of_date);
    fastrand::shuffle(&mut names);
    let writes = stream::iter(names).map(|name| write_status(writer, index, name)).buffer_unordered(IN_FLIGHT);
    let mut errors: Vec<_> = writes.filter_map(async |result| result.err()).take(MOST_FAILURES).collect().await;
    errors.pop().map_or(Ok(()), Err)
}

/// The cache has no history, and may be behind. So the status is added to as it is stored, by compare-and-swap.
async fn write_status(writer: &Writer, index: &Index, name: String) -> Result<(), WriteError> {
    let Some(stored) = writer.reader.api::<NodeMachine>("").find(&name).await? else { return Ok(()) };
    let (status, generation) = (stored.status.unwrap_or_default(), stored.metadata.generation.unwrap_or_default());
    let live = Entry { generation, spec: stored.spec.into(), status };
    let status = index.read(|cluster| {
        cluster.inventory().entries().get(&name).filter(|entry| entry.spec == live.spec)?;
        machine_status(cluster.record(&name), &live, clock::now())
    });
    let Some(status) = status else { return Ok(()) };
    let patch = json!({"metadata": {"resourceVersion": stored.metadata.resource_version}, "status": status});
    let merge = async |client: &Client| client.api::<NodeMachine>("").merge_status(&name, &patch).await;
    match writer.write(format_args!("write the status of the NodeMachine {name}"), merge).await {
        // The watch will bring the change.
        Err(WriteError::Api(ApiError::Conflict(_) | ApiError::NotFound(_))) => Ok(()),
        result => result.map(drop),
    }
}
