//! Follows objects for ever: through expired watches, failed lists, lost permissions and a restore of etcd.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Resource;
use nodevouch_client::{Api, ApiError, Client, Object, WATCH_TIMEOUT, WatchEnd, WatchEvent};
use nodevouch_engine::evidence::{Event, ListedNames};
use nodevouch_process::backoff::Backoff;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tracing::{info, warn};

use crate::objects::blank;
use crate::telemetry::Telemetry;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::readiness::Readiness;

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(8) };

#[derive(Clone)]
pub struct Watcher {
    pub client: Client,
    pub readiness: Arc<Readiness>,
    metrics: Arc<Metrics>,
}

/// The objects of one kind.
pub struct Followed<K: 'static> {
    pub api: Api<K>,
    /// The name under which the caller keeps an object.
    pub name: fn(&K) -> String,
    /// It keeps the replica from being ready until the first list is whole.
    pub blocker: Option<&'static str>,
}

impl<K> Followed<K> {
    pub fn cache(api: Api<K>, name: fn(&K) -> String, blocker: &'static str) -> Self {
        Self { api, name, blocker: Some(blocker) }
    }
}

/// What is known of one named object.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen<K> {
    NotYet,
    Absent,
    Present(K),
}

impl<K: Resource + Clone + Default> Seen<K> {
    /// The object, or a blank one to fill in and create. None until the first list has come.
    pub fn or_blank(&self, name: &str) -> Option<K> {
        match self {
            Self::NotYet => None,
            Self::Absent => Some(blank(name)),
            Self::Present(object) => Some(object.clone()),
        }
    }
}

impl Watcher {
    pub fn new(client: &Client, telemetry: &Telemetry) -> Self {
        let (readiness, metrics) = (Arc::clone(&telemetry.readiness), Arc::clone(&telemetry.metrics));
        Self { client: client.clone(), readiness, metrics }
    }

    /// Hands every event to `handle`.
    ///
    /// Every failure leads to a new list. The API server may have come back from a snapshot of etcd, and a watch from
    /// a version that it has not reached again would show nothing.
    pub async fn follow<K: DeserializeOwned>(&self, objects: Followed<K>, handle: impl FnMut(Event<K>)) {
        self.follow_if_served(objects, handle, |_| false).await;
    }

    /// The same for a kind that a cluster need not have. `excuses` is shown each failure, and tells whether the replica
    /// goes on without the objects. They are then asked for again from time to time.
    pub async fn follow_if_served<K: DeserializeOwned>(
        &self,
        Followed { api, name, blocker }: Followed<K>,
        mut handle: impl FnMut(Event<K>),
        mut excuses: impl FnMut(&ApiError) -> bool,
    ) {
        let (mut failures, mut last_failure, mut was_excused) = (0, Instant::now(), false);
        let clear = || blocker.into_iter().for_each(|blocker| self.readiness.clear(blocker));
        loop {
            handle(Event::ListStarted);
            let mut names = ListedNames::default();
            let on_listed = |object| {
                names.add(&name(&object));
                handle(Event::Listed(object));
            };
            let error = match api.visit(on_listed).await {
                Ok(version) => {
                    handle(Event::ListEnded(names));
                    clear();
                    was_excused = false;
                    watch_until_failure(&api, version, &mut handle).await
                }
                Err(error) => error,
            };
            // A watch that works says nothing at rest, so a quiet time is what ends a run of failures.
            failures = if last_failure.elapsed() > 4 * BACKOFF.cap { 1 } else { failures + 1 };
            last_failure = Instant::now();
            if excuses(&error) {
                if !std::mem::replace(&mut was_excused, true) {
                    info!("going on without {}, which cannot be listed: {error}", api.kind.plural);
                }
                clear();
            } else {
                warn!("{error}");
                self.metrics.watch_error(api.kind.plural);
                if let Some(blocker) = blocker {
                    self.readiness.explain(blocker, &error);
                }
            }
            let asked_for = if let ApiError::Busy { wait, .. } = error { wait } else { Duration::ZERO };
            tokio::time::sleep(asked_for + BACKOFF.after(failures)).await;
        }
    }

    /// Follows one object until the receiver is dropped.
    pub fn one<K: Object + Sync>(
        &self,
        namespace: &str,
        name: &str,
        blocker: Option<&'static str>,
    ) -> watch::Receiver<Seen<K>> {
        let (sender, receiver) = watch::channel(Seen::NotYet);
        let (watcher, api) = (self.clone(), self.client.api(namespace).with_name(name));
        tokio::spawn(async move {
            let mut listed = None;
            let handle = |event| {
                let object = match event {
                    Event::ListStarted => return listed = None,
                    Event::Listed(object) => return listed = Some(object),
                    Event::ListEnded(_) => listed.take(),
                    Event::Applied(object) => Some(object),
                    Event::Deleted(_) => None,
                };
                sender.send_replace(object.map_or(Seen::Absent, Seen::Present));
            };
            tokio::select! {
                () = watcher.follow(Followed { api, name: |_| String::new(), blocker }, handle) => {}
                () = sender.closed() => {}
            }
        });
        receiver
    }
}

async fn watch_until_failure<K: DeserializeOwned>(
    api: &Api<K>,
    mut version: String,
    handle: &mut impl FnMut(Event<K>),
) -> ApiError {
    loop {
        let started = Instant::now();
        let pass_on = |event| match event {
            WatchEvent::Applied(object) => handle(Event::Applied(object)),
            WatchEvent::Deleted(object) => handle(Event::Deleted(object)),
        };
        let checked = match api.watch(&mut version, pass_on).await {
            Ok(WatchEnd::Active) if started.elapsed() > WATCH_TIMEOUT / 2 => continue,
            // An API server that shuts down ends its watches early and with no error.
            Ok(_) => check_not_restored(api, &version).await,
            Err(error) => Err(error),
        };
        match checked {
            Ok(()) => tokio::time::sleep(BACKOFF.first.saturating_sub(started.elapsed())).await,
            // A list would only add to the load.
            Err(ApiError::Busy { wait, .. }) => tokio::time::sleep(wait + BACKOFF.after(3)).await,
            Err(error) => return error,
        }
    }
}

async fn check_not_restored<K: DeserializeOwned>(api: &Api<K>, ours: &str) -> Result<(), ApiError> {
    let theirs = api.current_version().await?;
    match (theirs.parse::<u128>(), ours.parse::<u128>()) {
        (Ok(theirs), Ok(ours)) if theirs < ours => Err(ApiError::Conflict(format!(
            "the resource version of {} has gone back from {ours} to {theirs}, as it does when etcd is restored",
            api.kind.plural
        ))),
        _ => Ok(()),
    }
}
