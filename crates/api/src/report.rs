//! What an agent says about its node, and what is kept of it.

mod looked;
mod merge;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::allow_lists::{allows, is_read_by_format_1};
use crate::devices::{DeviceList, MAX_DEVICES, source_name};
use crate::nfd::{self, Feature, Features, Selection};
use crate::text::excerpt;
use crate::wanted::Wanted;
use crate::{Pairs, nullable};

pub const MAX_REPORT_BYTES: usize = 64 * 1024;
pub const MAX_FACTS: usize = 512;
pub const MAX_NAME_BYTES: usize = 253;
pub const MAX_VALUE_BYTES: usize = 1024;

/// With this header, an agent says that it will send its report again if the answer asks it to.
pub const PROVISIONAL_HEADER: &str = "nodevouch-provisional";

/// The action of an Event about a refused report, by which the plugin finds it.
pub const REFUSAL_ACTION: &str = "RefuseReport";
/// What the message of such an Event starts with.
pub const REFUSED: &str = "This node's report was refused: ";

/// The name under which the hostname is looked up as a fact, or listed as unknown.
pub const HOSTNAME: &str = "hostname";

/// The sources that have thousands of facts. An agent reports only those on its allow-lists, and those that rules want.
pub const LISTED_SOURCES: [&str; 5] =
    ["cpu.flag", "kernel.module", "kernel.moduleversion", "kernel.builtin", "kernel.config"];
/// Earlier releases' agents neither read these nor list them as unknown. So an agent that reads them says so in `looked`.
pub const LATER_SOURCES: [&str; 3] = ["kernel.lockdown", "kernel.moduleversion", "system.secureboot"];

/// A report. It has no field for the node's name, which only a credential can give.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "kubernetes", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Report {
    /// What the node calls itself. A fact, never an identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "kubernetes", schemars(length(max = MAX_VALUE_BYTES)))]
    pub hostname: Option<String>,
    /// What the node says about itself.
    #[serde(deserialize_with = "nullable")]
    #[cfg_attr(feature = "kubernetes", schemars(with = "BTreeMap<String, String>", extend("maxProperties" = MAX_FACTS)))]
    #[cfg_attr(feature = "kubernetes", schemars(extend("additionalProperties" = {"type": "string", "maxLength": MAX_VALUE_BYTES})))]
    pub facts: Pairs,
    /// Dotted prefixes of the facts that could not be read.
    #[serde(deserialize_with = "nullable")]
    #[cfg_attr(feature = "kubernetes", schemars(length(max = MAX_FACTS), inner(length(max = MAX_NAME_BYTES))))]
    pub unknown: BTreeSet<String>,
    /// The CPU flags, kernel modules and config options that the agent looked for, as names of facts that may end in *.
    /// kernel.both.NAME stands for kernel.module.NAME and kernel.builtin.NAME.
    /// It also names the sources that earlier releases lack: kernel.lockdown, kernel.moduleversion and system.secureboot.
    /// Without this field, it looked for those on the first release's default lists, and the others are unknown.
    #[serde(skip_serializing_if = "Option::is_none", with = "looked")]
    #[cfg_attr(feature = "kubernetes", schemars(with = "Option<BTreeSet<String>>"))]
    #[cfg_attr(feature = "kubernetes", schemars(length(max = MAX_FACTS), inner(length(max = MAX_NAME_BYTES))))]
    pub looked: Option<BTreeSet<String>>,
    /// The kinds of device that rules asked for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "nullable")]
    pub devices: BTreeMap<String, DeviceList>,
    /// The number of PCI devices of each CLASS_VENDOR, without virtual functions. It shows when one of several has gone.
    #[serde(rename = "pciCounts", skip_serializing_if = "Option::is_none")]
    pub pci_counts: Option<BTreeMap<String, u32>>,
    /// In NFD mode, the features that its labels and rules read.
    #[serde(skip_serializing_if = "Features::is_empty", deserialize_with = "nullable")]
    #[cfg_attr(feature = "kubernetes", schemars(with = "BTreeMap<String, Feature>"))]
    pub nfd: Features,
}

/// What a report says about one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact<T> {
    Known(T),
    Absent,
    /// The agent could not read it.
    Unknown,
    /// The agent has not looked yet. It will once the controller has asked.
    NotAsked,
}

