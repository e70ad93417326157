//! The keys of nodevouch's own labels.

pub const PROTECTED_PREFIX: &str = "nodevouch.node-restriction.kubernetes.io/";
pub const STATUS_PREFIX: &str = "nodevouch.io/";
pub const FACT_PREFIX: &str = "facts.nodevouch.io/";

pub const NAME: &str = "nodevouch.node-restriction.kubernetes.io/name";
pub const VERIFIED: &str = "nodevouch.node-restriction.kubernetes.io/verified";
pub const MACHINE: &str = "nodevouch.node-restriction.kubernetes.io/machine";
/// It keeps a revoked Node unproven when its NodeMachine is deleted.
pub const REVOKED: &str = "nodevouch.node-restriction.kubernetes.io/revoked";
pub const SECURE_BOOT: &str = "nodevouch.node-restriction.kubernetes.io/secure-boot";
pub const CONTROL_PLANE: &str = "nodevouch.node-restriction.kubernetes.io/control-plane";
pub const ETCD: &str = "nodevouch.node-restriction.kubernetes.io/etcd";
pub const SCHEDULABLE: &str = "nodevouch.io/schedulable";
pub const ENDPOINT: &str = "nodevouch.io/endpoint";

/// The annotation that held taints until Kubernetes 1.5.
pub const LEGACY_TAINTS: &str = "scheduler.alpha.kubernetes.io/taints";

/// Every label goes to every watcher of Nodes, so facts in bulk belong in the report.
pub const MAX_FACT_LABELS: usize = 64;

/// Ownership goes by prefix alone, because a kubelet can write a Node's annotations and `managedFields`.
pub fn is_built_in(key: &str) -> bool {
    [PROTECTED_PREFIX, STATUS_PREFIX, FACT_PREFIX].iter().any(|prefix| key.starts_with(prefix))
}
