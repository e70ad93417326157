//! What stays when NodeFeatureRules come and go, or are unknown, and how they share keys with NodeLabelRules.

use nodevouch_api::settings::Writable;
use serde_json::{Value, json};

use crate::fleet::{Fleet, card, has_card, name, term};
use crate::nfd::features;

const KEY: &str = "example.com/k";

fn one_node() -> Fleet {
    let mut fleet = Fleet::new(1);
    fleet.report(0..1, json!({"looked": [], "nfd": features()})).wait(100);
    fleet
}

fn cards(name: &str) -> Value {
    let template = format!("{name}{{{{ len .pci.device }}}}=x");
    json!([{"name": "a", "labelsTemplate": template, "labels": {name: "x"}, "matchFeatures": has_card("10de")}])
}

fn gives(value: &str) -> Value {
    json!([{"name": "a", "labels": {KEY: value}}])
}

/// A report that has been lost takes with it what the agent could once read.
fn report_anew(fleet: &mut Fleet, features: Value) -> &mut Fleet {
    fleet.world.lose_report(&name(0));
    fleet.work().report(0..1, json!({"looked": [], "nfd": features}))
}

#[test]
fn unknown_keeps_a_key_even_through_an_earlier_rules_variable_and_absent_removes_it() {
    let second =
        |op: &str| json!({"name": op, "labels": {op: "x"}, "matchFeatures": [term("rule.matched", "gpu", op, &[])]});
    let mut fleet = one_node();
    fleet.feature_rule("a", cards("gpu")).feature_rule("b", json!([second("Exists"), second("DoesNotExist")]));
    assert_eq!(fleet.labels(), "Exists=x gpu=x gpu2=x");
    assert_eq!(report_anew(&mut fleet, json!({"local.label": {}})).wait(999).labels(), "Exists=x gpu=x gpu2=x");
    assert_eq!(report_anew(&mut fleet, json!({"pci.device": {}})).labels(), "DoesNotExist=x");
}

#[test]
fn keys_outlast_an_edit_a_deletion_and_a_restart_by_the_delay_and_the_crd_for_good() {
    let mut fleet = one_node();
    assert_eq!(fleet.feature_rule("a", cards("old")).labels(), "old=x old2=x");
    assert_eq!(fleet.feature_rule("a", cards("new")).wait(60).labels(), "new=x new2=x old=x old2=x");
    assert_eq!(fleet.wait(1).labels(), "new=x new2=x");
    assert_eq!(fleet.feature_rules_crd(None).wait(9000).labels(), "new=x new2=x");
    assert_eq!(fleet.feature_rules_crd(Some("next")).wait(9000).restart().wait(9000).labels(), "new=x new2=x");
    assert_eq!(fleet.feature_rule("other", json!([])).wait(9000).labels(), "new=x new2=x");
    assert_eq!(fleet.feature_rule("b", cards("new")).delete("b").wait(60).labels(), "new=x new2=x");
    assert_eq!(fleet.restart().wait(60).labels(), "new=x new2=x");
    assert_eq!(fleet.wait(1).labels(), "");
}

#[test]
fn a_deleted_node_label_rules_value_stays_for_the_delay_and_a_restart_never_shortens_that() {
    let mut fleet = one_node();
    fleet.label_rule("a", json!({"labels": {KEY: "x"}})).delete("a");
    assert_eq!(fleet.wait(50).restart().wait(60).count(KEY), 1);
    assert_eq!(fleet.wait(1).count(KEY), 0);
}

#[test]
fn a_key_that_two_rules_share_keeps_its_value_while_the_later_is_renamed_or_refused() {
    let refused = json!([{"name": "a", "matchFeatures": [term("kernel.version", "major", "Between", &["1"])]}]);
    let value = |fleet: &mut Fleet| fleet.labels().replace("example.com/k=", "");
    let mut fleet = one_node();
    assert_eq!(value(fleet.feature_rule("a", gives("1")).feature_rule("b", gives("2")).wait(100)), "2");
    assert_eq!(value(fleet.feature_rule("b", refused).wait(900)), "2");
    assert_eq!(value(fleet.delete("b").wait(1)), "2");
    assert_eq!(value(fleet.feature_rule("c", gives("3"))), "3");
    assert_eq!(value(fleet.delete("c").wait(61)), "1");
}

fn giver() -> Value {
    json!([{"name": "a", "vars": {"gpu": "1"}, "matchFeatures": has_card("10de")}])
}

fn reader() -> Value {
    let when = |op| json!([term("rule.matched", "gpu", op, &[])]);
    json!([
        {"name": "first", "vars": {"other": "1"}},
        {"name": "has", "labels": {KEY: "x"}, "matchFeatures": when("Exists")},
        {"name": "lacks", "taints": [{"key": KEY, "effect": "NoExecute"}], "matchFeatures": when("DoesNotExist")},
    ])
}

