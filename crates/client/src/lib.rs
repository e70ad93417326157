//! The one Kubernetes client, for the controller and the plugin. It has no stable interface.
//!
//! kube gives it credentials, TLS and proxies. The rest is ours, because kube reads only JSON, and refuses a whole
//! answer for one byte that is not UTF-8, which any kubelet can put in its Node.

mod api;
mod client;
mod connections;
mod error;
mod kind;
mod list;
mod patch;
pub mod protobuf;
mod watch;
mod wire;

pub use api::Api;
pub use client::{Client, Options};
pub use error::{ApiError, optional};
pub use kind::{FEATURE_OBJECTS, FEATURE_RULES, Kind, Object};
pub use patch::NodePatch;
pub use watch::{WATCH_TIMEOUT, WatchEnd};
pub use wire::WatchEvent;
