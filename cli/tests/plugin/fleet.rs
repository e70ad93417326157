//! Finding the odd machine, and checking rules with no cluster.

use nodevouch_api::labels::SECURE_BOOT;
use nodevouch_harness::nodes::{merge, node, rule};
use serde_json::{Value, json};

use crate::{as_json, column, plugin, stream};

/// A GPU server of this pool, and its report with this patch.
fn server(name: &str, pool: &str, patch: Value) -> [Value; 2] {
    let facts =
        json!({"kernel.version": "6.8", "memory.bytes": "1000000", "pci.0302_10de": "true", "pci.0200_15b3": "true"});
    let boot = json!({"values": {"secure": true, "keys": "k", "image": "i"}});
    let mut spec =
        json!({"nodeUID": name, "facts": facts, "pciCounts": {"0302_10de": 8, "0200_15b3": 2}, "boot": boot});
    merge(&mut spec, patch);
    let metadata =
        json!({"uid": name, "labels": {"agentpool": pool, SECURE_BOOT: spec["boot"].as_object().map(|_| "true")}});
    [
        node(name, json!({"metadata": metadata})),
        json!({"apiVersion": "nodevouch.io/v1", "kind": "NodeReport", "metadata": {"name": name}, "spec": spec}),
    ]
}

fn fleet() -> Vec<Value> {
    let no_gpu = json!({"facts": {"pci.0302_10de": null}, "pciCounts": {"0302_10de": null}});
    let unknown =
        json!({"facts": {"pci.0302_10de": null, "pci.0200_15b3": null}, "pciCounts": null, "unknown": ["pci"]});
    [
        server("a", "gpu", json!({"facts": {"memory.bytes": "999100"}})),
        server("b", "gpu", json!({"facts": {"memory.bytes": "1000900", "kernel.version": "6.5"}})),
        server("c", "gpu", json!({"pciCounts": {"0302_10de": 7}})),
        server("d", "gpu", no_gpu.clone()),
        server("e", "gpu", unknown),
        server("f", "gpu", json!({"facts": {"memory.bytes": "968750"}})),
        server("g", "gpu", json!({"boot": null, "facts": {"boot.secure": "true"}})),
        // Of two, neither is the odd one.
        server("x", "small", no_gpu),
        server("y", "small", json!({})),
    ]
    .concat()
}

#[test]
fn drift_names_each_node_that_differs_from_most_of_its_pool() {
    let items = as_json("drift", &fleet())["items"].take();
    let found: Vec<_> = (0..column(&items, "node").len())
        .map(|row| ["node", "what", "value", "usual"].map(|field| column(&items, field).remove(row)).join(" "))
        .collect();
    let wanted = [
        "b kernel.version 6.5 6.8",
        "c pci.0302_10de 7 8",
        "d pci.0302_10de 0 8",
        "f memory.bytes 968750 1000000",
        "g boot.image <none> i",
        "g boot.keys <none> k",
        "g boot.secure <none> true",
    ];
    assert_eq!(found, wanted);
    assert_eq!(plugin("drift -o name", stream(&fleet())).answer(), (1, "node/b\nnode/c\nnode/d\nnode/f\nnode/g"));
    assert_eq!(plugin("drift -l agentpool=small", stream(&fleet())).answer(), (0, ""));
    assert_eq!(plugin("drift -o csv", stream(&fleet())).answer().0, 2);
}

#[test]
fn facts_count_devices_and_name_the_nodes_that_lack_one_and_take_no_claim_for_a_boot_value() {
    let groups = |prefix: &str, fact: &str| {
        let items = as_json(&format!("facts --fact {prefix}"), &fleet())["items"].take();
        let line = |group: &Value| {
            format!(
                "{} {} {}",
                group["value"],
                group["unknown"],
                column(
                    &json!(
                        group["nodes"].as_array().unwrap().iter().map(|name| json!({"name": name})).collect::<Vec<_>>()
                    ),
                    "name"
                )
                .concat()
            )
        };
        items.as_array().unwrap().iter().filter(|group| group["fact"] == fact).map(line).collect::<Vec<_>>()
    };
    assert_eq!(groups("pci", "pci.0302_10de"), ["\"true\" false abcfgy", "null false dx", "null true e"]);
    assert_eq!(groups("pci", "pci.0302_10de.count"), ["\"8\" false abfgy", "\"7\" false c"]);
    assert_eq!(groups("boot", "boot.secure"), ["\"true\" false abcdefxy", "null false g"]);
}

#[test]
fn with_no_cluster_a_preview_checks_the_rules_alone_and_says_so() {
    let preview = |flags: &str, term: Value| {
        plugin(&format!("rules preview{flags}"), rule("r", json!({"match": [term], "labels": {"k": "x"}})).to_string())
    };
    let good = preview(" --strict", json!({"boot": "secure", "operator": "In", "values": ["true"]}));
    assert!(
        good.answer() == (0, "rule r is accepted") && good.stderr.contains("Not checked: what would change"),
        "{good:?}"
    );
    assert_eq!(preview("", json!({"fact": "a", "operator": "In", "values": ["${x}"]})).answer().0, 1);
    let few = json!({"device": "pci", "operator": "Lt", "values": ["8"]});
    assert_eq!(preview("", few.clone()).answer().0, 0);
    let strict = preview(" --strict", few.clone());
    assert!(strict.answer().0 == 1 && strict.stderr.contains("MissesNodesWithNone"), "{strict:?}");
    assert_eq!(preview(" --context=none", few).answer().0, 2);
}
