//! Stores a verified node's report, by compare-and-swap, and only if it says something new.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nodevouch_api::Node;
use nodevouch_api::nfd::NodeKeys;
use nodevouch_api::node_report::{NodeReport, NodeReportSpec};
use nodevouch_api::report::Report;
use nodevouch_api::wanted::Wanted;
use nodevouch_client::{ApiError, Client};
use nodevouch_engine::boot::Shown;
use nodevouch_engine::evidence::changes::{Difference, Topic};
use nodevouch_engine::evidence::intake::{Arrival, Refused};
use nodevouch_engine::evidence::{CachedReport, Cluster, NodeRecord};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::attest::ProvenKeys;
use super::refusal::{Code, Refusal};
use super::verify::VerifiedNode;
use crate::clock;
use crate::index::Index;
use crate::index::evaluator::Evaluator;
use crate::limit::{Limiter, Rate};
use crate::lock::lock;
use crate::telemetry::Telemetry;
use crate::telemetry::events::Event;

/// An honest agent has news at most twice a minute.
const WRITES_PER_NODE: Rate = Rate { burst: 30, every: Duration::from_secs(5) };
/// Each takes a connection to the API server, of about 70 kB.
const IN_FLIGHT: usize = 8;
/// Only another replica, with a report from the same node, can get in between.
const ATTEMPTS: usize = 4;
/// Honest rules take a millisecond. After this, the report is stored without its keys, and the leader adds them.
const EVALUATION_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Written,
    Unchanged,
    /// Its agent is about to send a fuller one.
    Provisional,
}

pub struct Store {
    client: Client,
    index: Arc<Index>,
    telemetry: Telemetry,
    writes: Mutex<Limiter<String>>,
    in_flight: Semaphore,
    evaluator: Evaluator,
}

impl Store {
    pub fn new(client: &Client, index: &Arc<Index>, telemetry: &Telemetry) -> Self {
        let (writes, in_flight) = (Mutex::new(Limiter::new(WRITES_PER_NODE)), Semaphore::new(IN_FLIGHT));
        let (client, index, telemetry) = (client.clone(), Arc::clone(index), telemetry.clone());
        Self { client, index, telemetry, writes, in_flight, evaluator: Evaluator::new() }
    }

    pub async fn store(
        &self,
        verified: &VerifiedNode,
        report: Report,
        proven: &ProvenKeys,
        shown: &Shown,
        wanted: &Wanted,
    ) -> Result<Stored, Refusal> {
        let (reports, node, settings) = (self.client.api::<NodeReport>(""), verified.node(), &self.index.settings);
        let sent = NodeReportSpec {
            node_uid: node.uid.clone(),
            credential: verified.credential(),
            endorsement_keys: proven.hashes().to_vec(),
            proven_at: proven.issued().filter(|_| settings.attestation_max_age.is_some()),
            report,
            ..NodeReportSpec::default()
        };
        let arrival = Arrival { node, sent: &sent, shown, wanted, settings };
        let is_first = match self.index.read(|cluster| cluster.current_report(&node.name)) {
            Some(Some(cached)) if arrival.repeats(&cached, self.index.record(&node.name).as_ref()) => {
                return Ok(Stored::Unchanged);
            }
            cached => cached == Some(None),
        };
        let _permit = self.in_flight.acquire().await;
        for attempt in 0..ATTEMPTS {
            let old = if is_first && attempt == 0 { None } else { reports.find(&node.name).await? };
            let Some(mut write) = arrival.take(self.index.record(&node.name), old.as_ref(), clock::now())? else {
                return Ok(Stored::Unchanged);
            };
            if attempt == 0 && !write.is_urgent {
                let taken = lock(&self.writes).take(node.name.clone(), Instant::now());
                taken.map_err(|wait| Refusal::too_many("changed reports from one node", wait))?;
            }
            if write.needs_live_node {
                self.check_still_exists(node).await?;
            }
            if write.report.spec.nfd_keys.is_none() && write.refused.is_none() {
                write.report.spec.nfd_keys = self.first_keys(node, &write.report).await.map(Into::into);
            }
            match reports.save_for_version(&write.report).await {
                Ok(version) => {
                    self.index.wrote_report(&node.name, &version);
                    self.announce(node, &write.differences);
                    return write.refused.map_or(Ok(Stored::Written), |refused| Err(refused.into()));
                }
                Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(Refusal::new(Code::Overloaded, "other reports from this node keep getting in first"))
    }

    async fn first_keys(&self, node: &Node, report: &NodeReport) -> Option<NodeKeys> {
        let rules = self.index.rules_in_use()?;
        let nfd = rules.nfd.as_ref()?;
        let is_new = |record: &NodeRecord| record.node.uid == node.uid && record.nfd_keys.is_none();
        let mut record = self.index.record(&node.name).filter(is_new)?;
        record.see_report(Some(CachedReport::whole(report).into()), self.index.settings.report_grace, clock::now());
        let evaluation = timeout(EVALUATION_WAIT, self.evaluator.evaluate(nfd, &record)).await.ok()?.ok()??;
        if !self.index.read(Cluster::is_leading) {
            nfd.forget_others(&[]);
        }
        Some(rules.first_keys(&record, evaluation))
    }

    fn announce(&self, node: &Node, differences: &[Difference]) {
        let (mut losses, mut of_boot) = (Vec::new(), Vec::new());
        for difference in differences {
            let text = difference.at(clock::now()).to_string();
            match difference.topic {
                Topic::Loss { kind, .. } => {
                    self.telemetry.metrics.devices_lost(kind, 1);
                    losses.push(text);
                }
                Topic::Boot => of_boot.push(text),
                Topic::Other => {}
            }
        }
        if !losses.is_empty() {
            let message = format!("A device has gone: {}", losses.join("; "));
            self.telemetry.events.publish(Event::on_node(node, "DeviceLost", &message).warning());
        }
        if !of_boot.is_empty() {
            let (changes, events) = (of_boot.join("; "), &self.telemetry.events);
            let event =
                Event::on_node(node, "BootChanged", &format!("The machine's boot values have changed: {changes}"));
            events.log_and_publish(event.with_topic(&changes));
        }
    }

    async fn check_still_exists(&self, node: &Node) -> Result<(), Refusal> {
        match self.client.nodes().find(&node.name).await? {
            Some(live) if live.uid == node.uid => Ok(()),
            Some(_) => Err(Refusal::new(Code::NodeReplaced, format!("the Node {} has been made again", node.name))),
            None => Err(Refusal::new(Code::NodeNotFound, format!("the Node {} has been deleted", node.name))),
        }
    }
}

impl From<Refused> for Refusal {
    fn from(refused: Refused) -> Self {
        Self::new(if refused == Refused::CacheBehind { Code::NotReady } else { Code::ProofRequired }, refused)
    }
}