impl<T> Fact<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Fact<U> {
        match self {
            Self::Known(value) => Fact::Known(convert(value)),
            Self::Absent => Fact::Absent,
            Self::Unknown => Fact::Unknown,
            Self::NotAsked => Fact::NotAsked,
        }
    }

    pub fn known(self) -> Option<T> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    /// Whether it is neither known nor known to be absent.
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown | Self::NotAsked)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("the report is over the limit of {MAX_REPORT_BYTES} bytes (64 KiB)")]
    TooLarge,
    #[error("the report is not a JSON object with hostname, facts and unknown: {0}")]
    Malformed(String),
    #[error("the report has {0} entries in {1}, over the limit of {MAX_FACTS}")]
    TooManyFacts(usize, &'static str),
    #[error("the name \"{0}\" is over the limit of {MAX_NAME_BYTES} bytes")]
    NameTooLong(String),
    #[error("\"{0}\" is no name for a fact: {1}")]
    InvalidName(String, &'static str),
    #[error("the value of {0} is over the limit of {MAX_VALUE_BYTES} bytes (1 KiB)")]
    ValueTooLong(String),
    #[error("the features for NFD mode are too large: {0}")]
    FeaturesTooLarge(String),
}

/// Whether a fact's name is a dotted prefix or lies under it: `pci.0302` is under `pci`, and `pcie.x` is not.
pub fn is_under(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether a set holds this name or one of its dotted prefixes.
fn covers(prefixes: &BTreeSet<String>, name: &str) -> bool {
    prefixes.contains(name) || name.match_indices('.').any(|(dot, _)| prefixes.contains(&name[..dot]))
}

impl Report {
    /// Reads a request's body. Fields that this version does not know are ignored.
    pub fn parse(body: &[u8]) -> Result<Self, ReportError> {
        if body.len() > MAX_REPORT_BYTES {
            return Err(ReportError::TooLarge);
        }
        let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
        // serde would take an array as the fields in order.
        if !body.trim_ascii_start().starts_with(b"{") {
            return Err(ReportError::Malformed("it does not start with {".to_owned()));
        }
        let mut report: Self =
            serde_json::from_slice(body).map_err(|error| ReportError::Malformed(excerpt(&error.to_string(), 200)))?;
        report.hostname.take_if(|hostname| hostname.is_empty());
        report.check()?;
        Ok(report)
    }

    /// Checks every limit.
    pub fn check(&self) -> Result<(), ReportError> {
        let looked = self.looked.iter().flatten();
        let counted = self.pci_counts.iter().flat_map(BTreeMap::keys);
        let counts = [
            (counted.clone().count(), "pciCounts"),
            (self.facts.len(), "facts"),
            (self.unknown.len(), "unknown"),
            (looked.clone().count(), "looked"),
        ];
        const { assert!(MAX_DEVICES == MAX_FACTS) };
        for (count, part) in counts.into_iter().chain(self.devices.values().map(|list| (list.items.len(), "devices"))) {
            if count > MAX_FACTS {
                return Err(ReportError::TooManyFacts(count, part));
            }
        }
        let attributes = self.devices.iter().flat_map(|(kind, list)| list.attributes.iter().chain([kind]));
        let names = self.unknown.iter().chain(looked).chain(counted).chain(attributes).map(String::as_str);
        let devices = self.devices.values().flat_map(|list| &list.items).flat_map(|device| device.values.iter());
        let values: Vec<_> = self.facts.iter().chain(devices).collect();
        values.iter().map(|(name, _)| *name).chain(names).try_for_each(check_name)?;
        if self.facts.get(HOSTNAME).is_some() {
            return Err(ReportError::InvalidName(HOSTNAME.to_owned(), "the hostname has a field of its own"));
        }
        let mut values = values.into_iter().chain(self.hostname.as_deref().map(|hostname| (HOSTNAME, hostname)));
        if let Some((name, _)) = values.find(|(_, value)| value.len() > MAX_VALUE_BYTES) {
            return Err(ReportError::ValueTooLong(name.to_owned()));
        }
        self.nfd.check().map_err(ReportError::FeaturesTooLarge)?;
        if self.to_json().len() > MAX_REPORT_BYTES { Err(ReportError::TooLarge) } else { Ok(()) }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings always serialize")
    }

    pub fn fact(&self, name: &str) -> Fact<&str> {
        match if name == HOSTNAME { self.hostname.as_deref() } else { self.facts.get(name) } {
            Some(value) => Fact::Known(value),
            None if covers(&self.unknown, name) => Fact::Unknown,
            None if self.is_too_old_for(name) => Fact::Unknown,
            None if !Self::is_listed(name) || self.looked_at(name) => Fact::Absent,
            // An agent of format 1 will never look.
            None if self.looked.is_none() => Fact::Unknown,
            None => Fact::NotAsked,
        }
    }

    /// Whether an agent reports this fact only when an allow-list or a rule names it.
    pub fn is_listed(name: &str) -> bool {
        !name.contains('*') && LISTED_SOURCES.iter().any(|source| name != *source && is_under(name, source))
    }

    fn is_too_old_for(&self, name: &str) -> bool {
        let is_read = |source: &str| self.looked.as_ref().is_some_and(|looked| looked.contains(source));
        LATER_SOURCES.iter().any(|source| is_under(name, source) && !is_read(source))
    }

    fn looked_at(&self, name: &str) -> bool {
        let is_version_of_module = || {
            name.strip_prefix("kernel.moduleversion.")
                .is_some_and(|module| self.looked_at(&format!("kernel.module.{module}")))
        };
        match &self.looked {
            Some(looked) => looked.contains(name) || allows(looked, name) || is_version_of_module(),
            None => is_read_by_format_1(name),
        }
    }

    /// The devices of a kind, if the agent has looked at these attributes. An older agent never does.
    pub fn devices<'a>(&self, kind: &str, mut attributes: impl Iterator<Item = &'a str>) -> Fact<&DeviceList> {
        match self.devices.get(kind) {
            Some(list) if attributes.all(|attribute| list.attributes.contains(attribute)) => Fact::Known(list),
            _ if self.looked.is_none() || covers(&self.unknown, &source_name(kind)) => Fact::Unknown,
            _ => Fact::NotAsked,
        }
    }

    /// One of NFD's features, if the agent has looked at this part of it. A feature that is known may still be
    /// [partial](Feature::is_partial).
    pub fn feature(&self, name: &str, selection: &Selection) -> Fact<&Feature> {
        let reads_serials = name == nfd::USB && selection.has_name(nfd::SERIAL);
        match self.nfd.get(name) {
            Some(feature) if feature.missing || feature.not_found => Fact::Absent,
            Some(feature) if feature.has(selection) && reads_serials && feature.lacks_serials() => Fact::Unknown,
            Some(feature) if feature.has(selection) => Fact::Known(feature),
            Some(feature) if feature.has(&selection.without(&feature.too_large())) => Fact::Unknown,
            _ if self.looked.is_none() || covers(&self.unknown, &nfd::source_name(name)) => Fact::Unknown,
            _ => Fact::NotAsked,
        }
    }

    /// Whether the agent left out some of this part of a feature, because it does not fit in a report.
    pub fn is_too_large(&self, feature: &str, selection: &Selection) -> bool {
        self.nfd.get(feature).is_some_and(|feature| selection.without(&feature.too_large()) != *selection)
    }

    /// Whether the agent has looked at all that is wanted, as far as it can.
    pub fn answers(&self, wanted: &Wanted) -> bool {
        let devices = wanted.devices.iter().map(|(kind, names)| self.devices(kind, names.iter().map(String::as_str)));
        wanted.facts.iter().all(|name| self.fact(name) != Fact::NotAsked)
            && devices.into_iter().all(|list| list != Fact::NotAsked)
            && wanted.nfd.iter().all(|(name, selection)| self.feature(name, selection) != Fact::NotAsked)
    }
}

pub fn check_name(name: &str) -> Result<(), ReportError> {
    if name.len() > MAX_NAME_BYTES {
        Err(ReportError::NameTooLong(excerpt(name, 40)))
    } else if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
        Err(ReportError::InvalidName(excerpt(name, 40), "a name is printable ASCII with no spaces"))
    } else {
        Ok(())
    }
}
