//! The leader's work. Each job runs on the one [`runner`], and writes through the one [`Writer`].

mod approval;
mod election;
pub mod hosts;
mod in_force;
pub mod installation;
pub mod join;
mod lease;
pub mod machines;
pub mod nodes;
pub mod rules;
mod runner;
pub mod serving;
pub mod silence;
pub mod status;
mod writer;

pub use election::Elector;
pub use in_force::InForce;
pub use lease::{LEASE, POLL, holder};
pub use writer::Writer;
