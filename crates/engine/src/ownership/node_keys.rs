//! What NFD mode's owners say about the keys that they give one Node, and about those on that Node's own list.

use std::collections::BTreeMap;

use nodevouch_api::nfd::Owner as StoredOwner;
use nodevouch_api::owned_keys::{Key, Output};

use super::fate::{Hold, Why};
use super::offer::{Given, Offer, Offers, Owner};
use super::resolve::{NodeState, last_giver};
use crate::evidence::{Coverage, Giver, NodeRecord};
use crate::nfd::{Evaluation, RuleSet, Statement};
use crate::outputs::{self, is_protected_label};

/// What has become of the owner that is stored with a key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    InForce,
    /// It is deleted, or gives other keys now. What it had set stays until this time, if there is one.
    Former(Option<u64>),
    /// It went with the CRD, which no administrator meant as its deletion.
    WentWithCrd,
}

/// Adds to `all` each key that is asked for. `rules` is None until NFD mode's rules have been read.
pub(super) fn add_offers<'a>(
    all: &mut BTreeMap<&'a Key, Offers<'a>>,
    rules: Option<&'a RuleSet>,
    state: &'a NodeState<'_>,
    is_asked: impl Fn(&Key) -> bool,
) {
    let Some((rules, evaluation)) = rules.zip(state.evaluation.as_deref()) else { return keep_all(all, state) };
    for statement in evaluation.statements.iter().rev() {
        let (owner, owners_keys) = (Owner::Node(&statement.owner), statement.values().len());
        for (key, value) in statement.values().filter(|(key, _)| is_asked(key)) {
            let given = Given { owner, value: value.into(), is_successor: false, owners_keys };
            all.entry(key).or_default().list.push(Offer::Gives(given));
        }
    }
    for (key, offers) in all.iter_mut().filter(|(_, offers)| !offers.is_reserved) {
        if key.output == Output::Taint && (offers.holder.is_some() || !offers.list.is_empty()) {
            offers.other_inputs = Some(rules.specs_digest);
        }
        let gives_it_still = match (offers.holder, offers.list.first()) {
            (Some(holder), Some(Offer::Gives(first))) => first.owner == Owner::Node(holder),
            _ => false,
        };
        if !gives_it_still && (offers.holder.is_some() || offers.is_listed) {
            add_holder(offers, key, (rules, evaluation), state);
        }
    }
}

/// Nothing is known of what the owners give. One of them may also give a key that a deleted NodeLabelRule has left.
fn keep_all(all: &mut BTreeMap<&Key, Offers<'_>>, state: &NodeState<'_>) {
    for (key, offers) in all.iter_mut().filter(|(_, offers)| !offers.is_reserved) {
        if offers.holder.is_some() || (state.record.is_verified() && !is_protected_label(key)) {
            let hold = Hold { why: Why::Unknown, owner: offers.holder.map(Owner::Node) };
            offers.list.push(Offer::Keeps { hold, may_have_set_it: true });
            offers.giver = last_giver(state.record, key, offers, None);
        }
    }
}

/// Adds what keeps the present value. A key that a deleted NodeLabelRule has left has no holder.
fn add_holder<'a>(
    offers: &mut Offers<'a>,
    key: &Key,
    (rules, evaluation): (&'a RuleSet, &'a Evaluation),
    state: &NodeState<'_>,
) {
    let holder = offers.holder;
    let standing =
        holder.map_or(Standing::Former(None), |holder| standing(rules, holder, key, !offers.list.is_empty()));
    let ahead_of_winner = evaluation.statements.iter().rev().take_while(|statement| !statement.gives(key));
    let mut unknown = ahead_of_winner.filter(|statement| statement.is_unknown(key));
    let held_for = |why| Some(Hold { why, owner: holder.map(Owner::Node) });
    let hold = match standing {
        Standing::WentWithCrd => held_for(Why::CrdDeleted),
        Standing::Former(Some(until)) => held_for(Why::Delay(until)),
        _ if holder.is_some_and(|holder| may_be_unseen(holder, state.record)) => held_for(Why::Unknown),
        _ => unknown.find(|statement| stands_for(rules, statement, holder, standing, key)).map(|statement| Hold {
            why: if statement.is_refused { Why::Refused } else { Why::Unknown },
            // The config's revision must stay with the key, to tell later that an edit has caused its removal.
            owner: Some(Owner::Node(holder.filter(|holder| holder.follows_config()).unwrap_or(&statement.owner))),
        }),
    };
    if let (Some(holder), Some(Offer::Gives(Given { owner: Owner::Node(first), is_successor, .. }))) =
        (holder, offers.list.first_mut())
    {
        // After the CRD has come back every object is new, and the one that should win may come last.
        *is_successor = first.by == holder.by || (first.crd == holder.crd && rules.is_successor(&first.by));
    }
    if let Some(hold) = hold {
        let may_have_set_it = outputs::read(&state.record.node, key).is_some();
        offers.list.insert(0, Offer::Keeps { hold, may_have_set_it });
    }
    if let Some(holder) = holder {
        offers.giver = last_giver(state.record, key, offers, (!rules.is_edited).then(Giver::default));
        offers.removal_brakes = removal_brake(rules, holder, key).map(Owner::Node).into_iter().collect();
    }
}

/// Whether this is a NodeFeature that may have been deleted a moment before this replica began to see them.
fn may_be_unseen(holder: &StoredOwner, record: &NodeRecord) -> bool {
    holder.by == StoredOwner::OBJECTS
        && record.objects.coverage != Coverage::Whole
        && record.objects.list().iter().all(|object| object.name_on_any_node(record.node.name()) != holder.rule)
}

fn went_with_crd(rules: &RuleSet, holder: &StoredOwner) -> bool {
    !holder.follows_config() && rules.object(&holder.by).is_none() && rules.catalog.crd.as_ref() != Some(&holder.crd)
}

fn standing(rules: &RuleSet, holder: &StoredOwner, key: &Key, is_given: bool) -> Standing {
    let is_named_again = || !rules.catalog.objects.is_empty() && (is_given || rules.rule_naming(key).is_some());
    if rules.could_still_give(holder, key) {
        Standing::InForce
    } else if went_with_crd(rules, holder) && !is_named_again() {
        Standing::WentWithCrd
    } else {
        Standing::Former(rules.delay_of(&holder.by, key).filter(|_| !holder.follows_config()))
    }
}

/// An owner that is unknown holds only what it had itself set, or what it takes over from a former owner.
fn stands_for(
    rules: &RuleSet,
    unknown: &Statement,
    holder: Option<&StoredOwner>,
    standing: Standing,
    key: &Key,
) -> bool {
    let is_same_object = holder.is_some_and(|holder| holder.by == unknown.owner.by);
    let is_same_rule = holder.is_some_and(|holder| holder.rule == unknown.owner.rule);
    if standing == Standing::InForce {
        is_same_object && (is_same_rule || unknown.owner.rule.is_empty())
    } else {
        // A template names no key, so a rule with a template is known by its name.
        is_same_object || (is_same_rule && !unknown.owner.follows_config()) || rules.names(&unknown.owner, key)
    }
}

/// Whose brake must let the key's removal pass. A deleted rule's keys skip the brake.
fn removal_brake<'a>(rules: &'a RuleSet, holder: &'a StoredOwner, key: &Key) -> Option<&'a StoredOwner> {
    if holder.follows_config() {
        (holder.revision != rules.worker.revision()).then_some(holder)
    } else if went_with_crd(rules, holder) {
        rules.rule_naming(key)
    } else {
        rules.object(&holder.by).map(|_| holder)
    }
}
