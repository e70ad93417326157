//! Facts for people and programs: those of one node, and how nodes differ.

use std::collections::{BTreeMap, BTreeSet};

use nodevouch_api::Node;
use nodevouch_api::devices::DeviceList;
use nodevouch_api::node_report::{Change, NodeReport, NodeReportSpec};
use nodevouch_api::report::{Fact, HOSTNAME, Report, is_under};
use schemars::JsonSchema;
use serde::Serialize;

/// What a node has said about itself.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeFacts {
    /// The Node's name.
    pub name: String,
    pub hostname: Option<String>,
    pub facts: BTreeMap<String, String>,
    /// Dotted prefixes of the facts that could not be read.
    pub unknown: BTreeSet<String>,
    /// The kinds of device that rules have asked for.
    pub devices: BTreeMap<String, DeviceList>,
    /// The number of PCI devices of each CLASS_VENDOR.
    pub pci_counts: BTreeMap<String, u32>,
    /// Its latest changes, oldest first.
    pub changes: Vec<Change>,
}

/// No names stand for every fact.
fn is_wanted(name: &str, wanted: &[String]) -> bool {
    wanted.is_empty() || wanted.iter().any(|prefix| is_under(name, prefix))
}

impl NodeFacts {
    /// None if the report is an earlier Node's.
    pub fn new(node: &Node, spec: NodeReportSpec, wanted: &[String]) -> Option<Self> {
        let NodeReportSpec { report, changes, .. } = Some(spec).filter(|spec| spec.is_for(node))?;
        let facts = report.facts.iter().filter(|(name, _)| is_wanted(name, wanted));
        let matters = |prefix: &String| is_wanted(prefix, wanted) || wanted.iter().any(|name| is_under(name, prefix));
        Some(Self {
            name: node.name.clone(),
            hostname: report.hostname.filter(|_| is_wanted(HOSTNAME, wanted)),
            facts: facts.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            unknown: report.unknown.into_iter().filter(matters).collect(),
            devices: report.devices.into_iter().filter(|(kind, _)| is_wanted(kind, wanted)).collect(),
            pci_counts: report.pci_counts.filter(|_| is_wanted("pci", wanted)).unwrap_or_default(),
            changes,
        })
    }
}

/// The nodes on which a fact has one value.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Group {
    pub fact: String,
    /// Null where the fact is absent or unknown.
    pub value: Option<String>,
    /// These nodes could not read it, or have not been asked for it.
    pub unknown: bool,
    pub nodes: Vec<String>,
}

/// How nodes differ.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Comparison {
    /// By fact, and then with the largest group first.
    pub items: Vec<Group>,
    /// The nodes that have no report.
    pub unreported: Vec<String>,
}

/// Builds a [`Comparison`] one report at a time, so that the reports need not all be in memory.
pub struct Comparer<'a> {
    wanted: &'a [String],
    unreported: BTreeMap<&'a str, &'a Node>,
    /// By fact, value, and whether it is unknown.
    groups: BTreeMap<(String, Option<String>, bool), Vec<&'a str>>,
}

impl<'a> Comparer<'a> {
    pub fn new(nodes: impl Iterator<Item = &'a Node>, wanted: &'a [String]) -> Self {
        Self { wanted, unreported: nodes.map(|node| (node.name(), node)).collect(), groups: BTreeMap::new() }
    }

    pub fn add(&mut self, stored: &NodeReport) {
        let Some(node) = self.unreported.get(stored.name()).copied().filter(|node| stored.spec.is_for(node)) else {
            return;
        };
        self.unreported.remove(node.name());
        let report: &Report = &stored.spec.report;
        let mut names: BTreeSet<_> = report.facts.keys().filter(|name| is_wanted(name, self.wanted)).collect();
        let lacking: Vec<_> =
            self.wanted.iter().filter(|prefix| !names.iter().any(|name| is_under(name, prefix))).collect();
        names.extend(lacking.into_iter().map(String::as_str));
        for name in names {
            let fact = report.fact(name);
            let value = if let Fact::Known(value) = fact { Some(value.to_owned()) } else { None };
            self.groups.entry((name.to_owned(), value, fact.is_unknown())).or_default().push(node.name());
        }
    }

    pub fn finish(self) -> Comparison {
        let group = |((fact, value, unknown), mut names): (_, Vec<&str>)| {
            names.sort_unstable();
            Group { fact, value, unknown, nodes: names.into_iter().map(str::to_owned).collect() }
        };
        let mut items: Vec<_> = self.groups.into_iter().map(group).collect();
        items.sort_by(|a, b| a.fact.cmp(&b.fact).then(b.nodes.len().cmp(&a.nodes.len())));
        Comparison { items, unreported: self.unreported.into_keys().map(str::to_owned).collect() }
    }
}
