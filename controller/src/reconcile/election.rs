//! Elects the replica that writes Nodes: compare-and-swap on a Lease, timed on each replica's own monotonic clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use nodevouch_api::NAME;
use nodevouch_client::{Api, ApiError, Client};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::lease::{LEASE, Observed, POLL, checkpoint, holder, set_checkpoint};
use crate::clock;
use crate::index::Index;
use crate::objects::blank;
use crate::telemetry::readiness::{INSTALLATION, Readiness};

/// How long after a renewal was sent the leader may start a write. The rest of the Lease lets that write land.
const VALID: Duration = Duration::from_secs(10);
const RENEW: Duration = Duration::from_secs(2);
/// A call that hangs leaves time for two more within `VALID`.
const CALL: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct State {
    /// Counts the times that this replica has become the leader.
    term: u64,
    valid_until: Option<Instant>,
    lease_exists: bool,
}

pub struct Elector {
    leases: Api<Lease>,
    index: Arc<Index>,
    readiness: Arc<Readiness>,
    identity: String,
    state: watch::Sender<State>,
}

impl Elector {
    pub fn new(client: &Client, namespace: &str, index: &Arc<Index>, readiness: &Arc<Readiness>) -> Self {
        // The pod's name, by which `doctor` and people find the leader, and a part that a restart changes.
        let host = hostname::get().unwrap_or_default();
        Self {
            leases: client.api(namespace),
            index: Arc::clone(index),
            readiness: Arc::clone(readiness),
            identity: format!("{}_{:08x}", host.to_string_lossy(), fastrand::u32(..)),
            state: watch::Sender::default(),
        }
    }

    /// To be asked just before each write. The clock runs on while a process is paused.
    pub fn may_write(&self) -> bool {
        self.state.borrow().valid_until.is_some_and(|until| Instant::now() < until)
    }

    /// Waits to be the leader, and gives the term.
    pub async fn elected(&self) -> u64 {
        self.state.subscribe().wait_for(|state| state.valid_until.is_some()).await.map_or(0, |state| state.term)
    }

    pub async fn deposed(&self, term: u64) {
        let _ = self.state.subscribe().wait_for(|state| state.valid_until.is_none() || state.term != term).await;
    }

    pub async fn lease_exists(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.lease_exists).await;
    }

    pub async fn campaign(&self) {
        let mut observed = Observed::new(Instant::now());
        loop {
            if let Some(before) = clock::follow_step() {
                warn!("the wall clock has been set; every grace and removal delay starts again");
                self.index.follow_clock(before);
                self.step_down();
            }
            let timed_out = |_| Err(ApiError::Unreachable("the Lease: no answer in time".to_owned()));
            match timeout(CALL, self.take_or_renew(&mut observed)).await.unwrap_or_else(timed_out) {
                Ok(()) => self.state.send_modify(|state| state.lease_exists = true),
                Err(ApiError::Conflict(_)) => {}
                Err(error) => {
                    warn!("{error}");
                    if !self.state.borrow().lease_exists {
                        self.readiness.explain(INSTALLATION, &error);
                    }
                }
            }
            if !self.may_write() {
                self.step_down();
            }
            sleep(if self.may_write() { RENEW } else { POLL }).await;
        }
    }

    fn step_down(&self) {
        if self.state.send_if_modified(|state| state.valid_until.take().is_some()) {
            warn!("this replica is no longer the leader");
        }
    }

    async fn take_or_renew(&self, observed: &mut Observed) -> Result<(), ApiError> {
        let started = Instant::now();
        let lease = self.leases.find(NAME).await?;
        let is_ours = lease.as_ref().map_or(self.may_write(), |lease| holder(lease) == Some(&self.identity));
        if !observed.is_free(lease.as_ref(), Instant::now()) && !is_ours {
            self.step_down();
            return Ok(());
        }
        let mut lease = lease.unwrap_or_else(|| blank(NAME));
        // A new leader passes on the last one's checkpoint until its own cache has taken that in.
        let checked = if is_ours && self.may_write() { Some(self.index.checkpoint()) } else { checkpoint(&lease) };
        let (spec, now) = (lease.spec.get_or_insert_default(), Some(MicroTime(Timestamp::now())));
        if !is_ours {
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            spec.acquire_time.clone_from(&now);
        }
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(LEASE.as_secs() as i32);
        spec.renew_time = now;
        if let Some(checked) = checked.clone() {
            set_checkpoint(&mut lease, checked);
        }
        self.leases.save(&lease).await?;
        let is_new_term = !(is_ours && self.may_write());
        if is_new_term {
            info!(identity = self.identity, "this replica is the leader");
            self.index.begin_term(checked);
        }
        self.state.send_modify(|state| {
            state.term += u64::from(is_new_term);
            state.valid_until = Some(started + VALID);
        });
        Ok(())
    }

    /// The Lease as the API server has it now, if it is this replica's.
    pub async fn own_lease(&self) -> Result<Option<Lease>, ApiError> {
        Ok(self.leases.find(NAME).await?.filter(|lease| holder(lease) == Some(&self.identity)))
    }

    /// Gives the Lease up, once all writing has stopped, so that the next leader need not wait it out.
    pub async fn resign(&self) {
        let checked = self.may_write().then(|| self.index.checkpoint());
        self.state.send_modify(|state| state.valid_until = None);
        let release = async {
            // A renewal that was under way may land between the read and the write.
            while let Some(mut lease) = self.own_lease().await? {
                lease.spec.get_or_insert_default().holder_identity = None;
                if let Some(checked) = checked.clone() {
                    set_checkpoint(&mut lease, checked);
                }
                match self.leases.save(&lease).await {
                    Err(ApiError::Conflict(_)) => {}
                    result => return result.map(drop),
                }
            }
            Ok(())
        };
        if let Ok(Err(error)) = timeout(CALL, release).await {
            warn!("{error}");
        }
    }
}
