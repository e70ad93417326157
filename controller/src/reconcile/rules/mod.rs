//! The leader's job for the rules. It makes the calls for each pass of `nodevouch_engine::leader`, and then writes the
//! rules' statuses.

mod load;
mod owned_keys;
mod pass;
mod statuses;

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::Mutex;
use tracing::warn;

use self::pass::Pass;
use super::in_force::InForce;
use super::runner::{Outcome, changes, run_single};
use super::writer::Writer;
use crate::clock;
use crate::index::{Index, Seen, Watcher};
use crate::lock::lock;
use crate::telemetry::Telemetry;

/// When only Nodes have changed, the next pass waits this many times as long as the last pass took, within these bounds.
const PAUSE_FACTOR: u32 = 30;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// Time for the watch on the owned keys to catch up with our own write.
const KEYS_PAUSE: Duration = Duration::from_millis(250);

pub async fn run(
    writer: &Writer,
    index: &Index,
    in_force: &InForce,
    telemetry: &Telemetry,
    (watcher, namespace): (&Watcher, &str),
) {
    let watched = watcher.one::<ConfigMap>(namespace, nodevouch_api::owned_keys::CONFIG_MAP, None);
    let pass = Mutex::new(Pass { writer, index, in_force, telemetry, namespace, keys: None });
    let (must_reload, keys_changed, pause) = (Cell::new(true), Cell::new(false), Cell::new(SHORTEST_PAUSE));
    let job = async || {
        let (mut pass, started) = (pass.lock().await, Instant::now());
        let is_edited = keys_changed.take()
            && match &*watched.borrow() {
                Seen::NotYet => false,
                Seen::Absent => lock(&in_force.leader).stored_version().is_some(),
                Seen::Present(object) => {
                    object.metadata.resource_version.as_deref() != lock(&in_force.leader).stored_version()
                }
            };
        let result = pass.run(must_reload.take() || is_edited).await;
        let _ = in_force.first_attempt.set(());
        pause.set((started.elapsed() * PAUSE_FACTOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        match result {
            Ok(again_at) => Outcome::Done(again_at.map(|time| clock::until(time).max(SHORTEST_PAUSE / 4))),
            Err(error) => {
                warn!("rule labels stay as they are: {error}");
                must_reload.set(true);
                Outcome::Failed
            }
        }
    };
    let rules = changes(index.rules_changed.subscribe()).inspect(|()| must_reload.set(true)).map(|()| Duration::ZERO);
    let keys = changes(watched.clone()).inspect(|()| keys_changed.set(true)).map(|()| KEYS_PAUSE);
    let others = stream::select(changes(index.nodes_changed.subscribe()), changes(in_force.changed.subscribe()));
    run_single(stream::select(stream::select(rules, keys), others.map(|()| pause.get())), job).await;
}
