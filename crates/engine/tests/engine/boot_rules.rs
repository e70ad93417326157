//! What rules may make of boot values, given that a node can always make them false, absent or different.

use nodevouch_api::settings::Settings;
use serde_json::{Value, json};

use crate::boot::SCOPE;
use crate::helpers::{refusal, set, set_beside, settings};

fn accepted(specs: &[Value]) -> Vec<bool> {
    set_beside(specs, &[], &Settings { measured_boot: true, ..settings() })
        .rules
        .0
        .values()
        .map(Result::is_ok)
        .collect()
}

/// Terms such as `secure In true, image NotIn a`, where a letter stands for a digest.
fn terms(text: &str) -> Vec<Value> {
    let term = |text: &str| {
        let words: Vec<_> = text.split(' ').collect();
        let values: Vec<_> =
            words[2..].iter().map(|value| value.repeat(if value.len() == 1 { 64 } else { 1 })).collect();
        json!({"boot": words[0], "operator": words[1], "values": values})
    };
    text.split(", ").filter(|text| !text.is_empty()).map(term).collect()
}

#[test]
fn a_rule_needs_trust_if_a_node_could_gain_its_label_or_shed_its_taint() {
    for (all, any, may_label, may_taint) in [
        ("secure In true", "", true, false),
        ("secure In false", "", false, false),
        ("secure NotIn true", "", false, true),
        ("secure NotIn false", "", false, false),
        ("secure DoesNotExist", "", false, true),
        ("keys In a", "", false, false),
        ("image NotIn a", "", false, false),
        ("secure In true, keys In a, image In b c", "", true, false),
        ("secure In true", "image In a, keys In b", true, false),
        ("", "secure In true, image In a", false, false),
        ("secure Exists, image In a", "", false, false),
        ("secure In true, image NotIn a", "", false, false),
        ("secure In true, keys In a, image NotIn b", "", false, false),
        ("secure In true, keys NotIn a, image In b", "", false, false),
        ("", "secure NotIn true, keys NotIn a, image In b", false, false),
        ("secure In true, image Matches ^ab", "", false, false),
        ("", "secure NotIn true, image NotIn a", false, true),
        ("", "secure NotIn true, image In a", false, false),
    ] {
        let label = json!({"match": terms(all), "matchAny": terms(any), "labels": {SCOPE: "x"}});
        let taint =
            json!({"match": terms(all), "matchAny": terms(any), "taints": [{"key": "a.b/c", "effect": "NoSchedule"}]});
        assert_eq!(accepted(&[label, taint]), [may_label, may_taint], "{all}; {any}");
    }
}

#[test]
fn no_node_chooses_among_the_values_of_two_rules() {
    let label = |text: &str, value: &str| json!({"match": terms(text), "labels": {SCOPE: value}});
    let first = label("secure In true, image In a", "old");
    assert_eq!(accepted(&[first.clone(), label("secure In true, image In b", "new")]), [true, true]);
    assert_eq!(accepted(&[first.clone(), label("secure In true", "other")]), [true, false]);
    let narrow = label("secure In true, keys In a, image In b", "old");
    assert_eq!(accepted(&[narrow, label("secure In true, keys In a", "other")]), [true, false]);
    let attested =
        json!({"match": [{"field": "machine", "operator": "In", "values": ["attested"]}], "labels": {SCOPE: "any"}});
    assert_eq!(accepted(&[first, attested]), [true, false]);
    let taint = |text: &str, value: &str| json!({"match": terms(text), "taints": [{"key": "a.b/c", "value": value, "effect": "NoSchedule"}]});
    assert_eq!(accepted(&[taint("secure NotIn true", "mild"), taint("", "strict")]), [true, false]);
}

#[test]
fn a_rule_that_could_match_no_node_is_refused() {
    let rule = |text: &str| json!({"match": terms(text), "labels": {"k": "x"}});
    assert_eq!(
        accepted(&[rule("secure In True"), rule("keys In 3d45"), rule("image In A"), rule("image In a")]),
        [false, false, false, true]
    );
    assert_eq!(refusal(&set(&[rule("secure In true")])), "InvalidRule", "measured boot is off");
}
