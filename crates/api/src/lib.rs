//! The types that nodevouch's programs send to each other and store in the cluster. It has no stable Rust interface.

pub mod allow_lists;
pub mod attestation;
pub mod boot;
#[cfg(feature = "kubernetes")]
pub mod crds;
pub mod devices;
pub mod join;
pub mod labels;
#[cfg(feature = "kubernetes")]
pub mod machine;
pub mod nfd;
mod node;
#[cfg(feature = "kubernetes")]
pub mod node_report;
mod nullable;
pub mod owned_keys;
mod pairs;
pub mod quantity;
pub mod report;
#[cfg(feature = "kubernetes")]
pub mod rule;
pub mod selector;
pub mod settings;
mod shared;
pub mod status;
pub mod syntax;
pub mod text;
pub mod wanted;

pub use node::Node;
pub use nullable::nullable;
pub use pairs::{Pairs, Pool};
pub use shared::{Shared, SharedValues};

/// The name of the Service, and so of the audience of tokens and of the leader's Lease.
pub const NAME: &str = "nodevouch";
pub const API_VERSION: &str = "nodevouch.io/v1";
/// The namespace and name of the Lease that says which namespace the cluster's one installation is in.
pub const INSTALLATION_LEASE: (&str, &str) = ("kube-system", "nodevouch-installation");
