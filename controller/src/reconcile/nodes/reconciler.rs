//! Brings one Node to what is planned for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nodevouch_api::Node;
use nodevouch_api::owned_keys::Key;
use nodevouch_client::ApiError;
use nodevouch_engine::denial::Search;
use nodevouch_engine::outputs::Changes;

use super::announce;
use super::planner::{Planned, Planner};
use super::send::{Mode, Sent, send};
use crate::clock;
use crate::index::Index;
use crate::index::evaluator::Evaluator;
use crate::limit::{Limiter, Rate};
use crate::lock::lock;
use crate::reconcile::in_force::InForce;
use crate::reconcile::writer::{WriteError, Writer};
use crate::telemetry::Telemetry;

/// A node that undoes its labels without pause is still repaired within a second, at a bounded cost.
const WRITES_PER_NODE: Rate = Rate { burst: 20, every: Duration::from_millis(250) };
/// After this many, the Node is taken to be rewriting itself faster than a read and a write.
const CONFLICTS: usize = 3;
/// The conflicts, and then a few rounds in which admission denies something.
const MAX_ATTEMPTS: usize = CONFLICTS + 6;

pub struct Reconciler<'a> {
    writer: &'a Writer,
    index: &'a Index,
    in_force: &'a InForce,
    telemetry: &'a Telemetry,
    planner: Planner<'a>,
    writes: Mutex<Limiter<String>>,
}

/// How one attempt ended, if not in an error.
enum Attempt {
    Done,
    /// Some keys are now blocked, so the Node must be planned again without them.
    Blocked,
}

impl<'a> Reconciler<'a> {
    pub fn new(writer: &'a Writer, index: &'a Index, in_force: &'a InForce, telemetry: &'a Telemetry) -> Self {
        let planner = Planner { writer, index, in_force, evaluator: Evaluator::new() };
        Self { writer, index, in_force, telemetry, planner, writes: Mutex::new(Limiter::new(WRITES_PER_NODE)) }
    }

