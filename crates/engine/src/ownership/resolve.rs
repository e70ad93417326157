//! Decides each key on one Node, for every owner. Unknown changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::{Node, nfd};

use super::fate::{Fate, Hold, Why};
use super::node_keys;
use super::offer::{Offer, Offers, Owner};
use super::set::RuleSet;
use crate::evidence::{Giver, NodeRecord};
use crate::nfd::Evaluation;
use crate::outputs::{self, Changes, MAX_NODE_KEYS, taint};
use crate::rules::{Outcome, Subject, check_key};

/// All that is known about a Node, made ready to be resolved.
pub struct NodeState<'a> {
    pub record: &'a NodeRecord,
    /// None where NFD mode's owners are unknown, as before the first report.
    pub evaluation: Option<Arc<Evaluation>>,
    /// The Node's own list of keys.
    pub stored: BTreeMap<Key, &'a nfd::Owner>,
}

impl<'a> NodeState<'a> {
    pub fn new(record: &'a NodeRecord, evaluation: Option<Arc<Evaluation>>) -> Self {
        Self { record, evaluation, stored: record.nfd_keys.as_ref().map(|keys| keys.expand()).unwrap_or_default() }
    }
}

#[derive(Debug, Default)]
pub struct Resolution<'a> {
    /// Sorted by key.
    pub fates: Vec<Fate<'a>>,
    /// Of the NodeLabelRules that were run.
    pub outcomes: BTreeMap<&'a str, Outcome>,
    pub invalid: Vec<InvalidValue<'a>>,
}

/// A NodeLabelRule's value that Kubernetes would refuse on this Node.
#[derive(Debug)]
pub struct InvalidValue<'a> {
    pub rule: &'a str,
    pub key: &'a Key,
    pub why: String,
}

impl Resolution<'_> {
    /// All that would change if no brake were engaged.
    pub fn changes(&self) -> Changes {
        let changing = self.fates.iter().filter(|fate| fate.changes());
        Changes(changing.map(|fate| (fate.key.clone(), fate.wanted().map(str::to_owned))).collect())
    }
}

impl RuleSet {
    /// Decides the keys for which `is_asked` holds. `node` is the record's Node, as earlier changes will leave it.
    pub fn resolve<'a>(
        &'a self,
        state: &'a NodeState<'_>,
        node: &'a Node,
        is_asked: impl Fn(&Key) -> bool,
    ) -> Resolution<'a> {
        let (mut resolution, mut all, mut subject) = (Resolution::default(), BTreeMap::new(), None);
        for (key, entry) in self.keys.iter().filter(|(key, _)| is_asked(key)) {
            let subject = subject.get_or_insert_with(|| Subject::on(state.record, node));
            all.insert(key, self.cluster_offers((key, entry), state.record, subject, &mut resolution));
        }
        // With NFD mode off, or only comparing, its keys have been handed back to NFD.
        if self.settings.writes_nfd_keys() {
            for (key, holder) in state.stored.iter().filter(|(key, _)| is_asked(key)) {
                all.entry(key).or_default().holder = Some(holder);
            }
            node_keys::add_offers(&mut all, self.nfd.as_deref(), state, is_asked);
        }
        let marks_role = |key: &Key| {
            key.output == Output::Taint && outputs::read(node, key).is_some() && !outputs::is_present(node, key)
        };
        let fates = all
            .into_iter()
            .filter(|(key, _)| !marks_role(key))
            .map(|(key, offers)| self.decide(key, offers, node, state.record));
        resolution.fates = fates.collect();
        limit_node_keys(&mut resolution.fates, state);
        resolution
    }

    /// The Node's own list, to be stored with its first report. That saves the leader a read and a write.
    pub fn first_keys(&self, record: &NodeRecord, evaluation: Arc<Evaluation>) -> nfd::NodeKeys {
        let state = NodeState::new(record, Some(evaluation));
        let fates = self.resolve(&state, &record.node, |key| !self.keys.contains_key(key)).fates;
        nfd::NodeKeys::new(&fates.iter().filter_map(|fate| Some((fate.key, fate.stored_owner?))).collect())
    }

    fn decide<'a>(&self, key: &'a Key, offers: Offers<'a>, node: &'a Node, record: &NodeRecord) -> Fate<'a> {
        let Offers { list, is_reserved, holder, is_unearned, removal_brakes, giver, other_inputs, boot, .. } = offers;
        let current = outputs::read(node, key);
        let (mut winner, mut losers, mut keepers) = (None, Vec::new(), Vec::new());
        for offer in list.into_iter().filter(|_| !self.is_uninstalled) {
            match offer {
                Offer::Gives(given) if winner.is_some() => losers.push(given),
                Offer::Gives(given) if is_reserved && given.owner.on_node().is_some() => losers.push(given),
                Offer::Gives(given) => winner = Some(given),
                Offer::Keeps { hold, may_have_set_it } if winner.is_none() && !is_unearned => {
                    keepers.push((hold, may_have_set_it))
                }
                Offer::Keeps { .. } => {}
            }
        }
        let holds = |(hold, may_have_set_it): &(Hold<'_>, bool)| match (&winner, &hold.why) {
            (None, _) => true,
            (Some(winner), Why::Delay(_)) => {
                *may_have_set_it && !winner.is_successor && Some(&*winner.value) != current
            }
            (Some(_), _) => *may_have_set_it,
        };
        let hold = keepers.into_iter().find(holds).map(|(hold, _)| hold);
        // Until the write has succeeded, the Node's value is still of the boot for which it was given.
        let is_replaced = current.is_some() && winner.as_ref().is_some_and(|winner| Some(&*winner.value) != current);
        let boot = if is_replaced { giver.boot } else { boot };
        let giver = winner.as_ref().map_or(giver, |winner| Giver {
            rule: if let Owner::Cluster(name) = winner.owner { Some(name.to_owned()) } else { None },
            other_inputs,
            boot,
        });
        let mut fate =
            Fate { key, current, winner, losers, hold, brakes: Vec::new(), is_reserved, stored_owner: None, giver };
        match (&fate.winner, current) {
            _ if !fate.changes() || node.terminating => {}
            (Some(winner), _) if taint::evicts_from(node, key, &self.settings) => fate.brakes = vec![winner.owner],
            (None, Some(_)) => {
                // A driver that loads on every node at once is good news.
                let is_nodes_own_news = other_inputs.is_some() && fate.giver.other_inputs == other_inputs;
                if !is_unearned && !is_nodes_own_news {
                    fate.brakes = removal_brakes;
                }
            }
            _ => {}
        }
        if fate.changes()
            && fate.winner.is_none()
            && check_key(key, |value| Some(value) == current, &self.settings).is_err()
        {
            fate.hold_back(Why::NotWritable);
        }
        if fate.changes() && record.is_kubelets(key, fate.wanted()) {
            fate.hold_back(Why::DevicePlugin);
        }
        let may_be_on_node = current.is_some() || !outputs::is_cached(key, &self.settings);
        fate.stored_owner = match (&fate.hold, &fate.winner) {
            _ if is_reserved => None,
            (Some(Hold { why: Why::DevicePlugin, .. }), _) => None,
            (None, Some(winner)) => winner.owner.on_node(),
            (hold, _) => hold.as_ref().and_then(|hold| hold.owner?.on_node()).or(holder).filter(|_| may_be_on_node),
        };
        fate
    }
}

