//! Carries out the engine's verdict on one request, with the live reads that it needs.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::ResourceExt;
use nodevouch_api::join::{CLEARED, KEYS, REFUSED, REPLY, Reply};
use nodevouch_api::machine::NodeMachine;
use nodevouch_client::{ApiError, Object};
use nodevouch_engine::evidence::Inventory;
use nodevouch_engine::join::{
    APPROVED, Admission, Clearance, Kind, Live, Queue, Request, Verdict, annotation, check_live, proof,
};
use nodevouch_engine::signing_request::{access_review, is_pending};
use nodevouch_engine::time::unix;
use serde_json::json;

use crate::clock;
use crate::index::Index;
use crate::ingest::attest::Challenger;
use crate::ingest::{Code, Refusal};
use crate::lock::lock;
use crate::reconcile::approval::approve;
use crate::reconcile::writer::{WriteError, Writer};
use crate::telemetry::Telemetry;
use crate::telemetry::events::Event;

pub struct Reviewer<'a> {
    pub writer: &'a Writer,
    pub index: &'a Index,
    pub telemetry: &'a Telemetry,
    pub queue: &'a Mutex<Queue>,
    pub challenger: &'a Challenger,
    /// The last live list of the NodeMachines, with when it began.
    pub inventory: tokio::sync::Mutex<Option<(SystemTime, Arc<Inventory>)>>,
}

/// Gives what is wrong with the request. The rest is our own failure, and is tried again.
fn its_fault(refusal: Refusal) -> Result<String, WriteError> {
    if refusal.code == Code::NoChallenge { Err(ApiError::Refused(refusal.message).into()) } else { Ok(refusal.message) }
}

