use nodevouch_api::report::{Fact, Report};
use nodevouch_api::wanted::Wanted;
use proptest::prelude::*;
use proptest::{collection, sample};
use serde_json::{Value, json};

use crate::nodes::seeded;

fn parse(value: &Value) -> Result<Report, String> {
    Report::parse(value.to_string().as_bytes()).map_err(|error| error.to_string())
}

fn facts(source: &str, count: usize) -> Value {
    (0..count).map(|i| (format!("{source}.{i}"), json!("x"))).collect()
}

#[test]
fn each_limit_admits_its_bound_and_names_itself_past_it() {
    type OfSize = fn(usize) -> Value;
    let cases: [(usize, OfSize); 4] = [
        (512, |n| json!({"facts": facts("a", n)})),
        (253, |n| json!({"facts": {"a".repeat(n): ""}})),
        (1024, |n| json!({"facts": {"a.b": "x".repeat(n)}})),
        (1024, |n| json!({"hostname": "x".repeat(n)})),
    ];
    for (limit, report) in cases {
        assert!(parse(&report(limit)).is_ok());
        assert!(parse(&report(limit + 1)).unwrap_err().contains(&format!("limit of {limit}")));
    }
}

#[test]
fn every_part_is_optional_and_newer_fields_are_ignored() {
    for value in [json!({}), json!({"hostname": "", "facts": null, "unknown": null, "node": "other"})] {
        assert_eq!(parse(&value), Ok(Report::default()));
    }
    for value in [json!([]), json!(null), json!({"facts": {"a.b": 1}}), json!({"facts": {"a\nb": ""}})] {
        assert!(parse(&value).is_err(), "{value}");
    }
}

#[test]
fn a_prefix_covers_whole_dotted_parts() {
    let report = parse(&json!({"facts": {"kernel.version": "6"}, "unknown": ["pci", "kernel.config"]})).unwrap();
    assert_eq!(report.fact("kernel.version"), Fact::Known("6"));
    assert_eq!([report.fact("pci.0302"), report.fact("kernel.config.X")], [Fact::Unknown; 2]);
    assert_eq!([report.fact("pcie.x"), report.fact("kernel.module.kvm")], [Fact::Absent; 2]);
}

#[test]
fn kept_facts_cannot_pile_up_past_the_limit() {
    let first = parse(&json!({"facts": facts("a", 512)})).unwrap();
    let stored =
        parse(&json!({"facts": facts("b", 512), "unknown": ["a"]})).unwrap().following(&first, &Wanted::default());
    assert_eq!((stored.facts.len(), stored.fact("a.1")), (512, Fact::Unknown));
}

const NAMES: &[&str] = &["a", "a.b", "a.b.c", "a.c", "ab", "b.a", "cpu.flag", "cpu.flag.a", "cpu.flag.b"];

prop_compose! {
    fn any_report()(
        hostname in proptest::option::of("[xy]"),
        facts in collection::btree_map(sample::select(NAMES), "[xy]", 0..4),
        unknown in collection::vec(prop_oneof![sample::select(NAMES), Just("hostname")], 0..3),
        looked in collection::vec(sample::select(&NAMES[7..]), 0..2),
    ) -> Report {
        parse(&json!({"hostname": hostname, "facts": facts, "unknown": unknown, "looked": looked})).unwrap()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_unknown_or_was_not_looked_at_stays_as_it_was_and_the_rest_is_replaced(old in any_report(), new in any_report()) {
        let wanted = Wanted { facts: NAMES.iter().map(|name| (*name).to_owned()).collect(), ..Wanted::default() };
        let stored = new.following(&old, &wanted);
        let narrowed = stored.narrowed(&wanted);
        for name in NAMES.iter().chain(&["hostname"]) {
            let expected = if new.fact(name).is_unknown() { old.fact(name) } else { new.fact(name) };
            prop_assert!(stored.fact(name) == expected || (stored.fact(name).is_unknown() && expected.is_unknown()), "{}", name);
            prop_assert_eq!(narrowed.fact(name), stored.fact(name));
        }
        prop_assert_eq!(&new.following(&stored, &wanted), &stored);
    }
}
