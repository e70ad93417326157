//! Facts for people and programs: those of one node, and how nodes differ.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use nodevouch_api::Node;
use nodevouch_api::boot::BootValues;
use nodevouch_api::devices::DeviceList;
use nodevouch_api::node_report::{Change, NodeReport, NodeReportSpec};
use nodevouch_api::report::{HOSTNAME, Report, is_under};
use schemars::JsonSchema;
use serde::Serialize;

use crate::boot;

/// For how many facts the nodes that lack them are named. A node can make up hundreds that all others lack.
const MAX_LACKED: usize = 128;
/// After the name of a kind of PCI device, for their number.
const COUNT: &str = ".count";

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
    /// What its TPM has proven about its boot, if anything. Unlike the facts, this is no claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot: Option<BootValues>,
    /// Its latest changes, oldest first.
    pub changes: Vec<Change>,
}

/// No names stand for every fact.
fn is_wanted(name: &str, wanted: &[String]) -> bool {
    wanted.is_empty() || wanted.iter().any(|prefix| is_under(name, prefix))
}

/// The facts that are wanted. A node must not pass one off as a boot value.
fn claimed<'a>(report: &'a Report, wanted: &[String]) -> impl Iterator<Item = (&'a str, &'a str)> {
    report.facts.iter().filter(move |(name, _)| is_wanted(name, wanted) && !is_under(name, "boot"))
}

impl NodeFacts {
    /// None if the report is an earlier Node's.
    pub fn new(node: &Node, spec: NodeReportSpec, wanted: &[String]) -> Option<Self> {
        let boot = boot::labelled(node, &spec)
            .filter(|values| values.named().iter().any(|(name, _)| is_wanted(name, wanted)))
            .cloned();
        let NodeReportSpec { report, changes, .. } = Some(spec).filter(|spec| spec.is_for(node))?;
        let facts = claimed(&report, wanted);
        let matters = |prefix: &String| is_wanted(prefix, wanted) || wanted.iter().any(|name| is_under(name, prefix));
        Some(Self {
            name: node.name.clone(),
            hostname: report.hostname.clone().filter(|_| is_wanted(HOSTNAME, wanted)),
            facts: facts.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            unknown: report.unknown.into_iter().filter(matters).collect(),
            devices: report.devices.into_iter().filter(|(kind, _)| is_wanted(kind, wanted)).collect(),
            pci_counts: report.pci_counts.filter(|_| is_wanted("pci", wanted)).unwrap_or_default(),
            boot,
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

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reading {
    Absent,
    Unknown,
    Known(String),
}

/// Builds a [`Comparison`] one report at a time, so that the reports need not all be in memory.
pub struct Comparer<'a> {
    wanted: &'a [String],
    unreported: BTreeMap<&'a str, &'a Node>,
    /// By fact.
    groups: BTreeMap<String, BTreeMap<Reading, Vec<&'a str>>>,
    /// The nodes, by what tells a fact that is absent on them from one that is unknown.
    by_gaps: HashMap<Report, Vec<&'a str>>,
}

impl<'a> Comparer<'a> {
    pub fn new(nodes: impl Iterator<Item = &'a Node>, wanted: &'a [String]) -> Self {
        let unreported = nodes.map(|node| (node.name(), node)).collect();
        Self { wanted, unreported, groups: BTreeMap::new(), by_gaps: HashMap::new() }
    }

    pub fn add(&mut self, stored: &NodeReport) {
        let Some(node) = self.unreported.get(stored.name()).copied().filter(|node| stored.spec.is_for(node)) else {
            return;
        };
        self.unreported.remove(node.name());
        let report: &Report = &stored.spec.report;
        let boot =
            boot::labelled(node, &stored.spec).into_iter().flat_map(|values| -> [(&str, &str); 3] { values.named() });
        let hostname = report.hostname.as_deref().filter(|_| !self.wanted.is_empty()).map(|name| (HOSTNAME, name));
        let others = boot.chain(hostname).filter(|(name, _)| is_wanted(name, self.wanted));
        let mut readings: BTreeMap<_, _> = claimed(report, self.wanted)
            .chain(others)
            .map(|(name, value)| (name.to_owned(), Reading::Known(value.to_owned())))
            .collect();
        let counts = report
            .pci_counts
            .iter()
            .flatten()
            .map(|(id, count)| (format!("pci.{id}{COUNT}"), Reading::Known(count.to_string())));
        readings.extend(counts.filter(|(name, _)| is_wanted(name, self.wanted)));
        let gaps = Report { unknown: report.unknown.clone(), looked: report.looked.clone(), ..Report::default() };
        for prefix in self.wanted {
            if !readings.keys().any(|name| is_under(name, prefix)) {
                readings.insert(prefix.clone(), lacking(&gaps, prefix));
            }
        }
        for (name, reading) in readings {
            self.groups.entry(name).or_default().entry(reading).or_default().push(node.name());
        }
        self.by_gaps.entry(gaps).or_default().push(node.name());
    }

    /// Names the nodes that lack each of the commonest facts.
    fn add_lacking(&mut self) {
        let is_known = |reading: &Reading| matches!(reading, Reading::Known(_));
        let is_count = |name: &str| name.starts_with("pci.") && name.ends_with(COUNT);
        let mut facts: Vec<_> =
            self.groups.iter_mut().filter(|(name, groups)| !is_count(name) && groups.keys().any(is_known)).collect();
        facts.sort_by_key(|(_, groups)| Reverse(groups.values().map(Vec::len).sum::<usize>()));
        for (name, groups) in facts.into_iter().take(MAX_LACKED) {
            let named: HashSet<_> = groups.values().flatten().copied().collect();
            for (gaps, nodes) in &self.by_gaps {
                groups
                    .entry(lacking(gaps, name))
                    .or_default()
                    .extend(nodes.iter().filter(|node| !named.contains(*node)));
            }
        }
    }

    pub fn finish(mut self) -> Comparison {
        self.add_lacking();
        let mut items = Vec::new();
        for (fact, groups) in self.groups {
            let start = items.len();
            for (reading, mut names) in groups.into_iter().filter(|(_, names)| !names.is_empty()) {
                names.sort_unstable();
                let unknown = reading == Reading::Unknown;
                let value = if let Reading::Known(value) = reading { Some(value) } else { None };
                items.push(Group {
                    fact: fact.clone(),
                    value,
                    unknown,
                    nodes: names.into_iter().map(str::to_owned).collect(),
                });
            }
            items[start..].sort_by_key(|group| Reverse(group.nodes.len()));
        }
        Comparison { items, unreported: self.unreported.into_keys().map(str::to_owned).collect() }
    }
}

fn lacking(gaps: &Report, name: &str) -> Reading {
    if gaps.fact(name).is_unknown() { Reading::Unknown } else { Reading::Absent }
}
