//! A node's features, as NFD's rules see them.

use std::collections::{BTreeMap, BTreeSet};

use nodevouch_api::nfd::object::{Content, FeatureSets};
use nodevouch_api::nfd::{Config, Feature, Selection, Shape, find};
use nodevouch_api::report::{Fact, Report};

use super::matched::{MATCHED, Matched};
use super::values::{Devices, Values};
use crate::evidence::Listed;

pub const NODE_NAME: &str = "system.name";

/// One feature, from the agent and from the Node's NodeFeatures together.
#[derive(Default)]
pub struct Merged<'a> {
    flags: Option<BTreeSet<&'a str>>,
    attributes: Option<BTreeMap<&'a str, &'a str>>,
    devices: Option<Devices<'a>>,
    is_partial: bool,
}

impl<'a> Merged<'a> {
    fn new(feature: &'a Feature, shape: Shape) -> Self {
        let is_both = shape == Shape::FlagsAndAttributes;
        let devices = || {
            let rows = feature.rows();
            Devices { order: feature.order().filter(|row| *row < rows.len()).collect(), rows }
        };
        Self {
            flags: (is_both || shape == Shape::Flags).then(|| feature.flags().collect()),
            attributes: (is_both || shape == Shape::Attributes).then(|| feature.attributes().collect()),
            devices: (shape == Shape::Devices).then(devices),
            is_partial: feature.is_partial(),
        }
    }
}

impl Values for Merged<'_> {
    fn has_flag(&self, name: &str) -> Option<bool> {
        self.flags.as_ref().map(|flags| flags.contains(name))
    }

    fn has_attributes(&self) -> bool {
        self.attributes.is_some()
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.attributes.as_ref()?.get(name).copied()
    }

    fn all(&self) -> Vec<(&str, Option<&str>)> {
        let flags = self.flags.iter().flatten().map(|name| (*name, None));
        let attributes = self.attributes.iter().flatten().map(|(name, value)| (*name, Some(*value)));
        let mut all: Vec<_> = flags.chain(attributes).collect();
        all.sort_unstable();
        all
    }

    fn devices(&self) -> Option<&Devices<'_>> {
        self.devices.as_ref()
    }

    fn is_unknown(&self, name: &str) -> bool {
        self.is_partial && self.has_flag(name) != Some(true) && self.value(name).is_none()
    }

    fn is_complete(&self) -> bool {
        !self.is_partial
    }
}

/// Whether only a NodeFeature can give this feature.
pub fn is_from_objects(name: &str) -> bool {
    find(name).is_none() && name != NODE_NAME && name != MATCHED
}

pub struct Features<'a> {
    report: &'a Report,
    config: &'a Config,
    merged: BTreeMap<&'a str, Merged<'a>>,
    /// They are now as NodeFeatureRules see them, and no longer as the config's own rules do.
    is_published: bool,
    /// A NodeFeature that is not known could give any feature that no agent does.
    may_lack_objects: bool,
}

impl<'a> Features<'a> {
    pub fn new(node_name: &'a str, report: &'a Report, config: &'a Config) -> Self {
        let known = report.nfd.iter().filter(|(name, _)| report.feature(name, &Selection::default()) != Fact::Absent);
        let mut merged: BTreeMap<_, _> =
            known.filter_map(|(name, feature)| Some((name, Merged::new(feature, find(name)?.1)))).collect();
        merged.insert(NODE_NAME, Merged { attributes: Some([("nodename", node_name)].into()), ..Merged::default() });
        merged.retain(|name, _| config.has_feature(name));
        Self { report, config, merged, is_published: false, may_lack_objects: false }
    }

    /// Hides what NFD's worker would not publish, and adds the Node's NodeFeatures.
    pub fn publish(&mut self, objects: &'a [Listed], may_lack_objects: bool, matched: &mut Matched) {
        (self.is_published, self.may_lack_objects) = (true, may_lack_objects);
        self.merged.retain(|name, _| !self.config.hides(name));
        for object in objects {
            match &object.content {
                Content::Spec(spec) => self.merge(&spec.features),
                Content::Refused { features, .. } => {
                    for name in features {
                        self.merged.entry(name).or_default().is_partial = true;
                    }
                }
            }
        }
        if let Some(attributes) = self.merged.remove(MATCHED).and_then(|feature| feature.attributes) {
            matched.add(attributes.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
    }

    fn merge(&mut self, FeatureSets { flags, attributes, instances }: &'a FeatureSets) {
        for (name, set) in flags {
            let feature = self.merged.entry(name).or_default();
            if let Some(flags) = &set.elements {
                feature.flags.get_or_insert_default().extend(flags.keys().map(String::as_str));
            }
        }
        for (name, set) in attributes {
            let feature = self.merged.entry(name).or_default();
            if let Some(pairs) = &set.elements {
                feature
                    .attributes
                    .get_or_insert_default()
                    .extend(pairs.iter().map(|(name, value)| (&**name, &**value)));
            }
        }
        for (name, set) in instances {
            let devices = self.merged.entry(name).or_default().devices.get_or_insert_default();
            for instance in set.elements.iter().flatten() {
                devices.order.push(devices.rows.len());
                devices.rows.push(instance.attributes.iter().collect());
            }
        }
    }

    /// The feature as the agent has reported it.
    pub fn reported(&self, name: &str, selection: &Selection) -> Fact<&'a Feature> {
        let is_hidden = self.is_published && self.config.hides(name);
        if find(name).is_none() || !self.config.has_feature(name) || is_hidden {
            return Fact::Absent;
        }
        self.report.feature(name, selection)
    }

    /// Absent where NFD has no such feature for this node.
    pub fn get(&self, name: &str, selection: &Selection) -> Fact<&Merged<'a>> {
        match self.merged.get(name) {
            _ if self.reported(name, selection).is_unknown() => Fact::Unknown,
            Some(feature) => Fact::Known(feature),
            None if self.may_lack_objects && is_from_objects(name) => Fact::Unknown,
            None => Fact::Absent,
        }
    }

    pub fn is_too_large(&self, name: &str, selection: &Selection) -> bool {
        self.report.is_too_large(name, selection)
    }

    /// What `@DOMAIN.FEATURE.ATTRIBUTE` stands for.
    pub fn attribute(&self, path: &str, matched: &Matched) -> Fact<String> {
        let Some((name, attribute)) = split_path(path) else { return Fact::Absent };
        let read = |values: &dyn Values| match values.value(attribute) {
            Some(value) => Fact::Known(value.to_owned()),
            None if values.is_unknown(attribute) => Fact::Unknown,
            None => Fact::Absent,
        };
        match self.get(name, &Selection::of_names([attribute])) {
            _ if name == MATCHED => read(matched),
            Fact::Known(feature) => read(feature),
            other => other.map(|_| String::new()),
        }
    }
}

/// The feature and the attribute in `DOMAIN.FEATURE.ATTRIBUTE`.
pub fn split_path(path: &str) -> Option<(&str, &str)> {
    let (end, _) = path.match_indices('.').nth(1)?;
    Some((&path[..end], &path[end + 1..]))
}
