//! One installation to a cluster. Two would each refuse the other's agents, and undo the other's labels.
//!
//! A Lease in kube-system names the namespace that has the cluster. The claim stands for as long as that namespace has
//! a leader's Lease, renewed or not: an outage must not hand the cluster over.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use nodevouch_api::syntax::is_dns_label;
use nodevouch_api::{INSTALLATION_LEASE, NAME};
use nodevouch_client::{ApiError, Client};
use tracing::{error, warn};

use super::election::Elector;
use super::lease::holder;
use crate::objects::blank;
use crate::telemetry::readiness::{Blocker, INSTALLATION, Readiness};

pub async fn hold_claim(client: &Client, namespace: &str, elector: &Elector, readiness: &Readiness) {
    // Our own Lease comes first, or another installation could find our claim without one and take it.
    elector.lease_exists().await;
    loop {
        let pause = match claim_or_find_owner(client, namespace).await {
            Ok(None) => {
                readiness.clear(INSTALLATION);
                10
            }
            Ok(Some(owner)) => {
                let message = format!(
                    "AnotherInstallation: nodevouch in the namespace {owner} has this cluster, so this one writes \
                     nothing; uninstall that one and run `nodevouch-controller prune`, or remove this one"
                );
                error!("{message}");
                readiness.block_with(INSTALLATION, Blocker::AnotherInstallation, message);
                10
            }
            Err(ApiError::Conflict(_)) => 0,
            Err(error) => {
                warn!("{error}");
                readiness.explain(INSTALLATION, &error);
                2
            }
        };
        tokio::time::sleep(Duration::from_millis(100) + Duration::from_secs(pause)).await;
    }
}

/// Claims the cluster if it is free, and otherwise gives the other namespace that has it.
async fn claim_or_find_owner(client: &Client, namespace: &str) -> Result<Option<String>, ApiError> {
    let (leases, name) = (client.api::<Lease>(INSTALLATION_LEASE.0), INSTALLATION_LEASE.1);
    let mut claim = leases.find(name).await?.unwrap_or_else(|| blank(name));
    match holder(&claim).filter(|holder| is_dns_label(holder)) {
        Some(holder) if holder == namespace => return Ok(None),
        Some(holder) if client.api::<Lease>(holder).find(NAME).await?.is_some() => return Ok(Some(holder.to_owned())),
        _ => {}
    }
    claim.spec = Some(LeaseSpec { holder_identity: Some(namespace.to_owned()), ..LeaseSpec::default() });
    // A PUT creates a Lease, and unlike a POST it can be granted for one name. With no version, it replaces none.
    leases.replace(&claim).await.map(|_| None)
}
