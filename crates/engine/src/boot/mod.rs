//! What a machine booted, from its TPM's quote and its firmware's log.
//!
//! ```text
//! quote -> the digest of PCRs 4 and 7 -+
//! log ---> their events ---------------+-> the same digest? -> firmware: the values
//! ```

mod firmware;
mod log;
mod problem;
mod quote;
mod shown;

pub use problem::Problem;
pub use shown::{Shown, labelled, read_log};
