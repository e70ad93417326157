//! What Flux and Argo CD make of our statuses. Helm's `--wait` judges by kstatus, which is Flux's own code.

use nodevouch_harness::nodes::{MACHINES, RULES, rule};
use nodevouch_harness::process::output;
use nodevouch_harness::{Cluster, debian, objects, repository, until_equal};
use serde_json::{Value, json};

use crate::machines::reason;

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => format!("{{{}}}", items.iter().map(lua).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => format!(
            "{{{}}}",
            fields.iter().map(|(key, field)| format!("[{key:?}] = {}, ", lua(field))).collect::<String>()
        ),
        other => other.to_string(),
    }
}

/// Runs the script as Argo CD does: in Lua 5.1, with the object as `obj`, and with no library.
fn health(object: &Value) -> String {
    let patch = objects(&std::fs::read_to_string(repository("deploy/argocd/argocd-cm.yaml")).unwrap()).remove(0);
    let script =
        &patch["data"][format!("resource.customizations.health.nodevouch.io_{}", object["kind"].as_str().unwrap())];
    let check = format!("local check = assert(loadstring([==[{}]==]))", script.as_str().unwrap());
    let run = format!("setfenv(check, {{obj = {}, ipairs = ipairs}}); local health = check()", lua(object));
    let program = format!("{check}; {run}; assert(type(health.message) == 'string'); io.write(health.status)");
    output(debian::command("lua5.1").arg("-"), program).ok()
}

#[test]
fn a_sync_waits_for_the_controller_and_fails_for_a_rule_that_needs_a_person() {
    let cluster = Cluster::start();
    let object = |path: &str, name: &str| cluster.admin.get(&format!("{path}/{name}")).ok();
    let sync = |spec: Value, seconds: &str| {
        cluster.folder.write("chart/Chart.yaml", "{apiVersion: v2, name: rules, version: 1.0.0}");
        cluster.folder.write("chart/templates/rule.yaml", rule("r", spec).to_string());
        let machine =
            json!({"apiVersion": "nodevouch.io/v1", "kind": "NodeMachine", "metadata": {"name": "a"}, "spec": {}});
        cluster.folder.write("chart/templates/machine.yaml", machine.to_string());
        let chart = cluster.folder.path("chart");
        cluster.run(
            "helm",
            &["upgrade", "--install", "rules", chart.to_str().unwrap(), "--wait=watcher", "--timeout", seconds],
            "",
        )
    };
    let good = json!({"labels": {"example.com/k": "x"}});
    let early = sync(good.clone(), "2s");
    assert!(!early.status.success() && early.stderr.contains("InProgress"), "{early:?}");
    assert_eq!([health(&object(RULES, "r")), health(&object(MACHINES, "a"))], ["Progressing"; 2]);

    let controller = cluster.controller(&["--brake-nodes=0"]);
    sync(good, "100s").ok();
    assert_eq!([health(&object(RULES, "r")), health(&object(MACHINES, "a"))], ["Healthy"; 2]);
    cluster.join_verified(&controller, "a", json!({}));
    cluster.until_label("a", "example.com/k", "x");
    let refused = sync(json!({"labels": {"nodevouch.io/k": "x"}}), "5s");
    assert!(!refused.status.success() && refused.stderr.contains("Failed"), "{refused:?}");
    assert_eq!(health(&object(RULES, "r")), "Degraded");
    let narrower = json!([{"field": "name", "operator": "In", "values": ["b"]}]);
    assert!(!sync(json!({"match": narrower, "labels": {"example.com/k": "x"}}), "5s").status.success());
    until_equal(|| cluster.rule_status("r")["conditions"][5]["reason"].clone(), "MassRemoval");
    assert_eq!(health(&object(RULES, "r")), "Degraded");

    for (spec, why, wanted) in
        [(json!({"nodeUID": "other"}), "OtherNode", "Degraded"), (json!({"revoked": true}), "Revoked", "Healthy")]
    {
        cluster.apply_machine("a", spec);
        until_equal(|| reason(&cluster, "a"), why);
        assert_eq!(health(&object(MACHINES, "a")), wanted);
    }
}