    /// Gives the time after which the Node must be planned again even if nothing changes.
    pub async fn reconcile(&self, name: &str) -> Result<Option<Duration>, WriteError> {
        // Before planning, which can take a call too.
        if let Err(wait) = lock(&self.writes).check(&name.to_owned(), Instant::now()) {
            return Ok(Some(wait));
        }
        let mut conflicts = 0;
        for attempt in 0..MAX_ATTEMPTS {
            let Some(planned) = self.planner.plan(name).await else {
                self.forget_denials(name, &BTreeSet::new());
                return Ok(None);
            };
            let Planned { record, plan, .. } = &planned;
            announce::planned(&self.telemetry.events, record, plan);
            if plan.ends_grace {
                self.index.end_grace(&record.node);
            }
            if plan.changes.is_empty() {
                self.index.settle(&record.node, plan.copy_checked);
                return self.finish(planned);
            } else if attempt == 0
                && let Err(wait) = lock(&self.writes).take(name.to_owned(), Instant::now())
            {
                return Ok(Some(wait));
            }
            let mode = if conflicts < CONFLICTS { Mode::Version(&record.version) } else { Mode::AnyVersion };
            match self.attempt(&planned, mode).await {
                Ok(Attempt::Done) => return self.finish(planned),
                Ok(Attempt::Blocked) => {}
                // The watch will bring the deletion, and any namesake.
                Err(WriteError::Api(ApiError::NotFound(_))) => return Ok(None),
                Err(WriteError::Api(ApiError::Conflict(_))) => {
                    conflicts += 1;
                    match self.writer.reader.nodes().find(name).await? {
                        Some(node) if node.uid == record.node.uid => self.index.saw_node(node),
                        _ => return Ok(None),
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Err(ApiError::Conflict("the Node's taints change too fast to be patched".to_owned()).into())
    }

    async fn attempt(&self, Planned { record, plan, .. }: &Planned, mode: Mode<'_>) -> Result<Attempt, WriteError> {
        let (node, changes) = (&*record.node, &plan.changes);
        let suspects = lock(&self.in_force.leader).denials.suspects(&node.name);
        // What has failed before is tried as a dry run first. Labels such as `schedulable` count on it, and would flap.
        let mut result = Ok(None);
        if changes.0.keys().any(|key| suspects.contains(key)) {
            result = self.probe(node, changes, mode).await.map(|sent| sent.filter(|sent| !sent.undone.is_empty()));
        }
        let is_stored = matches!(result, Ok(None));
        if is_stored {
            self.index.note_repairs(node, changes);
            result = self.write(node, changes, mode).await;
        }
        match result {
            Ok(None) => Ok(Attempt::Done),
            Ok(Some(Sent { node: written, undone })) => {
                if is_stored {
                    announce::written(self.telemetry, record, plan, &changes.filter(|key| !undone.0.contains_key(key)));
                    self.index.saw_node(written.clone());
                    self.index.settle(&written, plan.copy_checked && undone.is_empty());
                }
                if undone.is_empty() {
                    return Ok(Attempt::Done);
                }
                let cause = "The API server took the patch, and a mutating admission webhook or policy undid it";
                Ok(self.block(node, "ChangeUndone", undone.0.into_keys().map(|key| (key, cause.to_owned())).collect()))
            }
            Err(WriteError::Api(ApiError::Denied(cause))) => {
                let causes = self.find_denied(node, Search::new(changes.clone(), &cause, &suspects), mode).await?;
                Ok(self.block(node, "ChangeDenied", causes))
            }
            // The Node is at the size limit, so additions fail. Send the removals alone, or a node could keep a label
            // by filling its own object.
            Err(error @ WriteError::Api(ApiError::TooLarge(_))) => {
                let removals = changes.label_removals(node);
                if !removals.is_empty() {
                    self.write(node, &removals, Mode::AnyVersion).await?;
                }
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    async fn write(&self, node: &Node, changes: &Changes, mode: Mode<'_>) -> Result<Option<Sent>, WriteError> {
        if mode == Mode::AnyVersion {
            self.writer.confirm_lease().await?;
        }
        let what = format_args!("patch {changes} on the Node {}", node.name);
        let counted = async |client: &_| {
            let (started, result) = (Instant::now(), send(client, node, changes, mode, false).await);
            let outcome = match &result {
                Ok(sent) if sent.undone.is_empty() => "ok",
                Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => "conflict",
                _ => "error",
            };
            self.telemetry.metrics.patch(outcome, started.elapsed());
            result
        };
        self.writer.write(what, counted).await
    }

    /// Has the API server run its admission on the changes, and store nothing.
    async fn probe(&self, node: &Node, changes: &Changes, mode: Mode<'_>) -> Result<Option<Sent>, WriteError> {
        self.writer.write("try a patch", async |client| send(client, node, changes, mode, true).await).await
    }

    async fn find_denied(
        &self,
        node: &Node,
        mut search: Search,
        mode: Mode<'_>,
    ) -> Result<BTreeMap<Key, String>, WriteError> {
        // If even a patch that changes nothing is denied, no key is the cause.
        self.probe(node, &Changes::default(), mode).await?;
        while let Some(changes) = search.probe() {
            match self.probe(node, &changes, mode).await {
                Ok(_) => search.answer(None),
                Err(WriteError::Api(ApiError::Denied(cause))) => search.answer(Some(&cause)),
                Err(error) => return Err(error),
            }
        }
        Ok(search.denied)
    }

    fn block(&self, node: &Node, reason: &str, causes: BTreeMap<Key, String>) -> Attempt {
        let denials = &mut lock(&self.in_force.leader).denials;
        let known = denials.suspects(&node.name);
        if causes.keys().any(|key| !known.contains(key)) {
            announce::denied(&self.telemetry.events, node, reason, &causes);
            self.in_force.changed.send_replace(());
        }
        denials.add(&node.name, causes, clock::now());
        self.telemetry.metrics.nodes_denied.set(denials.node_count() as i64);
        Attempt::Blocked
    }

    fn forget_denials(&self, name: &str, still_denied: &BTreeSet<Key>) {
        let denials = &mut lock(&self.in_force.leader).denials;
        if denials.retain(name, still_denied) {
            self.telemetry.metrics.nodes_denied.set(denials.node_count() as i64);
            self.in_force.changed.send_replace(());
        }
    }

    fn finish(&self, Planned { record, plan, report_error, .. }: Planned) -> Result<Option<Duration>, WriteError> {
        if let Some(error) = report_error {
            return Err(error);
        }
        self.forget_denials(&record.node.name, &plan.withheld);
        let retry_at = lock(&self.in_force.leader).denials.retry_at(&record.node.name);
        Ok(plan.again_at.into_iter().chain(retry_at).min().map(clock::until))
    }
}
