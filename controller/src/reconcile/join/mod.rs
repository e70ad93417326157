//! The leader's job for kubelets' client certificates: the guard, and joining by TPM. It never denies a request.

mod reviewer;

use std::sync::Mutex;
use std::time::Duration;

use futures::channel::mpsc;
use futures::{StreamExt, stream};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::ResourceExt;
use nodevouch_api::join::{KUBELET_SIGNER, OWN_SIGNER};
use nodevouch_engine::join::{Queue, proof};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tracing::warn;

use self::reviewer::Reviewer;
use super::in_force::InForce;
use super::runner::{self, Outcome, changes, run_single};
use super::writer::Writer;
use crate::clock;
use crate::index::{Followed, Index, Watcher};
use crate::ingest::attest::Challenger;
use crate::lock::lock;
use crate::telemetry::Telemetry;

/// Changes within this time have the requests looked at once.
const BATCH: Duration = Duration::from_secs(1);
/// A lane has one worker at a time, so a flood from one sender takes only one.
const WORKERS: usize = 8;

pub async fn run(
    writer: &Writer,
    index: &Index,
    in_force: &InForce,
    watcher: &Watcher,
    telemetry: &Telemetry,
    namespace: &str,
) {
    let settings = &*index.settings;
    if !settings.join && !settings.join_guard {
        return;
    }
    let (queue, (sender, lanes), changed) = (Mutex::new(Queue::default()), mpsc::unbounded(), watch::Sender::new(()));
    let wake = |lanes: Vec<String>| {
        for lane in lanes {
            let _ = sender.unbounded_send((lane, Duration::ZERO));
        }
    };
    let challenger = &Challenger::new(&watcher.client, namespace);
    if settings.join {
        // It has logged a failure, and is read again for the first question.
        let _ = challenger.master_key().await;
    }
    let has_proof = |object: &CertificateSigningRequest, node: &str| challenger.may_prove_join(node, proof(object));
    let follow = async |signer: &'static str| {
        let api = watcher.client.api::<CertificateSigningRequest>("").with_field("spec.signerName", signer);
        let on_event = |event| {
            wake(
                index
                    .read(|cluster| lock(&queue).on_event((signer, event), has_proof, cluster, settings, clock::now())),
            );
            changed.send_replace(());
        };
        if signer == KUBELET_SIGNER || settings.join {
            watcher.follow(Followed { api, name: ResourceExt::name_any, blocker: None }, on_event).await;
        }
    };
    let reviewer = Reviewer { writer, index, telemetry, queue: &queue, challenger, inventory: None.into() };
    let job = async |lane: &String| {
        let next = index.read(|cluster| lock(&queue).next(lane, cluster, settings, clock::now()));
        let Some((name, verdict)) = next else { return Outcome::Done(None) };
        let reviewed = reviewer.review(&name, verdict).await;
        changed.send_replace(());
        match reviewed {
            Ok(verdict) => lock(&queue).done(&name, verdict),
            Err(error) => {
                warn!(object = name, "a request for a kubelet's client certificate cannot be reviewed: {error}");
                lock(&queue).leave_due(&name);
                return Outcome::Failed;
            }
        }
        Outcome::Done(Some(Duration::ZERO))
    };
    let review_all = async || {
        wake(index.read(|cluster| lock(&queue).review(cluster, settings, clock::now())));
        let pending = index.read(|cluster| lock(&queue).pending(cluster));
        telemetry.metrics.client_requests_pending.set(pending.len() as i64);
        if std::mem::replace(&mut *lock(&in_force.client_requests), pending.clone()) != pending {
            in_force.changed.send_replace(());
        }
        // That can end with no change to any object.
        Outcome::Done(index.read(|cluster| cluster.inventory().may_be_incomplete(clock::now())).then_some(BATCH))
    };
    let triggers =
        [&index.nodes_changed, &index.machines_changed, &changed].map(|one| changes(one.subscribe()).boxed_local());
    let depth = Gauge::default();
    tokio::join!(
        follow(KUBELET_SIGNER),
        follow(OWN_SIGNER),
        runner::run(lanes, (WORKERS, &depth), job),
        run_single(stream::select_all(triggers).map(|()| BATCH), review_all),
    );
}
