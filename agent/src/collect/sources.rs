//! The table of the sources of facts.

use std::io;

use nodevouch_api::report::is_under;

use self::Read::{InPart, Whole};
use super::facts::Facts;
use super::host::Host;
use super::reading::Reading;
use super::{cpu, kernel, local, memory, network, os, pci, storage, system, usb};

pub struct Source {
    /// What becomes unknown when it fails.
    pub covers: &'static [&'static str],
    read: Read,
}

enum Read {
    /// As a whole, or not at all.
    Whole(fn(&Host) -> io::Result<Facts>),
    InPart(fn(&Host) -> io::Result<Reading<Facts>>),
}

pub const SOURCES: &[Source] = &[
    Source {
        covers: &["kernel.version", "kernel.major", "kernel.minor", "kernel.patch"],
        read: Whole(kernel::version),
    },
    Source { covers: &["os"], read: Whole(os::release) },
    Source { covers: &["cpu.arch"], read: Whole(cpu::arch) },
    Source { covers: &["cpu.count"], read: Whole(cpu::count) },
    Source { covers: &["memory.bytes"], read: Whole(memory::bytes) },
    Source { covers: &["cpu.vendor", "cpu.family", "cpu.model", "cpu.name"], read: Whole(cpu::model) },
    Source { covers: &["cpu.smt"], read: Whole(cpu::smt) },
    Source { covers: &["memory.numa"], read: Whole(memory::numa) },
    Source { covers: &["memory.swap"], read: Whole(memory::swap) },
    Source { covers: &["memory.hugepages"], read: Whole(memory::huge_pages) },
    Source { covers: &["kernel.selinux"], read: Whole(kernel::selinux) },
    Source { covers: &["kernel.lockdown"], read: Whole(kernel::lockdown) },
    Source { covers: &["system.secureboot"], read: Whole(system::secure_boot) },
    Source { covers: &["system.vendor", "system.product"], read: Whole(system::product) },
    Source { covers: &["system.virtualization"], read: Whole(system::virtualization) },
    Source { covers: &["system.cgroup"], read: Whole(system::cgroup) },
    Source { covers: &["network.sriov"], read: Whole(network::sriov) },
    Source { covers: &["network.rdma"], read: Whole(network::rdma) },
    Source { covers: &["storage"], read: Whole(storage::disks) },
    // Those that can be long come last, so that one that overflows the report has displaced nothing.
    Source { covers: &["pci"], read: Whole(pci::devices) },
    Source { covers: &["usb"], read: Whole(usb::devices) },
    Source { covers: &["cpu.flag"], read: Whole(cpu::flags) },
    Source { covers: &["kernel.module"], read: Whole(kernel::modules) },
    Source { covers: &["kernel.moduleversion"], read: Whole(kernel::module_versions) },
    Source { covers: &["kernel.builtin"], read: InPart(kernel::built_in_modules) },
    Source { covers: &["kernel.config"], read: Whole(kernel::config) },
    Source { covers: &["local"], read: InPart(local::facts) },
];

impl Source {
    pub fn read(&self, host: &Host) -> io::Result<Reading<Facts>> {
        match self.read {
            Whole(read) => read(host).map(Reading::whole),
            InPart(read) => read(host),
        }
    }

    pub fn is_under(&self, prefix: &str) -> bool {
        self.covers.iter().any(|name| is_under(name, prefix))
    }
}
