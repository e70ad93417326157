//! `machines`: each NodeMachine, with what it has proven and since when.

use std::collections::{BTreeSet, HashMap};

use nodevouch_api::labels::SECURE_BOOT;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::text::printable;
use nodevouch_engine::boot;
use nodevouch_engine::machine_list::{MachineList, MachineSummary};
use nodevouch_process::flags::print;

use crate::error::Result;
use crate::flags::{Flags, Format};
use crate::input::{Files, Source};
use crate::output::{Page, note, structured};
use crate::table::or_none;

const COLUMNS: [&str; 8] = ["name", "state", "reason", "since", "key", "secure-boot", "boot-keys", "boot-image"];
/// The narrow table has this many columns, and shortens each hash to this many characters.
const NARROW_COLUMNS: usize = 6;
const SHORT_HASH: usize = "sha256:".len() + 12;

pub fn run(flags: &Flags) -> Result<bool> {
    // An inventory needs no Nodes beside it.
    let source =
        if flags.filename.is_empty() { Source::connect(flags)? } else { Source::Files(Files::read(&flags.filename)?) };
    let nodes = source.nodes(flags.selector.as_ref().map_or("", |(text, _)| text))?;
    let (by_name, mut boots): (HashMap<_, _>, _) =
        (nodes.iter().map(|node| (node.name(), node)).collect(), HashMap::new());
    if nodes.iter().any(|node| node.label(SECURE_BOOT).is_some()) {
        source.visit(|stored: NodeReport| {
            let values = by_name.get(stored.name()).and_then(|node| boot::labelled(node, &stored.spec));
            boots.extend(values.map(|values| (stored.name().to_owned(), values.clone())));
        })?;
    }
    let mut list = MachineList::default();
    source.visit(|machine: NodeMachine| {
        if flags.selector.is_none() || by_name.contains_key(machine.name()) {
            let boot = boots.remove(machine.name());
            list.items.push(MachineSummary::new(machine, boot));
        }
    })?;
    list.items.sort_by(|a, b| a.name.cmp(&b.name));
    if flags.output == Some(Format::Csv) {
        print(&csv(flags, &list.items));
    } else if !structured(flags, &list) && !list.items.is_empty() {
        page(flags, &list.items).print();
    }
    if list.items.is_empty() {
        note("no NodeMachines found");
    }
    Ok(!list.items.is_empty())
}

/// In the order of [`COLUMNS`].
fn cells(machine: &MachineSummary) -> [&str; 8] {
    let [secure, keys, image] = machine.boot.as_ref().map_or([""; 3], |boot| boot.named().map(|(_, value)| value));
    let since = machine.since.as_deref().unwrap_or_default();
    [&machine.name, &machine.state, &machine.reason, since, &machine.endorsement_key, secure, keys, image]
}

fn page(flags: &Flags, machines: &[MachineSummary]) -> Page {
    let (mut page, is_wide) = (Page::default(), flags.output == Some(Format::Wide));
    if flags.output == Some(Format::Name) {
        for machine in machines {
            page.line(format!("nodemachine.nodevouch.io/{}", machine.name));
        }
        return page;
    }
    let count = if is_wide { COLUMNS.len() } else { NARROW_COLUMNS };
    let row = |machine: &MachineSummary| {
        let shown = |cell: &&str| match cell.get(..SHORT_HASH) {
            Some(start) if !is_wide && *cell == machine.endorsement_key => format!("{start}..."),
            _ => or_none(Some(cell)),
        };
        let attributes: Vec<_> = machine.attributes.iter().map(|(name, value)| format!("{name}={value}")).collect();
        cells(machine)[..count].iter().map(shown).chain([or_none(Some(attributes.join(",")))]).collect()
    };
    let head: Vec<_> = COLUMNS[..count].iter().chain(&["attributes"]).map(|name| name.to_uppercase()).collect();
    page.headed_table(flags, &head.iter().map(String::as_str).collect::<Vec<_>>(), machines.iter().map(row));
    page
}

/// A spreadsheet would run a cell that starts as a formula does.
fn as_text(cell: &str) -> String {
    let guard = if cell.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(cell))
}

/// With a column for each attribute.
fn csv(flags: &Flags, machines: &[MachineSummary]) -> String {
    let attributes: BTreeSet<_> = machines.iter().flat_map(|machine| machine.attributes.keys()).collect();
    let head = COLUMNS
        .map(str::to_owned)
        .into_iter()
        .chain(attributes.iter().map(|name| as_text(&format!("attributes.{name}"))));
    let row = |machine: &MachineSummary| -> Vec<_> {
        let own = attributes.iter().map(|name| machine.attributes.get(name).unwrap_or_default());
        cells(machine).into_iter().chain(own).map(as_text).collect()
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in (!flags.no_headers).then(|| head.collect()).into_iter().chain(machines.iter().map(row)) {
        writer.write_record(record).expect("each row has as many cells, and memory takes every write");
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}
