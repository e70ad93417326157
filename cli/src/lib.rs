//! The kubectl plugin. It changes nothing in a cluster, and needs nothing installed there.
//!
//! ```text
//! a cluster or files (input) -> a command, which decides with no I/O where it can -> text, JSON or YAML (output)
//! ```
//!
//! This is a library only so that fuzzers can reach its parsers. It has no stable interface.

mod commands;
mod error;
mod flags;
pub mod input;
mod installation;
mod manifests;
mod nfd;
mod nodes;
pub mod output;
mod pods;
mod pools;
mod rules;
mod table;

pub use commands::{corefile, inventory};
use nodevouch_process::flags::{fail, parse};

/// Exits with 0 for yes or found, 1 for no, none or findings, and 2 for an error.
pub fn main() {
    if commands::answer_kubectl() {
        return;
    }
    match parse::<commands::Cli>().run() {
        Ok(yes) => std::process::exit(i32::from(!yes)),
        Err(error) => fail(error, 2),
    }
}
