//! `system.*`. No serial number, UUID or asset tag is ever read.

use std::fs::File;
use std::io::{self, Read};

use nodevouch_api::boot::MAX_LOG_BYTES;

use super::cpu::FirstProcessor;
use super::facts::{Facts, fact, when};
use super::host::{Host, unless_absent};

/// What a virtual machine's DMI vendor or product starts with, and the hypervisor's name as systemd gives it.
const HYPERVISORS: [(&str, &str); 11] = [
    ("Amazon EC2", "amazon"),
    ("Google", "google"),
    ("KVM", "kvm"),
    ("OpenStack", "kvm"),
    ("KubeVirt", "kvm"),
    ("QEMU", "qemu"),
    ("VMware", "vmware"),
    ("VirtualBox", "oracle"),
    ("Xen", "xen"),
    ("Virtual Machine", "microsoft"),
    ("Apple Virtualization", "apple"),
];

/// Arm boards have a device tree in place of DMI, and microVMs have neither.
pub fn product(host: &Host) -> io::Result<Facts> {
    host.entries("/sys/class")?;
    let vendor = host.optional("/sys/class/dmi/id/sys_vendor")?;
    let product = match host.optional("/sys/class/dmi/id/product_name")? {
        None => host.optional("/sys/firmware/devicetree/base/model")?,
        product => product,
    };
    let known = |(name, value): (&str, Option<String>)| Some(fact(name, value?.trim_end_matches('\0')));
    Ok([("system.vendor", vendor), ("system.product", product)].into_iter().filter_map(known).collect())
}

pub fn virtualization(host: &Host) -> io::Result<Facts> {
    let names = product(host)?;
    let named = HYPERVISORS.iter().find(|(start, _)| names.iter().any(|(_, name)| name.starts_with(start)));
    // Only x86 has this flag. A cloud's bare-metal machines have its name in DMI too.
    let flagged =
        FirstProcessor::read(host)?.field(&["flags"]).map(|flags| flags.split(' ').any(|flag| flag == "hypervisor"));
    let metal = names.iter().any(|(_, name)| name.contains(".metal"));
    let kind = match (flagged, named) {
        (Some(false), _) => "none",
        (None, None) if is_board(host)? => "none",
        (None, None) => return Err(io::Error::other("nothing here tells a guest from bare metal")),
        (None, Some(_)) if metal => "none",
        (_, Some((_, kind))) => kind,
        (Some(true), None) => "other",
    };
    Ok(vec![fact("system.virtualization", kind)])
}

/// A device tree that names real hardware. QEMU's are `linux,dummy-virt` and `IBM pSeries`, and Xen adds a node.
fn is_board(host: &Host) -> io::Result<bool> {
    let model = host.optional("/sys/firmware/devicetree/base/model")?.map(|model| model.to_lowercase());
    let is_real = |model: String| !["virt", "qemu", "pseries", "ibm,"].iter().any(|word| model.contains(word));
    Ok(model.is_some_and(is_real) && !host.exists("/sys/firmware/devicetree/base/hypervisor")?)
}

pub fn cgroup(host: &Host) -> io::Result<Facts> {
    host.check_mounted("/sys/fs/cgroup")?;
    Ok(vec![fact("system.cgroup", if host.exists("/sys/fs/cgroup/cgroup.controllers")? { 2 } else { 1 })])
}

pub fn secure_boot(host: &Host) -> io::Result<Facts> {
    const VARIABLES: &str = "/sys/firmware/efi/efivars";
    host.check_folder("/sys/class")?;
    if !host.exists("/sys/firmware/efi")? {
        return Ok(Facts::new());
    }
    let path = format!("{VARIABLES}/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c");
    match unless_absent(host.with(&path, |path| read_up_to(path, 8)))? {
        // Four bytes of attributes come first.
        Some(variable) => Ok(when(matches!(variable[..], [_, _, _, _, 1]), "system.secureboot")),
        None => host.check_mounted(VARIABLES).map(|()| Facts::new()),
    }
}

pub fn boot_log(host: &Host) -> io::Result<Vec<u8>> {
    host.with("/sys/kernel/security/tpm0/binary_bios_measurements", |path| match read_up_to(path, MAX_LOG_BYTES + 1)? {
        log if log.is_empty() => Err(io::Error::other("it is empty")),
        log if log.len() > MAX_LOG_BYTES => {
            Err(io::Error::other(format!("it is over the limit of {} KiB", MAX_LOG_BYTES / 1024)))
        }
        log => Ok(log),
    })
}

fn read_up_to(path: &std::path::Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64).read_to_end(&mut bytes).map(|_| bytes)
}
