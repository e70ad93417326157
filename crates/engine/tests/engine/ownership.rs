//! What stays when rules come and go. The simulation mixes these cases; here each is shown alone.

use nodevouch_api::owned_keys::{DeletionPolicy, OwnedKeys};
use nodevouch_engine::ownership::Tombstone;
use nodevouch_engine::plan::review;
use serde_json::{Value, json};

use crate::helpers::{at, catalog, node, record, rule_changes, settings};

/// One Node with the label `k=old`, and the keys as each review has left them.
#[derive(Default)]
struct Owned {
    keys: OwnedKeys,
    tombstone: Option<Tombstone>,
}

fn gives(value: &str) -> Value {
    json!({"labels": {"k": value}, "adopt": true})
}

impl Owned {
    fn of(rules: &[(&str, Value)]) -> Self {
        let mut owned = Self::default();
        assert_eq!(owned.changes(rules, 0), "");
        owned
    }

    fn changes(&mut self, rules: &[(&str, Value)], second: u64) -> String {
        let (node, mut catalog) = (node(&json!({"metadata": {"labels": {"k": "old"}}})), catalog(rules, &settings()));
        catalog.tombstones.extend(self.tombstone.map(|tombstone| ("a".to_owned(), tombstone)));
        let set = review(&catalog, &self.keys, &[record(&node, None).into()], &[], at(second)).set;
        self.keys = set.keys.clone();
        rule_changes(&set, &node, None).to_string()
    }
}

#[test]
fn a_successor_takes_over_at_once_and_a_rule_that_was_there_before_waits() {
    let mut renamed = Owned::of(&[("a", gives("old"))]);
    assert_eq!(renamed.changes(&[("z", json!({"labels": {"k": "new"}}))], 1), "k=new");
    let mut shared = Owned::of(&[("a", gives("old")), ("b", gives("other"))]);
    assert_eq!([1, 62].map(|second| shared.changes(&[("b", gives("other"))], second)), ["", "k=other"]);
}

#[test]
fn a_refused_rule_holds_the_keys_that_it_names_for_as_long_as_it_exists() {
    let (mut owned, refused) = (Owned::of(&[("a", gives("old"))]), [("z", json!({"labels": {"k": 1}}))]);
    assert_eq!([1, 1000].map(|second| owned.changes(&refused, second)), ["", ""]);
    assert_eq!([1001, 1062].map(|second| owned.changes(&[], second)), ["", "k-"]);
}

#[test]
fn the_policy_in_the_deletion_event_counts_and_removal_waits_for_that_event() {
    let mut orphaning = gives("old");
    orphaning["deletionPolicy"] = json!("Orphan");
    for (stored, deleted, last) in
        [(gives("old"), DeletionPolicy::Orphan, ""), (orphaning, DeletionPolicy::Delete, "k-")]
    {
        let mut owned = Owned { tombstone: Some(Tombstone::Awaited), ..Owned::of(&[("a", stored)]) };
        assert_eq!([1, 100].map(|second| owned.changes(&[], second)), ["", ""]);
        owned.tombstone = Some(Tombstone::Deleted(deleted));
        assert_eq!((owned.changes(&[], 101).as_str(), owned.keys.is_empty()), (last, last.is_empty()));
    }
}

#[test]
fn a_key_that_a_rule_stops_naming_leaves_under_that_rules_brake_unless_the_rule_was_deleted() {
    for (after, braking) in [(vec![("a", json!({"labels": {"other": ""}}))], 1), (vec![], 0)] {
        let mut owned = Owned::of(&[("a", gives("old"))]);
        owned.changes(&after, 1);
        assert!(owned.changes(&after, 62).starts_with("k-"));
        let entry = owned.keys.values().next().unwrap();
        assert_eq!((entry.rules.len(), entry.rule_deleted), (braking, braking == 0));
    }
}
