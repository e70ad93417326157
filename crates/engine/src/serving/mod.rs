//! Which of a kubelet's requests for a serving certificate are approved.
//!
//! The signer signs whatever an approved request names, and the API server trusts the result. This is the only check.

mod api_server;
mod pending;
mod policy;
mod request;

pub use api_server::ApiServer;
pub use pending::{Pending, Waiting};
pub use policy::{Decision, Obstacle, Policy, decide, is_still_as_cached};
pub use request::{Request, SIGNER, read};
