//! What has changed on a node from one report to the next. What is unknown in either is no change.

use std::collections::BTreeSet;
use std::time::SystemTime;

use nodevouch_api::boot::{Boot, BootValues};
use nodevouch_api::node_report::{Change, LostDevice, MAX_CHANGES, MAX_LOST_DEVICES};
use nodevouch_api::report::{Fact, HOSTNAME, Report};
use nodevouch_api::text::excerpt;

use crate::time::rfc3339;

const FACTS: [&str; 4] = [HOSTNAME, "kernel.version", "os.id", "os.version"];
/// Network interfaces are left out, since pods take them into their own namespaces.
pub const DEVICE_KINDS: [&str; 4] = ["pci", "usb", "storage", "nvdimm"];
const MAX_TEXT_BYTES: usize = 100;

pub struct Difference {
    what: String,
    from: String,
    to: String,
    pub topic: Topic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// A value that had been proven has changed or gone.
    Boot,
    /// There are fewer devices of this kind than the number before.
    Loss {
        kind: &'static str,
        had: u64,
    },
    Other,
}

impl Difference {
    pub fn at(&self, now: SystemTime) -> Change {
        let [what, from, to] = [&self.what, &self.from, &self.to].map(|text| excerpt(text, MAX_TEXT_BYTES));
        Change { time: rfc3339(now), what, from, to }
    }
}

fn value(fact: Fact<&str>) -> Option<&str> {
    match fact {
        Fact::Known(value) => Some(value),
        Fact::Absent => Some(""),
        Fact::Unknown | Fact::NotAsked => None,
    }
}

/// Losses come last, so that a full history keeps them.
pub fn differences(old: &Report, new: &Report) -> Vec<Difference> {
    let of_fact = |name: &str| {
        let (from, to) = (value(old.fact(name))?, value(new.fact(name))?);
        (from != to).then(|| Difference {
            what: name.to_owned(),
            from: from.to_owned(),
            to: to.to_owned(),
            topic: Topic::Other,
        })
    };
    let of_kind = |kind| {
        let changed = counts(kind, old, new).into_iter().filter(|(_, [from, to])| from != to);
        changed.map(move |(what, [from, to])| Difference {
            what,
            from: from.to_string(),
            to: to.to_string(),
            topic: if to < from { Topic::Loss { kind, had: from } } else { Topic::Other },
        })
    };
    let mut all: Vec<_> =
        FACTS.into_iter().filter_map(of_fact).chain(DEVICE_KINDS.into_iter().flat_map(of_kind)).collect();
    all.sort_by_key(|difference| difference.topic != Topic::Other);
    all
}

pub fn boot_differences(old: Option<&Boot>, new: Option<&Boot>) -> Vec<Difference> {
    let [old, new] = [old, new].map(|boot| boot?.values.as_ref().map(BootValues::named));
    let topic = if old.is_some() { Topic::Boot } else { Topic::Other };
    let differs = |(index, (what, _)): (usize, (&str, &str))| {
        let [from, to] = [old, new].map(|values| values.map_or("", |values| values[index].1).to_owned());
        (from != to).then(|| Difference { what: what.to_owned(), from, to, topic })
    };
    old.or(new).into_iter().flatten().enumerate().filter_map(differs).collect()
}

/// The devices that have gone and are not back, once this report has brought these differences.
pub fn still_lost(
    lost: &[LostDevice],
    differences: &[Difference],
    report: &Report,
    now: SystemTime,
) -> Vec<LostDevice> {
    let mut lost = lost.to_vec();
    for Difference { what, topic, .. } in differences {
        if let Topic::Loss { had, .. } = *topic
            && lost.iter().all(|known| known.what != *what)
        {
            lost.push(LostDevice { what: what.clone(), had, has: 0, since: rfc3339(now) });
        }
    }
    let counted = lost.into_iter().filter_map(|one| Some(LostDevice { has: count(report, &one.what)?, ..one }));
    counted.filter(|one| one.has < one.had).take(MAX_LOST_DEVICES).collect()
}

/// `what` is a name that [`counts`] gives.
fn count(report: &Report, what: &str) -> Option<u64> {
    match (
        DEVICE_KINDS.into_iter().find(|kind| name_of_total(kind) == what),
        what.strip_prefix("pci.").zip(report.pci_counts.as_ref()),
    ) {
        (Some(kind), _) => total(report, kind),
        (None, Some((id, counts))) => Some(counts.get(id).copied().unwrap_or(0).into()),
        (None, None) => presence(report, what),
    }
}

pub fn name_of_total(kind: &str) -> String {
    format!("{kind} devices")
}

pub fn total(report: &Report, kind: &str) -> Option<u64> {
    Some(report.devices.get(kind)?.items.iter().map(|device| u64::from(device.count)).sum())
}

fn presence(report: &Report, name: &str) -> Option<u64> {
    value(report.fact(name)).map(|value| u64::from(!value.is_empty()))
}

/// The numbers of devices before and after, by the finest means that both reports have.
fn counts(kind: &str, old: &Report, new: &Report) -> Vec<(String, [u64; 2])> {
    if let ("pci", Some(before), Some(after)) = (kind, &old.pci_counts, &new.pci_counts) {
        let ids: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let count = |id| [before, after].map(|counts| counts.get(id).copied().unwrap_or(0).into());
        return ids.into_iter().map(|id| (format!("pci.{id}"), count(id))).collect();
    }
    let is_presence = |name: &&str| {
        ["pci", "usb"].contains(&kind)
            && name.split_once('.').is_some_and(|(start, id)| start == kind && !id.contains('.'))
    };
    let names: BTreeSet<_> = old.facts.keys().chain(new.facts.keys()).filter(is_presence).collect();
    let present =
        names.into_iter().filter_map(|name| Some((name.to_owned(), [presence(old, name)?, presence(new, name)?])));
    let changed: Vec<_> = present.filter(|(_, [from, to])| from != to).collect();
    match (total(old, kind), total(new, kind)) {
        (Some(before), Some(after)) if changed.is_empty() => vec![(name_of_total(kind), [before, after])],
        _ => changed,
    }
}

/// The history with these differences at its end, and its oldest entries dropped.
pub fn extended(history: &[Change], differences: &[Difference], now: SystemTime) -> Vec<Change> {
    let all = history.iter().cloned().chain(differences.iter().map(|difference| difference.at(now)));
    all.skip((history.len() + differences.len()).saturating_sub(MAX_CHANGES)).collect()
}
