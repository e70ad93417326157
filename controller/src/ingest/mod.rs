//! Takes reports in: serve, verify, attest, store.

pub mod attest;
mod refusal;
pub mod report;
pub mod serve;
mod store;
pub mod verify;

pub use refusal::{Code, Refusal, check_ready};
