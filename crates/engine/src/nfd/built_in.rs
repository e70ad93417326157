//! The labels that NFD's worker sets with no rule.

use nodevouch_api::nfd::{Config, DeviceLabels, Feature, Selection};

/// Each label's name, after the start that it has in the table, and its value.
type Labels = Vec<(String, String)>;

pub struct BuiltIn {
    pub feature: &'static str,
    /// What the names of its labels start with.
    pub start: &'static str,
    pub selection: fn(&Config) -> Selection,
    pub labels: fn(&Config, &Feature) -> Labels,
}

/// OpenShift's build of NFD adds the last three, and NVIDIA's operators need them there.
const OS_FIELDS: [&str; 7] =
    ["ID", "VERSION_ID", "VERSION_ID.major", "VERSION_ID.minor", "OSTREE_VERSION", "RHEL_VERSION", "OPENSHIFT_VERSION"];
/// These are for extended resources.
const SECURITY_COUNTS: [&str; 4] = ["tdx.total_keys", "sgx.epc", "sev.encrypted_state_ids", "sev.asids"];

const fn whole(feature: &'static str, start: &'static str, labels: fn(&Config, &Feature) -> Labels) -> BuiltIn {
    BuiltIn { feature, start, selection: |_| Selection::all(), labels }
}

pub const BUILT_IN: &[BuiltIn] = &[
    whole("cpu.cpuid", "cpu-cpuid.", cpu_flags),
    whole("cpu.model", "cpu-model.", each),
    whole("cpu.cstate", "cpu-cstate.", each),
    whole("cpu.pstate", "cpu-pstate.", each),
    whole("cpu.sst", "cpu-power.sst_", each),
    whole("cpu.security", "cpu-security.", |_, feature| only(feature, |name| !SECURITY_COUNTS.contains(&name))),
    whole("cpu.topology", "cpu-hardware_multithreading", |_, feature| {
        feature.attribute("hardware_multithreading").map(|value| label("", value)).into_iter().collect()
    }),
    whole("kernel.version", "kernel-version.", each),
    whole("kernel.selinux", "kernel-selinux.enabled", |_, feature| {
        when(feature.attribute("enabled") == Some("true"), "")
    }),
    whole("memory.numa", "memory-numa", |_, feature| when(feature.attribute("is_numa") == Some("true"), "")),
    whole("memory.swap", "memory-swap", |_, feature| when(feature.attribute("enabled") == Some("true"), "")),
    BuiltIn {
        feature: "kernel.config",
        start: "kernel-config.",
        selection: |config| Selection::of_names(&config.kernel_options),
        labels: kernel_options,
    },
    BuiltIn {
        feature: "memory.nv",
        start: "memory-nv.",
        selection: |_| Selection::of_names(["devtype"]),
        labels: |_, feature| {
            let has_dax = any_device(feature, "devtype", |value| value == "nd_dax");
            [when(feature.order().next().is_some(), "present"), when(has_dax, "dax")].concat()
        },
    },
    BuiltIn {
        feature: "network.device",
        start: "network-sriov.",
        selection: |_| Selection::of_names(["sriov_totalvfs", "sriov_numvfs"]),
        labels: |_, feature| {
            let has = |name| any_device(feature, name, |value| value.parse().is_ok_and(|count: i64| count > 0));
            [when(has("sriov_totalvfs"), "capable"), when(has("sriov_numvfs"), "configured")].concat()
        },
    },
    BuiltIn {
        feature: "storage.block",
        start: "storage-nonrotationaldisk",
        selection: |_| Selection::of_names(["rotational"]),
        labels: |_, feature| when(any_device(feature, "rotational", |value| value == "0"), ""),
    },
    BuiltIn {
        feature: "system.osrelease",
        start: "system-os_release.",
        selection: |_| Selection::of_names(OS_FIELDS),
        labels: |_, feature| only(feature, |name| OS_FIELDS.contains(&name)),
    },
    BuiltIn {
        feature: "pci.device",
        start: "pci-",
        selection: |config| Selection::of_names(attributes(&config.pci).chain(["sriov_totalvfs"])),
        labels: |config, feature| devices(&config.pci, feature),
    },
    BuiltIn {
        feature: "usb.device",
        start: "usb-",
        selection: |config| Selection::of_names(attributes(&config.usb)),
        labels: |config, feature| devices(&config.usb, feature),
    },
];

fn label(name: &str, value: &str) -> (String, String) {
    (name.to_owned(), value.to_owned())
}

fn when(holds: bool, name: &str) -> Labels {
    holds.then(|| label(name, "true")).into_iter().collect()
}

fn only(feature: &Feature, passes: impl Fn(&str) -> bool) -> Labels {
    feature.attributes().filter(|(name, _)| passes(name)).map(|(name, value)| label(name, value)).collect()
}

fn each(_: &Config, feature: &Feature) -> Labels {
    only(feature, |_| true)
}

fn any_device(feature: &Feature, attribute: &str, passes: impl Fn(&str) -> bool) -> bool {
    feature.rows().iter().flatten().any(|(name, value)| *name == attribute && passes(value))
}

fn cpu_flags(config: &Config, feature: &Feature) -> Labels {
    let is_in = |list: &[String], flag: &str| list.iter().any(|listed| listed == flag);
    let is_shown = |flag: &&str| match &config.allowed_cpu_flags[..] {
        [] => !is_in(&config.denied_cpu_flags, flag),
        allowed => is_in(allowed, flag),
    };
    feature.flags().filter(is_shown).map(|flag| label(flag, "true")).chain(each(config, feature)).collect()
}

/// An option that is built in and one that is a module are both `true`.
fn kernel_options(config: &Config, feature: &Feature) -> Labels {
    let labels = only(feature, |name| config.kernel_options.iter().any(|option| option == name));
    labels.iter().map(|(name, value)| label(name, if value == "y" || value == "m" { "true" } else { value })).collect()
}

fn attributes(config: &DeviceLabels) -> impl Iterator<Item = &str> {
    config.fields.iter().map(String::as_str).chain(["class"])
}

fn devices(DeviceLabels { classes, fields }: &DeviceLabels, feature: &Feature) -> Labels {
    let mut labels = Labels::new();
    for row in feature.rows() {
        let get = |attribute: &str| row.iter().find(|(name, _)| *name == attribute).map(|(_, value)| *value);
        if classes.iter().any(|class| get("class").unwrap_or_default().starts_with(&class.to_lowercase())) {
            let name = fields.iter().map(|field| get(field).unwrap_or_default()).collect::<Vec<_>>().join("_");
            labels.push(label(&format!("{name}.present"), "true"));
            labels.extend(when(get("sriov_totalvfs").is_some(), &format!("{name}.sriov.capable")));
        }
    }
    labels
}
