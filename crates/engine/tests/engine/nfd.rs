//! What NFD mode's evaluator gives a node.

use serde_json::{Value, json};

use crate::fleet::{Fleet, term};

pub fn features() -> Value {
    json!({
        "cpu.cpuid": {"flags": "AVX AVX2", "attributes": "AVX10_VERSION=2"},
        "kernel.version": {"attributes": "full=5.14.0-427\nmajor=5\nrevision="},
        "pci.device": {"columns": "class vendor sriov_totalvfs", "rows": "0302 10de\n0200 8086 64", "order": [1, 0, 0]},
        "usb.device": {},
        "system.dmiid": {"missing": true},
        "local.label": {},
    })
}

fn labels_with(features: Value, rules: Value) -> String {
    Fleet::new(1).report(0..1, json!({"looked": [], "nfd": features})).feature_rule("r", rules).labels()
}

fn labels_under(rules: Value) -> String {
    labels_with(features(), rules)
}

#[test]
fn each_operator_has_nfds_meaning() {
    let version = |op, values: &[&str]| json!({"feature": "kernel.version", "matchExpressions": {"full": {"op": op, "value": values, "type": "version"}}});
    let one_device = json!({"class": {"op": "In", "value": ["0302"]}, "vendor": {"op": "In", "value": ["8086"]}});
    for (term, matches) in [
        (term("kernel.version", "minor", "NotIn", &["1"]), false),
        (term("kernel.version", "major", "NotIn", &["1"]), true),
        (term("kernel.version", "minor", "", &[]), true),
        (term("kernel.version", "major", "GtLt", &["5", "7"]), false),
        (term("kernel.version", "major", "GeLe", &["5", "7"]), true),
        (term("kernel.version", "revision", "Lt", &["9"]), false),
        (term("Kernel.Version", "major", "Exists", &[]), true),
        (version("Ge", &["5.14"]), true),
        (version("Gt", &["v5.14.0"]), false),
        (version("GtLt", &["5.9", "5.100"]), true),
        (term("cpu.cpuid", "AVX", "IsTrue", &[]), false),
        (term("cpu.cpuid", "AVX10_VERSION", "Gt", &["1"]), true),
        (term("cpu.cpuid", "AVX10_VERSION", "DoesNotExist", &[]), false),
        (term("cpu.cpuid", "AVX512F", "DoesNotExist", &[]), true),
        (term("pci.device", "sriov_totalvfs", "DoesNotExist", &[]), true),
        (term("usb.device", "class", "DoesNotExist", &[]), false),
        (term("system.dmiid", "sys_vendor", "DoesNotExist", &[]), false),
        (term("rule.matched", "x", "DoesNotExist", &[]), false),
        (term("system.name", "nodename", "InRegexp", &["^x", "0$"]), true),
        (json!({"feature": "pci.device", "matchExpressions": one_device}), false),
        (json!({"feature": "usb.device"}), true),
        (json!({"feature": "usb.device", "matchExpressions": {}}), false),
        (json!({"feature": "pci.device", "matchName": {"op": "InRegexp", "value": ["^sriov"]}}), true),
    ] {
        let labels = labels_under(json!([{"name": "a", "labels": {"a": "1"}, "matchFeatures": [term]}]));
        assert_eq!(labels, if matches { "a=1" } else { "" }, "{term}");
    }
}

#[test]
fn templates_see_what_matched_in_the_hosts_order_and_later_values_win() {
    let every = json!([{"feature": "pci.device", "matchExpressions": {}}]);
    let flags = json!([{"feature": "cpu.cpuid", "matchName": {"op": "InRegexp", "value": ["^AVX2?$"]}}]);
    let any = ["0200", "0302"].map(|class| json!({"matchFeatures": [term("pci.device", "class", "In", &[class])]}));
    let rules = json!([
        {"name": "a", "labelsTemplate": "order={{ range .pci.device }}{{ .vendor }}{{ index . \"sriov_totalvfs\" }}{{ end }}", "matchFeatures": every},
        {"name": "b", "labelsTemplate": "lacks={{ range .pci.device }}{{ .sriov_totalvfs }}{{ end }}", "labels": {"failed": "1"}, "matchFeatures": every},
        {"name": "c", "varsTemplate": "{{ range .cpu.cpuid }}{{ .Name | lower }}=7\n{{ end }}", "matchFeatures": flags},
        {"name": "d", "labelsTemplate": "n{{ len .pci.device }}=x\nwins=template", "labels": {"wins": "static"}, "matchAny": any},
        {"name": "e", "labels": {"var": "@rule.matched.avx2", "major": "@kernel.version.major", "none": "@kernel.version.minor", "bad": "a b"}},
    ]);
    assert_eq!(labels_under(rules), "major=5 n1=x n2=x order=80866410de10de var=7 wins=static");
}

