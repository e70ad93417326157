//! Whether a node may have the names and addresses that it asks for.

use std::net::IpAddr;

use ipnet::IpNet;
use nodevouch::Address;
use nodevouch_api::Node;
use nodevouch_api::machine::{NodeMachine, Serving};
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::text::excerpt;
use regex_lite::Regex;

use super::api_server::ApiServer;
use super::request::Request;
use crate::evidence::{Cluster, Machine, NodeRecord, Reason};

const LIST_IT: &str =
    "if it is this node's, list it in the serving of its NodeMachine, as `enroll NODE --serving` does";
const NEXT_REQUEST: &str = "the kubelet sends a new request within 15 minutes, or when it restarts";

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub cluster_domain: String,
    /// This and the rest are for a node whose NodeMachine has no `serving`. It matches whole names.
    pub name_pattern: Option<Regex>,
    /// A regular expression in which `${name}` stands for the Node's name.
    pub dns_pattern: Option<String>,
    pub address_ranges: Vec<IpNet>,
    pub excluded_ranges: Vec<IpNet>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Approve,
    /// Read the API server's names and addresses, and ask again.
    ReadApiServer,
    Wait(Obstacle),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub cause: String,
    pub fix: &'static str,
}

impl Obstacle {
    pub fn new(cause: impl ToString, fix: &'static str) -> Self {
        Self { cause: cause.to_string(), fix }
    }
}

impl Policy {
    /// `pattern` for whole names. With no `node_name`, `${name}` matches nothing.
    pub fn compile_dns_pattern(pattern: &str, node_name: Option<&str>) -> Result<Regex, regex_lite::Error> {
        let name = format!("(?:{})", node_name.map_or_else(|| r"\b\B".to_owned(), regex_lite::escape));
        let pattern = pattern.replace("${name}", &name);
        // By itself first, so that no bracket in it can close ours.
        Regex::new(&pattern).and_then(|_| Regex::new(&format!("(?i)^(?:{pattern})$")))
    }

    fn allows_node_name(&self, node: &Node) -> bool {
        self.name_pattern.as_ref().is_some_and(|pattern| pattern.is_match(&node.name))
    }

    /// Whoever joins chooses the Node's name, so that counts only if it is allowed itself.
    fn allows_dns_name(&self, node: &Node, name: &str) -> bool {
        let node_name = self.allows_node_name(node).then_some(node.name());
        let compiled = self.dns_pattern.as_ref().and_then(|pattern| Self::compile_dns_pattern(pattern, node_name).ok());
        compiled.is_some_and(|pattern| pattern.is_match(name))
    }

    fn is_reserved(&self, name: &str) -> bool {
        let parts: Vec<_> = name.split('.').collect();
        let is_api_servers =
            matches!(parts[..], ["kubernetes"] | ["kubernetes", "default"] | ["kubernetes", "default", "svc", ..]);
        let is_services = matches!(parts[..], [.., "svc"])
            || parts.ends_with(&Vec::from_iter(canonical(&self.cluster_domain).split('.')));
        let is_local = matches!(parts[..], [.., "localhost"] | ["localhost", ..]);
        is_api_servers || is_services || is_local || name.contains('*') || name.parse::<IpAddr>().is_ok()
    }
}

pub fn decide(request: &Request, policy: &Policy, cluster: &Cluster, api_server: Option<&ApiServer>) -> Decision {
    let names: Vec<_> = request.dns_names.iter().map(|name| canonical(name)).collect();
    let checked = check_node(request, cluster).and_then(|record| {
        if let Some(name) = names.iter().find(|name| policy.is_reserved(name)) {
            let cause = format!("{} is a name of the API server, of a Service or of localhost", excerpt(name, 253));
            return Err(Obstacle::new(cause, "no node gets such a name, so take it out of the Node's addresses"));
        } else if let Some(serving) = record.machine.entry().and_then(|entry| entry.serving.as_ref()) {
            return check_listed(&names, &request.addresses, serving).map(|()| Decision::Approve);
        }
        let claims = Claims { policy, node: &record.node, cluster };
        names.iter().try_for_each(|name| claims.check_name(name))?;
        request.addresses.iter().try_for_each(|address| claims.check_address(address.to_canonical()))?;
        let Some(api_server) = api_server else { return Ok(Decision::ReadApiServer) };
        let name = names.iter().find(|name| api_server.has_name(name)).cloned();
        let address = request.addresses.iter().find(|address| api_server.has_address(**address)).map(IpAddr::to_string);
        name.or(address)
            .map_or(Ok(Decision::Approve), |what| Err(Obstacle::new(format!("{what} is an API server's"), LIST_IT)))
    });
    checked.unwrap_or_else(Decision::Wait)
}

