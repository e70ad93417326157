//! The agent: it tells the controller what its node is.
//!
//! ```text
//! collect (a thread for each source) -> schedule (is it time?) -> attest (with a TPM) -> send (HTTPS)
//! ```
//!
//! It opens no port, links no Kubernetes client, and talks to nothing but the controller. Only the subcommand
//! `join` talks to the API server.
//! This is a library only so that fuzzers can reach its parsers. It has no stable interface.

pub mod attest;
mod blocking;
pub mod collect;
pub mod flags;
mod health;
mod join;
mod reporter;
mod run;
mod send;
mod url;

use nodevouch_process::flags::{fail, parse};

pub fn main() {
    let flags: flags::Flags = parse();
    flags.command.as_ref().map_or(&flags.logs, |flags::Command::Join(join)| &join.logs).init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    if let Err(error) = runtime.unwrap_or_else(|error| fail(error, 1)).block_on(run::run(flags)) {
        fail(error, 1);
    }
}
