//! Asks the engine for a Node's plan, and makes the calls on the Node's report that the engine asks for.

use std::sync::Arc;

use nodevouch_api::Node;
use nodevouch_api::nfd::NodeKeys;
use nodevouch_api::node_report::{NodeReport, NodeReportSpec};
use nodevouch_client::ApiError;
use nodevouch_engine::evidence::{CachedReport, Cluster, NodeRecord};
use nodevouch_engine::ownership::RuleSet;
use nodevouch_engine::plan::{Inputs, LiveRead, Plan, Step, plan};

use crate::clock;
use crate::index::Index;
use crate::index::evaluator::{Evaluator, RETRY};
use crate::lock::lock;
use crate::reconcile::in_force::InForce;
use crate::reconcile::writer::{WriteError, Writer};

/// Only the node's own agent can get in between the read of its report and the write.
const MAX_STORES: usize = 4;

pub struct Planned {
    pub record: NodeRecord,
    pub plan: Plan,
    /// Why the report could not be read or written. The plan then leaves out what rests on that.
    pub report_error: Option<WriteError>,
    /// Held until the write has landed, so that a key stays owned while it may yet be set.
    _rules: Option<Arc<RuleSet>>,
}

pub struct Planner<'a> {
    pub writer: &'a Writer,
    pub index: &'a Index,
    pub in_force: &'a InForce,
    pub evaluator: Evaluator,
}

impl Planner<'_> {
    /// None if the Node is gone.
    pub async fn plan(&self, name: &str) -> Option<Planned> {
        let Self { writer, index, in_force, .. } = self;
        // None until the report has been read.
        let (mut live, mut stores) = (None::<Result<Option<NodeReport>, WriteError>>, 0..MAX_STORES);
        loop {
            let live_report = match &live {
                None => LiveRead::NotMade,
                Some(Ok(stored)) => {
                    LiveRead::Found(stored.as_ref().map(|stored| Arc::new(CachedReport::whole(stored))))
                }
                Some(Err(_)) => LiveRead::Failed,
            };
            let (record, rules) = (index.record(name)?, lock(&in_force.leader).in_force());
            let evaluation = match rules.as_ref().and_then(|rules| rules.nfd.as_ref()) {
                Some(nfd) => {
                    self.evaluator.evaluate(nfd, &live_report.applied_to(&record, &index.settings, clock::now())).await
                }
                None => Ok(None),
            };
            let now = clock::now();
            let blocked = lock(&in_force.leader).denials.blocked(name, now);
            let inputs = Inputs {
                settings: &index.settings,
                rules: rules.as_deref(),
                record: &record,
                live_report: &live_report,
                evaluation: evaluation.as_ref().ok().and_then(Option::as_ref),
                blocked: &blocked,
                cluster_has_schedulable_node: index.read(Cluster::has_schedulable_node),
                now,
            };
            let step = plan(&inputs, &mut lock(&in_force.leader).brakes);
            live = match (step, live) {
                (Step::Write(mut plan), live) => {
                    if plan.met_brake {
                        in_force.changed.send_replace(());
                    }
                    if let Some(givers) = plan.givers.take() {
                        index.remember_givers(&record.node, givers);
                    }
                    plan.again_at = plan.again_at.into_iter().chain(evaluation.is_err().then(|| now + RETRY)).min();
                    return Some(Planned {
                        record,
                        plan: *plan,
                        report_error: live.and_then(Result::err),
                        _rules: rules,
                    });
                }
                (Step::StoreKeys(_), _) if stores.next().is_none() => {
                    let cause = "the Node's report does not keep its nfdKeys; are the CRDs up to date?";
                    Some(Err(ApiError::Conflict(cause.to_owned()).into()))
                }
                (Step::StoreKeys(keys), Some(Ok(stored))) => match store_keys(writer, &record.node, stored, keys).await
                {
                    Err(WriteError::Api(ApiError::Conflict(_) | ApiError::NotFound(_))) => None,
                    result => Some(result.map(Some)),
                },
                (Step::ReadReport | Step::StoreKeys(_), _) => {
                    let result = writer.reader.api::<NodeReport>("").find(name).await;
                    if result.is_err() {
                        index.restart_grace(&record.node);
                    }
                    Some(result.map_err(WriteError::from))
                }
            };
        }
    }
}

/// Compare-and-swap. A Node with no report gets a NodeReport that has only the keys.
async fn store_keys(
    writer: &Writer,
    node: &Node,
    stored: Option<NodeReport>,
    keys: NodeKeys,
) -> Result<NodeReport, WriteError> {
    let mut report = match stored {
        Some(stored) if stored.spec.belongs_to(node) => stored,
        // The report is another Node's. If the cache is behind, that Node is the later one.
        Some(_) if writer.reader.nodes().get(&node.name).await?.uid != node.uid => {
            return Err(ApiError::Conflict(format!("the Node {} has been made again", node.name)).into());
        }
        other => {
            let mut report = NodeReport::owned_by(node, NodeReportSpec::unreported(node));
            report.metadata.resource_version = other.map(|other| other.version().to_owned());
            report
        }
    };
    report.spec.nfd_keys = Some(keys.into());
    let what = format!("store the keys that NFD mode owns on the Node {}", node.name);
    let written = writer.write(what, async |client| client.api("").save(&report).await).await?;
    Ok(written.unwrap_or(report))
}
