use serde_json::{Value, json};

use super::*;

fn report(value: Value) -> Report {
    Report::parse(value.to_string().as_bytes()).unwrap()
}

fn wanted(value: Value) -> Wanted {
    serde_json::from_value(value).unwrap()
}

#[test]
fn what_an_agent_of_format_1_never_looks_for_is_unknown_and_is_not_waited_for() {
    let old = report(json!({"facts": {"kernel.module.extra": "true"}}));
    let unread = ["kernel.module.xfs", "kernel.builtin.kvm", "cpu.flag.rdrand", "kernel.config.KVM"];
    assert_eq!(unread.map(|name| old.fact(name)), [Fact::Unknown; 4]);
    let read = ["kernel.module.kvm_amd", "cpu.flag.avx2", "kernel.config.PREEMPT"];
    assert_eq!(read.map(|name| old.fact(name)), [Fact::Absent; 3]);
    assert_eq!(old.fact("kernel.module.extra"), Fact::Known("true"));
    assert!(old.answers(&wanted(json!({"facts": unread}))));
}

#[test]
fn no_change_between_agents_of_two_formats_makes_a_module_absent_that_neither_has_read() {
    let names = ["kernel.module.xfs", "kernel.module.kvm"];
    let (wanted, mut reports) = (wanted(json!({"facts": names})), Vec::new());
    for looked in [json!(null), json!([]), json!(names)] {
        for unknown in [json!([]), json!(["kernel.module"])] {
            reports.push(report(json!({"looked": looked, "unknown": unknown})));
        }
    }
    for (old, new) in reports.iter().flat_map(|old| reports.iter().map(move |new| (old, new))) {
        let stored = new.following(old, &wanted);
        for name in names.iter().filter(|name| old.fact(name).is_unknown() && new.fact(name).is_unknown()) {
            assert!(stored.narrowed(&wanted).fact(name).is_unknown(), "{name} in {new:?} after {old:?}");
        }
        assert_eq!(new.following(&stored, &wanted), stored);
    }
}

#[test]
fn a_selector_that_is_too_large_is_unknown_and_one_that_is_new_is_not_asked_yet() {
    let config = json!({"looked": "KVM", "tooLarge": "~\n~^C", "attributes": "KVM=m"});
    let report = report(json!({"looked": [], "nfd": {"kernel.config": config}}));
    for (selectors, expected, is_too_large) in [
        (json!(["KVM"]), Fact::Known(()), false),
        (json!(["~"]), Fact::Unknown, true),
        (json!(["KVM", "~^C"]), Fact::Unknown, true),
        (json!(["XFS_FS"]), Fact::NotAsked, false),
        (json!(["XFS_FS", "~"]), Fact::NotAsked, true),
    ] {
        let selection: Selection = serde_json::from_value(selectors).unwrap();
        assert_eq!(report.feature("kernel.config", &selection).map(drop), expected, "{selection:?}");
        assert_eq!(report.is_too_large("kernel.config", &selection), is_too_large, "{selection:?}");
    }
}

#[test]
fn a_feature_that_is_known_in_part_keeps_its_last_values_and_an_earlier_release_takes_nothing_for_absent() {
    let with = |feature: Feature| report(json!({"looked": [], "nfd": {"local.label": feature}}));
    let old = with(Feature::of_attributes([("gpus", "2"), ("rack", "r1")]));
    let new = with(Feature::of_attributes([("rack", "r2")]).into_partial());
    let stored = new.following(&old, &Wanted::default());
    let Fact::Known(feature) = stored.feature("local.label", &Selection::all()) else { panic!("{stored:?}") };
    assert!(feature.is_partial());
    assert_eq!(Vec::from_iter(feature.attributes()), [("gpus", "2"), ("rack", "r2")]);
    assert_eq!(old.following(&stored, &Wanted::default()), old);

    let mut without_the_field = json!(new);
    without_the_field["nfd"]["local.label"].as_object_mut().unwrap().remove("partial").unwrap();
    for selection in [Selection::all(), Selection::of_names(["gpus"])] {
        assert!(report(without_the_field.clone()).feature("local.label", &selection).is_unknown());
    }
}

#[test]
fn a_devices_attribute_that_was_left_out_is_unknown_once_it_is_stored() {
    let devices = json!({"network": {"attributes": ["speed"], "items": []}});
    let new = report(json!({"looked": [], "unknown": ["device.network"], "devices": devices}));
    let wanted = wanted(json!({"devices": {"network": ["name", "speed"]}}));
    let stored = new.following(&report(json!({"looked": []})), &wanted).narrowed(&wanted);
    assert_eq!(stored.devices("network", ["name"].into_iter()), Fact::Unknown);
    assert_eq!(stored.devices("network", ["speed"].into_iter()).map(drop), Fact::Known(()));
}
