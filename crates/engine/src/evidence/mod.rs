//! What is known about each node, and how far it can be trusted.

mod boot;
pub mod changes;
mod checkpoint;
mod cluster;
mod contests;
mod event;
mod feature_objects;
mod flapping;
mod givers;
mod heard;
pub mod intake;
mod inventory;
mod machine;
mod record;
mod report;

pub use boot::NoBoot;
pub use checkpoint::{Checkpoint, short_uid};
pub use cluster::{Cluster, Touched};
pub use event::{Event, ListedNames};
pub use feature_objects::{Coverage, FeatureObjects, Listed, NodeObjects};
pub use givers::{Giver, Givers};
pub use heard::Heard;
pub use inventory::{CrdCheck, Entry, Inventory};
pub use machine::{Listing, Machine, MachineEvidence, Proof, Reason};
pub use record::{NodeRecord, Verification};
pub use report::{CachedReport, next_spec};