impl Reviewer<'_> {
    /// Gives what has been done.
    pub async fn review(&self, name: &str, verdict: Verdict) -> Result<Verdict, WriteError> {
        let asked = clock::now();
        let object = self.writer.reader.api::<CertificateSigningRequest>("").find(name).await?;
        // The watch will bring whatever has become of it.
        let Some(object) = object.filter(is_pending) else { return Ok(verdict) };
        let request = lock(self.queue).request(name, object.metadata.uid.as_deref());
        let Some(request) = request else { return Err(ApiError::Conflict("it has been made again".to_owned()).into()) };
        if let Some(why) = annotation(&object, REFUSED) {
            return Ok(Verdict::Guard(Clearance::Refused(why.to_owned())));
        }
        let why_refused = match &verdict {
            Verdict::Guard(Clearance::Waits(why)) => {
                self.tell(&object, &request, "ClientCertificatePending", &format!("waits, because {why}"));
                None
            }
            Verdict::Guard(clearance) => self.guard(&object, &request, clearance).await?,
            Verdict::Reply(admission) => self.reply(&object, admission).await?,
            Verdict::Check => self.check(&object, &request, asked).await?,
        };
        let Some(why) = why_refused else { return Ok(verdict) };
        self.annotate(&object, REFUSED, &why).await?;
        self.telemetry.metrics.client_request("refused");
        self.tell(&object, &request, "ClientCertificateRefused", &format!("is refused, because {why}"));
        Ok(Verdict::Guard(Clearance::Refused(why)))
    }

    async fn live(&self, name: &str) -> Result<Live, ApiError> {
        let client = &self.writer.reader;
        let entry = match client.api::<NodeMachine>("").find(name).await {
            Err(ApiError::MissingCrd(_)) if self.index.read(|cluster| cluster.inventory().is_unknown()) => None,
            entry => entry?,
        };
        let has_key = entry.as_ref().is_some_and(|entry| entry.spec.endorsement_keys.is_some());
        let node = client.nodes().find(name).await?;
        let report = if has_key && node.is_some() { client.api("").find(name).await? } else { None };
        Ok(Live { node, entry, report })
    }

    /// This and the next two give why the request is refused, if it is.
    async fn guard(
        &self,
        object: &CertificateSigningRequest,
        request: &Request,
        clearance: &Clearance,
    ) -> Result<Option<String>, WriteError> {
        if matches!(request.kind, Kind::Guarded { .. }) {
            let live = self.live(&request.node).await?;
            let is_current = self.index.read(|cluster| {
                let now = lock(self.queue).clearance(&object.name_any(), cluster, &self.index.settings, clock::now());
                live.is_as_cached(&request.node, cluster) && now.as_ref() == Some(clearance)
            });
            if !is_current {
                return Err(
                    ApiError::Conflict("its Node, its report or its NodeMachine has just changed".to_owned()).into()
                );
            }
        }
        if let Clearance::Refused(why) = clearance {
            return Ok(Some(why.clone()));
        }
        self.annotate(object, CLEARED, &object.uid().unwrap_or_default()).await?;
        self.telemetry.metrics.client_request("cleared");
        if self.index.settings.join
            && request.kind == (Kind::Guarded { is_renewal: true })
            && lock(self.queue).is_flooded()
        {
            self.approve_renewal(&object.name_any()).await?;
        }
        Ok(None)
    }

    /// Does what kube-controller-manager would do once it had worked through a flood. A machine that has just joined
    /// cannot wait for that.
    async fn approve_renewal(&self, name: &str) -> Result<(), WriteError> {
        let client = &self.writer.reader;
        let object = client.api::<CertificateSigningRequest>("").find(name).await?;
        let is_cleared =
            |object: &CertificateSigningRequest| annotation(object, CLEARED) == object.metadata.uid.as_deref();
        let Some(object) = object.filter(is_pending).filter(is_cleared) else { return Ok(()) };
        let review = access_review(&object.spec, "selfnodeclient");
        if client.api("").create(&review).await?.status.is_some_and(|status| status.allowed) {
            approve(self.writer, object, "AutoApproved", "nodevouch has cleared this renewal".to_owned()).await?;
        }
        Ok(())
    }

    async fn reply(
        &self,
        object: &CertificateSigningRequest,
        admission: &Admission,
    ) -> Result<Option<String>, WriteError> {
        let mut reply = match admission.clone() {
            Admission::Join { name, key } => Reply { name, key, ..Reply::default() },
            Admission::NotEnrolled { key } => {
                Reply { key, waits: "no NodeMachine lists its TPM".to_owned(), ..Reply::default() }
            }
            Admission::Wait(waits) => Reply { waits, ..Reply::default() },
        };
        if !reply.key.is_empty() {
            let question = annotation(object, KEYS).unwrap_or_default().as_bytes();
            match self.challenger.challenge_for_join(&reply.name, question, &reply.key).await {
                Ok(challenge) => reply.challenge = challenge,
                Err(refusal) => return its_fault(refusal).map(Some),
            }
        }
        self.annotate(object, REPLY, &json!(reply).to_string()).await.map(|()| None)
    }

    async fn check(
        &self,
        object: &CertificateSigningRequest,
        request: &Request,
        asked: SystemTime,
    ) -> Result<Option<String>, WriteError> {
        let name = &request.node;
        let key = match self.challenger.check_join(name, proof(object)).await {
            Ok(key) => key,
            Err(refusal) => return its_fault(refusal).map(Some),
        };
        if request.kind == Kind::Introduction {
            return self
                .annotate(object, REPLY, &json!(Reply { key, ..Reply::default() }).to_string())
                .await
                .map(|()| None);
        }
        let inventory = self.inventory_after(asked).await?;
        if let Err(why) = check_live(name, &key, &inventory, &self.live(name).await?) {
            return Ok(Some(why));
        }
        let message = format!("The machine has proven the TPM key {key}, which the NodeMachine {name} lists");
        if approve(self.writer, object.clone(), APPROVED, message).await? {
            lock(self.queue).note_approval(name, unix(clock::now()) as i64, true, clock::now());
            self.telemetry.metrics.client_request("approved");
            let (request, uid) = (object.name_any(), object.uid().unwrap_or_default());
            let message = format!("The machine {name} joins by its TPM key {key}");
            self.telemetry.events.log_and_publish(Event::new(
                CertificateSigningRequest::KIND,
                (&request, &uid),
                APPROVED,
                &message,
            ));
        }
        Ok(None)
    }

    /// The joins that are reviewed together share one list.
    async fn inventory_after(&self, time: SystemTime) -> Result<Arc<Inventory>, ApiError> {
        let mut last = self.inventory.lock().await;
        if let Some((_, inventory)) = last.as_ref().filter(|(began, _)| *began >= time) {
            return Ok(Arc::clone(inventory));
        }
        let (began, mut inventory) = (clock::now(), Inventory::default());
        let put = |mut machine: NodeMachine| {
            machine.spec = nodevouch_api::machine::NodeMachineSpec {
                endorsement_keys: machine.spec.endorsement_keys,
                ..Default::default()
            };
            inventory.put(machine);
        };
        self.writer.reader.api("").visit(put).await?;
        Ok(Arc::clone(&last.insert((began, inventory.into())).1))
    }

    /// Only the version that was read is changed.
    async fn annotate(&self, object: &CertificateSigningRequest, key: &str, value: &str) -> Result<(), WriteError> {
        let (name, version) = (object.name_any(), object.resource_version());
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {key: value}}});
        let what = format!("set {key} on the request {name}");
        let merge = async |client: &nodevouch_client::Client| {
            client.api::<CertificateSigningRequest>("").merge(&name, &patch).await
        };
        self.writer.write(what, merge).await.map(drop)
    }

    fn tell(&self, object: &CertificateSigningRequest, Request { node, .. }: &Request, reason: &str, what: &str) {
        let (name, uid, sender) =
            (object.name_any(), object.uid().unwrap_or_default(), object.spec.username.as_deref());
        let message = format!(
            "The request {name} by {} for the credential of the Node \"{node}\" {what}",
            sender.unwrap_or_default()
        );
        let events = &self.telemetry.events;
        events.publish(Event::new(CertificateSigningRequest::KIND, (&name, &uid), reason, &message).warning());
        if let Some(record) = self.index.record(node) {
            events.log_and_publish(Event::on_node(&record.node, reason, &message).warning());
        }
    }
}
