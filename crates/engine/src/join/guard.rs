//! Whether kube-controller-manager may approve a request for a Node's credential.

use std::time::SystemTime;

use nodevouch_api::Node;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::settings::Settings;

use crate::evidence::{Cluster, Listing, Machine, NodeRecord};
use crate::serving::is_still_as_cached;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clearance {
    Cleared,
    Waits(&'static str),
    /// For good. A kubelet sends a new request.
    Refused(String),
}

/// `has_just_joined` tells whether we have approved this name's join by TPM within the last hour.
pub fn clearance(
    name: &str,
    is_renewal: bool,
    has_just_joined: bool,
    cluster: &Cluster,
    settings: &Settings,
    now: SystemTime,
) -> Clearance {
    let (record, listing) = (cluster.record(name), cluster.inventory().listing(name));
    let refused = |why: &str| Clearance::Refused(why.to_owned());
    let unknown = Clearance::Waits(
        "its NodeMachine has just been deleted, or the NodeMachines cannot be read or have gone with their CRD",
    );
    let entry = match &listing {
        Listing::Present(entry) | Listing::Deleted { last: Some(entry), .. } if entry.revoked => {
            return refused(REVOKED);
        }
        _ if record.is_some_and(|record| record.machine().is_revoked()) => return refused(REVOKED),
        Listing::Present(entry) => Some(entry),
        Listing::Unknown | Listing::Deleted { .. } => return unknown,
        Listing::Absent if cluster.inventory().may_be_incomplete(now) => return unknown,
        Listing::Absent if settings.require_machines => {
            return refused("it has no NodeMachine, and --require-machines is on");
        }
        Listing::Absent => None,
    };
    let has_key = entry.is_some_and(|entry| entry.endorsement_keys.is_some());
    let is_silent = record.and_then(NodeRecord::stored).is_some_and(|stored| stored.silent_since.is_some());
    match (is_renewal, record.map(NodeRecord::machine)) {
        (false, _) if has_key => refused("its NodeMachine lists a TPM key, and someone other than that node asked"),
        (false, Some(_)) => refused("a Node has that name, and someone other than that node asked"),
        _ if !has_key || has_just_joined => Clearance::Cleared,
        (_, Some(Machine::Attested)) if is_silent => {
            refused("its agent is silent, so nothing shows that its TPM is still there")
        }
        (_, Some(Machine::Attested)) => Clearance::Cleared,
        (_, Some(Machine::Unproven(reason))) => Clearance::Refused(format!("the node is unproven: {reason}")),
        (_, Some(_)) => Clearance::Waits("its report has been deleted, and its agent has not sent another yet"),
        (_, None) => refused("its NodeMachine lists a TPM key, and it has no Node and has not just joined by that TPM"),
    }
}

const REVOKED: &str = "it is revoked";

/// Live reads under one name.
#[derive(Default)]
pub struct Live {
    pub node: Option<Node>,
    pub entry: Option<NodeMachine>,
    pub report: Option<NodeReport>,
}

impl Live {
    /// Neither a clearance nor a refusal can be taken back, so the cache is checked against the API server first.
    pub fn is_as_cached(&self, name: &str, cluster: &Cluster) -> bool {
        let Self { node, entry, report } = self;
        let Some(record) = cluster.record(name) else {
            let cached = cluster.inventory().entries().get(name).map(|entry| &*entry.spec);
            return node.is_none() && entry.as_ref().map(|entry| &entry.spec) == cached;
        };
        let report = report.as_ref();
        let version = report.filter(|report| report.spec.is_for(&record.node)).map(NodeReport::version);
        let has_key = entry.as_ref().is_some_and(|entry| entry.spec.endorsement_keys.is_some());
        (record.machine().is_revoked()
            && entry.is_none()
            && node.as_ref().is_some_and(|node| node.uid == record.node.uid))
            || (is_still_as_cached(record, node.as_ref(), entry.as_ref(), report)
                && (!has_key || version == record.stored().map(|stored| &*stored.resource_version)))
    }
}
