use nodevouch_harness::nodes::{merge, node, with_labels};
use serde_json::{Value, json};

use crate::{as_json, column, plugin, stream};

const ZONE: &str = "topology.kubernetes.io/zone";

fn pod(owner: &str, node: &str, patch: Value) -> Value {
    let owners = json!([{"kind": "ReplicaSet", "name": format!("{owner}-abc"), "controller": true}]);
    let metadata =
        json!({"name": "p", "labels": {"app": owner, "pod-template-hash": "abc"}, "ownerReferences": owners});
    let constraint = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": owner}}});
    let mut pod = json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, "topologySpreadConstraints": [constraint]}});
    merge(&mut pod, patch);
    pod
}

#[test]
fn skew_shows_across_pools_that_each_look_balanced() {
    let places = [
        ("a", "karpenter.sh/nodepool", "one"),
        ("b", "karpenter.sh/provisioner-name", "one"),
        ("c", "eks.amazonaws.com/nodegroup", "two"),
    ];
    let mut objects: Vec<_> =
        places.map(|(zone, key, pool)| node(zone, with_labels(json!({ZONE: zone, key: pool})))).into();
    objects.push(node("bare", json!({})));
    objects.extend(["a", "a", "a", "b", "b", "b"].map(|node| pod("web", node, json!({}))));
    let uncounted = [
        json!({"status": {"phase": "Succeeded"}}),
        json!({"metadata": {"deletionTimestamp": "x"}}),
        json!({"metadata": {"namespace": "other"}}),
    ];
    objects.extend(uncounted.map(|patch| pod("web", "c", patch)));
    objects.extend([(); 2].map(|()| pod("dns", "a", json!({"spec": {"topologySpreadConstraints": null}}))));

    let survey = as_json("topology", &objects);
    let domains = &survey["workloads"][0]["constraints"][0]["domains"];
    assert_eq!(
        [column(domains, "pods"), column(domains, "canTakeNext")],
        [["3", "3", "0"], ["false", "false", "true"]]
    );
    assert_eq!(survey["pools"], json!({"<none>": {"<none>": 1}, "one": {"a": 1, "b": 1}, "two": {"c": 1}}));
    assert_eq!(
        column(&survey["findings"], "code"),
        ["AllReplicasOnOneNode", "SkewExceeded", "PoolCannotSatisfy", "PoolCannotSatisfy", "NodesLackKey"]
    );
    assert_eq!(
        (&survey["findings"][1]["domains"], &survey["findings"][1]["pools"]),
        (&json!(["a", "b", "c"]), &json!(["one", "two"]))
    );
    assert_eq!(as_json("topology -A", &objects)["workloads"].as_array().unwrap().len(), 2);

    let text = plugin("topology", stream(&objects));
    assert!(
        text.answer().0 == 1
            && text.stdout.contains("a   3   ###\n")
            && text.stdout.contains("deployment/dns -o yaml | kubectl nodevouch spread"),
        "{text:?}"
    );
    assert_eq!(plugin("topology -l app=none", stream(&objects)).answer().0, 0);
}