#[test]
fn a_rule_that_reads_a_variable_changes_nothing_while_its_giver_is_replaced_renamed_or_restored() {
    let template = json!([{"name": "a", "varsTemplate": "gpu=1", "matchFeatures": has_card("10de")}]);
    for giver in [giver(), template] {
        let mut fleet = one_node();
        fleet.feature_rule("a", giver.clone()).feature_rule("r", reader()).wait(100).written.clear();
        fleet.delete("a").wait(50).feature_rule("a", giver.clone()).wait(100);
        fleet.delete("a").wait(50).restart().wait(50).feature_rule("b", giver.clone()).wait(100);
        fleet.feature_rule("b", json!([])).wait(50).feature_rule("c", giver.clone()).wait(100);
        fleet.feature_rules_crd(None).wait(500).feature_rules_crd(Some("next")).wait(500).restart();
        fleet.feature_rule("r", reader()).wait(50).feature_rule("c", giver).wait(100);
        assert_eq!(fleet.written, [""; 0]);
        assert_eq!((fleet.delete("c").wait(61).count(KEY), fleet.tainted()), (0, 1));
    }
}

#[test]
fn a_deletion_holds_up_no_rule_that_reads_other_names() {
    let mut fleet = one_node();
    fleet.feature_rule("a", giver()).feature_rule("b", gives("1")).feature_rule("r", reader()).delete("b");
    assert_eq!(fleet.report(0..1, card("8086")).tainted(), 1);
}

#[test]
fn a_key_that_a_deleted_node_label_rule_gives_up_and_nfd_mode_gives_never_leaves() {
    let mut fleet = Fleet::new(2);
    fleet.report(0..1, card("10de")).report(1..2, card("8086")).label_rule("own", json!({"labels": {KEY: "x"}}));
    fleet.feature_rule("nfd", json!([{"name": "a", "labels": {KEY: "x"}, "matchFeatures": has_card("10de")}]));
    fleet.written.clear();
    assert_eq!(fleet.delete("own").wait(61).written, ["n001: example.com/k-"]);
    assert_eq!(fleet.world.owned_keys["keys.json"], "{}");
    assert_eq!(fleet.delete("nfd").wait(61).count(KEY), 0);
}

#[test]
fn an_unknown_rule_holds_only_what_it_had_set_and_a_successor_takes_that_over() {
    let on_usb = json!([{"feature": "usb.device", "matchExpressions": {}}]);
    let unknown = json!({"name": "usb", "labelsTemplate": "usb=x", "labels": {KEY: "x"}, "matchFeatures": on_usb});
    let sibling = json!({
        "name": "card", "labels": {KEY: "x", "card": "x"}, "extendedResources": {KEY: "1"},
        "taints": [{"key": KEY, "effect": "NoSchedule"}], "matchFeatures": has_card("10de"),
    });
    let mut fleet = Fleet::new(1);
    fleet.report(0..1, card("10de")).feature_rule("a", json!([unknown, sibling])).wait(100);
    assert_eq!(fleet.labels(), "example.com/k=x card=x");
    fleet.report(0..1, card("8086"));
    assert!(fleet.labels().is_empty() && fleet.tainted() == 0 && fleet.world.nodes[&name(0)].resources.is_empty());

    fleet.report(0..1, card("10de")).delete("a").feature_rule("b", json!([unknown])).wait(100);
    assert_eq!(fleet.delete("b").wait(30).feature_rule("c", json!([unknown])).wait(100).labels(), "example.com/k=x");
}

#[test]
fn a_file_that_cannot_be_read_removes_no_label_and_holds_back_no_other() {
    let files = |lines: &str, is_partial: bool| json!({"local.label": {"attributes": lines, "partial": is_partial}});
    let lacks = json!([{"name": "a", "labels": {"lacks": "x"}, "matchFeatures": [term("local.label", "a", "DoesNotExist", &[])]}]);
    let mut fleet = Fleet::new(1);
    report_anew(&mut fleet, files("a=1", false)).feature_rule("r", lacks);
    assert_eq!(report_anew(&mut fleet, files("b=1", true)).labels(), "a=1 b=1");
    assert_eq!(report_anew(&mut fleet, files("b=1", false)).labels(), "b=1 lacks=x");
}

#[test]
fn a_key_that_is_no_longer_writable_stays_owned_and_goes_once_it_is_writable_again() {
    let outputs = |key: &str| {
        json!({
            "labels": {key: "1"}, "annotations": {key: "1"}, "extendedResources": {key: "1"},
            "taints": [{"key": key, "effect": "NoSchedule"}],
        })
    };
    let mut feature_rule = outputs("example.com/nfd");
    feature_rule["name"] = json!("a");
    let keys = |fleet: &mut Fleet| {
        let node = &fleet.world.nodes[&name(0)];
        [
            fleet.count(KEY) + fleet.count("example.com/nfd"),
            node.annotations.len(),
            node.resources.len(),
            node.taints.len(),
        ]
    };
    let mut fleet = one_node();
    fleet.label_rule("own", outputs(KEY)).feature_rule("nfd", json!([feature_rule]));
    fleet.settings.writable = Writable::default();
    assert_eq!(keys(fleet.restart().delete("own").delete("nfd").wait(100).restart().wait(100)), [2; 4]);
    fleet.settings.writable = Writable::everything();
    assert_eq!(keys(fleet.restart()), [0; 4]);
}
