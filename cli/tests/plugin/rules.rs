use nodevouch_harness::nodes::{node, rule};
use serde_json::{Value, json};

use crate::{as_json, column, plugin, stream};

fn reporting(name: &str, labels: Value, facts: Value) -> [Value; 2] {
    let report = json!({"kind": "NodeReport", "metadata": {"name": name}, "spec": {"nodeUID": name, "facts": facts}});
    [node(name, json!({"metadata": {"uid": name, "labels": labels}})), report]
}

#[test]
fn preview_points_to_measured_boot_where_no_node_has_a_boot_value() {
    let terms = json!([{"boot": "secure", "operator": "In", "values": ["true"]}]);
    let rule = [rule("secure", json!({"match": terms, "labels": {"secure": "true"}}))];
    let preview = plugin("rules preview", stream(&[&reporting("a", json!({}), json!({}))[..], &rule].concat()));
    assert!(preview.stderr.contains("which no node reports; it needs measured boot"), "{preview:?}");
}

#[test]
fn preview_shows_each_change_and_explain_the_term_that_decided() {
    let terms = json!([{"fact": "os.id", "operator": "Exists"}, {"fact": "os.misspelt", "operator": "DoesNotExist"}]);
    let rule = [rule("os", json!({"match": terms, "labels": {"os": "${fact:os.id}"}, "adopt": true}))];
    let [added, changed, removed] = [
        ("a", json!({}), json!({"os.id": "x"})),
        ("b", json!({"os": "old"}), json!({"os.id": "x"})),
        ("c", json!({"os": "old"}), json!({})),
    ]
    .map(|(name, labels, facts)| reporting(name, labels, facts));
    let input = stream(&[&added[..], &changed, &removed, &[node("d", json!({}))], &rule].concat());
    let preview = plugin("rules preview", &input);
    assert_eq!(
        preview.answer(),
        (
            0,
            "rule os: 2 nodes match, 1 do not, 1 are unknown\n+ a os=x\n~ b os=old -> x\n- c os=old\n1 added, 1 \
             changed, 1 removed"
        )
    );
    assert!(preview.stderr.contains("FactNotReported: the rule os reads the fact os.misspelt"));
    let refused = plugin("rules preview", input.replace("\"adopt\": true", "\"adopt\": false"));
    assert!(refused.answer().0 == 1 && refused.stdout.contains("NeedsAdopt"));
    assert!(plugin("explain c", &input).ok().contains("os: NoMatch\n      fact os.id Exists: it is absent"));
    assert!(plugin("explain d", &input).ok().contains("os: Unknown\n      fact os.id Exists: it is unknown"));
}

#[test]
fn preview_refuses_a_mistyped_rule_and_warns_of_the_brake_and_of_an_unknown_source() {
    let spec = |fact| json!({"match": [{"fact": fact, "operator": "Exists"}], "labels": {"k": ""}, "adopt": true});
    let mut objects: Vec<_> = (0..11).flat_map(|n| reporting(&format!("n{n}"), json!({"k": ""}), json!({}))).collect();
    objects.iter_mut().skip(1).step_by(2).for_each(|report| report["spec"]["unknown"] = json!(["pci"]));
    let preview = |more: &[Value]| plugin("rules preview", stream(&[&objects[..], more].concat()));
    assert!(preview(&[rule("a", spec("os.id"))]).stderr.contains("MassRemoval: the rule a would leave 11 nodes"));
    let unknown = preview(&[rule("a", spec("pci.0302"))]).stderr;
    assert!(unknown.contains("unknown on each") && !unknown.contains("MassRemoval"), "{unknown}");
    for (field, typo) in [("kind", "NodeLabelRules"), ("kind", "LabelRule"), ("apiVersion", "nodevouch.io/v1alpha1")] {
        let mut mistyped = rule("b", spec("os.id"));
        mistyped[field] = json!(typo);
        let refused = preview(&[rule("a", spec("os.id")), mistyped]);
        assert!(refused.answer() == (2, "") && refused.stderr.contains(typo), "{refused:?}");
    }
}

