//! What NFD's rules match on. It is kept as text, so that it takes no more memory than it does in a report.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Selection;
use crate::{Shared, SharedValues};

/// Of all of a node's features together, as JSON.
pub const MAX_BYTES: usize = 32 * 1024;
/// Devices of one kind. A template is given each of them, so this and the next bound what a node can make it cost.
const MAX_DEVICES: usize = 2048;
const MAX_ROW_BYTES: usize = 256;

/// An attribute of a USB device that is read only where it is asked for by name. It is always the last column.
pub const SERIAL: &str = "serial";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Flags,
    Attributes,
    FlagsAndAttributes,
    Devices,
}

/// Those that an agent reads, sorted by name.
const FEATURES: [(&str, Shape); 28] = [
    ("cpu.coprocessor", Shape::Attributes),
    ("cpu.cpuid", Shape::FlagsAndAttributes),
    ("cpu.cstate", Shape::Attributes),
    ("cpu.model", Shape::Attributes),
    ("cpu.pstate", Shape::Attributes),
    ("cpu.rdt", Shape::Attributes),
    ("cpu.security", Shape::Attributes),
    ("cpu.sst", Shape::Attributes),
    ("cpu.topology", Shape::Attributes),
    ("kernel.config", Shape::Attributes),
    ("kernel.enabledmodule", Shape::Flags),
    ("kernel.kvm", Shape::Attributes),
    ("kernel.loadedmodule", Shape::Flags),
    ("kernel.selinux", Shape::Attributes),
    ("kernel.version", Shape::Attributes),
    ("local.feature", Shape::Attributes),
    ("local.label", Shape::Attributes),
    ("memory.hugepages", Shape::Attributes),
    ("memory.numa", Shape::Attributes),
    ("memory.nv", Shape::Devices),
    ("memory.swap", Shape::Attributes),
    ("network.device", Shape::Devices),
    ("network.virtual", Shape::Devices),
    ("pci.device", Shape::Devices),
    ("storage.block", Shape::Devices),
    ("system.dmiid", Shape::Attributes),
    ("system.osrelease", Shape::Attributes),
    ("usb.device", Shape::Devices),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FEATURES.iter().map(|(name, _)| *name)
}

/// The feature of this name, if an agent reads it.
pub fn find(name: &str) -> Option<(&'static str, Shape)> {
    FEATURES.binary_search_by_key(&name, |(name, _)| name).ok().map(|index| FEATURES[index])
}

/// The name under which a report lists a feature as unknown.
pub fn source_name(feature: &str) -> String {
    format!("nfd.{feature}")
}

/// One of Node Feature Discovery's features.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Feature {
    /// The host has no such feature, so no term on it matches.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub missing: bool,
    /// The agent found no file to read it from, and the Node has never had one.
    #[serde(rename = "notFound", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) not_found: bool,
    /// The names that the agent looked for, one on each line. Without this field, it looked for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub looked: Option<String>,
    /// The names that the agent left out, because what they select does not fit in the report. One on each line.
    #[serde(rename = "tooLarge", skip_serializing_if = "Option::is_none")]
    too_large: Option<String>,
    /// The agent could read only a part of it. What it has is known, and a name that it lacks is unknown.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    /// Separated by spaces.
    #[serde(skip_serializing_if = "String::is_empty")]
    flags: String,
    /// NAME=VALUE on each line.
    #[serde(skip_serializing_if = "String::is_empty")]
    attributes: String,
    /// The names of the devices' attributes, separated by spaces.
    #[serde(skip_serializing_if = "String::is_empty")]
    columns: String,
    /// A line for each different device, with its values in the order of the columns. An absent value is empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    rows: String,
    /// Each device in the host's order, as the number of its row from 0.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    order: Vec<u16>,
}

impl Feature {
    pub fn missing() -> Self {
        Self { missing: true, ..Self::default() }
    }

    /// A controller that does not know the mark reads that the agent has looked for nothing, and so removes no label.
    pub fn not_found() -> Self {
        Self { not_found: true, looked: Some(String::new()), ..Self::default() }
    }

