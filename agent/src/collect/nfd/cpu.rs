//! `cpu.*`, on x86 and arm64. Elsewhere, what only the CPU can tell is unknown.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use nodevouch_api::nfd::Feature;

use super::cpuid::{Cpu, EAX, EBX, EDX, UNKNOWN_VENDOR};
use super::filter::Filter;
use super::x86_flags;
use crate::collect::facts::{Facts, fact, when};
use crate::collect::host::Host;

const SYSTEM: &str = "/sys/devices/system/cpu";
const EACH_CPU: &str = "/sys/bus/cpu/devices";

/// The kernel's flags that NFD knows. It writes them in capitals.
const ARM_FLAGS: &str = "aes afp asimd asimddp asimdfhm asimdhp asimdrdm atomics bf16 bti cpuid crc32 dcpodp dcpop dgh \
    dit ebf16 ecv evtstrm fcma flagm flagm2 fp fphp frint i8mm ilrcpc jscvt lrcpc mte mte3 paca pacg pmull rng rpres sb \
    sha1 sha2 sha3 sha512 sm3 sm4 sme smeb16f32 smef16f32 smef32f32 smef64f64 smefa64 smei16i64 smei8i32 ssbs sve sve2 \
    sveaes svebf16 svebitperm sveebf16 svef32mm svef64mm svei8mm svepmull svesha3 svesm4 uscat wfxt";

const ARM_VENDORS: [(u32, &str); 13] = [
    (0x41, "ARM"),
    (0x42, "Broadcom"),
    (0x43, "Cavium"),
    (0x44, "DEC"),
    (0x46, "Fujitsu"),
    (0x49, "Infineon"),
    (0x4d, "Motorola"),
    (0x4e, "NVIDIA"),
    (0x50, "AMCC"),
    (0x51, "Qualcomm"),
    (0x56, "Marvell"),
    (0x69, "Intel"),
    (0xc0, "Ampere"),
];

/// None on arm64.
fn x86() -> io::Result<Option<Cpu>> {
    match Cpu::this_one() {
        None if !cfg!(target_arch = "aarch64") => Err(io::Error::other("it is read only on x86-64 and arm64")),
        cpu => Ok(cpu),
    }
}

/// For a feature that is empty on arm64.
fn on_x86(read: impl FnOnce(&Cpu) -> io::Result<Facts>) -> io::Result<Feature> {
    Ok(Feature::of_attributes(x86()?.as_ref().map(read).transpose()?.unwrap_or_default()))
}

/// The first CPU's fields.
fn cpuinfo(host: &Host) -> io::Result<BTreeMap<String, String>> {
    let mut fields = BTreeMap::new();
    host.lines("/proc/cpuinfo", |line| {
        if let Some((name, value)) = line.split_once(':').filter(|_| fields.len() < 64) {
            fields.entry(name.trim().to_owned()).or_insert_with(|| value.trim().to_owned());
        }
    })?;
    Ok(fields)
}

pub fn flags(host: &Host, _: &Filter) -> io::Result<Feature> {
    let Some(cpu) = x86()? else { return arm_flags(&cpuinfo(host)?) };
    let flags = x86_flags::flags(&cpu);
    let version = Some(cpu.leaf(0x24, 0)[EBX] & 0xff).filter(|version| *version > 0 && flags.contains("AVX10"));
    Ok(Feature::of_attributes(version.map(|version| fact("AVX10_VERSION", version))).with_flags(flags))
}

fn arm_flags(cpuinfo: &BTreeMap<String, String>) -> io::Result<Feature> {
    let listed = cpuinfo.get("Features").ok_or_else(|| io::Error::other("/proc/cpuinfo has no Features"))?;
    let known = listed.split(' ').filter(|flag| ARM_FLAGS.split(' ').any(|known| known == *flag));
    Ok(Feature::default().with_flags(known.map(str::to_uppercase)))
}

pub fn model(host: &Host, _: &Filter) -> io::Result<Feature> {
    let Some(cpu) = x86()? else { return arm_model(&cpuinfo(host)?) };
    Ok(describe(cpu.vendor(), cpu.family_and_model(), &cpu.hypervisor()))
}

