//! Evaluates NFD mode's rules for a Node that has a new report. That can take long, so it runs on another thread, and
//! for one Node at a time.

use std::sync::Arc;
use std::time::Duration;

use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::nfd::{Evaluation, RuleSet};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

/// Of the workers. The rest stay free for repairs.
const MAX_WAITING: usize = 12;
/// When a Node that has found no place is planned again.
pub const RETRY: Duration = Duration::from_millis(500);

pub struct Evaluator {
    waiting: Semaphore,
    running: Arc<Semaphore>,
}

/// Too many Nodes wait for their evaluation already.
pub struct Busy;

impl Evaluator {
    pub fn new() -> Self {
        Self { waiting: Semaphore::new(MAX_WAITING), running: Semaphore::new(1).into() }
    }

    /// None for a record with no features.
    pub async fn evaluate(&self, rules: &Arc<RuleSet>, record: &NodeRecord) -> Result<Option<Arc<Evaluation>>, Busy> {
        let remembered = rules.recall(record);
        if remembered.is_some() || !record.has_features() {
            return Ok(remembered);
        }
        let _place = self.waiting.try_acquire().map_err(|_| Busy)?;
        // The thread holds the turn, since it runs on if the caller stops waiting.
        let turn = Arc::clone(&self.running).acquire_owned().await;
        let (rules, record) = (Arc::clone(rules), record.clone());
        let evaluate = move || {
            let _turn = turn;
            rules.evaluate(&record)
        };
        Ok(spawn_blocking(evaluate).await.expect("an evaluation ends only by returning"))
    }
}
