//! The leader's job for kubelets' serving certificates. It approves a request or leaves it pending, and never denies.

mod api_server;
mod approver;

use std::sync::Mutex;
use std::time::Duration;

use futures::channel::mpsc;
use futures::{StreamExt, stream};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::ResourceExt;
use nodevouch_engine::serving::{Pending, Policy, SIGNER};
use prometheus_client::metrics::gauge::Gauge;
use tracing::warn;

use self::approver::Approver;
use super::in_force::InForce;
use super::runner::{self, Outcome, changes};
use super::writer::Writer;
use crate::index::{Followed, Index, Watcher};
use crate::lock::lock;
use crate::telemetry::Telemetry;

/// Changes to Nodes within this time have the pending requests looked at once.
const BATCH: Duration = Duration::from_secs(1);
const WORKERS: usize = 4;

pub async fn run(
    writer: &Writer,
    index: &Index,
    in_force: &InForce,
    watcher: &Watcher,
    telemetry: &Telemetry,
    policy: Option<&Policy>,
) {
    let Some(policy) = policy else { return };
    let (pending, (sender, arrivals)) = (Mutex::new(Pending::default()), mpsc::unbounded());
    let requests = watcher.client.api::<CertificateSigningRequest>("").with_field("spec.signerName", SIGNER);
    let publish = |pending: &Pending| {
        let newest = pending.newest_of_each_node();
        if std::mem::replace(&mut *lock(&in_force.serving_requests), newest.clone()) != newest {
            in_force.changed.send_replace(());
        }
    };
    let on_event = |event| {
        let mut pending = lock(&pending);
        if let Some(name) = index.read(|cluster| pending.on_event(event, cluster)) {
            let _ = sender.unbounded_send((name, Duration::ZERO));
        }
        telemetry.metrics.serving_requests_pending.set(pending.names().len() as i64);
        publish(&pending);
    };
    let approver = Approver { writer, index, telemetry, policy, pending: &pending, last_read: None.into() };
    let job = async |name: &String| {
        let reviewed = approver.review(name).await;
        publish(&lock(&pending));
        match reviewed {
            Ok(()) => Outcome::Done(None),
            Err(error) => {
                warn!(object = name, "a request for a serving certificate cannot be reviewed: {error}");
                Outcome::Failed
            }
        }
    };
    let others = stream::select(changes(index.nodes_changed.subscribe()), changes(index.machines_changed.subscribe()));
    let all = others.flat_map(|()| stream::iter(lock(&pending).names()).map(|name| (name, BATCH)));
    let depth = Gauge::default();
    tokio::join!(
        watcher.follow(Followed { api: requests, name: ResourceExt::name_any, blocker: None }, on_event),
        runner::run(stream::select(arrivals, all), (WORKERS, &depth), job)
    );
}
