//! The controller: it believes only the node name that a credential proves, and keeps Nodes right.
//!
//! ```text
//! every replica:  ingest (serve, verify, store) ---> API server ---> index ---> query
//! the leader:                                            ^             |
//!                                                        +- reconcile -+
//! ```
//!
//! `app` builds the parts and hands each the handles that it uses. The decisions are in `nodevouch_engine`.

mod app;
mod clock;
mod flags;
mod index;
mod ingest;
mod limit;
mod lock;
mod nfd_config;
mod objects;
mod pki;
mod query;
mod reconcile;
mod telemetry;

use nodevouch_api::crds;
use nodevouch_process::flags::{fail, parse, print};

use crate::flags::{Command, Flags};

pub fn main() {
    let flags: Flags = parse();
    flags.logs.init();
    // The work is waiting for the API server. More threads would add memory, and spend time waking each other.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.unwrap_or_else(|error| fail(error, 1));
    let outcome = match flags.command {
        Some(Command::Crds) => return print(&crds(flags.nfd.nfd)),
        Some(Command::Openapi) => return print(&format!("{:#}\n", query::openapi::document())),
        Some(Command::Prune) => runtime.block_on(app::prune(&flags)).map_err(|error| error.to_string()),
        None => runtime.block_on(app::run(&flags)).map_err(|error| error.to_string()),
    };
    runtime.shutdown_background();
    outcome.unwrap_or_else(|error| fail(error, 1));
}

fn crds(with_nfd: bool) -> String {
    let document = |crd| format!("---\n{}", serde_saphyr::to_string(&crd).expect("JSON is YAML"));
    crds::all().into_iter().chain(crds::of_nfd().into_iter().filter(|_| with_nfd)).map(document).collect()
}