    #[must_use]
    pub fn with_flags(self, flags: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut flags: Vec<_> = flags.into_iter().map(|flag| word(flag.as_ref())).collect();
        flags.sort();
        flags.dedup();
        Self { flags: flags.join(" "), ..self }
    }

    /// Of two with one name, the later is kept.
    pub fn of_attributes(attributes: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let one_line = |text: &str| text.replace('\n', " ");
        let all: BTreeMap<_, _> =
            attributes.into_iter().map(|(name, value)| (one_line(name.as_ref()), one_line(value.as_ref()))).collect();
        let lines: Vec<_> = all.iter().map(|(name, value)| format!("{name}={value}")).collect();
        Self { attributes: lines.join("\n"), ..Self::default() }
    }

    /// Each device has a value for each column, which is empty where it lacks that attribute.
    pub fn of_devices(columns: &[&str], devices: impl IntoIterator<Item = Vec<String>>) -> Self {
        let (mut rows, mut order) = (Vec::<String>::new(), Vec::new());
        for values in devices.into_iter().take(MAX_DEVICES + 1) {
            let cell = |(column, value): (&&str, &String)| match *column {
                SERIAL => value.replace('\n', " "),
                _ => word(value),
            };
            let row = columns.iter().zip(&values).map(cell).collect::<Vec<_>>().join(" ").trim_end().to_owned();
            let index = rows.iter().position(|other| *other == row).unwrap_or(rows.len());
            if index == rows.len() {
                rows.push(row);
            }
            order.push(index as u16);
        }
        let columns = if order.is_empty() { String::new() } else { columns.join(" ") };
        Self { columns, rows: rows.join("\n"), order, ..Self::default() }
    }

    /// Marks it as known only in part. A controller that does not know the mark reads that the agent has looked for
    /// nothing, and so removes no label either.
    #[must_use]
    pub fn into_partial(self) -> Self {
        Self { partial: true, looked: Some(String::new()), ..self }
    }

    /// Whether a name that it lacks is unknown, not absent. What it has is known either way.
    pub fn is_partial(&self) -> bool {
        self.partial
    }

    /// Adds the attributes of an earlier report that it lacks.
    pub(crate) fn with_attributes_of(&self, earlier: &Self) -> Self {
        let Self { attributes, .. } = Self::of_attributes(earlier.attributes().chain(self.attributes()));
        Self { attributes, ..self.clone() }
    }

    /// The same with only the flags, attributes and columns whose names pass.
    #[must_use]
    pub fn filter(&self, passes: impl Fn(&str) -> bool) -> Self {
        let columns: Vec<_> = self.columns.split_ascii_whitespace().filter(|name| passes(name)).collect();
        let value = |row: &[(&str, &str)], column: &str| {
            row.iter().find(|(name, _)| *name == column).map_or_else(String::new, |(_, value)| (*value).to_owned())
        };
        let rows: Vec<Vec<_>> =
            self.rows().iter().map(|row| columns.iter().map(|column| value(row, column)).collect()).collect();
        let devices = Self::of_devices(&columns, self.order().filter_map(|row| rows.get(row).cloned()));
        let Self { attributes, .. } = Self::of_attributes(self.attributes().filter(|(name, _)| passes(name)));
        Self { missing: self.missing, attributes, ..devices }.with_flags(self.flags().filter(|name| passes(name)))
    }

    /// Notes the selectors that were left out for their size.
    #[must_use]
    pub fn with_too_large(self, selection: &Selection) -> Self {
        Self { too_large: Some(selection.join()), ..self }
    }

    pub(crate) fn too_large(&self) -> Selection {
        self.too_large.as_deref().map(Selection::split).unwrap_or_default()
    }

    /// Whether the agent has looked for all of this, and has left none of it out.
    pub(crate) fn has(&self, selection: &Selection) -> bool {
        self.partial || selection.is_within(self.looked.as_deref())
    }

    /// An agent of an earlier release reads no serial, even where it is asked to.
    pub(crate) fn lacks_serials(&self) -> bool {
        !self.order.is_empty() && !self.columns.ends_with(SERIAL)
    }

