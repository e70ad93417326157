//! At each of NFD mode's limits, it is the newcomer or the rule at fault that gives way.

use serde_json::{Value, json};

use crate::fleet::{Fleet, card, has_card, term};

const KEY: &str = "example.com/k";

fn gpu_taint() -> Value {
    json!([{"name": "a", "labels": {KEY: "x"}, "taints": [{"key": KEY, "effect": "NoSchedule"}], "matchFeatures": has_card("10de")}])
}

#[test]
fn at_a_total_the_new_or_edited_object_is_refused_whatever_its_name() {
    let reading = |prefix: &str, count: usize| {
        let terms: Vec<_> =
            (0..count).map(|n| term("kernel.config", &format!("{prefix}{n:097}"), "Exists", &[])).collect();
        json!([{"name": "a", "matchAny": terms.iter().map(|term| json!({"matchFeatures": [term]})).collect::<Vec<_>>()}])
    };
    let mut in_force = gpu_taint();
    in_force.as_array_mut().unwrap().push(reading("z", 50)[0].clone());
    let mut fleet = Fleet::new(1);
    fleet.feature_rule("z", in_force).feature_rule("b", reading("b", 1)).feature_rule("a", reading("a", 50));
    fleet.feature_rule("b", reading("b", 50)).restart().report(0..1, card("10de"));
    let refused: Vec<_> = fleet.replica.nfd_problems.iter().map(|problem| [&*problem.rule, &problem.code]).collect();
    assert_eq!((refused, fleet.tainted()), (vec![["a", "LimitExceeded"], ["b", "LimitExceeded"]], 1));
}

#[test]
fn at_a_nodes_limit_the_labels_from_files_give_way_to_a_later_rule() {
    let mut report = card("10de");
    report["nfd"]["local.label"]["attributes"] = (0..600).map(|n| format!("f{n}=1\n")).collect::<String>().into();
    let mut fleet = Fleet::new(1);
    assert_eq!(fleet.report(0..1, report).labels().split(' ').count(), 512);
    fleet.feature_rule("later", gpu_taint());
    assert_eq!((fleet.count(KEY), fleet.tainted(), fleet.labels().split(' ').count()), (1, 1, 511));
    fleet.written.clear();
    assert_eq!(fleet.restart().written, [""; 0]);
}

#[test]
fn no_number_of_labels_from_earlier_rules_costs_a_node_its_taint() {
    let plain =
        |object: usize| (0..40).map(|n| json!({"name": "a", "labels": {format!("p{object}-{n}"): "x"}})).collect();
    let template = "{{ range $n := until 500 }}t{{ $n }}=x\n{{ end }}";
    let mut fleet = Fleet::new(1);
    fleet.feature_rule(
        "a",
        json!(vec![json!({"name": "t", "labelsTemplate": template, "matchFeatures": has_card("10de")}); 32]),
    );
    for object in 0..60 {
        let spec = json!({"metadata": {"name": format!("p{object}")}, "spec": {"rules": Value::Array(plain(object))}});
        fleet.world.feature_rules.insert(format!("p{object}"), serde_json::from_value(spec).unwrap());
    }
    fleet.feature_rule("z", gpu_taint()).report(0..1, card("10de"));
    assert_eq!((fleet.tainted(), fleet.labels().split(' ').count()), (1, 511));
    assert!(fleet.problems().contains("do not fit"), "{}", fleet.problems());
}

#[test]
fn a_rule_past_its_budget_or_the_reports_room_is_unknown_and_reported_and_no_other_suffers() {
    let template = |text: &str| json!([{"name": "t", "varsTemplate": text, "matchFeatures": has_card("10de")}]);
    let reader =
        json!([{"name": "a", "labels": {"read": "x"}, "matchFeatures": [term("rule.matched", "v", "Exists", &[])]}]);
    let wide = json!([{"name": "wide", "labels": {"wide": "x"}, "matchFeatures": [{"feature": "kernel.config", "matchName": {"op": "InRegexp", "value": ["."]}}]}]);
    let narrow =
        json!([{"name": "a", "labels": {"narrow": "x"}, "matchFeatures": [term("kernel.config", "X", "Exists", &[])]}]);
    let mut report = card("10de");
    report["nfd"]["kernel.config"] = json!({"looked": "X", "attributes": "X=y", "tooLarge": "~."});
    let mut fleet = Fleet::new(1);
    fleet.report(0..1, report).feature_rule("a", template("v=1")).feature_rule("b", reader);
    fleet.feature_rule("a", template("{{ range 99999 }}{{ range 99999 }}{{ end }}{{ end }}")).wait(100);
    assert_eq!(fleet.feature_rule("c", wide).feature_rule("d", narrow).labels(), "narrow=x read=x");
    let problems = fleet.problems();
    assert!(
        problems.contains("its template is stopped") && problems.contains("kernel.config is too large"),
        "{problems}"
    );
}

#[test]
fn a_few_rules_that_are_too_large_leave_room_for_the_rest_of_their_object() {
    let patterns: Vec<_> = (0..1000).map(|index| format!("{index}a{{500}}")).collect();
    let patterns: Vec<_> = patterns.iter().map(String::as_str).collect();
    let large = json!({"name": "large", "matchFeatures": [term("kernel.config", "X", "InRegexp", &patterns)]});
    let small = json!({"name": "small", "labels": {"small": "x"}, "matchFeatures": has_card("10de")});
    for (count, labels) in [(3, "small=x"), (4, "")] {
        let rules: Value = std::iter::repeat_n(large.clone(), count).chain([small.clone()]).collect();
        assert_eq!(Fleet::new(1).report(0..1, card("10de")).feature_rule("a", rules).labels(), labels);
    }
}
