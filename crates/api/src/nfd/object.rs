//! NFD's NodeFeature: the labels and features that another program gives a Node.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::NODE_LABEL;
use crate::text::excerpt;
use crate::{Pairs, Shared, nullable};

/// Of one spec as JSON. NVIDIA's has 2 kB.
const MAX_SPEC_KIB: usize = 64;
/// As many as one Node may have.
const MAX_LABELS: usize = 512;
/// Of the features that a refused object is remembered to have.
const MAX_REFUSED_NAMES: usize = 16;

#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[kube(group = "nfd.k8s-sigs.io", version = "v1alpha1", kind = "NodeFeature", namespaced)]
#[kube(doc = "Labels and features for the Node that the label nfd.node.kubernetes.io/node-name names.")]
pub struct NodeFeatureSpec {
    /// For NodeFeatureRules to match.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "FeatureSets")]
    pub features: Shared<FeatureSets>,
    /// A value may be @DOMAIN.FEATURE.ATTRIBUTE.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub labels: Pairs,
}

/// Each map is by the feature's name, such as vendor.card.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct FeatureSets {
    #[serde(deserialize_with = "nullable")]
    pub flags: BTreeMap<String, Elements<BTreeMap<String, Flag>>>,
    #[serde(deserialize_with = "nullable")]
    pub attributes: BTreeMap<String, Elements<BTreeMap<String, String>>>,
    #[serde(deserialize_with = "nullable")]
    pub instances: BTreeMap<String, Elements<Vec<Instance>>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
pub struct Elements<T> {
    pub elements: Option<T>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
pub struct Flag {}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq, Hash)]
pub struct Instance {
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub attributes: Pairs,
}

impl NodeFeatureSpec {
    /// An upper estimate of its memory.
    pub fn bytes(&self) -> usize {
        let json = serde_json::json!(self).to_string();
        json.len() + 96 * json.matches("\":").count() + 512 * self.features.names().count()
    }
}

impl FeatureSets {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.flags.keys().chain(self.attributes.keys()).chain(self.instances.keys())
    }
}

/// A NodeFeature as it is read. No spec makes reading it fail.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Unparsed")]
pub struct FeatureObject {
    pub namespace: String,
    pub name: String,
    pub node: String,
    /// None if it names no Node, or is that of NFD's own worker, whose work the agent does.
    pub content: Option<Content>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    Spec(NodeFeatureSpec),
    Refused {
        why: String,
        /// The features that it would have added to.
        features: Vec<String>,
    },
}

impl FeatureObject {
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

impl Content {
    pub fn refused<'a>(why: String, features: impl Iterator<Item = &'a String>) -> Self {
        Self::Refused { why, features: features.take(MAX_REFUSED_NAMES).map(|name| excerpt(name, 80)).collect() }
    }

    fn parse(json: &str) -> Self {
        #[derive(Default, Deserialize)]
        struct Outline {
            features: BTreeMap<String, BTreeMap<String, IgnoredAny>>,
        }
        let why = if json.len() > MAX_SPEC_KIB * 1024 {
            format!("its spec has {} KiB, over the limit of {MAX_SPEC_KIB}", json.len().div_ceil(1024))
        } else {
            match serde_json::from_str::<NodeFeatureSpec>(json) {
                Ok(spec) if spec.labels.len() <= MAX_LABELS => return Self::Spec(spec),
                Ok(spec) => format!("it has {} labels, over the limit of {MAX_LABELS}", spec.labels.len()),
                Err(error) => format!("its spec cannot be read: {}", excerpt(&error.to_string(), 200)),
            }
        };
        let outline: Outline = serde_json::from_str(json).unwrap_or_default();
        Self::refused(why, outline.features.values().flat_map(BTreeMap::keys))
    }
}

#[derive(Deserialize)]
struct Unparsed {
    metadata: Metadata,
    spec: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: String,
    name: String,
    #[serde(deserialize_with = "nullable")]
    labels: BTreeMap<String, String>,
}

impl From<Unparsed> for FeatureObject {
    fn from(Unparsed { metadata: Metadata { namespace, name, mut labels }, spec }: Unparsed) -> Self {
        let node = labels.remove(NODE_LABEL).unwrap_or_default();
        let is_read = !node.is_empty() && node != name;
        let content = is_read.then(|| Content::parse(spec.as_ref().map_or("{}", |spec| spec.get())));
        Self { namespace, name, node, content }
    }
}
