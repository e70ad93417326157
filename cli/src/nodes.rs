//! What several commands need to know about Nodes.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use k8s_openapi::api::core::v1::Endpoints;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use nodevouch::{Address, Verdict};
use nodevouch_api::Node;
use nodevouch_api::labels::MACHINE;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::settings::Settings;
use nodevouch_engine::evidence::{Inventory, Listing, NodeRecord};

use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::{Reports, Source, report_of};
use crate::output::{note, some_of};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// Only its label shows whether a Node with no report is in its grace, so here that grace does not run out.
pub fn record(node: &Node, reports: &Reports) -> NodeRecord {
    let stored = reports.as_ref().ok().and_then(|reports| reports.get(&node.name)).cloned();
    let mut record = NodeRecord::new(Arc::new(node.clone()), stored, Duration::from_hours(24), SystemTime::now());
    record.machine.listing = Listing::Unknown;
    record
}

/// None where the NodeMachines cannot be read.
pub fn read_inventory(source: &Source, nodes: &[Node]) -> Option<Inventory> {
    let mut inventory = Inventory::default();
    let read = source.visit(|machine: NodeMachine| drop(inventory.put(machine)));
    if let Err(error) = &read
        && nodes.iter().any(|node| node.label(MACHINE).is_some())
    {
        note(format!("the inventory is taken as unknown: {error}"));
    }
    read.ok().map(|()| inventory)
}

/// The records with their NodeMachines. Where those or the reports cannot be read, each `machine` label stands.
pub fn records(
    nodes: &[Node],
    reports: &Reports,
    inventory: Option<&Inventory>,
    settings: &Settings,
) -> Vec<NodeRecord> {
    let mut records: Vec<_> = nodes.iter().map(|node| record(node, reports)).collect();
    if let Some(inventory) = inventory.filter(|_| reports.is_ok()) {
        inventory.join(&mut records, settings, SystemTime::now());
    }
    records
}

pub fn records_with_inventory(
    source: &Source,
    nodes: &[Node],
    reports: &Reports,
    settings: &Settings,
) -> Vec<NodeRecord> {
    records(nodes, reports, read_inventory(source, nodes).as_ref(), settings)
}

pub fn verdict(node: &Node, reports: &Reports) -> Verdict {
    if reports.is_ok() { record(node, reports).verdict() } else { node.classify() }
}

pub fn verdicts(flags: &Flags, source: &Source, trusted: bool) -> Result<(Vec<Node>, Vec<Verdict>)> {
    let (nodes, reports) = source.nodes_and_hostnames(flags.selector.as_ref().map_or("", |(text, _)| text))?;
    let verdicts = nodes.iter().map(|node| verdict(node, &reports));
    let verdicts = verdicts.map(|verdict| if trusted { verdict.without_claims() } else { verdict }).collect();
    Ok((nodes, verdicts))
}

/// `-o name` prints `node/NAME`.
pub fn without_kind(name: &str) -> &str {
    name.strip_prefix("node/").unwrap_or(name)
}

/// The Node of this name. People often give a hostname instead, and the error then has the name.
pub fn find<'a>(nodes: &'a [Node], reports: &Reports, name: &str) -> Result<&'a Node> {
    let name = without_kind(name);
    nodes.iter().find(|node| node.name() == name).ok_or_else(|| {
        let has_hostname = |node: &&Node| {
            let addresses = node
                .classify()
                .addresses
                .into_iter()
                .filter(|address| address.ip().is_none())
                .map(|address| address.address);
            let reported = report_of(reports, node).and_then(|report| report.hostname.clone());
            let labelled =
                [HOSTNAME_LABEL, "facts.nodevouch.io/hostname"].map(|key| node.label(key).map(str::to_owned));
            addresses
                .chain(reported)
                .chain(labelled.into_iter().flatten())
                .any(|hostname| hostname.eq_ignore_ascii_case(name))
        };
        let owners: Vec<_> = nodes.iter().filter(has_hostname).map(Node::name).collect();
        let hint = if owners.is_empty() {
            String::new()
        } else {
            format!("; that is the hostname of the Node {}", some_of(&owners, 5))
        };
        Error::Input(format!("NoSuchNode: there is no Node named \"{name}\"{hint}"))
    })
}

/// The names of the Nodes that have each value of the hostname label.
pub fn by_hostname(nodes: &[Node]) -> BTreeMap<&str, Vec<String>> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        node.label(HOSTNAME_LABEL)
            .into_iter()
            .for_each(|value| names.entry(value).or_default().push(node.name().to_owned()));
    }
    names
}

/// The Nodes whose addresses back the API server's Service. That comes and goes, so it is a hint and no evidence.
pub fn api_server_nodes(source: &Source, nodes: &[Node]) -> Result<Vec<String>> {
    let addresses: Vec<String> = match source.list::<EndpointSlice>("default", "kubernetes.io/service-name=kubernetes")
    {
        Ok(slices) if !slices.is_empty() => {
            slices.into_iter().flat_map(|slice| slice.endpoints).flat_map(|endpoint| endpoint.addresses).collect()
        }
        slices => match source.get::<Endpoints>("default", "kubernetes") {
            Ok(endpoints) => {
                let addresses = endpoints.subsets.into_iter().flatten().filter_map(|subset| subset.addresses).flatten();
                addresses.map(|address| address.ip).collect()
            }
            Err(_) => slices.map(|_| Vec::new())?,
        },
    };
    let ips: Vec<IpAddr> = addresses.iter().filter_map(|address| address.parse().ok()).collect();
    let backs = |node: &&Node| node.addresses.iter().filter_map(Address::ip).any(|ip| ips.contains(&ip));
    Ok(nodes.iter().filter(backs).map(|node| node.name.clone()).collect())
}
