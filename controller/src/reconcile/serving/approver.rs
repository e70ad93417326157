//! Asks the engine about one request, makes the live reads that it needs, and writes the approval.

use std::net::IpAddr;
use std::sync::Mutex;

use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};
use k8s_openapi::api::core::v1::{Endpoints, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use nodevouch_api::machine::NodeMachine;
use nodevouch_client::{ApiError, Client, Object};
use nodevouch_engine::evidence::{Listing, NodeRecord};
use nodevouch_engine::serving::{Decision, Pending, Policy, Waiting, decide, is_pending, is_still_as_cached};

use crate::index::Index;
use crate::lock::lock;
use crate::reconcile::writer::{WriteError, Writer};
use crate::telemetry::Telemetry;
use crate::telemetry::events::Event;

const PENDING: &str = "ServingCertificatePending";
const APPROVED: &str = "ServingCertificateApproved";

pub struct Approver<'a> {
    pub writer: &'a Writer,
    pub index: &'a Index,
    pub telemetry: &'a Telemetry,
    pub policy: &'a Policy,
    pub pending: &'a Mutex<Pending>,
}

impl Approver<'_> {
    pub async fn review(&self, name: &str) -> Result<(), WriteError> {
        let Some(waiting) = lock(self.pending).get_mut(name).cloned() else { return Ok(()) };
        let mut api_servers = None;
        loop {
            let (decision, record) = self.index.read(|cluster| {
                let decision = match &waiting.request {
                    Ok(request) => decide(request, self.policy, cluster, api_servers.as_deref()),
                    Err(why) => Decision::Wait((*why).to_owned()),
                };
                (decision, cluster.record(&waiting.node).cloned())
            });
            match (decision, record) {
                (Decision::ReadApiServerAddresses, _) => {
                    api_servers = Some(api_server_addresses(&self.writer.reader).await?)
                }
                (Decision::Approve, Some(record)) => return self.approve(name, &waiting, &record).await,
                (Decision::Approve, None) => return Ok(()),
                (Decision::Wait(why), record) => {
                    self.tell(name, &waiting, record.as_ref(), why);
                    return Ok(());
                }
            }
        }
    }

    fn tell(&self, name: &str, waiting: &Waiting, record: Option<&NodeRecord>, why: String) {
        if why == waiting.told {
            return;
        }
        let message = format!("The request {name} for a serving certificate stays pending: {why}");
        let events = &self.telemetry.events;
        events.publish(
            Event::new(CertificateSigningRequest::KIND, (name, &waiting.uid), PENDING, &message)
                .with_topic(&why)
                .warning(),
        );
        if let Some(record) = record {
            events.publish(Event::on_node(&record.node, PENDING, &message).warning());
        }
        if let Some(waiting) = lock(self.pending).get_mut(name) {
            waiting.told = why;
        }
    }

    /// An approval cannot be taken back, so the cache is checked against the API server first.
    async fn approve(&self, name: &str, waiting: &Waiting, record: &NodeRecord) -> Result<(), WriteError> {
        let (client, node) = (&self.writer.reader, &*record.node);
        let object = client.api::<CertificateSigningRequest>("").find(name).await?;
        let Some(mut object) =
            object.filter(|object| object.metadata.uid.as_ref() == Some(&waiting.uid) && is_pending(object))
        else {
            return Ok(());
        };
        let entry = match client.api::<NodeMachine>("").find(&node.name).await {
            Err(ApiError::MissingCrd(_)) if record.machine.listing == Listing::Unknown => None,
            entry => entry?,
        };
        if !is_still_as_cached(record, client.nodes().find(&node.name).await?.as_ref(), entry.as_ref()) {
            return Err(ApiError::Conflict("its Node or its NodeMachine has just changed".to_owned()).into());
        }
        let message =
            format!("nodevouch has verified the node {}, and its right to every name in the request", node.name);
        object.status.get_or_insert_default().conditions.get_or_insert_default().push(
            CertificateSigningRequestCondition {
                type_: "Approved".to_owned(),
                status: "True".to_owned(),
                reason: Some(APPROVED.to_owned()),
                message: Some(message),
                ..CertificateSigningRequestCondition::default()
            },
        );
        let what = format_args!("approve the request {name}");
        if self
            .writer
            .write(what, async |client| client.api("").replace_part(&object, "approval").await)
            .await?
            .is_some()
        {
            self.telemetry.metrics.serving_requests_approved.inc();
            let message = format!("The request {name} for a serving certificate is approved");
            self.telemetry.events.log_and_publish(Event::on_node(node, APPROVED, &message));
        }
        Ok(())
    }
}

/// Of the Service `default/kubernetes`, and of its backends.
async fn api_server_addresses(client: &Client) -> Result<Vec<IpAddr>, ApiError> {
    const NAME: &str = "kubernetes";
    let service =
        client.api::<Service>("default").find(NAME).await?.and_then(|service| service.spec).unwrap_or_default();
    let slices = client
        .api::<EndpointSlice>("default")
        .with_labels(&format!("kubernetes.io/service-name={NAME}"))
        .list()
        .await?;
    let subsets = client.api::<Endpoints>("default").find(NAME).await?.and_then(|endpoints| endpoints.subsets);
    let of_slices = slices.into_iter().flat_map(|slice| slice.endpoints).flat_map(|endpoint| endpoint.addresses);
    let of_endpoints =
        subsets.into_iter().flatten().filter_map(|subset| subset.addresses).flatten().map(|address| address.ip);
    let of_service = [service.cluster_ips, service.external_ips].into_iter().flatten().flatten();
    Ok(of_service.chain(of_slices).chain(of_endpoints).filter_map(|text| text.parse().ok()).collect())
}
