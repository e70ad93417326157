//! Conversions from k8s-openapi's Nodes. They go through JSON, so that one reader decides what a Node says.

macro_rules! from_k8s_openapi {
    ($($feature:literal => $release:ident),*) => {$(
        #[cfg(feature = $feature)]
        impl From<&$release::api::core::v1::Node> for crate::Node {
            fn from(node: &$release::api::core::v1::Node) -> Self {
                let json = serde_json::to_vec(node).expect("a Node always serializes");
                serde_json::from_slice(&json).expect("both types read Kubernetes' schema")
            }
        }
    )*};
}

from_k8s_openapi!(
    "k8s-openapi-0_27" => k8s_openapi_0_27,
    "k8s-openapi-0_28" => k8s_openapi_0_28,
    "k8s-openapi-0_29" => k8s_openapi_0_29
);
