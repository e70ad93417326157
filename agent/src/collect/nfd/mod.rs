//! NFD mode's features. Where NFD reads a host differently from our own facts, these give NFD's answer.

mod cpu;
mod cpuid;
mod devices;
mod filter;
mod fit;
mod kernel;
pub mod local;
mod memory;
mod sources;
mod system;
mod x86_flags;

pub use fit::{Measured, fit};
pub use sources::SOURCES;
