//! The options of NFD's worker that change labels, with NFD's defaults.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The flags that nearly every x86 CPU has.
const COMMON_CPU_FLAGS: &str = "AVX10 BMI1 BMI2 CLMUL CMOV CX16 ERMS F16C HTT LZCNT MMX MMXEXT NX POPCNT RDRAND RDSEED \
                                RDTSCP SGX SGXLC SSE SSE2 SSE3 SSE4 SSE42 SSSE3 TDX_GUEST";

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// Agents report their features, and nothing is written for them.
    pub compare_only: bool,
    pub config: Config,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The sources whose features rules can match.
    pub feature_sources: BTreeSet<String>,
    /// The sources that give labels with no rule.
    pub label_sources: BTreeSet<String>,
    /// A regular expression for the names of those labels.
    pub label_pattern: String,
    /// If it is empty, every CPU flag that is not denied gets a label.
    pub allowed_cpu_flags: Vec<String>,
    pub denied_cpu_flags: Vec<String>,
    pub kernel_options: Vec<String>,
    pub pci: DeviceLabels,
    pub usb: DeviceLabels,
    /// Each is like one of a NodeFeatureRule's rules, and gives only labels.
    pub custom_rules: Vec<serde_json::Value>,
    /// The features that NodeFeatureRules do not see. A name may end in `*`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hidden_features: Vec<String>,
    /// Where NodeFeatures count. Everywhere, if it is empty.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub feature_namespaces: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub struct DeviceLabels {
    /// The starts of the classes whose devices get a label.
    pub classes: Vec<String>,
    /// The attributes that its key is made of, in their order there.
    pub fields: Vec<String>,
}

impl Config {
    pub const SOURCES: [&str; 10] =
        ["cpu", "custom", "kernel", "local", "memory", "network", "pci", "storage", "system", "usb"];

    /// Whether the source of this feature, such as `pci.device`, is on.
    pub fn has_feature(&self, feature: &str) -> bool {
        feature.split('.').next().is_some_and(|source| self.feature_sources.contains(source))
    }

    pub fn hides(&self, feature: &str) -> bool {
        let covers = |name: &String| name.strip_suffix('*').map_or(name == feature, |start| feature.starts_with(start));
        self.hidden_features.iter().any(covers)
    }

    pub fn reads_namespace(&self, namespace: &str) -> bool {
        self.feature_namespaces.is_empty() || self.feature_namespaces.contains(namespace)
    }

    /// Whether the feature gives labels with no rule.
    pub fn has_labels(&self, feature: &str) -> bool {
        self.has_feature(feature) && feature.split('.').next().is_some_and(|source| self.label_sources.contains(source))
    }
}

impl Default for Config {
    fn default() -> Self {
        let words = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        Self {
            feature_sources: Self::SOURCES.map(str::to_owned).into(),
            label_sources: Self::SOURCES.map(str::to_owned).into(),
            label_pattern: String::new(),
            allowed_cpu_flags: Vec::new(),
            denied_cpu_flags: words(COMMON_CPU_FLAGS),
            kernel_options: words("NO_HZ NO_HZ_IDLE NO_HZ_FULL PREEMPT"),
            pci: DeviceLabels { classes: words("03 0b40 12"), fields: words("class vendor") },
            usb: DeviceLabels { classes: words("0e ef fe ff"), fields: words("class vendor device") },
            custom_rules: Vec::new(),
            hidden_features: Vec::new(),
            feature_namespaces: BTreeSet::new(),
        }
    }
}
