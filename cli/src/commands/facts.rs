//! `facts`: what one node has reported, or how the nodes differ.

use nodevouch_api::node_report::NodeReport;
use nodevouch_api::report::HOSTNAME;
use nodevouch_engine::facts::{Comparer, Comparison, NodeFacts};

use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::Source;
use crate::nodes::find;
use crate::output::{Page, note, some_of, structured};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Show this node's facts and devices. Without it, facts are compared across the nodes
    node: Option<String>,
    /// Only these facts, or those under these prefixes, such as kernel.version, pci or boot
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    fact: Vec<String>,
}

pub fn run(flags: &Flags, source: &Source, Options { node, fact }: &Options) -> Result<bool> {
    match node {
        Some(name) => one(flags, source, name, fact),
        None => compare(flags, source, fact),
    }
}

fn one(flags: &Flags, source: &Source, name: &str, wanted: &[String]) -> Result<bool> {
    let (nodes, hostnames) = source.nodes_and_hostnames("")?;
    let node = find(&nodes, &hostnames, name)?;
    let stored = match source.get::<NodeReport>("", node.name()) {
        Err(Error::Missing(_)) => None,
        stored => Some(stored?),
    };
    let Some(facts) = stored.and_then(|stored| NodeFacts::new(node, stored.spec, wanted)) else {
        note(format!("{} has no report; `kubectl nodevouch explain` gives the cause", node.name));
        return Ok(false);
    };
    if !structured(flags, &facts) {
        page(flags, &facts).print();
    }
    Ok(facts.hostname.is_some() || facts.boot.is_some() || !facts.facts.is_empty())
}

fn page(flags: &Flags, NodeFacts { hostname, facts, unknown, devices, pci_counts, boot, .. }: &NodeFacts) -> Page {
    let mut page = Page::default();
    let hostname = hostname.iter().map(|name| vec![HOSTNAME.to_owned(), name.clone()]);
    let boot =
        boot.iter().flat_map(|values| values.named()).map(|(name, value)| vec![name.to_owned(), value.to_owned()]);
    let known = facts.iter().map(|(name, value)| vec![name.clone(), value.clone()]);
    let unknown = unknown.iter().map(|prefix| vec![prefix.clone(), "<unknown>".to_owned()]);
    page.headed_table(flags, &["FACT", "VALUE"], hostname.chain(boot).chain(known).chain(unknown));
    let counted = pci_counts.iter().filter(|_| !devices.contains_key("pci")).map(|(id, count)| {
        let (class, vendor) = id.split_once('_').unwrap_or((id, ""));
        vec!["pci".to_owned(), count.to_string(), format!("class={class} vendor={vendor}")]
    });
    let listed = devices.iter().flat_map(|(kind, list)| list.items.iter().map(move |device| (kind, device)));
    let listed = listed.map(|(kind, device)| {
        let values: Vec<_> = device.values.iter().map(|(name, value)| format!("{name}={value}")).collect();
        vec![kind.clone(), device.count.to_string(), values.join(" ")]
    });
    let mut rows = counted.chain(listed).peekable();
    if rows.peek().is_some() {
        page.line("");
        page.headed_table(flags, &["DEVICE", "COUNT", "ATTRIBUTES"], rows);
    }
    page
}

fn compare(flags: &Flags, source: &Source, wanted: &[String]) -> Result<bool> {
    let nodes = source.nodes(flags.selector.as_ref().map_or("", |(text, _)| text))?;
    let mut comparer = Comparer::new(nodes.iter(), wanted);
    source.visit(|stored: NodeReport| comparer.add(&stored))?;
    let comparison = comparer.finish();
    if !structured(flags, &comparison) {
        let Comparison { items, unreported } = &comparison;
        let rows = items.iter().map(|group| {
            let value = group
                .value
                .clone()
                .unwrap_or_else(|| format!("<{}>", if group.unknown { "unknown" } else { "absent" }));
            vec![group.fact.clone(), value, group.nodes.len().to_string(), some_of(&group.nodes, 3)]
        });
        let mut page = Page::default();
        page.headed_table(flags, &["FACT", "VALUE", "COUNT", "NODES"], rows);
        page.print();
        if !unreported.is_empty() {
            note(format!("these have no report: {}", some_of(unreported, 5)));
        }
    }
    Ok(comparison.items.iter().any(|group| group.value.is_some()))
}
