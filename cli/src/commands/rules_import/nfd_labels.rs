//! Node Feature Discovery's built-in labels, in terms of our facts.

use std::collections::{BTreeMap, BTreeSet};

use nodevouch_api::nfd::PREFIX;
use nodevouch_api::rule::{Operator, RuleSpec, TermSpec};

/// Labels whose value is a fact's.
const VALUES: [(&str, &str); 10] = [
    ("cpu-model.family", "cpu.family"),
    ("cpu-model.id", "cpu.model"),
    ("kernel-version.full", "kernel.version"),
    ("kernel-version.major", "kernel.major"),
    ("kernel-version.minor", "kernel.minor"),
    ("kernel-version.revision", "kernel.patch"),
    ("system-os_release.ID", "os.id"),
    ("system-os_release.VERSION_ID", "os.version"),
    ("system-os_release.VERSION_ID.major", "os.major"),
    ("system-os_release.VERSION_ID.minor", "os.minor"),
];

/// Labels that are `true` where a fact is there.
const FLAGS: [(&str, &str); 7] = [
    ("cpu-hardware_multithreading", "cpu.smt"),
    ("memory-numa", "memory.numa"),
    ("memory-swap", "memory.swap"),
    ("memory-swap.enabled", "memory.swap"),
    ("network-sriov.capable", "network.sriov"),
    ("network-sriov.configured", "network.sriov.configured"),
    ("storage-nonrotationaldisk", "storage.nonrotational"),
];

pub const VENDORS: [(&str, &str); 2] = [("Intel", "GenuineIntel"), ("AMD", "AuthenticAMD")];

/// NFD's names for CPU flags, and the kernel's. The kernel's name for the rest of `SAME_FLAGS` is NFD's in lower case.
const RENAMED_FLAGS: &str = "AESNI=aes AMXBF16=amx_bf16 AMXINT8=amx_int8 AMXTILE=amx_tile AVX512BF16=avx512_bf16 AVX512BITALG=avx512_bitalg \
     AVX512FP16=avx512_fp16 AVX512VBMI2=avx512_vbmi2 AVX512VNNI=avx512_vnni AVX512VP2INTERSECT=avx512_vp2intersect \
     AVX512VPOPCNTDQ=avx512_vpopcntdq AVXVNNI=avx_vnni FMA3=fma SHA=sha_ni SSE4=sse4_1 SSE42=sse4_2";
const SAME_FLAGS: &str = "ADX AVX AVX2 AVX512BW AVX512CD AVX512DQ AVX512ER AVX512F AVX512IFMA AVX512PF AVX512VBMI \
                          AVX512VL ENQCMD GFNI HYPERVISOR SGX SSE4A SVM VAES VMX VPCLMULQDQ AES ASIMD ASIMDDP \
                          ASIMDFHM ASIMDHP ASIMDRDM ATOMICS BF16 I8MM PMULL SHA1 SHA2 SHA3 SHA512 SVE SVE2";

pub fn cpu_flag(name: &str) -> Option<String> {
    let renamed =
        RENAMED_FLAGS.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned);
    let flag = renamed.or_else(|| SAME_FLAGS.split(' ').any(|same| same == name).then(|| name.to_lowercase()))?;
    Some(format!("cpu.flag.{flag}"))
}

/// The kernel has one name for AES on x86 and on Arm, where NFD has two.
pub fn architecture_of(flag: &str) -> Option<TermSpec> {
    let others: &[&str] = match flag {
        "AES" => &["x86_64", "i686"],
        "AESNI" => &["aarch64", "armv7l", "armv8l"],
        _ => return None,
    };
    Some(term("cpu.arch", Operator::NotIn, others))
}

pub fn term(fact: &str, operator: Operator, values: &[&str]) -> TermSpec {
    let values = values.iter().map(|value| (*value).to_owned()).collect();
    TermSpec { fact: Some(fact.to_owned()), operator: Some(operator), values, ..TermSpec::default() }
}

