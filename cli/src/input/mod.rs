//! Where objects come from: a cluster, or files.

mod cluster;
mod config;
pub mod dump;
mod file;
mod packed;
mod source;

pub(crate) use config::names_a_cluster;
pub use file::{read_bytes, read_text};
pub use source::{Files, Reports, Source, items, report_of, text};
