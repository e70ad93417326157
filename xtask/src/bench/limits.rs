//! The controller's memory when rules and reports are as large as they may be.

use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::limits::{RULE_COUNT, largest_report, largest_rule};
use nodevouch_harness::nfd::feature_rule;
use nodevouch_harness::{Cluster, in_parallel, nodes, until, until_equal};
use serde_json::{Value, json};

use super::figures::Figures;
use super::fleet::succeeded;

const NODES: usize = 500;
const DIFFERENT_NODES: usize = 70;
/// About as many as fit in etcd's 1.5 MiB.
const MOST_LABELS: usize = 140_000;
/// Well under the chart's limit.
const MOST_MIB: f64 = 128.0;

pub fn measure() -> Figures {
    let mut figures = Figures::new("At the limits");
    figures.add_column("Controller's peak memory");
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    in_parallel(NODES, |index| {
        cluster.report(&controller, &cluster.join(&format!("n{index}")), largest_report(index)).ok()
    });
    until_equal(|| cluster.count(&format!("{VERIFIED}=true")), NODES);
    figures.add("500 Nodes with the largest reports", controller.process.peak_mib(), "MiB").at_most(MOST_MIB);

    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    cluster.add_node("a", json!({}));
    for index in 0..RULE_COUNT {
        cluster.apply_rule(&format!("r{index:03}"), largest_rule(index));
    }
    figures.add("256 of the largest rules", controller.process.peak_mib(), "MiB").at_most(MOST_MIB);

    figures.add("A Node with 140,000 labels, and others at each write", with_a_full_node(), "MiB").at_most(MOST_MIB);

    let on_files = json!([{"feature": "local.label", "matchName": {"op": "Exists"}}]);
    let plain = |object| {
        let rule =
            |n| json!({"name": format!("r{n}"), "labels": {format!("o{object}-{n}"): "x"}, "matchFeatures": on_files});
        (0..40).map(rule).collect()
    };
    let many_labels = |object| {
        let text = format!("{{{{ range $n := until 4000 }}}}t{object}-{{{{ $n }}}}=x\n{{{{ end }}}}");
        vec![json!({"name": "t", "labelsTemplate": text, "matchFeatures": on_files})]
    };
    figures
        .add("200 NodeFeatureRules of 40 rules, on 70 different nodes", in_nfd_mode(200, plain), "MiB")
        .at_most(MOST_MIB);
    figures
        .add("Templates that give 16,000 labels, on 70 different nodes", in_nfd_mode(4, many_labels), "MiB")
        .at_most(MOST_MIB);
    figures
}

/// The controller's peak memory when a kubelet fills its Node with the shortest labels.
fn with_a_full_node() -> f64 {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    cluster.add_node("full", json!({}));
    let (kubelet, path) = (cluster.kubelet("full"), format!("{}/full", nodes::NODES));
    cluster.until_label("full", VERIFIED, "false");
    let own = cluster.node("full")["metadata"]["labels"].take();
    for round in 0..6 {
        let mut labels = own.as_object().unwrap().clone();
        labels.extend((0..MOST_LABELS).map(|n| (format!("{:x}", round * MOST_LABELS + n), json!(""))));
        // Without empty `managedFields`, the API server would store each key twice.
        let node = json!({"metadata": {"name": "full", "labels": labels, "managedFields": [{}]}});
        succeeded(&kubelet.send("PUT", &path, "application/json", node.to_string()));
    }
    cluster.join_verified(&controller, "later", json!({}));
    controller.process.peak_mib()
}

/// The controller's peak memory with this many NodeFeatureRules.
fn in_nfd_mode(objects: usize, rules: impl Fn(usize) -> Vec<Value>) -> f64 {
    let cluster = Cluster::start();
    cluster.enable_nfd(&[]);
    let controller = cluster.controller(&["--nfd"]);
    in_parallel(DIFFERENT_NODES, |index| {
        let report = json!({"looked": [], "nfd": {"local.label": {"attributes": format!("own={index}")}}});
        cluster.report(&controller, &cluster.join(&format!("n{index}")), report).ok()
    });
    for object in 0..objects {
        cluster.admin.apply(&feature_rule(&format!("o{object:03}"), rules(object).into())).ok();
    }
    let last = format!("nodefeaturerule/o{:03}", objects - 1);
    until("the last is in force or refused", || controller.find_metric("rule_accepted", &[&last]).is_some());
    until_equal(|| controller.metric("queue_depth", &[]), 0.0);
    controller.process.peak_mib()
}
