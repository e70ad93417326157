//! What nodevouch's own programs share. Nothing here is a stable interface.

#![allow(missing_docs)]

pub mod allow_lists;
pub mod answers;
pub mod hosts;
pub mod labels;
pub mod plan;
pub mod report;
pub mod rules;
pub mod selector;
pub mod stored;
pub mod syntax;
pub mod text;

use crate::Node;
pub use crate::keys::{EXCLUDE_FROM_LOAD_BALANCERS, LEGACY_TAINTS, VIRTUAL_NODE};
pub use crate::kubelet::{KUBELET_LABELS, kubelet_can_set};
pub use crate::legacy::parse_legacy_taints;
pub use crate::markers::{MARKERS, Marker};
pub use crate::node::{Taint, nullable};
pub use crate::pairs::{Pairs, Pool};

/// The parts of a Node that the public interface does not promise.
pub trait NodeExt {
    fn uid(&self) -> &str;
    fn resource_version(&self) -> &str;
    /// `metadata.creationTimestamp`, in RFC 3339.
    fn created(&self) -> Option<&str>;
    fn labels(&self) -> &Pairs;
    fn taints(&self) -> &[Taint];
    fn is_cordoned(&self) -> bool;
    /// Shares its labels with the other Nodes that have the same.
    fn share(&mut self, pool: &mut Pool);
    /// Whether nothing that we read differs, but perhaps the resource version.
    fn reads_the_same(&self, other: &Self) -> bool;
}

impl NodeExt for Node {
    fn uid(&self) -> &str {
        &self.uid
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }

    fn created(&self) -> Option<&str> {
        self.created.as_deref()
    }

    fn labels(&self) -> &Pairs {
        &self.labels
    }

    fn taints(&self) -> &[Taint] {
        &self.taints
    }

    fn is_cordoned(&self) -> bool {
        self.unschedulable
    }

    fn share(&mut self, pool: &mut Pool) {
        pool.share(&mut self.labels);
    }

    fn reads_the_same(&self, other: &Self) -> bool {
        *self == Self { resource_version: self.resource_version.clone(), ..other.clone() }
    }
}
