//! What NodeLabelRules say about the keys on the cluster's list.

use std::sync::Arc;

use nodevouch_api::owned_keys::{Key, Output, OwnedKey};

use super::fate::{Hold, Why};
use super::offer::{Given, Offer, Offers, Owner};
use super::resolve::{InvalidValue, Resolution, last_giver};
use super::set::RuleSet;
use crate::digest;
use crate::evidence::{Giver, NodeRecord};
use crate::outputs::{self, is_protected_label};
use crate::rules::{Outcome, Rendered, Subject};

impl RuleSet {
    pub(super) fn cluster_offers<'a>(
        &'a self,
        (key, entry): (&'a Key, &'a OwnedKey),
        record: &NodeRecord,
        subject: &Subject<'_>,
        resolution: &mut Resolution<'a>,
    ) -> Offers<'a> {
        let current = outputs::read(subject.node, key);
        let went_with_crd = entry.crd_uid != self.crd_uid;
        let keeps = |why, name: &'a String| Offer::Keeps {
            hold: Hold { why, owner: Some(Owner::Cluster(name)) },
            may_have_set_it: current.is_some(),
        };
        let mut by_name = Vec::new();
        for name in entry.rules.iter().filter(|_| !entry.unnamed && !went_with_crd) {
            by_name.extend(self.offer_of(name, (key, entry), current, subject, resolution).map(|offer| (name, offer)));
        }
        by_name.extend(entry.held_by.iter().map(|name| (name, keeps(Why::Refused, name))));
        by_name.extend(entry.former_rules.iter().map(|(name, former)| (name, keeps(Why::Delay(former.until), name))));
        by_name.sort_by_key(|(name, _)| *name);
        let mut offers = Offers {
            list: by_name.into_iter().map(|(_, offer)| offer).collect(),
            is_listed: true,
            is_reserved: went_with_crd || entry.is_named_or_held(),
            is_unearned: (record.may_be_copy && is_protected_label(key))
                || (entry.from_inventory && subject.machine.is_unproven()),
            other_inputs: self.other_inputs(key, entry, subject),
            boot: (entry.from_boot && !subject.boot.is_unknown()).then(|| digest::of(subject.boot.known())),
            ..Offers::default()
        };
        if went_with_crd {
            let hold = Hold { why: Why::CrdDeleted, owner: entry.rules.first().map(|name| Owner::Cluster(name)) };
            offers.list = vec![Offer::Keeps { hold, may_have_set_it: true }];
        }
        if current.is_some() {
            self.find_giver(&mut offers, (key, entry), record);
            offers.note_boot(record);
        }
        offers
    }

    fn offer_of<'a>(
        &'a self,
        name: &'a str,
        (key, entry): (&'a Key, &OwnedKey),
        current: Option<&str>,
        subject: &Subject<'_>,
        resolution: &mut Resolution<'a>,
    ) -> Option<Offer<'a>> {
        let owner = Owner::Cluster(name);
        let keeps =
            |why, may_have_set_it| Some(Offer::Keeps { hold: Hold { why, owner: Some(owner) }, may_have_set_it });
        let Some((rule, template)) =
            self.rules.0.get(name)?.as_ref().ok().and_then(|rule| Some((rule, rule.outputs.get(key)?)))
        else {
            return keeps(Why::Refused, current.is_some());
        };
        let own_view = subject.for_output(key.output);
        let subject = own_view.as_ref().unwrap_or(subject);
        // Taints come last among the keys, so what is noted for a rule is what its other outputs see.
        let noted = *resolution.outcomes.entry(name).or_insert_with(|| rule.outcome(subject));
        let rendered = match if own_view.is_some() { rule.outcome(subject) } else { noted } {
            Outcome::Match => template.render(subject),
            Outcome::NoMatch => Rendered::Absent,
            Outcome::Unknown => Rendered::Unknown,
        };
        match rendered {
            Rendered::Value(value) => Some(Offer::Gives(Given {
                owner,
                value: value.into(),
                // Where more rules have gone than come, another may still be about to get its own successor.
                is_successor: entry.successors.contains(name) && entry.successors.len() >= entry.former_rules.len(),
                owners_keys: rule.outputs.len(),
            })),
            Rendered::Absent => None,
            Rendered::Unknown => keeps(Why::Unknown, current.is_some_and(|value| template.could_give(value))),
            Rendered::Invalid(why) => {
                resolution.invalid.push(InvalidValue { rule: name, key, why });
                None
            }
        }
    }

    /// None unless the key is a taint that the node's own report can take away.
    fn other_inputs(&self, key: &Key, entry: &OwnedKey, subject: &Subject<'_>) -> Option<u64> {
        if key.output != Output::Taint {
            return None;
        }
        let rules: Vec<_> = entry.rules.iter().filter_map(|name| self.rules.0.get(name)?.as_ref().ok()).collect();
        let own_view = subject.for_output(key.output);
        let inputs = |rule: &&Arc<crate::rules::Rule>| {
            (rule.spec_digest, rule.other_inputs(own_view.as_ref().unwrap_or(subject)))
        };
        let follows_report = !entry.unnamed && rules.iter().any(|rule| rule.reads_report());
        follows_report.then(|| digest::of(rules.iter().map(inputs).collect::<Vec<_>>()))
    }

    /// Works out whose removal it would be, if the key left this Node.
    fn find_giver<'a>(&'a self, offers: &mut Offers<'a>, (key, entry): (&Key, &'a OwnedKey), record: &NodeRecord) {
        let candidates = || entry.rules.iter().chain(&entry.dropped_by);
        let is_edited = candidates().any(|name| self.edited.contains(name));
        // If no other rule has changed, a value that none of them gives can only be a deleted rule's.
        let has_deleted_rule = entry.rule_deleted || entry.former_rules.values().any(|former| former.deleted);
        let guess = Giver { rule: has_deleted_rule.then(String::new), ..Giver::default() };
        offers.giver = last_giver(record, key, offers, (!is_edited).then_some(guess));
        offers.removal_brakes = match offers.giver.rule.as_ref().map(|name| self.rules.0.get_key_value(name)) {
            Some(Some((name, _))) => vec![Owner::Cluster(name)],
            Some(None) if entry.rule_deleted => Vec::new(),
            _ => candidates()
                .filter(|name| !is_edited || self.edited.contains(*name))
                .map(|name| Owner::Cluster(name))
                .collect(),
        };
    }
}

impl Offers<'_> {
    /// A value that was given for another boot has lost its proof.
    fn note_boot(&mut self, record: &NodeRecord) {
        let Some(boot) = self.boot else { return };
        // Where this leader has not seen the value given, the last one may not have seen this boot.
        let may_be_new = || record.secure_boot_label() != record.secure_boot_value() || record.has_boot_changed();
        let then = *self.giver.boot.get_or_insert_with(|| if may_be_new() { !boot } else { boot });
        self.is_unearned |= then != boot;
    }
}
