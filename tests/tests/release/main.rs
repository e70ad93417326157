//! What a release ships, run as its users would run it.

#![allow(clippy::unwrap_used)]

mod boot;
mod crates;
mod dist;
mod emulated;
mod guest;
mod rollback;
mod systemd;
