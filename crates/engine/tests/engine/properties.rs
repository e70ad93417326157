//! What holds for any rules, Node and report.

use nodevouch::{Role, Taint, Trust, kubelet_can_set};
use nodevouch_api::Node;
use nodevouch_api::labels::is_built_in;
use nodevouch_api::owned_keys::Output;
use nodevouch_api::report::Report;
use nodevouch_api::settings::Settings;
use nodevouch_engine::outputs::{Changes, is_protected_label};
use nodevouch_engine::ownership::RuleSet;
use proptest::prelude::*;
use proptest::{collection, option, sample};
use serde_json::{Value, json};

use crate::helpers::{node, plan_with, report, set, settings};
use crate::nodes::{any_node, seeded};

const FIELDS: [&str; 6] = ["name", "verified", "control-plane", "etcd", "schedulable", "endpoint"];
const WRITTEN: [&str; 4] = ["node-role.kubernetes.io/a", "k8s.io/b", "example.com/c", "node-role.kubernetes.io/master"];
const READ: [&str; 6] = [
    "zone",
    "role",
    "kubernetes.io/role",
    "example.com/c",
    "k8s.io/b",
    "nodevouch.node-restriction.kubernetes.io/etcd",
];
const WORDS: [&str; 4] = ["true", "false", "claimed", "master"];
const STARTUP: &str = "nodevouch.io/unverified";

fn any_operand() -> impl Strategy<Value = (&'static str, &'static str)> {
    let named =
        |kind: &'static str, names: &[&'static str]| sample::select(names.to_vec()).prop_map(move |name| (kind, name));
    prop_oneof![4 => named("field", &FIELDS), 1 => named("fact", &["a", "b"]), 1 => named("label", &READ)]
}

fn any_term() -> impl Strategy<Value = Value> {
    let operator = sample::select(&["In", "NotIn", "Matches", "Exists", "DoesNotExist"][..]);
    let operand = prop_oneof![8 => any_operand(), 1 => Just(("device", "pci"))];
    (operand, operator, collection::vec(sample::select(&WORDS[..3]), 1..3)).prop_map(|((kind, name), operator, values)| {
        json!({kind: name, "operator": operator, "values": if operator.contains("Exist") { vec![] } else { values }})
    })
}

fn any_outputs() -> impl Strategy<Value = Value> {
    let value = || prop_oneof![3 => "[12]", 1 => any_operand().prop_map(|(kind, name)| format!("${{{kind}:{name}}}"))];
    prop_oneof![
        3 => collection::btree_map(sample::select(&WRITTEN[..]), value(), 1..3).prop_map(|labels| json!({"labels": labels})),
        2 => value().prop_map(|value| json!({"taints": [{"key": "example.com/t", "value": value, "effect": "NoSchedule"}]})),
        1 => value().prop_map(|value| json!({"annotations": {"example.com/a": value}, "extendedResources": {"example.com/r": value}})),
    ]
}

fn any_rules() -> impl Strategy<Value = Vec<Value>> {
    let rule = (collection::vec(any_term(), 0..2), collection::vec(any_term(), 0..3), any_outputs());
    let spec = |(all, any, mut spec): (Vec<Value>, Vec<Value>, Value)| {
        (spec["match"], spec["matchAny"]) = (all.into(), any.into());
        spec
    };
    collection::vec(rule.prop_map(spec), 1..5)
}

fn any_report() -> impl Strategy<Value = Report> {
    let name = || sample::select(&["a", "b"][..]);
    let facts = collection::btree_map(name(), sample::select(&WORDS[..]), 0..3);
    (facts, collection::btree_set(name(), 0..2), 0..3).prop_map(|(facts, unknown, count)| {
        report(json!({"facts": facts, "unknown": unknown, "devices": {"pci": {"items": [{"count": count}]}}}))
    })
}

/// With some of the labels that rules read and write, and perhaps the startup taint.
fn any_labelled_node() -> impl Strategy<Value = Node> {
    let labels =
        collection::btree_map(sample::select([&READ[..], &WRITTEN].concat()), sample::select(&WORDS[..]), 0..4);
    (any_node(), labels, any::<bool>()).prop_map(|(value, labels, is_new)| {
        let mut node = node(&value);
        node.labels = node.labels.with(labels.into_iter().map(|(key, value)| (key, Some(value))));
        node.taints.extend(is_new.then(|| Taint::new(STARTUP, "", "NoSchedule")));
        node
    })
}

/// Plans a node and applies the changes to it.
fn settle(node: &mut Node, rules: &RuleSet, report: Option<&Report>) -> Changes {
    let settings = Settings { fact_labels: vec!["a".to_owned()], ..settings() };
    let changes = plan_with(&settings, rules, node, report).changes;
    *node = changes.applied_to(node);
    changes
}

/// The node changes all that it can. Only its name, its protected labels and its rules' taints stay.
fn lie(before: &Node, mut chosen: Node) -> Node {
    let protected = before.labels.iter().filter(|(key, _)| !kubelet_can_set(key));
    chosen.labels = chosen.labels.filter(kubelet_can_set).with(protected.map(|(key, value)| (key, Some(value))));
    chosen.taints.extend(before.taints.iter().filter(|taint| taint.key == "example.com/t").cloned());
    Node { name: before.name.clone(), ..chosen }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn a_second_plan_is_empty_and_none_touches_a_key_that_is_not_ours(
        specs in any_rules(), mut node in any_labelled_node(), report in option::of(any_report()),
    ) {
        let rules = set(&specs);
        for key in settle(&mut node, &rules, report.as_ref()).0.keys() {
            let is_built_in = match key.output {
                Output::Taint => key.name.starts_with(STARTUP),
                output => output == Output::Label && is_built_in(&key.name),
            };
            prop_assert!(is_built_in || rules.rules.writes(key), "{key}");
        }
        prop_assert_eq!(settle(&mut node, &rules, report.as_ref()), Changes::default());
    }

    #[test]
    fn without_trust_a_node_gains_no_protected_label_but_by_withdrawing_a_claim(
        specs in any_rules(), mut before in any_labelled_node(), chosen in any_labelled_node(),
        reports in option::of([any_report(), any_report()]),
    ) {
        let rules = set(&specs);
        settle(&mut before, &rules, reports.as_ref().map(|reports| &reports[0]));
        let mut after = lie(&before, chosen);
        let claims = |node: &Node, role| node.classify().trust(role) == Some(Trust::Claimed);
        let withdrew = [Role::ControlPlane, Role::Etcd].into_iter().any(|role| claims(&before, role) && !claims(&after, role));
        for (key, new) in settle(&mut after, &rules, reports.as_ref().map(|reports| &reports[1])).0 {
            let is_gain = new.is_some() && is_protected_label(&key) && !is_built_in(&key.name);
            prop_assert!(!is_gain || withdrew, "{key} became {new:?}");
        }
    }

    #[test]
    fn without_trust_a_node_sheds_no_taint_by_lying_or_by_keeping_silent(
        specs in any_rules(), mut before in any_labelled_node(), chosen in any_labelled_node(),
        honest in any_report(), other in option::of(any_report()),
    ) {
        let rules = set(&specs);
        settle(&mut before, &rules, Some(&honest));
        let is_tainted = |node: &Node| node.taints.iter().any(|taint| taint.key == "example.com/t");
        let mut after = lie(&before, chosen);
        after.taints.retain(|taint| taint.key != "example.com/t");
        settle(&mut after, &rules, other.as_ref());
        prop_assert!(is_tainted(&after) || !is_tainted(&before));
    }
}
