//! Removes all that nodevouch owns. The list of owned keys goes last, so that a second run can finish what a first began.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::ObjectMeta;
use nodevouch_api::labels::is_built_in;
use nodevouch_api::nfd::NodeKeys;
use nodevouch_api::node_report::{NodeReport, owner_uid};
use nodevouch_api::owned_keys::{self, Key, Output, StoredKeys, UnreadableKeys};
use nodevouch_api::status::{self, Status};
use nodevouch_api::text::printable;
use nodevouch_api::{INSTALLATION_LEASE, NAME, Node, Shared};
use nodevouch_client::{ApiError, Client, Kind, Object, Options};
use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::outputs::Changes;
use nodevouch_engine::ownership::{NodeState, RuleSet};
use nodevouch_process::flags::print;
use tracing::info;

use super::connect::connect;
use crate::flags::Flags;
use crate::objects::MANAGED_BY;
use crate::reconcile::nodes::send::{Mode, send};
use crate::reconcile::{LEASE, POLL, holder};

const IN_FLIGHT: usize = 16;
/// Unlike the controller, this makes each call once. So it waits for as long as the API server works on a call, which
/// can be many seconds for a huge Node.
const TIMEOUT: Duration = Duration::from_secs(65);
const RETRIES_WHEN_BUSY: u32 = 10;

#[derive(Debug, thiserror::Error)]
pub enum PruneError {
    #[error("{0}")]
    Connect(String),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("BrokenOwnedKeys: {0}; restore it, or delete it and remove the rules' keys by hand")]
    OwnedKeys(#[from] UnreadableKeys),
    #[error("ControllerRunning: {0} holds the Lease {1}/{NAME} and is renewing it; uninstall nodevouch first")]
    Running(String, String),
    #[error("AnotherInstallation: nodevouch in the namespace {0} has this cluster; pass --namespace {0}, or none")]
    OtherNamespace(String),
    #[error("{0} Nodes could not be patched, so the list of owned keys is kept; fix this and run it again: {1}")]
    Unfinished(usize, String),
}

struct Pruner {
    client: Client,
    namespace: String,
    dry_run: bool,
}

#[derive(serde::Deserialize)]
struct AnyObject {
    metadata: ObjectMeta,
}

pub async fn prune(flags: &Flags) -> Result<(), PruneError> {
    let (mut client, own_namespace) = connect(flags.kubeconfig.as_deref()).await.map_err(PruneError::Connect)?;
    client.options = Options { timeout: TIMEOUT, retries_when_busy: RETRIES_WHEN_BUSY, ..client.options };
    let claim = client.api::<Lease>(INSTALLATION_LEASE.0).find(INSTALLATION_LEASE.1).await?;
    // Looking for the Lease in the wrong namespace would miss a controller that still runs.
    let namespace = match (claim.as_ref().and_then(holder), flags.namespace.as_deref()) {
        (Some(claimed), Some(given)) if claimed != given => return Err(PruneError::OtherNamespace(claimed.to_owned())),
        (claimed, given) => claimed.or(given).or(own_namespace.as_deref()).unwrap_or(NAME).to_owned(),
    };
    let pruner = Pruner { client, namespace, dry_run: flags.dry_run };
    if !pruner.dry_run {
        pruner.wait_out_lease().await?;
    }
    pruner.clean_nodes().await?;
    pruner.delete_objects().await?;
    if !pruner.dry_run {
        info!("nothing that nodevouch owned is left");
    }
    Ok(())
}

impl Pruner {
    fn say(&self, line: &str) {
        print(&format!("{}{}\n", printable(line), if self.dry_run { " (dry run)" } else { "" }));
    }

    /// A Lease that has been given up is watched for a moment too, since another replica may be about to take it.
    async fn wait_out_lease(&self) -> Result<(), PruneError> {
        let leases = self.client.api::<Lease>(&self.namespace);
        let Some(mut last) = leases.find(NAME).await? else { return Ok(()) };
        let started = Instant::now();
        if let Some(holder) = holder(&last) {
            info!("waiting up to {LEASE:?} to see whether {holder} still renews the Lease");
        }
        while started.elapsed() < if holder(&last).is_some() { LEASE } else { 2 * POLL } {
            tokio::time::sleep(POLL / 4).await;
            let lease = leases.find(NAME).await?.unwrap_or_default();
            if let Some(holder) = holder(&lease).filter(|_| lease != last) {
                return Err(PruneError::Running(holder.to_owned(), self.namespace.clone()));
            }
            last = lease;
        }
        Ok(())
    }

