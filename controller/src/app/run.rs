//! Starts the controller's parts, and stops them in order.

use std::sync::Arc;
use std::time::Duration;

use nodevouch_api::NAME;
use nodevouch_process::signals::stop_requested;
use tracing::info;

use super::connect::connect;
use super::lead::Leader;
use super::servers;
use crate::flags::Flags;
use crate::index::{self, Index, Watcher};
use crate::reconcile::{Elector, Writer, installation, silence};
use crate::telemetry::Telemetry;
use crate::telemetry::readiness::{CACHES, FEATURE_OBJECTS, FEATURE_RULES, INSTALLATION, STOPPING};

/// For requests that are under way at the end. An agent that is cut off tries again.
const DRAIN: Duration = Duration::from_secs(2);

pub async fn run(flags: &Flags) -> Result<(), Box<dyn std::error::Error>> {
    let stop = stop_requested()?;
    let settings = Arc::new(flags.settings()?);
    let index = Arc::new(Index::new(&settings).map_err(|refusal| format!("--nfd-config: {}", refusal.message))?);
    let (client, own_namespace) = connect(flags.kubeconfig.as_deref()).await?;
    let namespace = flags.namespace.clone().or(own_namespace).unwrap_or_else(|| NAME.to_owned());
    let telemetry = Telemetry::start((!flags.dry_run).then(|| client.clone()));
    let readiness = &telemetry.readiness;
    for cache in
        CACHES.into_iter().filter(|cache| ![FEATURE_RULES, FEATURE_OBJECTS].contains(cache) || settings.nfd.is_some())
    {
        readiness.block(cache, "the first list");
    }
    if !flags.dry_run {
        readiness.block(INSTALLATION, "the Leases, which are read once the caches have synced");
    }
    let watcher = Watcher::new(&client, &telemetry);
    let connections = servers::start(flags, &namespace, &watcher, &index, &telemetry)?;
    tokio::spawn(index::feed(Arc::clone(&index), watcher.clone(), telemetry.clone(), namespace.clone()));

    let elector = Arc::new(Elector::new(&client, &namespace, &index, readiness));
    let leader = Leader { flags, namespace: &namespace, watcher: &watcher, index: &index, telemetry: &telemetry };
    let work = async {
        // A replica stands for election only once it could do the work.
        readiness.wait_until_ready(&CACHES).await;
        if flags.dry_run {
            leader.pretend().await;
        } else {
            let claim = installation::hold_claim(&client, &namespace, &elector, readiness);
            let writer = Writer::new(&client, &elector);
            let silence = silence::run(&writer, &elector, &index, &telemetry, (&namespace, flags.silent_after));
            tokio::join!(elector.campaign(), claim, silence, leader.lead_each_term(&elector));
        }
    };
    tokio::select! {
        () = stop => info!("stopping"),
        () = work => {}
    }
    readiness.block(STOPPING, "SIGTERM has come");
    if !flags.dry_run {
        elector.resign().await;
    }
    tokio::time::sleep(flags.shutdown_delay).await;
    let _ = tokio::time::timeout(DRAIN, connections.drained()).await;
    Ok(())
}
