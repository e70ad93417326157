//! Tests pass their API servers on, so one that left something behind could make another pass or fail.

use nodevouch_harness::nfd::{FEATURE_RULES, feature_rule};
use nodevouch_harness::nodes::{NODES, REPORTS};
use nodevouch_harness::{Cluster, NAMESPACE};
use serde_json::json;

fn assert_is_clean(cluster: &Cluster) {
    for path in [NODES, REPORTS, "/api/v1/pods", "/api/v1/secrets"] {
        assert_eq!(cluster.admin.items(path).len(), 0, "{path}");
    }
    assert_eq!(cluster.writes("nodes"), 0);
    assert_eq!(cluster.admin.get(FEATURE_RULES).status, 404);
    let controller = cluster.as_controller();
    assert_eq!(controller.get(FEATURE_RULES).status, 403);
    cluster.add_node("a", json!({}));
    // The chart's policy would refuse this.
    controller.merge(&format!("{NODES}/a"), &json!({"metadata": {"finalizers": ["example.com/x"]}})).ok();
}

#[test]
fn a_cluster_holds_nothing_of_the_test_that_had_it_before() {
    // Idle servers are ended when no test has any.
    let _other = Cluster::start();
    let mut ports = Vec::new();
    // Another test can take the servers in between, so this goes on until it gets some back.
    for _ in 0..8 {
        let cluster = Cluster::start();
        assert_is_clean(&cluster);
        if ports.contains(&cluster.port) {
            return;
        }
        ports.push(cluster.port);
        cluster.enable_nfd(&[]);
        cluster.admin.apply(&feature_rule("left", json!([{"name": "left"}]))).ok();
        cluster.join_verified(&cluster.controller(&[]), "b", json!({}));
        cluster.admin.delete(&format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/nodevouch-controller")).ok();
    }
    panic!("no servers were passed on");
}