    async fn data(&self, name: &str) -> Result<BTreeMap<String, String>, ApiError> {
        let stored = self.client.api::<ConfigMap>(&self.namespace).find(name).await?;
        Ok(stored.and_then(|stored| stored.data).unwrap_or_default())
    }

    /// By each Node's UID.
    async fn node_keys(&self) -> Result<HashMap<String, Shared<NodeKeys>>, ApiError> {
        let mut keys = HashMap::new();
        let keep = |NodeReport { spec, .. }| {
            keys.extend(spec.nfd_keys.map(|owned| (owner_uid(&spec.node_uid).to_owned(), owned)))
        };
        match self.client.api("").visit(keep).await {
            Ok(_) | Err(ApiError::MissingCrd(_)) => Ok(keys),
            Err(error) => Err(error),
        }
    }

    async fn clean_nodes(&self) -> Result<(), PruneError> {
        let status = self.data(status::CONFIG_MAP).await?.remove(status::ENTRY).unwrap_or_default();
        let settings = serde_json::from_str::<Status>(&status).unwrap_or_default().settings;
        let rules = RuleSet::uninstalled(settings, StoredKeys::parse(&self.data(owned_keys::CONFIG_MAP).await?)?.keys);
        let node_keys = self.node_keys().await?;
        let clean = async |node: Node| {
            let nfd_keys = node_keys.get(&node.uid).cloned();
            let record =
                NodeRecord { nfd_keys, ..NodeRecord::new(node.into(), None, Duration::ZERO, SystemTime::now()) };
            let mut changes = rules.resolve(&NodeState::new(&record, None), &record.node, |_| true).changes();
            let built_in = record.node.labels.keys().filter(|key| is_built_in(key));
            changes.0.extend(built_in.map(|key| (Key::new(Output::Label, key), None)));
            self.remove(&record.node, &changes).await.err()
        };
        let results = stream::iter(self.client.nodes().list().await?).map(clean).buffer_unordered(IN_FLIGHT);
        let mut failures: Vec<_> = results.filter_map(std::future::ready).collect().await;
        failures.pop().map_or(Ok(()), |last| Err(PruneError::Unfinished(failures.len() + 1, last)))
    }

    async fn remove(&self, node: &Node, changes: &Changes) -> Result<(), String> {
        if changes.is_empty() {
            return Ok(());
        } else if !self.dry_run {
            match send(&self.client, node, changes, Mode::AnyVersion, false).await {
                Ok(sent) if sent.undone.is_empty() => {}
                Ok(sent) => return Err(format!("a webhook undoes {} on {}", sent.undone, node.name)),
                Err(ApiError::NotFound(_)) => {}
                Err(error) => return Err(error.to_string()),
            }
        }
        self.say(&format!("node/{}: {changes}", node.name));
        Ok(())
    }

    async fn delete(&self, kind: Kind, metadata: ObjectMeta) -> Result<(), ApiError> {
        let api = self.client.api_of::<AnyObject>(kind, &metadata.namespace.unwrap_or_default());
        let name = metadata.name.unwrap_or_default();
        if !self.dry_run {
            api.delete(&name).await?;
        }
        self.say(&format!("deleted {}", api.path_of(&name)));
        Ok(())
    }

    async fn delete_objects(&self) -> Result<(), PruneError> {
        let reports = match self.client.api_of::<AnyObject>(NodeReport::KIND, "").list().await {
            Err(ApiError::MissingCrd(_)) => Vec::new(),
            result => result?,
        };
        let deletions = stream::iter(reports).map(|report| self.delete(NodeReport::KIND, report.metadata));
        deletions.buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;
        let (ours, selector) = (self.namespace.as_str(), format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
        // The hosts file can be in any namespace.
        for (kind, namespace) in
            [(Secret::KIND, ours), (ConfigMap::KIND, ""), (Lease::KIND, ours), (Lease::KIND, INSTALLATION_LEASE.0)]
        {
            for object in self.client.api_of::<AnyObject>(kind, namespace).with_labels(&selector).list().await? {
                self.delete(kind, object.metadata).await?;
            }
        }
        Ok(())
    }
}
