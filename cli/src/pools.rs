//! Which pool a node is in.

use nodevouch_api::Node;

/// Karpenter, new and old, kops, EKS, eksctl, GKE, and AKS, new and old.
const POOLS: [&str; 8] = [
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "kops.k8s.io/instancegroup",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
];

#[derive(Debug, clap::Args)]
pub struct PoolFlags {
    /// The label that names a node's pool, if not one of Karpenter, kops, EKS, GKE or AKS
    #[arg(long, value_name = "KEY")]
    pool_label: Option<String>,
}

impl PoolFlags {
    pub fn pool_of<'a>(&self, node: &'a Node) -> Option<&'a str> {
        match &self.pool_label {
            Some(key) => node.label(key),
            None => POOLS.iter().find_map(|key| node.label(key)),
        }
    }
}
