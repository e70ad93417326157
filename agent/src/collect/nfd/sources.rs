//! The table of NFD's features.

use std::io;

use nodevouch_api::nfd::Feature;
use nodevouch_api::report::is_under;

use super::filter::Filter;
use super::{cpu, devices, kernel, local, memory, system};
use crate::collect::host::Host;
use crate::collect::reading::Reading;

type ReadAs<T> = fn(&Host, &Filter) -> io::Result<T>;

enum Read {
    Whole(ReadAs<Feature>),
    InPart(ReadAs<Reading<Feature>>),
}

pub struct Source {
    pub feature: &'static str,
    /// Our own sources that read the same. A name in `--disable-sources` that turns one off turns this off too.
    like: &'static [&'static str],
    read: Read,
}

const fn source(feature: &'static str, like: &'static [&'static str], read: ReadAs<Feature>) -> Source {
    Source { feature, like, read: Read::Whole(read) }
}

/// Those that can be long come last, so that one that overflows the report has displaced nothing.
pub const SOURCES: &[Source] = &[
    source("cpu.cpuid", &["cpu.flag"], cpu::flags),
    source("cpu.model", &["cpu.vendor", "cpu.family", "cpu.model"], cpu::model),
    source("cpu.topology", &["cpu.smt"], cpu::topology),
    source("cpu.cstate", &["cpu"], cpu::idle_states),
    source("cpu.pstate", &["cpu"], cpu::performance_states),
    source("cpu.rdt", &["cpu"], cpu::resource_director),
    source("cpu.security", &["cpu"], cpu::security),
    source("cpu.sst", &["cpu"], cpu::speed_select),
    source("cpu.coprocessor", &["cpu"], cpu::coprocessor),
    source("kernel.version", &["kernel.version"], kernel::version),
    source("kernel.selinux", &["kernel.selinux"], kernel::selinux),
    source("kernel.kvm", &["kernel"], kernel::kvm),
    source("memory.numa", &["memory.numa"], memory::numa),
    source("memory.swap", &["memory.swap"], memory::swap),
    source("memory.hugepages", &["memory.hugepages"], memory::huge_pages),
    source("system.osrelease", &["os"], system::os_release),
    source("system.dmiid", &["system.vendor", "system.product"], system::firmware),
    source("memory.nv", &["memory", "device.nvdimm"], devices::persistent_memory),
    source("usb.device", &["usb", "device.usb"], devices::usb),
    source("pci.device", &["pci", "device.pci"], devices::pci),
    source("network.device", &["network.sriov", "device.network"], devices::physical_interfaces),
    source("storage.block", &["storage", "device.storage"], devices::disks),
    Source { feature: "local.label", like: &["local"], read: Read::InPart(local::labels) },
    Source { feature: "local.feature", like: &["local"], read: Read::InPart(local::features) },
    source("kernel.loadedmodule", &["kernel.module"], kernel::loaded_modules),
    source("kernel.enabledmodule", &["kernel.module", "kernel.builtin"], kernel::enabled_modules),
    source("network.virtual", &["network", "device.network"], devices::virtual_interfaces),
    source("kernel.config", &["kernel.config"], kernel::config),
];

impl Source {
    pub fn read(&self, host: &Host, filter: &Filter) -> io::Result<Reading<Feature>> {
        match self.read {
            Read::Whole(read) => read(host, filter).map(Reading::whole),
            Read::InPart(read) => read(host, filter),
        }
    }

    /// Whether this name in `--disable-sources` turns it off.
    pub fn is_under(&self, prefix: &str) -> bool {
        is_under(&nodevouch_api::nfd::source_name(self.feature), prefix)
            || self.like.iter().any(|name| is_under(name, prefix))
    }
}
