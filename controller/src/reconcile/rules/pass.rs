//! One pass over the rules.

use std::time::{Duration, SystemTime};

use nodevouch_api::owned_keys::UnreadableKeys;
use nodevouch_client::ApiError;
use nodevouch_engine::nfd;
use nodevouch_engine::plan::Review;
use tokio::task::spawn_blocking;

use super::load::{read_feature_rules, read_rules};
use super::owned_keys::KeysObject;
use super::statuses::write_statuses;
use crate::clock;
use crate::index::Index;
use crate::lock::lock;
use crate::reconcile::in_force::InForce;
use crate::reconcile::writer::{WriteError, Writer};
use crate::telemetry::Telemetry;

/// How long a pass waits for new NodeFeatureRules to be evaluated on every Node. Honest rules take less, so a Node
/// gets all its keys in one write. Slow ones come into force in a later pass.
const EVALUATION_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum PassError {
    #[error("reading the rules: {0}")]
    Read(#[from] ApiError),
    #[error(
        "BrokenOwnedKeys: {0}. New nodes keep the startup taint until it is repaired; see \"Broken owned keys\" in \
         docs/troubleshooting.md"
    )]
    Broken(#[from] UnreadableKeys),
    #[error(transparent)]
    Write(#[from] WriteError),
}

pub struct Pass<'a> {
    pub writer: &'a Writer,
    pub index: &'a Index,
    pub in_force: &'a InForce,
    pub telemetry: &'a Telemetry,
    pub namespace: &'a str,
    /// None until it has been read in this term.
    pub keys: Option<KeysObject>,
}

impl Pass<'_> {
    /// Gives the time at which another pass is due even if nothing changes.
    pub async fn run(&mut self, reload: bool) -> Result<Option<SystemTime>, PassError> {
        let leader = &self.in_force.leader;
        // NodeFeatureRules that cannot be read hold up no NodeLabelRule.
        let mut nfd_loaded = Ok(());
        if reload {
            self.reload().await?;
            if self.index.nfd_worker.is_some() {
                nfd_loaded = read_feature_rules(&self.writer.reader, leader).await;
            }
        } else if lock(leader).has_no_owner() {
            return Ok(None);
        }
        self.evaluate_feature_rules().await;
        let review = self.review().await;
        if let Some(keys) = &mut self.keys {
            let contents = lock(leader).to_store(&review);
            keys.store(self.writer, self.namespace, contents).await?;
            if lock(leader).put_in_force(&review, keys.version()) {
                self.index.use_rules(lock(leader).in_force());
                self.index.plan_all_again();
            }
        }
        write_statuses(self, &review).await?;
        nfd_loaded?;
        Ok(review.again_at)
    }

    async fn reload(&mut self) -> Result<(), PassError> {
        read_rules(&self.writer.reader, self.index, &self.in_force.leader).await?;
        let keys = KeysObject::load(self.writer, self.namespace).await?;
        self.telemetry.metrics.owned_keys_broken.set(keys.is_err().into());
        let keys = self.keys.insert(keys?);
        lock(&self.in_force.leader).read_keys(keys.to_stored(), clock::now());
        Ok(())
    }

    async fn evaluate_feature_rules(&self) {
        let Some(set) = lock(&self.in_force.leader).next_feature_rules(clock::now()) else { return };
        let (records, changed) = (self.index.records(), self.in_force.changed.clone());
        let mut work = spawn_blocking(move || nfd::RuleSet::evaluate_all(&set, &records));
        if tokio::time::timeout(EVALUATION_WAIT, &mut work).await.is_err() {
            tokio::spawn(async move {
                let _ = work.await;
                changed.send_replace(());
            });
        }
    }

    async fn review(&self) -> Review {
        let pending = {
            let mut leader = lock(&self.in_force.leader);
            let tombstones = self.index.tombstones(|name| leader.catalog.rules.contains_key(name));
            leader.start_review(tombstones, clock::now())
        };
        let records = self.index.records();
        // Every rule on every node can take a second, which no repair must wait for.
        let review = spawn_blocking(move || pending.run(&records)).await.expect("a review ends only by returning");
        if lock(&self.in_force.leader).review_brakes(&review, clock::now()) {
            self.index.plan_all_again();
        }
        review
    }
}