/// How the Node came by this key. `guess` is for a Node that this leader has not planned yet, and is None if an edit
/// may have changed what the owners give.
pub(super) fn last_giver(record: &NodeRecord, key: &Key, offers: &Offers<'_>, guess: Option<Giver>) -> Giver {
    let is_unknown = offers.list.iter().any(|offer| matches!(offer, Offer::Keeps { .. }));
    let mut giver = match (&record.givers, guess) {
        (Some(givers), _) => givers.get(key).cloned().unwrap_or_default(),
        (None, Some(guess)) => Giver { other_inputs: offers.other_inputs.filter(|_| !is_unknown), ..guess },
        (None, None) => Giver::default(),
    };
    // A new Node registers with the taint, and it is its first report that takes that away.
    if !record.is_labelled_verified() {
        giver.other_inputs = offers.other_inputs;
    }
    giver
}

/// At the limit, the labels from files and NodeFeatures give way to those from rules. Of the rest, it is new keys that are left out.
fn limit_node_keys(fates: &mut [Fate<'_>], state: &NodeState<'_>) {
    let leaves_at_once = |fate: &Fate<'_>| fate.changes() && fate.winner.is_none() && fate.brakes.is_empty();
    let mut staying: Vec<_> =
        fates.iter_mut().filter(|fate| fate.stored_owner.is_some() && !leaves_at_once(fate)).collect();
    if staying.len() <= MAX_NODE_KEYS {
        return;
    }
    let gives_way = |fate: &Fate<'_>| fate.hold.is_none() && fate.stored_owner.is_some_and(nfd::Owner::gives_way);
    let is_on_list = |fate: &Fate<'_>| fate.current.is_some() && state.stored.contains_key(fate.key);
    staying.sort_by_key(|fate| {
        let owners_keys = fate.winner.as_ref().map_or(0, |winner| winner.owners_keys);
        (
            fate.key.output != Output::Taint,
            gives_way(fate),
            !is_on_list(fate),
            fate.key.output == Output::Label,
            owners_keys,
        )
    });
    for fate in &mut staying[MAX_NODE_KEYS..] {
        if fate.winner.is_some() && !is_on_list(fate) {
            fate.hold_back(Why::KeyLimit);
            fate.stored_owner = None;
        } else if gives_way(fate) {
            fate.losers.extend(fate.winner.take());
        }
    }
}
