use nodevouch_harness::nodes::{REPORTS, with_labels};
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Cluster, NAMESPACE};
use serde_json::json;

#[test]
fn prune_removes_all_that_we_own_and_nothing_else() {
    let cluster = Cluster::start();
    cluster.apply_rbac(NAMESPACE, &["hosts.configMap=kube-system/node-hosts"]);
    for name in ["a", "b"] {
        cluster.add_node(name, with_labels(json!({"example.com/theirs": "x", "x.nodevouch.io/y": "z"})));
    }
    let objects = || {
        let names = |path| {
            cluster.admin.items(path).iter().map(|object| object["metadata"]["name"].to_string()).collect::<Vec<_>>()
        };
        ["/api/v1/secrets", "/api/v1/configmaps", "/apis/coordination.k8s.io/v1/leases", REPORTS]
            .map(names)
            .concat()
            .into_iter()
            .filter(|name| name.contains("node") || name.len() == 3)
            .collect::<Vec<_>>()
    };
    cluster.run("kubectl", &["create", "configmap", "nodevouch-theirs", "-n", NAMESPACE], "").ok();
    let (mut labels, objects_before) = (cluster.all_labels(), objects());
    let mut controller = cluster.controller(&["--hosts-configmap=kube-system/node-hosts"]);
    cluster.report(&controller, &cluster.agent_token("a"), json!({"hostname": "a"})).ok();
    cluster.apply_rule("goes", json!({"labels": {"example.com/goes": "x"}}));
    cluster.apply_rule("stays", json!({"labels": {"example.com/stays": "x"}, "deletionPolicy": "Orphan"}));
    nodevouch_harness::until_equal(
        || (cluster.count("example.com/goes,example.com/stays"), objects().len() - objects_before.len()),
        (2, 8),
    );

    let installed = (cluster.all_labels(), objects());
    assert!(cluster.prune(&[]).stderr.contains("ControllerRunning"));
    assert!(cluster.prune(&["--dry-run"]).ok().contains("node/a: example.com/goes- facts.nodevouch.io/hostname-"));
    assert_eq!((cluster.all_labels(), objects()), installed);

    // A dead controller's Lease is waited out. A run that fails half way keeps what the next one needs.
    controller.process.stop(Signal::SIGKILL);
    let undo = cluster.refuse_writes_to("b");
    assert!(cluster.prune(&[]).stderr.contains("1 Nodes could not be patched"));
    assert_eq!(cluster.count("example.com/goes"), 1);
    undo();
    cluster.admin.merge(nodevouch_harness::LEASE, &json!({"spec": {"holderIdentity": null}})).ok();
    cluster.prune(&[]).ok();
    labels.values_mut().for_each(|labels| drop(labels.insert("example.com/stays".to_owned(), "x".to_owned())));
    assert_eq!((cluster.all_labels(), objects()), (labels, objects_before));
    assert_eq!(cluster.prune(&[]).ok(), "");
}