/// An approval cannot be taken back, so the record that it rests on is checked against live reads first.
pub fn is_still_as_cached(
    record: &NodeRecord,
    node: Option<&Node>,
    entry: Option<&NodeMachine>,
    report: Option<&NodeReport>,
) -> bool {
    let own = report.filter(|report| report.spec.belongs_to(&record.node));
    node.is_some_and(|node| node.uid == record.node.uid)
        && entry.map(|entry| &entry.spec) == record.machine.entry()
        && own.is_none_or(|report| report.spec.other_tpm.as_ref() == record.machine.other_tpm.as_deref())
}

fn check_node<'a>(request: &Request, cluster: &'a Cluster) -> Result<&'a NodeRecord, Obstacle> {
    let no_node = || Obstacle::new("there is no Node of that name", "check the kubelet's log");
    let record = cluster.record(&request.node).ok_or_else(no_node)?;
    // An impostor's request must not be approved once the real machine has its name back.
    let is_older = record.node.created.is_none_or(|created| request.created < created);
    let is_of_other_tpms_time = record
        .machine
        .unlisted_tpm()
        .and_then(|other| other.until)
        .is_some_and(|until| request.created <= until as i64);
    let needs_no_agent = !record.node.can_run_agent()
        && record
            .machine
            .present_entry()
            .is_some_and(|entry| entry.serving.is_some() && entry.endorsement_keys.is_none());
    let explain = "see `kubectl nodevouch explain NODE`";
    Err(match record.machine() {
        _ if is_older || request.node_uid.as_ref().is_some_and(|uid| *uid != record.node.uid) => Obstacle::new(
            "the request is older than the Node, so an earlier Node of that name may have sent it",
            NEXT_REQUEST,
        ),
        Machine::Unproven(Reason::NotVerified) if needs_no_agent => return Ok(record),
        Machine::Unproven(reason) => Obstacle::new(format!("the node is unproven: {reason}"), explain),
        _ if is_of_other_tpms_time => {
            Obstacle::new("another machine had the node's credential, and may have sent it", NEXT_REQUEST)
        }
        Machine::Unknown if record.may_be_unproven() || record.machine_label().is_some() => {
            Obstacle::new("the node's NodeMachine has just been deleted, or cannot be read", "apply the NodeMachine")
        }
        _ if record.is_verified() => return Ok(record),
        _ if record.node.can_run_agent() => Obstacle::new("the node is not verified yet", explain),
        _ => Obstacle::new(
            "the node can run no agent",
            "give it a NodeMachine with serving, as `enroll NODE --serving` does",
        ),
    })
}

/// Names are compared without case or a trailing dot.
pub(super) fn canonical(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}

pub(super) fn has(mut addresses: impl Iterator<Item = IpAddr>, address: IpAddr) -> bool {
    addresses.any(|other| other.to_canonical() == address.to_canonical())
}

fn lists_name(serving: &Serving, name: &str) -> bool {
    serving.dns_names.iter().any(|listed| canonical(listed) == name)
}

fn lists_address(serving: &Serving, address: IpAddr) -> bool {
    has(serving.addresses.iter().filter_map(|text| text.parse().ok()), address)
}

