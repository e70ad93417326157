//! Checking a pull request against a cluster.

use nodevouch_api::labels::MACHINE;
use nodevouch_harness::nodes::rule;
use nodevouch_harness::{Cluster, until_equal};
use serde_json::{Value, json};

#[test]
fn a_preview_shows_what_its_own_rules_machines_and_deletions_cause() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&["--brake-nodes=0"]);
    for name in ["a", "b"] {
        cluster.join_verified(&controller, name, json!({}));
        cluster.apply_machine(name, json!({"attributes": {"tenant": "red"}}));
        cluster.until_label(name, MACHINE, "listed");
    }
    let red = json!({"match": [{"inventory": "tenant", "operator": "In", "values": ["red"]}], "labels": {"red": "x"}});
    let typo = json!({"match": [{"field": "name", "operator": "In", "values": ["none"]}], "labels": {"held": "x"}});
    cluster.apply_rule("red", red.clone());
    cluster.apply_rule("held", json!({"labels": {"held": "x"}}));
    until_equal(|| cluster.count("red,held"), 2);
    cluster.apply_rule("held", typo.clone());
    until_equal(|| controller.find_metric("rule_braked", &["held"]), Some(1.0));

    let preview = |flags: &[&str], objects: &[Value]| {
        let files: String = objects.iter().map(Value::to_string).collect();
        let output = cluster.plugin(&[&["rules", "preview", "-f", "-", "-o", "json"], flags].concat(), &files);
        let shown: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let line = |item: &Value, fields: [&str; 2]| fields.map(|field| item[field].as_str().unwrap()).join(" ");
        let changes = shown["changes"].as_array().unwrap().iter().map(|change| line(change, ["node", "key"]));
        let warnings = shown["warnings"].as_array().unwrap().iter().map(|warning| line(warning, ["code", "rule"]));
        let deleted =
            shown["deleted"].as_array().into_iter().flatten().map(|name| format!("deletes {}", name.as_str().unwrap()));
        (output.answer().0, deleted.chain(changes).chain(warnings).collect::<Vec<_>>().join(", "))
    };
    let spec = json!({"attributes": {"tenant": "blue"}});
    let blue = json!({"apiVersion": "nodevouch.io/v1", "kind": "NodeMachine", "metadata": {"name": "b"}, "spec": spec});
    let mut new = rule("new", red.clone());
    new["spec"]["labels"] = json!({"new": "x"});
    assert_eq!(preview(&["--strict"], &[new.clone()]), (0, "a new, b new".into()));
    assert_eq!(preview(&[], &[new, blue.clone()]), (0, "a new, b red, MassRemoval red".into()));
    assert_eq!(preview(&["--strict"], &[blue]).0, 1);
    assert_eq!(preview(&[], &[rule("held", typo.clone())]), (0, "a held, b held, MassRemoval held".into()));
    assert_eq!(
        preview(&["--prune"], &[rule("held", typo)]).1,
        "deletes red, a held, a red, b held, b red, MassRemoval held"
    );
    let mistyped = rule("new", json!({"labels": {"new": "${inventory:tennant}"}}));
    assert_eq!(preview(&["--strict"], &[mistyped]), (1, "AttributeNotListed new".into()));
    let unreachable =
        cluster.plugin(&["rules", "preview", "-f", "-", "--server=https://127.0.0.1:1"], &rule("red", red).to_string());
    assert_eq!(unreachable.answer().0, 2);
}
