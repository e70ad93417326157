//! Whether a node may have the names and addresses that it asks for.

use std::net::IpAddr;

use ipnet::IpNet;
use nodevouch::Address;
use nodevouch_api::Node;
use nodevouch_api::machine::{NodeMachine, Serving};
use nodevouch_api::text::excerpt;
use regex_lite::Regex;

use super::request::Request;
use crate::evidence::{Cluster, Listing, Machine, NodeRecord};

/// For a node whose NodeMachine has no `serving`.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// It matches whole names.
    pub name_pattern: Option<Regex>,
    pub address_ranges: Vec<IpNet>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Approve,
    /// Read the addresses of the Service `default/kubernetes` and of its backends, and ask again.
    ReadApiServerAddresses,
    /// With the reason.
    Wait(String),
}

pub fn decide(request: &Request, policy: &Policy, cluster: &Cluster, api_servers: Option<&[IpAddr]>) -> Decision {
    let checked = check_node(request, cluster).and_then(|record| {
        if let Some(name) = request.dns_names.iter().find(|name| is_reserved(name)) {
            return Err(format!("{} is a name of the API server, of a Service or of localhost", excerpt(name, 253)));
        }
        match record.machine.entry().and_then(|entry| entry.serving.as_ref()) {
            Some(serving) => check_listed(request, serving).map(|()| false),
            None => check_own(request, policy, record, cluster).map(|()| !request.addresses.is_empty()),
        }
    });
    match (checked, api_servers) {
        (Err(why), _) => Decision::Wait(why),
        (Ok(false), _) => Decision::Approve,
        (Ok(true), None) => Decision::ReadApiServerAddresses,
        (Ok(true), Some(taken)) => match request.addresses.iter().find(|address| has(taken.iter().copied(), **address))
        {
            Some(address) => {
                Decision::Wait(format!("{address} is an API server's; list it in the NodeMachine's serving"))
            }
            None => Decision::Approve,
        },
    }
}

/// An approval cannot be taken back, so the record that it rests on is checked against live reads first.
pub fn is_still_as_cached(record: &NodeRecord, node: Option<&Node>, entry: Option<&NodeMachine>) -> bool {
    node.is_some_and(|node| node.uid == record.node.uid) && entry.map(|entry| &entry.spec) == record.machine.entry()
}

fn check_node<'a>(request: &Request, cluster: &'a Cluster) -> Result<&'a NodeRecord, String> {
    let record = cluster.record(&request.node).ok_or("there is no Node of that name")?;
    // An impostor's request must not be approved once the real machine has its name back.
    let is_older = record.node.created.is_none_or(|created| request.created < created);
    if is_older || request.node_uid.as_ref().is_some_and(|uid| *uid != record.node.uid) {
        return Err("the request is older than the Node, so an earlier Node of that name may have sent it".to_owned());
    }
    match record.machine() {
        Machine::Unproven(reason) => Err(format!("the node is unproven: {reason}")),
        Machine::Unknown if record.machine.listing != Listing::Unknown || record.machine_label().is_some() => {
            Err("the node's NodeMachine has just been deleted, or cannot be read".to_owned())
        }
        _ if record.is_verified() => Ok(record),
        _ => Err("the node is not verified yet".to_owned()),
    }
}

fn is_reserved(name: &str) -> bool {
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    let parts: Vec<_> = name.split('.').collect();
    matches!(
        parts[..],
        ["kubernetes"] | ["kubernetes", "default"] | [_, _, "svc", ..] | [.., "localhost"] | ["localhost", ..]
    ) || name.contains('*')
        || name.parse::<IpAddr>().is_ok()
}

fn has(mut addresses: impl Iterator<Item = IpAddr>, address: IpAddr) -> bool {
    addresses.any(|other| other.to_canonical() == address.to_canonical())
}

fn lists_name(serving: &Serving, name: &str) -> bool {
    serving.dns_names.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

fn lists_address(serving: &Serving, address: IpAddr) -> bool {
    has(serving.addresses.iter().filter_map(|text| text.parse().ok()), address)
}

fn check_listed(request: &Request, serving: &Serving) -> Result<(), String> {
    let name = request.dns_names.iter().find(|name| !lists_name(serving, name)).map(|name| excerpt(name, 253));
    let address = request.addresses.iter().find(|address| !lists_address(serving, **address)).map(IpAddr::to_string);
    name.or(address).map_or(Ok(()), |what| Err(format!("{what} is not in the serving of the node's NodeMachine")))
}

/// A Node's name is chosen by whoever joins it, and its addresses are claims.
fn check_own(request: &Request, policy: &Policy, record: &NodeRecord, cluster: &Cluster) -> Result<(), String> {
    let node = &*record.node;
    let listed = cluster.inventory().recent_entries().filter(|(name, _)| **name != node.name);
    let listed = listed.filter_map(|(name, entry)| Some((name, entry.serving.as_ref()?)));
    for name in &request.dns_names {
        if !name.eq_ignore_ascii_case(&node.name) {
            return Err(format!("{} is not the Node's name; list it in a NodeMachine's serving", excerpt(name, 253)));
        } else if !policy.name_pattern.as_ref().is_some_and(|pattern| pattern.is_match(&node.name)) {
            return Err(format!("{} does not match --serving-name-pattern", node.name));
        } else if let Some((other, _)) = listed.clone().find(|(_, serving)| lists_name(serving, name)) {
            return Err(format!("{} belongs to the NodeMachine {other}", node.name));
        }
    }
    let has_address = |record: &NodeRecord, address| has(record.node.addresses.iter().filter_map(Address::ip), address);
    for address in request.addresses.iter().map(IpAddr::to_canonical) {
        let is_local = address.is_loopback() || address.is_unspecified();
        let other = cluster.records().find(|other| other.node.name != node.name && has_address(other, address));
        if !has_address(record, address) {
            return Err(format!("{address} is not in the Node's status"));
        } else if is_local || !policy.address_ranges.iter().any(|range| range.contains(&address)) {
            return Err(format!("{address} is outside --serving-address-ranges"));
        } else if let Some(other) = other {
            return Err(format!("the Node {} has {address} too", other.node.name));
        } else if let Some((other, _)) = listed.clone().find(|(_, serving)| lists_address(serving, address)) {
            return Err(format!("{address} belongs to the NodeMachine {other}"));
        }
    }
    Ok(())
}
