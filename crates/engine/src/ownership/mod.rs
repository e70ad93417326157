//! The one pipeline that decides each key, whoever gives it.
//!
//! ```text
//! the keys that the cluster owns -> cluster_keys -+                      +-> plan, explain, preview, doctor, prune
//!                                                 +-> offers -> resolve -+
//! the keys that one Node owns ----> node_keys ----+                      +-> counts -> the brakes, the statuses
//! ```

mod cluster_keys;
mod counts;
mod fate;
mod keys;
mod node_keys;
mod offer;
mod resolve;
mod set;

pub use counts::{Counts, OnNode, RuleCounts};
pub use fate::{Fate, Hold, Why};
pub use keys::{Situation, Tombstone, next_keys};
pub use offer::{Given, Owner};
pub use resolve::{InvalidValue, NodeState, Resolution};
pub use set::RuleSet;