#[test]
fn a_rule_that_cannot_run_stops_no_other() {
    let every = json!([{"feature": "pci.device", "matchExpressions": {}}]);
    let templates = [
        "a={{ randAlpha 3 }}",
        "a={{ $_ := set (dict) \"k\" 1 }}",
        "a={{",
        "no pair",
        "a={{ range 10000 }}{{ range 10000 }}{{ end }}{{ end }}",
        "a={{ repeat 999999999999 \"x\" }}",
        "a={{ $x := \"x\" }}{{ range 99 }}{{ $x = cat $x $x }}{{ end }}",
        "a={{ until 9999999999 }}",
        "a={{ printf \"%999999999d\" 1 }}",
        "{{ define \"r\" }}{{ template \"r\" }}{{ end }}{{ template \"r\" }}",
    ];
    let terms =
        [term("kernel.version", "major", "Between", &["1"]), term("kernel.version", "major", "InRegexp", &["("])];
    let broken = templates.map(|text| json!({"name": "x", "labelsTemplate": text, "matchFeatures": every}));
    for rule in
        broken.into_iter().chain(terms.map(|term| json!({"name": "x", "labels": {"a": "1"}, "matchFeatures": [term]})))
    {
        assert_eq!(labels_under(json!([rule, {"name": "sound", "labels": {"b": "1"}}])), "b=1", "{rule}");
    }
}

#[test]
fn no_file_and_no_template_gives_a_label_that_a_kubelet_could_not_set_or_that_has_a_meaning() {
    let markers = nodevouch::markers().iter().filter(|marker| marker.source == nodevouch::Source::Label);
    let keys = markers.map(|marker| marker.key).filter(|key| key.contains('/')).chain([
        "a.node-restriction.kubernetes.io/b",
        "a.k8s.io/b",
        "kubernetes.io/hostname",
        "node.kubernetes.io/other",
        "eks.amazonaws.com/compute-type",
        "facts.nodevouch.io/hostname",
    ]);
    let lines: String = keys.map(|key| format!("{key}=true\n")).collect::<String>() + "profile.node.kubernetes.io/a=b";
    let features = json!({"local.label": {"attributes": lines}});
    let echo = "{{ range .local.label }}{{ .Name }}={{ .Value }}\n{{ end }}";
    let rules = json!([{"name": "a", "labelsTemplate": echo, "matchFeatures": [{"feature": "local.label", "matchName": {"op": "Exists"}}]}]);
    assert_eq!(labels_with(features, rules), "profile.node.kubernetes.io/a=b");
}

#[test]
fn an_invalid_alternative_fails_its_rule_only_where_nfd_would_try_it() {
    let (sound, invalid) = (term("pci.device", "vendor", "In", &["10de"]), term("pci.device", "vendor", "In", &[]));
    for (alternatives, labels) in [
        ([&sound, &invalid], "a=1"),
        ([&invalid, &sound], ""),
        ([&term("pci.device", "no-such", "In", &[]), &sound], "a=1"),
        ([&term("pci.device", "no-such", "Exists", &["x"]), &sound], ""),
        ([&term("system.dmiid", "a", "Between", &[]), &sound], "a=1"),
        ([&term("vendor.card", "a", "DoesNotExist", &[]), &sound], "a=1"),
    ] {
        let any = alternatives.map(|term| json!({"matchFeatures": [term]}));
        let mut fleet = Fleet::new(1);
        fleet.report(0..1, json!({"looked": [], "nfd": features()}));
        assert_eq!(
            fleet.feature_rule("r", json!([{"name": "a", "labels": {"a": "1"}, "matchAny": any}])).labels(),
            labels,
            "{any:?}"
        );
        assert_eq!(fleet.problems().contains("no operator"), alternatives[0]["feature"] != "vendor.card");
    }
}

#[test]
fn a_serial_may_have_spaces_and_is_unknown_where_an_earlier_agent_has_not_read_it() {
    let under = |usb: Value| {
        let rules = json!([
            {"name": "a", "labels": {"a": "1"}, "matchFeatures": [term("usb.device", "serial", "In", &["x 1"])]},
            {"name": "b", "labels": {"b": "1"}, "matchFeatures": [term("usb.device", "serial", "DoesNotExist", &[])]},
        ]);
        labels_with(json!({"usb.device": usb}), rules)
    };
    assert_eq!(under(json!({"columns": "vendor serial", "rows": "10c4 x 1", "order": [0]})), "a=1");
    assert_eq!(under(json!({"columns": "vendor serial", "rows": "10c4", "order": [0]})), "b=1");
    assert_eq!(under(json!({"columns": "vendor", "rows": "10c4", "order": [0]})), "");
}
