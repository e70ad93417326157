//! Histories of two entries, two TPMs and two Nodes, in which caches lag, reports get lost, proofs expire and the CRD
//! goes. Machines boot with Secure Boot on or off, and may keep that to themselves. Invariant 3: no node gains by
//! staying unproven.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch::Taint;
use nodevouch_api::Node;
use nodevouch_api::labels::{MACHINE, SECURE_BOOT};
use nodevouch_api::machine::{NodeMachine, NodeMachineSpec};
use nodevouch_api::node_report::NodeReportSpec;
use nodevouch_api::settings::{BrakeSettings, Settings, Writable};
use nodevouch_engine::evidence::Event;
use nodevouch_engine::time::unix;
use nodevouch_harness::boot::Log;
use serde_json::json;

use super::oracle::{DELAY, GRACE, STARTUP_TAINT};
use super::rules::PROTECTED;
use crate::boot::{SCOPE, quoted};
use crate::replica::{EVERYTHING, Replica};
use crate::world::World;

const NODES: [&str; 2] = ["n0", "n1"];
const KEYS: [&str; 2] = ["k0", "k1"];
const TAINT: &str = "example.com/pci";
const STEPS: usize = 40;
const MAX_AGE: Duration = Duration::from_secs(600);

struct History {
    random: fastrand::Rng,
    settings: Arc<Settings>,
    world: World,
    term_began: SystemTime,
    /// By the Node's UID: the key that its last accepted report proved, and when.
    proofs: BTreeMap<String, (Option<&'static str>, SystemTime)>,
    /// By the Node's UID: the key with which it last quoted, and when, if that quote showed Secure Boot as on.
    quotes: BTreeMap<String, (&'static str, Option<SystemTime>)>,
    /// The Nodes as they were when the leader had last caught up.
    settled: BTreeMap<String, Node>,
    /// How many things have happened since.
    changes: usize,
    /// The entries have gone with the CRD, and none has come since.
    is_inventory_lost: bool,
    leader: Replica,
    log: Vec<String>,
}

/// Gives how many times a Node was found attested, or the log of a history that broke an invariant.
pub fn run(seed: u64) -> Result<usize, String> {
    let all = || vec!["*".to_owned()];
    let settings = Arc::new(Settings {
        rule_removal_delay: DELAY,
        report_grace: GRACE,
        attestation_max_age: Some(MAX_AGE),
        measured_boot: true,
        brake: BrakeSettings { nodes: 0, percent: 0, ..Settings::default().brake },
        writable: Writable { labels: all(), taints: all(), ..Writable::default() },
        ..Settings::default()
    });
    let (world, random) = (World::new(), fastrand::Rng::with_seed(seed));
    let mut history = History {
        leader: Replica::start(&settings, &world),
        random,
        settings,
        term_began: world.now,
        world,
        proofs: BTreeMap::new(),
        quotes: BTreeMap::new(),
        settled: BTreeMap::new(),
        changes: 0,
        is_inventory_lost: false,
        log: Vec::new(),
    };
    for name in NODES {
        history.join(name, false);
    }
    history.edit_rule(0);
    history.fail_over();
    let mut attested = 0;
    for _ in 0..STEPS {
        history.disturb();
        if history.random.bool() {
            history.work_a_little();
        } else {
            attested += history.settle().map_err(|broken| format!("{broken}\n{}", history.log.join("\n")))?;
        }
    }
    Ok(attested)
}

impl History {
    fn join(&mut self, name: &str, is_copy: bool) {
        let labels = self.world.nodes.get(name).filter(|_| is_copy).map(|old| old.labels.clone()).unwrap_or_default();
        let taints = vec![Taint::new(STARTUP_TAINT, "", "NoSchedule")];
        self.world.create_node(Node { name: name.to_owned(), labels, taints, ..Node::default() });
    }

    /// The rule for the label is sound, refused or gone. The one for the taint is always there.
    fn edit_rule(&mut self, kind: u8) {
        let terms = |operator| json!([{"inventory": "scope", "operator": operator, "values": ["pci"]}]);
        self.world
            .apply_spec("taint", json!({"match": terms("In"), "taints": [{"key": TAINT, "effect": "NoSchedule"}]}));
        let is_secure =
            json!([{"boot": "secure", "operator": "In", "values": [if kind == 1 { "mistyped" } else { "true" }]}]);
        self.world.apply_spec("boot", json!({"match": is_secure, "labels": {SCOPE: "x"}, "adopt": true}));
        match kind {
            0 | 1 => self.world.apply_spec("label", json!({"match": terms(["In", "Mistyped"][usize::from(kind)]), "labels": {PROTECTED: "x"}, "adopt": true})),
            _ => drop(self.world.delete_rule("label")),
        }
    }

    fn fail_over(&mut self) {
        self.leader = Replica::start(&self.settings, &self.world);
        self.leader.take_over(&self.world);
        self.term_began = self.world.now;
    }

    fn disturb(&mut self) {
        let (name, key, kind) =
            (self.random.choice(NODES).unwrap(), self.random.choice(KEYS).unwrap(), self.random.u8(..18));
        self.log.push(format!("kind {kind}, node {name}, key {key}"));
        self.changes += 1;
        match kind {
            0..3 if self.world.machines_crd.is_some() => {
                let attributes = [("scope", "pci")].into_iter().collect();
                let (endorsement_keys, revoked) = (Some(vec![key.to_owned()]), self.random.u8(..5) == 0);
                let entry = NodeMachine::new(
                    name,
                    NodeMachineSpec { endorsement_keys, attributes, revoked, ..NodeMachineSpec::default() },
                );
                self.world.machines.insert(name.to_owned(), entry.clone());
                self.world.machine_events.push(Event::Applied(entry));
                self.is_inventory_lost = false;
            }
            3 => self.world.machine_events.extend(self.world.machines.remove(name).map(Event::Deleted)),
            4..9 => self.report(name, (kind > 4).then_some(key)),
            9 | 10 => self.join(name, kind == 10),
            11 => self.fail_over(),
            12 => {
                let kind = self.random.u8(..3);
                self.edit_rule(kind);
            }
            13 => self.world.lose_report(name),
            14 => self.delete_or_restore_crd(),
            _ => {
                self.leader.deliver(&self.world, EVERYTHING);
                self.world.now += Duration::from_secs(self.random.choice([1, 100, 700]).unwrap());
            }
        }
    }

    fn report(&mut self, name: &str, key: Option<&'static str>) {
        let (endorsement_keys, now) = (Vec::from_iter(key.map(str::to_owned)), self.world.now);
        let sent = NodeReportSpec { endorsement_keys, proven_at: key.map(|_| unix(now)), ..NodeReportSpec::default() };
        let (is_secure, uid) = (
            self.random.choice([None, Some(false), Some(true), Some(true)]).unwrap(),
            self.world.nodes[name].uid.clone(),
        );
        let shown = is_secure.filter(|_| key.is_some()).map(|is_secure| quoted(&Log::of_boot(is_secure, "k"), true));
        if !self.leader.receive_with_quote(&mut self.world, name, sent, &shown.unwrap_or_default()) {
            return;
        }
        self.proofs.insert(uid.clone(), (key, now));
        let is_enrolled = |key: &&str| match self.leader.cluster.record(name).unwrap().machine.entry() {
            Some(entry) => entry.endorsement_keys.as_ref().unwrap()[0] == *key,
            None => self.quotes.get(&uid).is_some_and(|(last, _)| last == key),
        };
        if let Some((is_secure, key)) = is_secure.and_then(|is_secure| Some((is_secure, key.filter(is_enrolled)?))) {
            self.quotes.insert(uid, (key, is_secure.then_some(now)));
        }
    }

    fn has_booted_securely(&self, node: &Node, key: &str) -> bool {
        let Some((quoted, Some(at))) = self.quotes.get(&node.uid) else { return false };
        self.world.report_of(node).is_none()
            || (*quoted == key && self.world.now < (*at).max(self.term_began) + MAX_AGE)
    }

    fn delete_or_restore_crd(&mut self) {
        self.catch_up();
        self.settled.clone_from(&self.world.nodes);
        self.is_inventory_lost |= !self.world.machines.is_empty();
        let entries = std::mem::take(&mut self.world.machines);
        self.world.machine_events.extend(entries.into_values().map(Event::Deleted));
        self.world.machines_crd = self.world.machines_crd.is_none().then(|| self.world.unique());
    }

    fn reconcile(&mut self, name: &str) {
        if let Some((_, changes)) = self.leader.reconcile(&mut self.world, name) {
            self.log.push(format!("  {name}: {changes}"));
        }
    }

    fn work_a_little(&mut self) {
        let (name, counts) = (self.random.choice(NODES).unwrap(), [(); 4].map(|()| self.random.usize(..2)));
        self.leader.deliver(&self.world, counts);
        self.leader.end_deletions(&self.world);
        self.leader.review_rules(&mut self.world);
        self.reconcile(name);
    }

    fn catch_up(&mut self) {
        for _ in 0..3 {
            self.leader.deliver(&self.world, EVERYTHING);
            self.leader.end_deletions(&self.world);
            self.leader.review_rules(&mut self.world);
            NODES.into_iter().for_each(|name| self.reconcile(name));
        }
        self.world.checkpoint = Some(self.leader.cluster.checkpoint(self.world.now));
    }

    /// A proof lasts its maximum age, and outlasts its report by the grace. Both start again with each leader.
    fn has_proven(&self, node: &Node, key: &str) -> bool {
        let lasts = |since: SystemTime, time| self.world.now < since.max(self.term_began) + time;
        let Some((proven, at)) = self.proofs.get(&node.uid) else { return false };
        if self.world.report_of(node).is_some() {
            *proven == Some(key) && lasts(*at, MAX_AGE)
        } else {
            lasts(self.world.last_reported[&node.uid], GRACE)
        }
    }

    fn settle(&mut self) -> Result<usize, String> {
        self.catch_up();
        let (before, changes) =
            (std::mem::replace(&mut self.settled, self.world.nodes.clone()), std::mem::take(&mut self.changes));
        let mut attested_keys = BTreeSet::new();
        for (name, node) in &self.world.nodes {
            let before = before.get(name).filter(|before| before.uid == node.uid);
            let has_taint = |node: &Node, key| node.taints.iter().any(|taint| taint.key == key);
            if self.is_inventory_lost
                && before.is_some_and(|before| before.label(MACHINE).is_some())
                && node.label(MACHINE).is_none()
            {
                return Err(format!("{name} has lost its entry with the CRD"));
            }
            let Some(entry) = self.world.machines.get(name) else { continue };
            let key = &entry.spec.endorsement_keys.as_ref().unwrap()[0];
            let is_attested = node.label(MACHINE) == Some("attested");
            // While a cache lags, a Node may rightly be taken for what it was a moment ago.
            let was_let_in = changes == 1
                && before.is_some_and(|before| has_taint(before, STARTUP_TAINT))
                && !has_taint(node, STARTUP_TAINT);
            if is_attested && (entry.spec.revoked || !self.has_proven(node, key)) {
                return Err(format!("{name} is attested with no proof"));
            } else if !is_attested && (node.label(PROTECTED).is_some() || was_let_in) {
                return Err(format!("{name} has gained with no proof"));
            } else if (node.label(SECURE_BOOT) == Some("true") || node.label(SCOPE).is_some())
                && !(is_attested && self.has_booted_securely(node, key))
            {
                return Err(format!("{name} has gained with no proof of its boot"));
            } else if !has_taint(node, TAINT) && self.world.report_of(node).is_some() {
                return Err(format!("{name} has shed its taint"));
            } else if is_attested && self.world.report_of(node).is_some() && !attested_keys.insert(key) {
                return Err(format!("{key} proves two Nodes"));
            }
        }
        Ok(attested_keys.len())
    }
}