#[test]
fn doctor_gives_each_rule_that_is_refused_or_braked() {
    let with = |name, kind, status| {
        let mut rule = rule(name, json!({}));
        rule["status"] = json!({"conditions": [{"type": kind, "status": status, "reason": "R", "message": "m"}]});
        rule
    };
    let objects = [
        node("n", json!({})),
        with("a", "Accepted", "False"),
        with("b", "Braked", "True"),
        with("c", "Accepted", "True"),
    ];
    let findings = as_json("doctor", &objects)["findings"].take();
    assert_eq!(column(&findings, "code"), ["RuleRefused", "RuleBraked"]);
    assert_eq!(column(&findings, "message"), ["the rule a: R: m", "the rule b: R: m"]);
}

#[test]
fn a_folder_stands_for_the_manifests_in_it() {
    let examples = nodevouch_harness::repository("examples/rules");
    let preview = plugin(&format!("rules preview -f {}", examples.display()), node("n", json!({})).to_string()).ok();
    assert_eq!(preview.lines().filter(|line| line.starts_with("rule ")).count(), examples.read_dir().unwrap().count());
}

#[test]
fn import_prints_no_rule_that_would_change_a_label_and_names_all_that_it_leaves() {
    let nfd = |pairs: &[(&str, &str)]| {
        pairs
            .iter()
            .map(|(name, value)| (format!("feature.node.kubernetes.io/{name}"), json!(value)))
            .collect::<Value>()
    };
    let labels = nfd(&[
        ("cpu-cpuid.AESNI", "true"),
        ("cpu-pstate.turbo", "true"),
        ("kernel-version.major", "5"),
        ("kernel-config.NO_HZ", "true"),
        ("gpu", "true"),
    ]);
    let in_list = |values: &[&str]| json!({"op": "In", "value": values});
    let features = |feature, expressions| json!([{"feature": feature, "matchExpressions": expressions}]);
    let feature_rules = json!({"kind": "NodeFeatureRule", "metadata": {"name": "ours"}, "spec": {"rules": [
        {"name": "GPU!", "labels": {"gpu": "true"}, "vars": {"a": "b"}, "matchFeatures": features("pci.device", json!({"class": in_list(&["0300", "0302"]), "vendor": in_list(&["10de"])}))},
        {"name": "os", "labels": {"example.com/os": "@system.osrelease.ID"}, "matchFeatures": features("kernel.version", json!({"major": {"op": "GeLe", "value": ["7", "8"]}}))},
        {"name": "typo", "labels": {"everywhere": "true"}, "matchFeature": []},
        {"name": "rdt", "labels": {"rdt": "true"}, "matchFeatures": features("cpu.rdt", json!({"RDTMON": {"op": "Exists"}}))},
    ]}});
    let objects = [
        &reporting("a", labels, json!({"cpu.flag.aes": "true", "kernel.major": "6", "pci.0302_10de": "true"}))[..],
        &[feature_rules],
    ]
    .concat();
    let rules = as_json("rules import", &objects)["items"].take();
    let names: Vec<_> = rules.as_array().unwrap().iter().map(|rule| rule["metadata"].clone()).collect();
    assert_eq!(column(&json!(names), "name"), ["nfd-ours-gpu", "nfd-ours-os", "nfd-cpu-cpuid-aesni"]);
    assert_eq!(rules[1]["spec"]["match"][1], json!({"fact": "kernel.major", "operator": "Le", "values": ["8"]}));
    assert_eq!(rules[1]["spec"]["labels"], json!({"example.com/os": "${fact:os.id}"}));
    let notes = plugin("rules import", stream(&objects)).stderr;
    for named in [
        "its vars",
        "rule \"typo\": unknown field `matchFeature`",
        "cpu.rdt RDTMON",
        "cpu-pstate.turbo: no fact",
        "change or remove feature.node.kubernetes.io/kernel-version.major on a",
        "change or remove feature.node.kubernetes.io/kernel-config.NO_HZ on a",
    ] {
        assert!(notes.contains(named), "{named}: {notes}");
    }
}

