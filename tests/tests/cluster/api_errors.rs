//! The client's variants, for refusals that the API server tells apart only in their details.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use nodevouch_client::{ApiError, Client, Options};
use nodevouch_harness::Cluster;
use nodevouch_harness::proxy::{Fault, Proxy};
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

#[test]
fn a_page_that_meets_a_busy_api_server_is_asked_for_again_after_the_wait() {
    let cluster = Cluster::start();
    nodevouch_harness::in_parallel(20, |index| cluster.add_node(&format!("n{index}"), serde_json::json!({})));
    let (proxy, (sender, times)) = (Proxy::start(&cluster), std::sync::mpsc::channel());
    let mut refusals = 0..2;
    proxy.fail(move |line| {
        let is_second_page = line.contains("/nodes?limit=") && line.contains("continue=ey");
        sender.send(std::time::Instant::now()).ok().filter(|()| is_second_page)?;
        refusals.next().map(|_| Fault::Busy(2))
    });
    let _controller = cluster.start_controller(&proxy.url, nodevouch_harness::NAMESPACE, &[]).ready();
    let times = Vec::from_iter(times.try_iter());
    assert!(times[times.len() - 1] - times[0] >= Duration::from_secs(4));
    assert_eq!([proxy.seen(&["/nodes?limit=16&"]), proxy.seen(&["/nodes?limit=", "continue=ey"])], [1, 3]);
}