/// NFD takes the family and the model from the register MIDR_EL1, which the kernel shows in parts.
fn arm_model(cpuinfo: &BTreeMap<String, String>) -> io::Result<Feature> {
    let number = |name: &str| {
        let text = cpuinfo.get(name)?;
        text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u32::from_str_radix(hex, 16)).ok()
    };
    let [Some(maker), Some(variant), Some(part), Some(revision)] =
        ["CPU implementer", "CPU variant", "CPU part", "CPU revision"].map(number)
    else {
        return Err(io::Error::other("/proc/cpuinfo does not name the CPU"));
    };
    let vendor = ARM_VENDORS.iter().find(|(code, _)| *code == maker).map_or(UNKNOWN_VENDOR, |(_, name)| name);
    Ok(describe(vendor, ((variant & 0xf) << 4 | 0xf, (part & 0xfff) << 4 | revision & 0xf), "none"))
}

fn describe(vendor: &str, (family, model): (u32, u32), hypervisor: &str) -> Feature {
    Feature::of_attributes([
        fact("vendor_id", vendor),
        fact("family", family),
        fact("id", model),
        fact("hypervisor", hypervisor),
    ])
}

pub fn topology(host: &Host, _: &Filter) -> io::Result<Feature> {
    let (mut has_siblings, mut sockets) = (false, BTreeSet::new());
    for cpu in host.entries(EACH_CPU)? {
        let read = |file| host.optional(&format!("{EACH_CPU}/{cpu}/topology/{file}"));
        // A CPU that is offline has no topology, and NFD then gives none at all.
        let (Some(siblings), Some(socket)) = (read("thread_siblings_list")?, read("physical_package_id")?) else {
            return Ok(Feature::default());
        };
        has_siblings |= siblings.contains([',', '-']);
        sockets.insert(socket);
    }
    Ok(Feature::of_attributes([fact("hardware_multithreading", has_siblings), fact("socket_count", sockets.len())]))
}

pub fn idle_states(host: &Host, _: &Filter) -> io::Result<Feature> {
    on_x86(|_| {
        host.check_folder(SYSTEM)?;
        if host.optional(&format!("{SYSTEM}/cpuidle/current_driver"))?.as_deref() != Some("intel_idle") {
            return Ok(Facts::new());
        }
        let deepest = host.parse("/sys/module/intel_idle/parameters/max_cstate", |text| text.parse::<i64>().ok())?;
        Ok(vec![fact("enabled", deepest > 0)])
    })
}

pub fn performance_states(host: &Host, _: &Filter) -> io::Result<Feature> {
    on_x86(|_| {
        host.check_folder(SYSTEM)?;
        let read = |file: &str| host.optional(&format!("{SYSTEM}/{file}"));
        let Some(status) = read("intel_pstate/status")?.filter(|status| status != "off") else {
            return Ok(Facts::new());
        };
        let mut facts = vec![fact("status", &status)];
        facts.extend(read("intel_pstate/no_turbo")?.map(|is_off| fact("turbo", is_off.starts_with('0'))));
        let mut governors = BTreeSet::new();
        for policy in host.devices(&format!("{SYSTEM}/cpufreq"))?.iter().filter(|_| status == "active") {
            let cpus = match read(&format!("cpufreq/{policy}/affected_cpus")) {
                // The kernel refuses to show the policy of CPUs that are offline.
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => None,
                cpus => cpus?,
            };
            if cpus.is_some_and(|cpus| !cpus.is_empty()) {
                governors.extend(read(&format!("cpufreq/{policy}/scaling_governor"))?);
            }
        }
        facts.extend(governors.first().filter(|_| governors.len() == 1).map(|only| fact("scaling_governor", only)));
        Ok(facts)
    })
}

