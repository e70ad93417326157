//! The controller's memory when rules and reports are as large as they may be.

use nodevouch_api::labels::VERIFIED;
use nodevouch_harness::limits::{RULE_COUNT, largest_report, largest_rule};
use nodevouch_harness::nfd::feature_rule;
use nodevouch_harness::{Cluster, in_parallel, until, until_equal};
use serde_json::{Value, json};

use super::figures::Figures;

const NODES: usize = 500;
const DIFFERENT_NODES: usize = 70;
/// The chart's limit.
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