    /// What its flags, attributes and devices take in a report, roughly.
    pub fn bytes(&self) -> usize {
        self.flags.len() + self.attributes.len() + self.columns.len() + self.rows.len()
    }

    pub fn flags(&self) -> impl Iterator<Item = &str> {
        self.flags.split_ascii_whitespace()
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.attributes.split('\n').filter_map(|line| line.split_once('='))
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    /// The attributes of each different device. [`Self::order`] indexes them.
    pub fn rows(&self) -> Vec<Vec<(&str, &str)>> {
        let count = self.order.iter().max().map_or(0, |last| usize::from(*last) + 1);
        let rows = self.rows.split('\n').take(count);
        let columns = self.columns.split(' ');
        let cells = |row| columns.clone().zip(str::splitn(row, columns.clone().count(), ' '));
        rows.map(|row| cells(row).filter(|(_, value)| !value.is_empty()).collect()).collect()
    }

    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.order.iter().copied().map(usize::from)
    }

    /// Gives the limit on devices that is passed.
    pub fn check(&self) -> Result<(), String> {
        let mut lines = self.rows.split('\n').chain([self.columns.as_str()]);
        if self.order.len() <= MAX_DEVICES && lines.all(|line| line.len() <= MAX_ROW_BYTES) {
            Ok(())
        } else {
            Err(format!("over {MAX_DEVICES} devices, or one of over {MAX_ROW_BYTES} bytes"))
        }
    }
}

fn word(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_whitespace(), "_")
}

/// A node's features by name. Those that only a later release knows are dropped when they are read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Features(Vec<(&'static str, Shared<Feature>)>);

impl Features {
    pub fn get(&self, name: &str) -> Option<&Shared<Feature>> {
        self.0.iter().find(|(other, _)| *other == name).map(|(_, feature)| feature)
    }

    pub fn insert(&mut self, name: &str, feature: Shared<Feature>) {
        let Some((name, _)) = find(name) else { return };
        match self.0.binary_search_by_key(&name, |(name, _)| name) {
            Ok(index) => self.0[index].1 = feature,
            Err(index) => self.0.insert(index, (name, feature)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Feature)> {
        self.0.iter().map(|(name, feature)| (*name, &**feature))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[must_use]
    pub fn filter(&self, passes: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| passes(name)).cloned().collect())
    }

    pub fn share(&mut self, in_use: &mut SharedValues<Feature>) {
        self.0.shrink_to_fit();
        for (_, feature) in &mut self.0 {
            in_use.share(feature);
        }
    }

    /// Gives the limit that is passed.
    pub fn check(&self) -> Result<(), String> {
        for (name, feature) in self.iter() {
            feature.check().map_err(|limit| format!("{name} has {limit}"))?;
        }
        let bytes = serde_json::to_vec(self).map_or(0, |json| json.len());
        if bytes > MAX_BYTES { Err(format!("they take {bytes} bytes, over the limit of {MAX_BYTES}")) } else { Ok(()) }
    }
}

impl Serialize for Features {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, feature)| (name, feature)))
    }
}

impl<'de> Deserialize<'de> for Features {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let all = BTreeMap::<String, Shared<Feature>>::deserialize(deserializer)?;
        Ok(Self(all.into_iter().filter_map(|(name, feature)| Some((find(&name)?.0, feature))).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_feature_is_found_by_its_name() {
        assert!(FEATURES.iter().all(|entry| find(entry.0) == Some(*entry)));
    }

    #[test]
    fn devices_keep_their_order_and_equal_ones_share_a_row() {
        let device = |values: [&str; 2]| values.map(str::to_owned).to_vec();
        let devices = [device(["b", ""]), device(["", "x y"]), device(["b", ""]), device(["", ""])];
        let feature = Feature::of_devices(&["one", "two"], devices);
        assert_eq!(feature.rows(), [vec![("one", "b")], vec![("two", "x_y")], vec![]]);
        assert_eq!(feature.order().collect::<Vec<_>>(), [0, 1, 0, 2]);
    }
}
