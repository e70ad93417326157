//! What the leader's jobs share during one term.

use std::sync::Mutex;

use nodevouch_api::status::{NfdProblem, PendingRequest};
use nodevouch_engine::leader::Leader;
use tokio::sync::{SetOnce, watch};

use crate::index::Index;

pub struct InForce {
    pub leader: Mutex<Leader>,
    /// Set once the rules have been read, or have failed to be. Rules that cannot be read hold up no other label.
    pub first_attempt: SetOnce<()>,
    /// None until the NodeFeatureRules have been read.
    pub nfd_problems: Mutex<Option<Vec<NfdProblem>>>,
    pub serving_requests: Mutex<Vec<PendingRequest>>,
    pub client_requests: Mutex<Vec<PendingRequest>>,
    /// Marked when a Node has met a brake, or when something that the leader publishes has changed.
    pub changed: watch::Sender<()>,
}

impl InForce {
    pub fn new(index: &Index) -> Self {
        Self {
            leader: Leader::new(&index.settings, index.nfd_worker.clone()).into(),
            first_attempt: SetOnce::new(),
            nfd_problems: Mutex::default(),
            serving_requests: Mutex::default(),
            client_requests: Mutex::default(),
            changed: watch::Sender::default(),
        }
    }
}