fn is_hex(text: &str, lengths: &[usize]) -> bool {
    text.split('_')
        .map(|part| part.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(part.len()))
        .eq(lengths.iter().copied().map(Some))
}

/// The rules that give a key. `values` are those that it has in the cluster, and `reported` the names of all facts there.
pub fn rules(key: &str, values: &BTreeSet<&str>, reported: &BTreeSet<&str>) -> Option<Vec<RuleSpec>> {
    let name = key.strip_prefix(PREFIX).unwrap_or(key);
    let rule = |mut any: Vec<TermSpec>, value: &str| {
        let all = if any.len() == 1 { std::mem::take(&mut any) } else { Vec::new() };
        RuleSpec {
            r#match: all,
            match_any: any,
            labels: BTreeMap::from([(key.to_owned(), value.to_owned())]),
            ..RuleSpec::default()
        }
    };
    let exists = |fact: &str| term(fact, Operator::Exists, &[]);
    let copy = |fact: &str| vec![rule(vec![exists(fact)], &format!("${{fact:{fact}}}"))];
    let flag = |fact: &str| {
        let negative = values.contains("false").then(|| rule(vec![term(fact, Operator::DoesNotExist, &[])], "false"));
        [rule(vec![exists(fact)], "true")].into_iter().chain(negative).collect::<Vec<_>>()
    };
    let listed = |table: &[(&str, &'static str)]| table.iter().find(|(label, _)| *label == name).map(|(_, fact)| *fact);
    let local = [name, key].map(|name| format!("local.{name}")).into_iter().find(|fact| reported.contains(&**fact));
    if let Some(fact) = listed(&VALUES).or(local.as_deref()) {
        return Some(copy(fact));
    } else if let Some(fact) = listed(&FLAGS) {
        return Some(flag(fact));
    }
    match name.split_once('.')? {
        ("cpu-cpuid", name) => {
            let mut rules = flag(&cpu_flag(name)?);
            rules[0].r#match.extend(architecture_of(name));
            Some(rules)
        }
        ("cpu-model", "vendor_id") if values.iter().all(|value| VENDORS.iter().any(|(name, _)| name == value)) => {
            Some(VENDORS.map(|(name, vendor)| rule(vec![term("cpu.vendor", Operator::In, &[vendor])], name)).into())
        }
        ("kernel-selinux", "enabled") => {
            Some(vec![rule(vec![term("kernel.selinux", Operator::In, &["enforcing"])], "true")])
        }
        ("kernel-config", option) if values.iter().eq(&["true"]) => {
            Some(vec![rule(vec![term(&format!("kernel.config.{option}"), Operator::In, &["y", "m"])], "true")])
        }
        ("kernel-config", option) => Some(copy(&format!("kernel.config.{option}"))),
        (device, property @ ("present" | "sriov.capable")) => {
            let suffix = if property == "present" { "" } else { ".sriov" };
            match device.split_once('-')? {
                ("pci", id) if is_hex(id, &[4, 4]) && is_pci_class(id) => Some(flag(&format!("pci.{id}{suffix}"))),
                // By vendor alone, over the network and display classes, as NVIDIA's operators have NFD write it.
                ("pci", vendor) if is_hex(vendor, &[4]) => Some(vec![rule(
                    ["0200", "0207", "0300", "0302"]
                        .map(|class| exists(&format!("pci.{class}_{vendor}{suffix}")))
                        .into(),
                    "true",
                )]),
                ("usb", id) if suffix.is_empty() && (is_hex(id, &[2, 4, 4]) || is_hex(id, &[2, 4])) => {
                    Some(flag(&format!("usb.{id}")))
                }
                _ => None,
            }
        }
        _ => None,
    }
}

/// NFD can also be set to write vendor and device, which has the same shape. Vendors start at 0x0e11, and the few
/// classes above that end in 00 or 80.
fn is_pci_class(id: &str) -> bool {
    u8::from_str_radix(&id[..2], 16).is_ok_and(|class| class <= 0x0d || id[2..4] == *"00" || id[2..4] == *"80")
}
