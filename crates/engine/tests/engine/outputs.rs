//! Device terms, taints, annotations and extended resources.

use nodevouch_api::report::Report;
use nodevouch_api::settings::Settings;
use nodevouch_engine::rules::{MAX_RULES, Subject};
use serde_json::{Value, json};

use crate::helpers::{node, plan_with, refusal, report, rule_changes, set, set_beside, settings};
use crate::nodes::worker;

fn h100() -> Value {
    let is = |attribute, value| json!({"attribute": attribute, "operator": "In", "values": [value]});
    json!({
        "match": [{"device": "pci", "name": "gpus", "where": [is("vendor", "10de"), is("device", "2330")], "operator": "Ge", "values": ["4"]}],
        "labels": {"example.com/gpus": "${count:gpus}"},
        "annotations": {"example.com/note": "${count:gpus} cards"},
        "extendedResources": {"example.com/slots": "${count:gpus}k"},
        "taints": [{"key": "example.com/gpu", "effect": "NoSchedule"}],
        "trustNodeClaims": true,
    })
}

fn with_pci(devices: &[(u32, &str, &str)]) -> Report {
    let item = |(count, vendor, device): &(u32, &str, &str)| json!({"count": count, "values": {"vendor": vendor, "device": device}});
    let items: Vec<_> = devices.iter().map(item).collect();
    report(json!({"looked": [], "devices": {"pci": {"attributes": ["vendor", "device"], "items": items}}}))
}

#[test]
fn one_device_must_pass_all_of_where_and_the_count_goes_into_every_output() {
    let changes = |report: Report| rule_changes(&set(&[h100()]), &node(&worker()), Some(&report)).to_string();
    assert_eq!(
        changes(with_pci(&[(8, "10de", "2330"), (2, "10de", "1eb8")])),
        "example.com/gpus=8 annotation example.com/note=8 cards resource example.com/slots=8000 taint \
         example.com/gpu:NoSchedule="
    );
    assert_eq!(changes(with_pci(&[(8, "10de", "1eb8"), (8, "8086", "2330"), (3, "10de", "2330")])), "");
}

#[test]
fn the_startup_taint_waits_for_a_complete_report_and_goes_in_the_same_write_as_the_rules_taint_comes() {
    let mut new = worker();
    new["spec"] = json!({"taints": [{"key": "nodevouch.io/unverified", "effect": "NoSchedule"}]});
    let (rules, new) = (set(&[h100()]), node(&new));
    let changes = |report: Report| rule_changes(&rules, &new, Some(&report)).to_string();
    let lifted = "taint nodevouch.io/unverified:NoSchedule-";
    assert_eq!(changes(report(json!({"looked": []}))), "", "an agent that has not been asked yet");
    assert_eq!(changes(report(json!({}))), lifted, "an older agent");
    assert_eq!(
        changes(report(json!({"looked": [], "unknown": ["device.pci"]}))),
        lifted,
        "an agent that cannot read them"
    );
    assert!(
        changes(with_pci(&[(4, "10de", "2330")])).ends_with(&format!("taint example.com/gpu:NoSchedule= {lifted}"))
    );
}

#[test]
fn what_has_not_been_asked_for_is_told_from_what_is_absent() {
    let rules = set(&[json!({"match": [{"fact": "kernel.module.xfs", "operator": "Exists"}], "labels": {"k": ""}})]);
    let (rule, node) = (rules.rules.accepted().next().unwrap().1, node(&worker()));
    let why = |looked: Value| rule.why(&Subject::new(&node, true, Some(&report(json!({"looked": looked})))));
    assert!(why(json!(["kernel.module.kvm*"])).contains("it is not asked for yet"));
    assert!(why(json!(["kernel.module.x*"])).ends_with("it is absent"));
    assert!(why(json!(null)).contains("it is unknown"), "an agent of format 1 never looks for xfs");
}

#[test]
fn a_value_that_is_bad_on_one_node_costs_only_that_value() {
    let rules = set(&[json!({"labels": {"k": "${fact:a}"}, "extendedResources": {"example.com/n": "${fact:a}"}})]);
    let plan = plan_with(&settings(), &rules, &node(&worker()), Some(&report(json!({"facts": {"a": "1.5"}}))));
    assert_eq!(plan.changes.filter(|key| rules.keys.contains_key(key)).to_string(), "k=1.5");
    assert!(plan.invalid_values[0].contains("resource example.com/n, because \"1.5\" is not a whole number"));
}

