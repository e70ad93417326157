//! All that a release offered must be offered by every later one.
//!
//! The public surface is written as lines, one for each flag, route, field, metric, label, value and code. A line in
//! `fixtures/released/surface.txt` that the code no longer gives is a broken promise.

use std::collections::BTreeSet;

use nodevouch_harness::nodes::{kubeadm_marks, legacy_marks};
use nodevouch_harness::process::output;
use nodevouch_harness::programs::program;
use nodevouch_harness::{Cluster, objects, repository};
use serde_json::{Value, json};

const FILE: &str = "tests/fixtures/released/surface.txt";
const UPDATE: &str = "NODEVOUCH_TEST_RECORD_SURFACE";

fn commands(name: &str, path: &[&str], inherited: &BTreeSet<String>, lines: &mut BTreeSet<String>) {
    let help = output(program(name).args(path).arg("-h"), "").ok();
    let starts = help
        .lines()
        .filter(|line| line.trim_start().starts_with('-'))
        .flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
    let flags: BTreeSet<_> = starts.map(|flag| flag.trim_end_matches([',', '.']).to_owned()).collect();
    let prefix = [&["command", name], path].concat().join(" ");
    lines.extend(flags.difference(inherited).map(|flag| format!("{prefix} {flag}")).chain([prefix.clone()]));
    let listed =
        help.split_once("Commands:\n").map_or("", |(_, rest)| rest).lines().take_while(|line| !line.is_empty());
    for command in listed.filter_map(|line| line.split_whitespace().next()).filter(|command| *command != "help") {
        commands(name, &[path, &[command]].concat(), &flags, lines);
    }
}

/// The path to each leaf. With `values`, as for a schema, what the leaf says counts too.
fn paths(path: String, value: &Value, values: bool, lines: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            let promised = fields.iter().filter(|(key, _)| {
                !["description", "summary", "info", "x-kubernetes-validations", "additionalPrinterColumns"]
                    .contains(&key.as_str())
            });
            promised.for_each(|(key, field)| {
                paths(if key == "properties" { path.clone() } else { format!("{path}.{key}") }, field, values, lines)
            });
        }
        Value::Array(items) => items.iter().for_each(|item| paths(format!("{path}[]"), item, values, lines)),
        leaf if values => _ = lines.insert(format!("{path} = {leaf}")),
        _ => _ = lines.insert(path),
    }
}

#[test]
fn nothing_that_a_release_offered_has_gone() {
    let (cluster, mut lines) = (Cluster::start(), BTreeSet::new());
    ["nodevouch-agent", "nodevouch-controller", "kubectl-nodevouch"]
        .into_iter()
        .for_each(|name| commands(name, &[], &BTreeSet::new(), &mut lines));
    let printed = |command| output(program("nodevouch-controller").arg(command), "").ok();
    paths("openapi ".to_owned(), &serde_json::from_str(&printed("openapi")).unwrap(), true, &mut lines);
    for crd in objects(&printed("crds")) {
        let name = format!("crd {} ", crd["spec"]["names"]["kind"].as_str().unwrap());
        [&crd["spec"]["names"], &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]]
            .into_iter()
            .for_each(|part| paths(name.clone(), part, true, &mut lines));
    }
    let values = objects(&std::fs::read_to_string(repository("deploy/chart/values.schema.json")).unwrap()).remove(0);
    paths("chart ".to_owned(), &values, true, &mut lines);
    lines.retain(|line| !line.ends_with("additionalProperties = false") && !line.ends_with(".type = \"object\""));

    let controller = cluster.controller(&[]);
    cluster.add_node("cp", kubeadm_marks());
    cluster.add_node("old", legacy_marks());
    cluster.join_verified(
        &controller,
        "w",
        json!({"hostname": "h", "facts": {"kernel.version": "6", "os.id": "x", "os.version": "1"}}),
    );
    let rule = |value| {
        nodevouch_harness::nodes::rule(
            "r",
            json!({"match": [{"fact": "none", "operator": "DoesNotExist"}], "labels": {"k": value}}),
        )
    };
    cluster.apply_rule("r", rule("old")["spec"].take());
    cluster.until_label("w", "k", "old");
    let constraint =
        json!({"maxSkew": 1, "topologyKey": "k", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}});
    let spec = json!({"tolerations": [{"operator": "Exists"}], "topologySpreadConstraints": [constraint], "containers": [{"name": "c", "image": "none"}]});
    cluster.admin.post("/api/v1/namespaces/default/pods", &json!({"metadata": {"name": "p"}, "spec": spec})).ok();
    for command in ["nodes", "endpoints", "explain w", "doctor", "topology", "rules preview -f -"] {
        let args: Vec<_> = command.split(' ').chain(["-o", "json"]).collect();
        paths(
            format!("json {command} "),
            &serde_json::from_str(&cluster.plugin(&args, &rule("new").to_string()).stdout).unwrap(),
            false,
            &mut lines,
        );
    }
    lines.extend(
        cluster.all_labels()["w"].keys().filter(|key| key.contains("nodevouch")).map(|key| format!("label {key}")),
    );
    crate::api::reader(&cluster, &controller);
    for sample in controller.admin.get("/metrics").text.lines().filter(|line| !line.starts_with('#')) {
        let names: Vec<_> = sample.rsplit_once(' ').unwrap().0.split('"').step_by(2).collect();
        lines.insert(format!("metric {}", names.concat()));
    }
    let server: Value =
        serde_json::from_slice(&std::fs::read(repository("agent/tests/trees/server.json")).unwrap()).unwrap();
    lines.extend(server["facts"].as_object().unwrap().keys().map(|name| format!("fact {name}")));

    let released = std::fs::read_to_string(repository(FILE)).unwrap();
    let gone: Vec<_> = released.lines().filter(|line| !lines.contains(*line)).collect();
    assert!(gone.is_empty(), "a release offered these, and the code no longer does: {gone:#?}");
    let all: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    if std::env::var_os(UPDATE).is_some() {
        std::fs::write(repository(FILE), all).unwrap();
    } else {
        assert!(
            all == released,
            "the public surface has grown; to promise that, run `{UPDATE}=1 cargo xtask test nothing_that_a_release`"
        );
    }
}
