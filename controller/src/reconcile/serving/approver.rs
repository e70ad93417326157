//! Asks the engine about one request, makes the live reads that it needs, and writes the approval.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::node_report::NodeReport;
use nodevouch_client::{ApiError, Object};
use nodevouch_engine::evidence::{Listing, NodeRecord};
use nodevouch_engine::serving::{ApiServer, Decision, Obstacle, Pending, Policy, Waiting, decide, is_still_as_cached};
use nodevouch_engine::signing_request::is_pending;

use super::api_server;
use crate::index::Index;
use crate::lock::lock;
use crate::reconcile::approval::approve;
use crate::reconcile::writer::{WriteError, Writer};
use crate::telemetry::Telemetry;
use crate::telemetry::events::Event;

const PENDING: &str = "ServingCertificatePending";
const APPROVED: &str = "ServingCertificateApproved";
/// Requests that are reviewed within this time share one read of the API server's names.
const REREAD: Duration = Duration::from_millis(250);

pub struct Approver<'a> {
    pub writer: &'a Writer,
    pub index: &'a Index,
    pub telemetry: &'a Telemetry,
    pub policy: &'a Policy,
    pub pending: &'a Mutex<Pending>,
    pub last_read: tokio::sync::Mutex<Option<(Instant, ApiServer)>>,
}

impl Approver<'_> {
    pub async fn review(&self, name: &str) -> Result<(), WriteError> {
        let Some(waiting) = lock(self.pending).get_mut(name).cloned() else { return Ok(()) };
        let mut found = None;
        loop {
            let (decision, record) = self.index.read(|cluster| {
                let decision = match &waiting.request {
                    Ok(request) => decide(request, self.policy, cluster, found.as_ref()),
                    Err(why) => {
                        Decision::Wait(Obstacle::new(why, "no kubelet sends such a request, so find out who did"))
                    }
                };
                (decision, cluster.record(&waiting.node).cloned())
            });
            match (decision, record) {
                (Decision::ReadApiServer, record) => match self.api_server().await {
                    Ok(read) => found = Some(read),
                    Err(error) => {
                        let cause = "the API server's own names and addresses cannot be read";
                        self.tell(name, &waiting, record.as_ref(), Obstacle::new(cause, "see the controller's log"));
                        return Err(error.into());
                    }
                },
                (Decision::Approve, Some(record)) => return self.approve(name, &waiting, &record).await,
                (Decision::Approve, None) => return Ok(()),
                (Decision::Wait(why), record) => {
                    self.tell(name, &waiting, record.as_ref(), why);
                    return Ok(());
                }
            }
        }
    }

    async fn api_server(&self) -> Result<ApiServer, ApiError> {
        let mut last = self.last_read.lock().await;
        if let Some((_, read)) = last.as_ref().filter(|(time, _)| time.elapsed() < REREAD) {
            return Ok(read.clone());
        }
        let started = Instant::now();
        Ok(last.insert((started, api_server::read(&self.writer.reader).await?)).1.clone())
    }

    fn tell(&self, name: &str, waiting: &Waiting, record: Option<&NodeRecord>, why: Obstacle) {
        if Some(&why) == waiting.told.as_ref() {
            return;
        }
        let Obstacle { cause, fix } = &why;
        let message = format!("The request {name} for a serving certificate stays pending: {cause}; {fix}");
        let events = &self.telemetry.events;
        events.publish(
            Event::new(CertificateSigningRequest::KIND, (name, &waiting.uid), PENDING, &message)
                .with_topic(cause)
                .warning(),
        );
        if let Some(record) = record {
            events.publish(Event::on_node(&record.node, PENDING, &message).warning());
        }
        if let Some(waiting) = lock(self.pending).get_mut(name) {
            waiting.told = Some(why);
        }
    }

    /// An approval cannot be taken back, so the cache is checked against the API server first.
    async fn approve(&self, name: &str, waiting: &Waiting, record: &NodeRecord) -> Result<(), WriteError> {
        let (client, node) = (&self.writer.reader, &*record.node);
        let object = client.api::<CertificateSigningRequest>("").find(name).await?;
        let Some(object) =
            object.filter(|object| object.metadata.uid.as_ref() == Some(&waiting.uid) && is_pending(object))
        else {
            return Ok(());
        };
        let entry = match client.api::<NodeMachine>("").find(&node.name).await {
            Err(ApiError::MissingCrd(_)) if record.machine.listing == Listing::Unknown => None,
            entry => entry?,
        };
        let has_key = entry.as_ref().is_some_and(|entry| entry.spec.endorsement_keys.is_some());
        let report = if has_key { client.api::<NodeReport>("").find(&node.name).await? } else { None };
        if !is_still_as_cached(record, client.nodes().find(&node.name).await?.as_ref(), entry.as_ref(), report.as_ref())
        {
            return Err(
                ApiError::Conflict("its Node, its report or its NodeMachine has just changed".to_owned()).into()
            );
        }
        let message =
            format!("nodevouch has verified the node {}, and its right to every name in the request", node.name);
        if approve(self.writer, object, APPROVED, message).await? {
            self.telemetry.metrics.serving_requests_approved.inc();
            let message = format!("The request {name} for a serving certificate is approved");
            self.telemetry.events.log_and_publish(Event::on_node(node, APPROVED, &message));
        }
        Ok(())
    }
}
