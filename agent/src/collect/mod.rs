//! Reads the node's facts and devices.

mod collector;
mod cpu;
mod devices;
mod facts;
mod flags;
mod host;
mod kernel;
mod local;
mod local_files;
mod memory;
mod network;
pub mod nfd;
mod os;
mod pci;
mod reading;
mod sources;
mod storage;
mod system;
mod usb;

pub use self::collector::{Collector, Hostname};
pub use self::flags::SourceFlags;
