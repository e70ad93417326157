//! The controller's flags that decide what it writes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::nfd;
use crate::owned_keys::Output;

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub name_label: bool,
    /// Names of facts, each valid as the name part of a label's key.
    pub fact_labels: Vec<String>,
    pub report_grace: Duration,
    pub rule_removal_delay: Duration,
    pub startup_taint: String,
    pub mark_unschedulable: bool,
    pub brake: BrakeSettings,
    pub writable: Writable,
    /// How long a proof of a TPM lasts. None is for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attestation_max_age: Option<Duration>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub require_machines: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub measured_boot: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub join_guard: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub join: bool,
    /// None unless NFD mode is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nfd: Option<nfd::Settings>,
}

impl Settings {
    /// Whether NFD mode is on, and not only to compare.
    pub fn writes_nfd_keys(&self) -> bool {
        self.nfd.as_ref().is_some_and(|nfd| !nfd.compare_only)
    }
}

/// The same as the defaults of the controller's flags.
impl Default for Settings {
    fn default() -> Self {
        Self {
            name_label: true,
            fact_labels: ["hostname", "kernel.version", "os.id", "os.version"].map(str::to_owned).into(),
            report_grace: Duration::from_mins(15),
            rule_removal_delay: Duration::from_mins(1),
            startup_taint: "nodevouch.io/unverified".to_owned(),
            mark_unschedulable: false,
            brake: BrakeSettings { enabled: true, nodes: 10, percent: 25, window: Duration::from_mins(10) },
            writable: Writable { labels: vec!["*".to_owned()], ..Writable::default() },
            attestation_max_age: None,
            require_machines: false,
            measured_boot: false,
            join_guard: false,
            join: false,
            nfd: None,
        }
    }
}

/// The brake engages when a rule's values leave more than `nodes`, and more than `percent` of the nodes that have
/// them, within `window`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub struct BrakeSettings {
    pub enabled: bool,
    pub nodes: usize,
    pub percent: u8,
    pub window: Duration,
}

/// What rules may write: keys, and prefixes that end in `*`.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[serde(default)]
pub struct Writable {
    pub labels: Vec<String>,
    pub taints: Vec<String>,
    pub annotations: Vec<String>,
    pub resources: Vec<String>,
}

impl Writable {
    pub fn everything() -> Self {
        let all = || vec!["*".to_owned()];
        Self { labels: all(), taints: all(), annotations: all(), resources: all() }
    }

    /// A taint's key is given without its effect. The chart's admission policy has the same rule in CEL.
    pub fn allows(&self, output: Output, key: &str) -> bool {
        let patterns = match output {
            Output::Label => &self.labels,
            _ if is_reserved_by_kubernetes(key) => return false,
            Output::Taint => &self.taints,
            Output::Annotation => &self.annotations,
            Output::Resource if key.contains('/') => &self.resources,
            Output::Resource | Output::Cordon => return false,
        };
        patterns
            .iter()
            .any(|pattern| pattern.strip_suffix('*').map_or(pattern == key, |prefix| key.starts_with(prefix)))
    }
}

/// Whether the key is in `kubernetes.io` or `k8s.io`, other than in Node Feature Discovery's domain.
pub fn is_reserved_by_kubernetes(key: &str) -> bool {
    let Some((domain, _)) = key.split_once('/') else { return false };
    let is_in = |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    (is_in("kubernetes.io") || is_in("k8s.io")) && !is_in("feature.node.kubernetes.io")
}