#[test]
fn a_rule_that_kubernetes_would_refuse_or_that_lets_a_node_shed_a_taint_is_refused() {
    let taint = |key: &str, value: &str| json!({"taints": [{"key": key, "value": value, "effect": "NoSchedule"}]});
    let taints_if = |term: Value| json!({"match": [term], "taints": [{"key": "a", "effect": "NoSchedule"}]});
    let field = |field, value| taints_if(json!({"field": field, "operator": "In", "values": [value]}));
    let resource = |key: &str, value| json!({"extendedResources": {key: value}});
    let device = |term: Value| json!({"match": [term], "labels": {"k": ""}});
    for (spec, code) in [
        (field("name", "a"), ""),
        (field("control-plane", "true"), ""),
        (field("verified", "false"), ""),
        (taint("dedicated", "gpu"), ""),
        (taint("x.feature.node.kubernetes.io/a", ""), ""),
        (field("verified", "true"), "NeedsTrustNodeClaims"),
        (field("control-plane", "false"), "NeedsTrustNodeClaims"),
        (field("etcd", "claimed"), "NeedsTrustNodeClaims"),
        (taints_if(json!({"device": "pci"})), "NeedsTrustNodeClaims"),
        (taints_if(json!({"label": "zone", "operator": "DoesNotExist"})), "NeedsTrustNodeClaims"),
        (taint("a", "${fact:a}"), "NeedsTrustNodeClaims"),
        (field("schedulable", "true"), "InvalidRule"),
        (json!({"taints": [{"key": "a", "effect": "Never"}]}), "InvalidRule"),
        (json!({"taints": [{"key": "a", "effect": "NoExecute"}, {"key": "a", "effect": "NoExecute"}]}), "InvalidRule"),
        (resource("example.com/a", "0.5"), "InvalidRule"),
        (resource("example.com/a", "-1"), "InvalidRule"),
        (json!({"annotations": {"not a key": ""}}), "InvalidRule"),
        (json!({"labels": {"k": "${count:none}"}}), "InvalidRule"),
        (device(json!({"device": "usb", "where": [{"attribute": "serial", "operator": "Exists"}]})), "InvalidRule"),
        (device(json!({"fact": "a", "name": "n", "operator": "Exists"})), "InvalidRule"),
        (json!({}), "InvalidRule"),
        (taint("nodevouch.io/unverified", ""), "ReservedKey"),
        (taint("dedicated", "master"), "ReservedKey"),
        (taint("dedicated", "${field:name}"), "ReservedKey"),
        (taint("node.kubernetes.io/not-ready", ""), "ReservedKey"),
        (resource("cpu", "1"), "ReservedKey"),
        (json!({"annotations": {"scheduler.alpha.kubernetes.io/taints": "[]"}}), "ReservedKey"),
    ] {
        assert_eq!(refusal(&set(std::slice::from_ref(&spec))), code, "{spec}");
    }
}

#[test]
fn a_key_that_is_not_writable_is_named_with_its_flag() {
    let refused = set_beside(&[h100()], &[], &Settings::default()).rules.0["r000"].clone().unwrap_err().to_string();
    assert!(
        refused.starts_with("NotWritable")
            && refused.contains("example.com/note")
            && refused.contains("--writable-annotations")
    );
}

#[test]
fn a_taint_that_marks_a_role_is_left_alone_by_a_rule_that_owns_its_key() {
    let mut master = worker();
    master["spec"] = json!({"taints": [{"key": "dedicated", "value": "master", "effect": "NoSchedule"}]});
    let rules = set(&[json!({"taints": [{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}]})]);
    assert_eq!(rule_changes(&rules, &node(&master), None).to_string(), "");
}

#[test]
fn rules_past_a_total_limit_are_refused_and_the_first_ones_stay_in_force() {
    let labels =
        |rule: usize| json!({"labels": (0..32).map(|n| (format!("k{rule}-{n}"), json!(""))).collect::<Value>()});
    let modules = |rule: usize| {
        let terms: Vec<_> =
            (0..64).map(|n| json!({"fact": format!("kernel.module.m{rule}_{n}"), "operator": "Exists"})).collect();
        json!({"match": terms, "labels": {"k": ""}})
    };
    let regexes = |_| json!({"match": [{"fact": "a", "operator": "Matches", "values": vec!["(a|b){40}"; 16]}], "labels": {"k": ""}});
    let plain = |_| json!({"labels": {"k": ""}});
    type Case<'a> = (&'a dyn Fn(usize) -> Value, usize, &'a str);
    let cases: [Case<'_>; 4] = [
        (&labels, 33, "keys in all rules"),
        (&modules, 5, "kernel modules"),
        (&regexes, 12, "compiled"),
        (&plain, MAX_RULES + 1, "rules"),
    ];
    for (spec, count, limit) in cases {
        let rules = set(&(0..count).map(spec).collect::<Vec<_>>()).rules.0;
        let last = rules.values().next_back().unwrap().clone().unwrap_err().to_string();
        assert!(rules["r000"].is_ok() && last.starts_with("LimitExceeded") && last.contains(limit), "{last}");
    }
}

#[test]
fn a_node_cannot_swap_a_taints_value_by_staying_unverified() {
    let taint = |value| json!([{"key": "example.com/t", "value": value, "effect": "NoSchedule"}]);
    let pending =
        json!({"match": [{"field": "verified", "operator": "In", "values": ["false"]}], "taints": taint("pending")});
    let accepted = |value| set(&[pending.clone(), json!({"taints": taint(value)})]).rules.accepted().count();
    assert_eq!([accepted("pending"), accepted("quarantine")], [2, 1]);
}
