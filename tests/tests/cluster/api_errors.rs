//! The client's variants, for refusals that the API server tells apart only in their details.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use nodevouch_client::{ApiError, Client, Options};
use nodevouch_harness::Cluster;
use serde_json::json;

#[tokio::test]
async fn a_put_that_loses_the_race_to_create_a_lease_is_a_conflict() {
    let cluster = Cluster::start();
    let kubeconfig = kube::config::Kubeconfig::read_from(&cluster.kubeconfig).unwrap();
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    let options = Options { user_agent: "test", timeout: Duration::from_secs(60), retries_when_busy: 0 };
    let leases = Client::new(config, options).unwrap().api::<Lease>("default");
    let lease = |spec| serde_json::from_value(json!({"metadata": {"name": "a"}, "spec": spec})).unwrap();
    let invalid = leases.replace(&lease(json!({"leaseDurationSeconds": -1}))).await;
    assert!(matches!(invalid, Err(ApiError::Denied(_))), "{invalid:?}");
    leases.replace(&lease(json!({}))).await.unwrap();
    let second = leases.replace(&lease(json!({}))).await;
    assert!(matches!(second, Err(ApiError::Conflict(_))), "{second:?}");
}
