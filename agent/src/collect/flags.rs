//! Which facts are read.

use std::collections::BTreeSet;

use nodevouch_api::allow_lists::{CPU_FLAGS, KERNEL_CONFIGS, KERNEL_MODULES, allows};
use nodevouch_api::devices::{DeviceKind, source_name};
use nodevouch_api::report::{Report, check_name, is_under};
use nodevouch_api::wanted::Wanted;

use super::host::Selection;
use super::nfd;
use super::sources::SOURCES;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SourceFlags {
    /// Sources, or parts such as kernel.config, to leave unread even if a rule asks. They are reported as unknown
    #[arg(long, value_name = "PREFIXES", value_delimiter = ',', value_parser = source)]
    pub disable_sources: Vec<String>,
    /// The CPU flags to report besides those that rules read, as /proc/cpuinfo names them. A trailing * matches anything
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = CPU_FLAGS)]
    pub cpu_flags: Vec<String>,
    /// The kernel modules to report besides those that rules read
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = KERNEL_MODULES)]
    pub kernel_modules: Vec<String>,
    /// The kernel config options to report besides those that rules read
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = KERNEL_CONFIGS)]
    pub kernel_configs: Vec<String>,
    /// The folder of local facts, inside --host-root
    #[arg(long, value_name = "DIR", default_value = "/etc/nodevouch/features.d")]
    pub local_facts_dir: String,
}

impl SourceFlags {
    /// The allow-lists, with what the controller has asked for.
    pub(super) fn with(&self, wanted: &Wanted) -> Selection {
        let extend = |list: &[String], prefix: &str| {
            let asked =
                wanted.facts.iter().filter(|fact| Report::is_listed(fact)).filter_map(|fact| fact.strip_prefix(prefix));
            let own = list.iter().map(|pattern| pattern.trim().trim_start_matches("CONFIG_"));
            let names = own.chain(asked.filter(|name| !allows(list, name))).filter(|name| check_name(name).is_ok());
            names.map(str::to_owned).collect()
        };
        let modules: Vec<_> = extend(&self.kernel_modules, "kernel.module.");
        Selection {
            cpu_flags: extend(&self.cpu_flags, "cpu.flag."),
            kernel_modules: extend(&modules, "kernel.moduleversion."),
            built_in_modules: extend(&self.kernel_modules, "kernel.builtin."),
            kernel_configs: extend(&self.kernel_configs, "kernel.config."),
            local_facts_dir: self.local_facts_dir.clone(),
        }
    }
}

fn source(text: &str) -> Result<String, String> {
    let prefix = text.trim();
    let is_device = DeviceKind::ALL.iter().any(|kind| is_under(&source_name(kind.name()), prefix));
    let is_feature = nfd::SOURCES.iter().any(|source| source.is_under(prefix));
    if is_device || is_feature || SOURCES.iter().any(|source| source.is_under(prefix)) {
        return Ok(prefix.to_owned());
    }
    let names: BTreeSet<_> =
        SOURCES.iter().filter_map(|source| source.covers[0].split('.').next()).chain(["device", "nfd"]).collect();
    Err(format!("the sources are {}", Vec::from_iter(names).join(", ")))
}
