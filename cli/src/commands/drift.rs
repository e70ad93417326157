//! `drift`: the nodes that differ from most of their pool.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nodevouch_api::node_report::{NodeReport, NodeReportSpec};
use nodevouch_api::report::Fact;
use nodevouch_api::{Node, Pairs, Pool};
use nodevouch_engine::boot;
use nodevouch_engine::evidence::changes::{DEVICE_KINDS, name_of_total, total};
use serde::Serialize;

use crate::error::Result;
use crate::flags::{Flags, Format};
use crate::input::Source;
use crate::output::{Page, note, some_of, structured};
use crate::pools::PoolFlags;
use crate::table::or_none;

const MEMORY: &str = "memory.bytes";
const FACTS: [&str; 7] = ["kernel.version", "os.id", "os.version", "cpu.arch", "cpu.name", "cpu.count", MEMORY];
/// Machines that are built alike differ by what their firmware and kernel keep. One module of 32 is 3%.
const MEMORY_TOLERANCE: f64 = 0.02;
const ABSENT: &str = "<none>";
/// It is among a node's values if its PCI devices have been counted, so that a kind that it lacks counts as 0.
const PCI_COUNTED: &str = "pci.";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Deviation<'a> {
    node: &'a str,
    pool: Option<&'a str>,
    what: &'a str,
    value: &'a str,
    usual: &'a str,
    /// How many of the pool's nodes have the usual value, and for how many it is known.
    usual_nodes: usize,
    compared_nodes: usize,
}

#[derive(Serialize)]
struct Drift<'a> {
    items: Vec<Deviation<'a>>,
    unreported: Vec<&'a str>,
}

/// All that is compared. What is unknown is left out.
fn values(node: &Node, spec: &NodeReportSpec) -> Pairs {
    let (report, mut values) = (&spec.report, Vec::new());
    for name in FACTS {
        match report.fact(name) {
            Fact::Known(value) => values.push((name.to_owned(), value.to_owned())),
            Fact::Absent => values.push((name.to_owned(), ABSENT.to_owned())),
            Fact::Unknown | Fact::NotAsked => {}
        }
    }
    if let Some(counts) = &report.pci_counts {
        values.push((PCI_COUNTED.to_owned(), String::new()));
        values.extend(counts.iter().map(|(id, count)| (format!("{PCI_COUNTED}{id}"), count.to_string())));
    }
    let kinds = DEVICE_KINDS.into_iter().filter(|kind| *kind != "pci");
    values.extend(kinds.filter_map(|kind| Some((name_of_total(kind), total(report, kind)?.to_string()))));
    let (proven, blank) = (boot::labelled(node, spec), Default::default());
    let boot = proven.unwrap_or(&blank).named();
    values
        .extend(boot.map(|(name, value)| (name.to_owned(), if proven.is_some() { value } else { ABSENT }.to_owned())));
    values.into_iter().collect()
}

fn is_alike(what: &str, value: &str, usual: &str) -> bool {
    match value.parse::<f64>().ok().zip(usual.parse::<f64>().ok()) {
        Some((value, usual)) if what == MEMORY => (value - usual).abs() <= usual * MEMORY_TOLERANCE,
        _ => value == usual,
    }
}

/// `nodes` are the names and values of one pool.
fn deviations<'a>(pool: Option<&'a str>, nodes: &[(&'a str, &'a Pairs)]) -> Vec<Deviation<'a>> {
    let mut found = Vec::new();
    for what in nodes.iter().flat_map(|(_, values)| values.keys()).collect::<BTreeSet<_>>() {
        let value_of = |values: &'a Pairs| {
            values.get(what).or(values.get(PCI_COUNTED).filter(|_| what.starts_with(PCI_COUNTED)).map(|_| "0"))
        };
        let mut known: Vec<_> = nodes.iter().filter_map(|(node, values)| Some((value_of(values)?, *node))).collect();
        // A value that most nodes have is the middle one. In this order, that holds for numbers that are close, too.
        known.sort_unstable_by_key(|(value, _)| (value.len(), *value));
        let (usual, compared_nodes) = (known[known.len() / 2].0, known.len());
        known.retain(|(value, _)| !is_alike(what, value, usual));
        let usual_nodes = compared_nodes - known.len();
        if 2 * usual_nodes > compared_nodes {
            found.extend(known.into_iter().map(|(value, node)| Deviation {
                node,
                pool,
                what,
                value,
                usual,
                usual_nodes,
                compared_nodes,
            }));
        }
    }
    found
}

pub fn run(flags: &Flags, source: &Source, pools: &PoolFlags) -> Result<bool> {
    let nodes = source.nodes(flags.selector.as_ref().map_or("", |(text, _)| text))?;
    let by_name: HashMap<_, _> = nodes.iter().map(|node| (node.name(), node)).collect();
    let (mut reported, mut shared) = (HashMap::new(), Pool::default());
    source.visit(|stored: NodeReport| {
        if let Some(node) = by_name.get(stored.name()).filter(|node| stored.spec.is_for(node)) {
            shared.share(reported.entry(node.name()).insert_entry(values(node, &stored.spec)).into_mut());
        }
    })?;
    let (mut by_pool, mut unreported) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for node in &nodes {
        match reported.get(node.name()) {
            Some(values) => by_pool.entry(pools.pool_of(node)).or_default().push((node.name(), values)),
            None => unreported.push(node.name()),
        }
    }
    let mut items: Vec<_> = by_pool.iter().flat_map(|(pool, nodes)| deviations(*pool, nodes)).collect();
    items.sort_by_key(|item| (item.node, item.what));
    let drift = Drift { items, unreported };
    if !structured(flags, &drift) {
        show(flags, &drift);
    }
    Ok(drift.items.is_empty())
}

fn show(flags: &Flags, Drift { items, unreported }: &Drift<'_>) {
    let mut page = Page::default();
    if items.is_empty() {
        note("no node differs from most of its pool");
    } else if flags.output == Some(Format::Name) {
        for node in items.iter().map(|item| item.node).collect::<BTreeSet<_>>() {
            page.line(format!("node/{node}"));
        }
    } else {
        let row = |item: &Deviation<'_>| {
            let usual = format!("{} ({} of {})", item.usual, item.usual_nodes, item.compared_nodes);
            vec![item.node.to_owned(), or_none(item.pool), item.what.to_owned(), item.value.to_owned(), usual]
        };
        page.headed_table(flags, &["NODE", "POOL", "WHAT", "VALUE", "MOST HAVE"], items.iter().map(row));
    }
    page.print();
    if !unreported.is_empty() {
        note(format!("these have no report: {}", some_of(unreported, 5)));
    }
}
