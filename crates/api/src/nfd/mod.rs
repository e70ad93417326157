//! NFD mode, in which nodevouch stands in for Node Feature Discovery.

mod config;
#[cfg(feature = "kubernetes")]
pub mod crd;
mod feature;
mod keys;
#[cfg(feature = "kubernetes")]
pub mod object;
mod selection;

pub use config::{Config, DeviceLabels, Settings};
pub use feature::{Feature, Features, MAX_BYTES, SERIAL, Shape, find, names, source_name};
pub use keys::{NodeKeys, Owner};
pub use selection::Selection;

/// What a key with no prefix gets.
pub const PREFIX: &str = "feature.node.kubernetes.io/";
/// It names the Node that a NodeFeature is for.
pub const NODE_LABEL: &str = "nfd.node.kubernetes.io/node-name";
pub const USB: &str = "usb.device";
pub const API_VERSION: &str = "nfd.k8s-sigs.io/v1alpha1";
pub const RULES_CRD: &str = "nodefeaturerules.nfd.k8s-sigs.io";

/// What a NodeFeatureRule is called where it stands beside NodeLabelRules: in brakes, metrics and the plugin's output.
pub fn rule_name(name: &str) -> String {
    format!("nodefeaturerule/{name}")
}
