//! Callers of the query routes.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::node_report::NodeReport;
use nodevouch_client::{Api, Client, Object};
use ring::digest::{SHA256, digest};
use tokio::sync::OnceCell;

use super::review::Reviewer;
use super::user::User;
use crate::ingest::refusal::{Code, Refusal};
use crate::lock::lock;

/// How long a revoked token or right can still be used. The API server caches its own reviews for as long.
const REMEMBER: Duration = Duration::from_secs(10);
/// About 2 MiB.
const MAX_REMEMBERED: usize = 1024;

/// What a route gives away, and so what its caller must be allowed to list.
#[derive(Clone, Copy)]
pub enum Listed {
    Reports,
    Machines,
}

pub struct Caller {
    pub user: User,
    /// For each of [`Listed`].
    may_list: [OnceCell<bool>; 2],
    until: Instant,
}

pub struct Readers {
    reviews: Api<SubjectAccessReview>,
    /// By the hash of their tokens.
    recent: Mutex<HashMap<Vec<u8>, Arc<Caller>>>,
}

impl Readers {
    pub fn new(client: &Client) -> Self {
        Self { reviews: client.api(""), recent: Mutex::default() }
    }

    pub async fn caller(&self, reviewer: &Reviewer, token: &str, address: IpAddr) -> Result<Arc<Caller>, Refusal> {
        let (hash, now) = (digest(&SHA256, token.as_bytes()).as_ref().to_vec(), Instant::now());
        if let Some(caller) = lock(&self.recent).get(&hash).filter(|caller| now < caller.until) {
            return Ok(Arc::clone(caller));
        }
        let user = reviewer.review(token, address).await?;
        let caller = Arc::new(Caller { user, may_list: Default::default(), until: now + REMEMBER });
        let mut recent = lock(&self.recent);
        recent.retain(|_, caller| now < caller.until);
        if recent.len() < MAX_REMEMBERED {
            recent.insert(hash, Arc::clone(&caller));
        }
        Ok(caller)
    }

    pub async fn check_may_list(&self, caller: &Caller, listed: Listed) -> Result<(), Refusal> {
        let resource = match listed {
            Listed::Reports => NodeReport::KIND.plural,
            Listed::Machines => NodeMachine::KIND.plural,
        };
        if *caller.may_list[listed as usize].get_or_try_init(|| self.may_list(&caller.user, resource)).await? {
            return Ok(());
        }
        let message =
            format!("{} may not list {resource}; bind the ClusterRole nodevouch-reader", caller.user.username);
        Err(Refusal::new(Code::Forbidden, message))
    }

    async fn may_list(&self, user: &User, resource: &str) -> Result<bool, Refusal> {
        let [verb, group, resource] = ["list", "nodevouch.io", resource].map(|text| Some(text.to_owned()));
        let spec = SubjectAccessReviewSpec {
            user: Some(user.username.clone()),
            uid: user.uid.clone(),
            groups: user.groups.clone(),
            extra: user.extra.clone(),
            resource_attributes: Some(ResourceAttributes { verb, group, resource, ..ResourceAttributes::default() }),
            non_resource_attributes: None,
        };
        let review = self.reviews.create(&SubjectAccessReview { spec, ..SubjectAccessReview::default() }).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
