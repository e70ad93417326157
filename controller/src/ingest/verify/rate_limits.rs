//! Bounds the calls to the API server that callers can cause, so that a flood starves no honest agent.
//!
//! A credential that the cluster signed waits under its own holder's limit. Only the rest share their address's.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use nodevouch_client::Client;
use tokio::sync::{Notify, Semaphore, SemaphorePermit, watch};
use tracing::info;

use super::signature::{Jwt, KeySet};
use super::user::User;
use crate::ingest::refusal::{Code, Refusal};
use crate::limit::{Limiter, Rate, network};
use crate::lock::lock;

/// An agent needs one in five minutes. This leaves room for retries and for a person trying things.
const PER_HOLDER: Rate = Rate { burst: 60, every: Duration::from_millis(500) };
/// A request whose body stalls keeps its connection for 5 s. An agent sends one at a time.
const REQUESTS_IN_HAND: usize = 4;
const FAILURES_PER_ADDRESS: Rate = Rate { burst: 60, every: Duration::from_millis(500) };
const FAILURES_IN_ALL: Rate = Rate { burst: 300, every: Duration::from_millis(50) };
/// Under the burst for an address, so that reviews in flight cannot use it up.
const IN_FLIGHT: usize = 8;
const MAX_WAIT: Duration = Duration::from_secs(15);
/// The least time between two reads of the cluster's signing keys.
const KEY_PAUSE: Duration = Duration::from_secs(30);

struct Limits {
    holders: Limiter<String>,
    addresses: Limiter<IpAddr>,
    all: Limiter<()>,
    /// The node of each request in hand. There is at most one for each open connection.
    in_hand: Vec<Weak<str>>,
}

/// A request counts as in hand until this is dropped.
#[derive(Debug)]
pub struct InHand {
    _node: Arc<str>,
}

pub struct RateLimits {
    keys: watch::Receiver<KeySet>,
    unknown_key: Arc<Notify>,
    limits: Mutex<Limits>,
    in_flight: Semaphore,
}

/// The right to one review.
pub struct Ticket<'a> {
    _permit: SemaphorePermit<'a>,
    charged_to: Option<IpAddr>,
}

impl RateLimits {
    pub fn start(client: &Client) -> Self {
        let (sender, keys) = watch::channel(KeySet::default());
        let unknown_key = Arc::new(Notify::new());
        let (client, wanted) = (client.clone(), Arc::clone(&unknown_key));
        tokio::spawn(async move {
            loop {
                match client.get("/openid/v1/jwks").await {
                    Ok(keys) => drop(sender.send_replace(keys)),
                    Err(error) => {
                        info!("without the cluster's signing keys, all tokens share their address's limit: {error}")
                    }
                }
                tokio::time::sleep(KEY_PAUSE).await;
                wanted.notified().await;
            }
        });
        let limits = Limits {
            holders: Limiter::new(PER_HOLDER),
            addresses: Limiter::new(FAILURES_PER_ADDRESS),
            all: Limiter::new(FAILURES_IN_ALL),
            in_hand: Vec::new(),
        };
        Self { keys, unknown_key, limits: Mutex::new(limits), in_flight: Semaphore::new(IN_FLIGHT) }
    }

    pub fn for_holder(&self, account: &str, place: &str) -> Result<(), Refusal> {
        let taken = lock(&self.limits).holders.take(format!("{place} {account}"), Instant::now());
        taken.map_err(|wait| Refusal::too_many("requests with one node's or pod's credential", wait))
    }

    pub fn take_in_hand(&self, node: &str) -> Result<InHand, Refusal> {
        let (in_hand, node) = (&mut lock(&self.limits).in_hand, Arc::<str>::from(node));
        in_hand.retain(|other| other.strong_count() > 0);
        if in_hand.iter().filter_map(Weak::upgrade).filter(|other| *other == node).count() >= REQUESTS_IN_HAND {
            return Err(Refusal::too_many("requests from one node at a time", PER_HOLDER.every));
        }
        in_hand.push(Arc::downgrade(&node));
        Ok(InHand { _node: node })
    }

    pub async fn for_token(&self, token: &str, address: IpAddr) -> Result<Ticket<'_>, Refusal> {
        let too_many = |wait| Refusal::too_many("tokens that are not valid", wait);
        let charged_to = match Jwt::parse(token).filter(|jwt| self.is_signed(jwt)) {
            Some(Jwt { claims, .. }) => {
                let bound = &claims["kubernetes.io"];
                let place = bound["node"]["name"].as_str().or(bound["pod"]["uid"].as_str());
                self.for_holder(claims["sub"].as_str().unwrap_or_default(), place.unwrap_or_default())?;
                None
            }
            None => Some(network(address)),
        };
        if let Some(address) = charged_to {
            let (limits, now) = (lock(&self.limits), Instant::now());
            limits.addresses.check(&address, now).and(limits.all.check(&(), now)).map_err(too_many)?;
        }
        let permit = tokio::time::timeout(MAX_WAIT, self.in_flight.acquire()).await.ok().and_then(Result::ok);
        let permit = permit.ok_or_else(|| Refusal::new(Code::Overloaded, "too many tokens are waiting for review"))?;
        if let Some(address) = charged_to {
            let (mut limits, now) = (lock(&self.limits), Instant::now());
            limits.addresses.take(address, now).and_then(|()| limits.all.take((), now)).map_err(too_many)?;
        }
        Ok(Ticket { _permit: permit, charged_to })
    }

    /// A valid token costs its address nothing, however many honest agents share that. Its holder pays instead.
    pub fn passed(&self, ticket: Ticket<'_>, user: &User) -> Result<(), Refusal> {
        let Some(address) = ticket.charged_to else { return Ok(()) };
        self.for_holder(&user.username, user.place())?;
        let mut limits = lock(&self.limits);
        limits.addresses.give_back(&address);
        limits.all.give_back(&());
        Ok(())
    }

    fn is_signed(&self, jwt: &Jwt<'_>) -> bool {
        self.keys.borrow().signed(jwt).unwrap_or_else(|| {
            self.unknown_key.notify_one();
            false
        })
    }
}