pub fn resource_director(host: &Host, _: &Filter) -> io::Result<Feature> {
    on_x86(|cpu| {
        host.check_folder(SYSTEM)?;
        let monitors = cpu.has((7, 0), EBX, 12) && cpu.has((0xf, 0), EDX, 1);
        let allocates = |bit| cpu.has((7, 0), EBX, 15) && cpu.has((0x10, 0), EBX, bit);
        let mut facts = [
            when(monitors, "RDTMON"),
            when(monitors && cpu.has((0xf, 1), EDX, 0), "RDTCMT"),
            when(monitors && cpu.has((0xf, 1), EDX, 1) && cpu.has((0xf, 1), EDX, 2), "RDTMBM"),
            when(allocates(1), "RDTL3CA"),
            when(allocates(2), "RDTL2CA"),
            when(allocates(3), "RDTMBA"),
        ]
        .concat();
        let classes = host.optional_number("/sys/fs/resctrl/info/L3/num_closids")?;
        // The kernel keeps one class for itself.
        let free = classes.and_then(|classes| classes.checked_sub(1)).filter(|_| allocates(1));
        facts.extend(free.map(|free| fact("RDTL3CA_NUM_CLOSID", free)));
        Ok(facts)
    })
}

pub fn security(host: &Host, _: &Filter) -> io::Result<Feature> {
    on_x86(|cpu| {
        host.check_folder(SYSTEM)?;
        let capacities = match host.optional("/sys/fs/cgroup/misc.capacity")? {
            None => host.optional("/sys/fs/cgroup/misc/misc.capacity")?.unwrap_or_default(),
            Some(text) => text,
        };
        let mut facts = when(cpu.is_tdx_guest(), "tdx.protected");
        if let bytes @ 1.. = cpu.enclave_bytes() {
            facts.extend([fact("sgx.enabled", true), fact("sgx.epc", bytes)]);
        }
        for (module, parameter, switch, keys) in [
            ("kvm_intel", "tdx", "tdx.enabled", Some("tdx.total_keys")),
            ("kvm_amd", "sev", "sev.enabled", Some("sev.asids")),
            ("kvm_amd", "sev_es", "sev.es.enabled", Some("sev.encrypted_state_ids")),
            ("kvm_amd", "sev_snp", "sev.snp.enabled", None),
        ] {
            let value = host.optional(&format!("/sys/module/{module}/parameters/{parameter}"))?;
            if value.is_some_and(|value| value.starts_with(['Y', '1'])) {
                let line = capacities.lines().find(|line| line.starts_with(parameter));
                let count = line.and_then(|line| line.split(' ').nth(1)?.parse::<u64>().ok());
                facts.push(fact(switch, true));
                facts.extend(keys.zip(count).map(|(name, count)| fact(name, count)));
            }
        }
        Ok(facts)
    })
}

/// With its base frequency feature on, some cores run above the CPU's nominal frequency.
pub fn speed_select(host: &Host, _: &Filter) -> io::Result<Feature> {
    on_x86(|cpu| {
        let (nominal_mhz, mut is_on) = (u64::from(cpu.leaf(0x16, 0)[EAX]), false);
        for name in host.entries(EACH_CPU)?.iter().filter(|_| nominal_mhz > 0) {
            let khz = host.optional_number(&format!("{EACH_CPU}/{name}/cpufreq/base_frequency"))?;
            is_on |= khz.is_some_and(|khz| khz / 1000 > nominal_mhz);
        }
        Ok(when(is_on, "bf.enabled"))
    })
}

/// Only POWER has one.
pub fn coprocessor(_: &Host, _: &Filter) -> io::Result<Feature> {
    x86().map(|_| Feature::default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arm_cpu_has_nfds_names_and_numbers() {
        let cpuinfo = [
            fact("Features", "fp asimd aes sve2 newer"),
            fact("CPU implementer", "0x41"),
            fact("CPU variant", "0x3"),
            fact("CPU part", "0xd0c"),
            fact("CPU revision", "1"),
        ];
        let cpuinfo = cpuinfo.into();
        assert_eq!(arm_flags(&cpuinfo).unwrap().flags().collect::<Vec<_>>(), ["AES", "ASIMD", "FP", "SVE2"]);
        assert_eq!(arm_model(&cpuinfo).unwrap(), describe("ARM", (63, 53441), "none"));
    }
}
