use std::ops::Range;
use std::time::Duration;

use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::settings::Settings;

use super::*;

fn at(second: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(second)
}

fn uid(number: usize) -> ShortUid {
    ShortUid::new(&number.to_string())
}

fn key(name: &str) -> OwnersKey {
    OwnersKey { brake: "r".to_owned(), rule: String::new(), key: Key::new(Output::Label, name) }
}

fn control(spec: &str, release: &str) -> Control {
    Control { spec: spec.to_owned(), release: Some(release.to_owned()), is_off: false }
}

/// The key `k` is on the nodes in `given`, and is about to leave those in `harmed`.
fn exposure(given: Range<usize>, harmed: Range<usize>) -> Exposure {
    let mut exposure = Exposure::default();
    (0..100).for_each(|node| exposure.add_node(uid(node)));
    let counts = exposure.counts_of(&key("k"));
    for node in given {
        exposure.add_given(&counts, uid(node));
        if harmed.contains(&node) {
            exposure.add_harmed(key("k"), uid(node));
        }
    }
    exposure
}

fn review(brakes: &mut Brakes, exposure: &Exposure, control: Control, now: u64) -> Option<u64> {
    brakes.review(exposure, &[("r".to_owned(), control)].into(), |_| false, at(now));
    brakes.engaged("r").map(|engaged| engaged.number)
}

fn reviewed(exposure: &Exposure) -> Brakes {
    let mut brakes = Brakes::new(Settings::default().brake, &BTreeMap::new());
    review(&mut brakes, exposure, control("1", ""), 1000);
    brakes
}

fn restarted(brakes: &Brakes) -> Brakes {
    Brakes::new(brakes.settings, &brakes.to_stored())
}

fn admits(brakes: &mut Brakes, node: usize, now: u64) -> bool {
    let keys = [key("k")];
    brakes.holder(&keys, uid(node)).is_none() && brakes.admit(&keys, uid(node), at(now)).is_ok()
}

#[test]
fn it_engages_only_past_both_ten_nodes_and_a_quarter() {
    let cases = [(10, 10), (11, 11), (44, 11), (43, 11), (100, 25), (100, 26)];
    let engaged = cases.map(|(given, harmed)| reviewed(&exposure(0..given, 0..harmed)).engaged("r").is_some());
    assert_eq!(engaged, [false, true, false, true, false, true]);
}

#[test]
fn a_trickle_is_counted_for_its_key_across_a_restart_until_the_window_has_passed() {
    let beside_other_key = |given| {
        let mut exposure = exposure(given, 0..0);
        let counts = exposure.counts_of(&key("other"));
        (20..100).for_each(|node| exposure.add_given(&counts, uid(node)));
        exposure
    };
    let mut brakes = reviewed(&beside_other_key(0..20));
    assert!((0..10).all(|node| admits(&mut brakes, node, 1000)));
    for (now, admitted) in [(1500, false), (1700, true)] {
        let mut restarted = restarted(&brakes);
        review(&mut restarted, &beside_other_key(10..20), control("1", ""), now);
        assert_eq!(admits(&mut restarted, 10, now), admitted);
    }
}

#[test]
fn nodes_that_are_gone_are_not_counted() {
    let mut brakes = reviewed(&exposure(100..120, 0..0));
    assert!((100..110).all(|node| admits(&mut brakes, node, 1000)));
    assert!(!admits(&mut brakes, 0, 1001));
    assert!(brakes.review(&exposure(0..20, 0..1), &[("r".to_owned(), control("1", ""))].into(), |_| false, at(1002)));
    assert!(admits(&mut brakes, 0, 1003));
}

#[test]
fn one_node_that_flaps_never_engages_it() {
    let mut brakes = reviewed(&exposure(0..12, 0..0));
    assert!((0..100).all(|second| admits(&mut brakes, 0, 1000 + second)));
}

#[test]
fn only_its_own_number_releases_it_and_only_once() {
    let all = exposure(0..20, 0..20);
    let mut brakes = reviewed(&all);
    review(&mut brakes, &all, control("1", "999"), 5000);
    assert!(!admits(&mut brakes, 0, 5000));
    review(&mut brakes, &all, control("1", "1000"), 5000);
    let mut brakes = restarted(&brakes);
    review(&mut brakes, &all, control("1", "1000"), 5001);
    assert!((0..20).all(|node| admits(&mut brakes, node, 5001)));
    review(&mut brakes, &exposure(0..0, 0..0), control("1", "1000"), 5002);
    assert!(brakes.to_stored().is_empty());
    assert!(review(&mut brakes, &all, control("1", "1000"), 5003).is_some());
}

#[test]
fn a_release_covers_the_change_that_was_held_and_nothing_later() {
    let released = || {
        let mut brakes = reviewed(&exposure(0..60, 0..20));
        assert_eq!(review(&mut brakes, &exposure(0..60, 0..20), control("1", "1000"), 1001), None);
        // One Node refuses its patches.
        assert_eq!(review(&mut brakes, &exposure(19..60, 19..20), control("1", "1000"), 1002), None);
        brakes
    };
    let more = exposure(19..60, 19..60);
    let mut brakes = released();
    assert_eq!(review(&mut brakes, &more, control("1", "1000"), 1003), Some(1003));
    assert_eq!([19, 20].map(|node| admits(&mut brakes, node, 1003)), [true, false]);
    assert_eq!(review(&mut restarted(&released()), &more, control("2", "1000"), 1003), Some(1003));
}

#[test]
fn an_edit_takes_a_new_number_so_that_a_release_cannot_come_with_it() {
    let mut brakes = reviewed(&exposure(0..60, 0..20));
    assert_eq!(review(&mut brakes, &exposure(0..60, 0..60), control("2", "1000"), 1000), Some(1001));
    assert_eq!(review(&mut brakes, &exposure(0..60, 0..1), control("3", "1000"), 1002), None);
}

#[test]
fn a_brake_that_is_turned_off_holds_nothing() {
    let all = exposure(0..20, 0..20);
    let mut brakes = reviewed(&all);
    assert_eq!(review(&mut brakes, &all, Control { is_off: true, ..control("1", "") }, 1001), None);
    assert!((0..20).all(|node| admits(&mut brakes, node, 1001)));
}
