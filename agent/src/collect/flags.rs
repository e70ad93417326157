//! Which facts are read.

/// What schedulers are asked for: vector, matrix and crypto instructions, and virtualization.
const CPU_FLAGS: &str = "adx,aes,amx*,asimd*,atomics,avx*,bf16,enqcmd,fma,gfni,hypervisor,i8mm,pmull,sev*,sgx,sha*,sse4*,sve*,svm,vaes,vmx,vpclmulqdq";
/// What GPU, RDMA, storage, network and virtual machine add-ons need.
const KERNEL_MODULES: &str = "amdgpu,br_netfilter,ceph,dm_crypt,drbd,i915,ib_*,ip_vs,iscsi_tcp,kvm*,mlx*,nouveau,nvidia*,nvme*,openvswitch,overlay,rbd,rdma_*,sctp,vfio*,vhost*,wireguard,xe,zfs";
/// Those that Node Feature Discovery labels, and what eBPF needs.
const KERNEL_CONFIGS: &str =
    "BPF_JIT,BPF_LSM,BPF_SYSCALL,DEBUG_INFO_BTF,NO_HZ,NO_HZ_FULL,NO_HZ_IDLE,PREEMPT,PREEMPT_RT";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SourceFlags {
    /// Sources, or parts such as kernel.config, to leave unread. They are reported as unknown
    #[arg(long, value_name = "PREFIXES", value_delimiter = ',', value_parser = source)]
    pub disable_sources: Vec<String>,
    /// The CPU flags to report, as /proc/cpuinfo names them. A trailing * matches anything
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = CPU_FLAGS)]
    pub cpu_flags: Vec<String>,
    /// The loaded kernel modules to report
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = KERNEL_MODULES)]
    pub kernel_modules: Vec<String>,
    /// The kernel config options to report
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = KERNEL_CONFIGS)]
    pub kernel_configs: Vec<String>,
    /// The folder of local facts, inside --host-root
    #[arg(long, value_name = "DIR", default_value = "/etc/nodevouch/features.d")]
    pub local_facts_dir: String,
}

fn source(text: &str) -> Result<String, &'static str> {
    let known = super::SOURCES.iter().any(|source| source.is_under(text.trim()));
    known.then(|| text.trim().to_owned()).ok_or("it is no source of facts")
}

/// People write `CONFIG_PREEMPT` as readily as `PREEMPT`, and `vfio-pci` as `vfio_pci`.
pub fn allows(list: &[String], name: &str) -> bool {
    list.iter().any(|pattern| {
        let pattern = pattern.trim().trim_start_matches("CONFIG_");
        let (start, whole) = pattern.strip_suffix('*').map_or((pattern, true), |start| (start, false));
        let same = |(a, b): (u8, u8)| a.eq_ignore_ascii_case(&b) || (a, b) == (b'-', b'_');
        (name.len() == start.len() || (!whole && name.len() > start.len())) && start.bytes().zip(name.bytes()).all(same)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_allowed_whole_or_by_its_start() {
        let list = ["avx*", " vfio-pci", "CONFIG_PREEMPT", ""].map(str::to_owned);
        assert!(["avx", "avx512f", "vfio_pci", "PREEMPT"].iter().all(|name| allows(&list, name)));
        assert!(!["av", "vfio", "PREEMPT_RT"].iter().any(|name| allows(&list, name)));
    }
}
