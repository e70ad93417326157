//! The parts of long lists that an agent reports by default.

/// What schedulers are asked for: vector, matrix and crypto instructions, and virtualization.
pub const CPU_FLAGS: &str = "adx,aes,amx*,asimd*,atomics,avx*,bf16,enqcmd,fma,gfni,hypervisor,i8mm,pmull,sev*,sgx,sha*\
                             ,sse4*,sve*,svm,vaes,vmx,vpclmulqdq";
/// What GPU, RDMA, storage, network and virtual machine add-ons need.
pub const KERNEL_MODULES: &str = "amdgpu,br_netfilter,ceph,dm_crypt,drbd,i915,ib_*,ip_vs,iscsi_tcp,kvm*,mlx*,nouveau,\
                                  nvidia*,nvme*,openvswitch,overlay,rbd,rdma_*,sctp,vfio*,vhost*,wireguard,xe,zfs";
/// Those that Node Feature Discovery labels, and what eBPF needs.
pub const KERNEL_CONFIGS: &str =
    "BPF_JIT,BPF_LSM,BPF_SYSCALL,DEBUG_INFO_BTF,NO_HZ,NO_HZ_FULL,NO_HZ_IDLE,PREEMPT,PREEMPT_RT";

/// Whether an agent of format 1 looks for this fact. Such an agent does not say, and cannot be asked for more. Its
/// lists are those above, so keep a copy for it before you add to one. It reads no modules that are built in.
pub(crate) fn is_read_by_format_1(fact: &str) -> bool {
    [("cpu.flag.", CPU_FLAGS), ("kernel.module.", KERNEL_MODULES), ("kernel.config.", KERNEL_CONFIGS)]
        .iter()
        .any(|(prefix, list)| fact.strip_prefix(prefix).is_some_and(|name| allows(list.split(','), name)))
}

/// People write `CONFIG_PREEMPT` as readily as `PREEMPT`, and `vfio-pci` as `vfio_pci`.
pub fn allows(list: impl IntoIterator<Item = impl AsRef<str>>, name: &str) -> bool {
    list.into_iter().any(|pattern| {
        let pattern = pattern.as_ref().trim().trim_start_matches("CONFIG_");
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
        let list = ["avx*", " vfio-pci", "CONFIG_PREEMPT", ""];
        assert!(["avx", "avx512f", "vfio_pci", "PREEMPT"].iter().all(|name| allows(list, name)));
        assert!(!["av", "vfio", "PREEMPT_RT"].iter().any(|name| allows(list, name)));
    }
}