#[test]
fn import_converts_devices_and_every_output_and_the_rules_give_what_nfd_would() {
    let is = |value: String| json!({"op": "In", "value": [value]});
    let model = |id| json!({"feature": "pci.device", "matchExpressions": {"vendor": is("1002".into()), "device": is(format!("74{id:02}"))}});
    let models: Vec<_> = (0..30).map(|id| json!({"matchFeatures": [model(id)]})).collect();
    let driver = json!([{"feature": "kernel.enabledmodule", "matchExpressions": {"vfio-pci": {"op": "Exists"}}}]);
    let taints = json!([{"key": "example.com/gpu", "effect": "NoSchedule"}]);
    let feature_rules = json!({"kind": "NodeFeatureRule", "metadata": {"name": "v"}, "spec": {"rules": [
        {"name": "gpu", "matchAny": models, "labels": {"gpu": "true"}, "taints": taints, "annotations": {"note": "a card"}},
        {"name": "vfio", "matchFeatures": driver, "taints": taints, "extendedResources": {"example.com/n": "@kernel.version.major"}},
        {"name": "serial", "labels": {"s": "x"}, "matchFeatures": [{"feature": "usb.device", "matchExpressions": {"serial": is("1".into())}}]},
    ]}});
    let host = |name, cards: &[[&str; 2]], facts| {
        let [node, mut report] = reporting(name, json!({}), facts);
        let card = |[vendor, device]: &[&str; 2]| json!({"count": 1, "values": {"vendor": vendor, "device": device}});
        let items: Vec<_> = cards.iter().map(card).collect();
        report["spec"]["devices"] = json!({"pci": {"attributes": ["vendor", "device"], "items": items}});
        report["spec"]["looked"] = json!(["kernel.module.vfio_pci", "kernel.builtin.vfio_pci"]);
        [node, report]
    };
    let nodes = [
        host("card", &[["1002", "7429"]], json!({})),
        host("halves", &[["1002", "9999"], ["8086", "7429"]], json!({})),
        host("built-in", &[], json!({"kernel.builtin.vfio_pci": "true", "kernel.major": "6"})),
    ]
    .concat();
    let input = [&nodes[..], &[feature_rules]].concat();
    let rules = as_json("rules import", &input)["items"].take();
    let preview = as_json("rules preview", &[&nodes[..], rules.as_array().unwrap()].concat());
    let line = |change: &Value| format!("{} {}={}", change["node"], change["key"], change["to"]).replace('"', "");
    let mut changes: Vec<_> = preview["changes"].as_array().unwrap().iter().map(line).collect();
    changes.sort();
    assert_eq!(
        changes,
        [
            "built-in example.com/gpu:NoSchedule=",
            "built-in example.com/n=6",
            "card example.com/gpu:NoSchedule=",
            "card feature.node.kubernetes.io/gpu=true",
            "card feature.node.kubernetes.io/note=a card",
        ]
    );
    let notes = plugin("rules import", stream(&input)).stderr;
    for named in ["attribute serial of usb", "writable.taints must allow example.com/gpu", "agent.mountModules"] {
        assert!(notes.contains(named), "{named}: {notes}");
    }
}

#[test]
fn import_tells_the_two_names_of_aes_apart_converts_vendors_labels_and_needs_no_nodes() {
    let key = |flag| format!("feature.node.kubernetes.io/cpu-cpuid.{flag}");
    let facts = |arch| json!({"cpu.arch": arch, "cpu.flag.aes": "true", "local.vendor.test/model": "x"});
    let nodes = [("x86", "AESNI", "x86_64"), ("arm", "AES", "aarch64")].map(|(name, flag, arch)| {
        let mut pair =
            reporting(name, json!({key(flag): "true", "vendor.test/model": "x", "vendor.test/lost": "y"}), facts(arch));
        pair[0]["metadata"]["annotations"] =
            json!({"nfd.node.kubernetes.io/feature-labels": "vendor.test/model,vendor.test/lost"});
        pair
    });
    let output = plugin("rules import", stream(&nodes.concat()));
    assert!(
        output.stderr.contains("not covered: vendor.test/lost") && !output.stderr.contains("also add"),
        "{output:?}"
    );
    let rules = nodevouch_harness::objects(&output.stdout);
    assert!(rules.len() == 3 && output.stdout.contains("${fact:local.vendor.test/model}"));
    assert_eq!(as_json("rules preview", &[nodes.concat(), rules].concat())["changes"], json!([]));

    let entry = json!([{"name": "r", "labels": {"a": "true"}, "matchFeatures": [{"feature": "cpu.cpuid", "matchExpressions": {"AVX": {"op": "Exists"}}}]}]);
    assert_eq!(as_json("rules import", &[nodevouch_harness::nfd::feature_rule("f", entry)])["kind"], "NodeLabelRule");
}