fn check_listed(names: &[String], addresses: &[IpAddr], serving: &Serving) -> Result<(), Obstacle> {
    let name = names.iter().find(|name| !lists_name(serving, name)).map(|name| excerpt(name, 253));
    let address = addresses.iter().find(|address| !lists_address(serving, **address)).map(IpAddr::to_string);
    let unlisted = |what| Obstacle::new(format!("{what} is not in the serving of the node's NodeMachine"), LIST_IT);
    name.or(address).map(unlisted).map_or(Ok(()), Err)
}

/// A Node's name is chosen by whoever joins it, and its addresses are claims.
struct Claims<'a> {
    policy: &'a Policy,
    node: &'a Node,
    cluster: &'a Cluster,
}

impl Claims<'_> {
    fn other_node(&self, has_it: impl Fn(&Node) -> bool) -> Option<&str> {
        let mut others =
            self.cluster.records().map(|record| &*record.node).filter(|other| other.name != self.node.name);
        others.find(|other| has_it(other)).map(Node::name)
    }

    /// Fails if `what` is another Node's, or another NodeMachine has it as its name or lists it.
    fn check_free(
        &self,
        what: &str,
        other_node: Option<&str>,
        lists_it: impl Fn(&Serving) -> bool,
    ) -> Result<(), Obstacle> {
        let mut entries = self.cluster.inventory().recent_entries().filter(|(name, _)| **name != self.node.name);
        let other_entry = entries.find(|(name, entry)| *name == what || entry.serving.as_ref().is_some_and(&lists_it));
        let what = excerpt(what, 253);
        match (other_node, other_entry) {
            (Some(other), _) => Err(Obstacle::new(format!("the Node {other} has {what} too"), LIST_IT)),
            (_, Some((other, _))) => Err(Obstacle::new(format!("{what} belongs to the NodeMachine {other}"), LIST_IT)),
            (None, None) => Ok(()),
        }
    }

    fn check_name(&self, name: &str) -> Result<(), Obstacle> {
        let (Self { policy, node, .. }, shown) = (self, excerpt(name, 253));
        let is_in_status = |node: &Node| {
            node.addresses.iter().any(|address| address.address.trim_end_matches('.').eq_ignore_ascii_case(name))
        };
        let is_own = name == node.name;
        let is_allowed =
            (is_own && policy.allows_node_name(node)) || (is_in_status(node) && policy.allows_dns_name(node, name));
        if is_allowed {
            // A later Node's claim cannot take a Node's own name from it.
            let counts = |other: &Node| !is_own || other.created <= node.created;
            let other = self.other_node(|other| other.name == name || (is_in_status(other) && counts(other)));
            self.check_free(name, other, |serving| lists_name(serving, name))
        } else if is_own {
            Err(Obstacle::new(
                format!("{name} does not match --serving-name-pattern"),
                "widen servingCertificates.namePattern",
            ))
        } else if is_in_status(node) {
            let fix = "widen servingCertificates.dnsPattern; for ${name} there, the Node's name must match namePattern";
            Err(Obstacle::new(format!("{shown} is not the Node's name, and does not match --serving-dns-pattern"), fix))
        } else {
            Err(Obstacle::new(format!("{shown} is not the Node's name, and is not in its status"), LIST_IT))
        }
    }

    fn check_address(&self, address: IpAddr) -> Result<(), Obstacle> {
        let is_in_status = |node: &Node| has(node.addresses.iter().filter_map(Address::ip), address);
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
        if !is_in_status(self.node) {
            Err(Obstacle::new(format!("{address} is not in the Node's status"), LIST_IT))
        } else if address.is_loopback() || address.is_unspecified() || !is_in(&self.policy.address_ranges) {
            Err(Obstacle::new(
                format!("{address} is outside --serving-address-ranges"),
                "widen servingCertificates.addressRanges",
            ))
        } else if is_in(&self.policy.excluded_ranges) {
            Err(Obstacle::new(format!("{address} is in --serving-excluded-ranges"), LIST_IT))
        } else {
            self.check_free(&address.to_string(), self.other_node(is_in_status), |serving| {
                lists_address(serving, address)
            })
        }
    }
}
