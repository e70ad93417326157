//! Histories in NFD mode. One NodeFeatureRule labels the nodes that have a GPU, and gives a variable. Another reads
//! that, labels the same nodes and taints the rest. A NodeLabelRule comes and goes that names the first label too.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::Node;
use nodevouch_api::nfd::{self, Config, rule_name};
use nodevouch_api::node_report::NodeReportSpec;
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::report::Report;
use nodevouch_api::rule::RELEASE_ANNOTATION;
use nodevouch_api::settings::{BrakeSettings, Settings, Writable};
use nodevouch_engine::outputs::{self, Changes};
use serde_json::{Value, json};

use super::oracle::DELAY;
use crate::replica::{EVERYTHING, Replica};
use crate::world::World;

const STEPS: usize = 40;
const NODES: [&str; 6] = ["n0", "n1", "n2", "n3", "n4", "n5"];
/// The brake lets this many nodes be harmed.
const FEW: usize = 2;
const GIVERS: [&str; 3] = ["g0", "g1", "g2"];
const READERS: [&str; 2] = ["r0", "r1"];
const GPU: &str = "example.com/gpu";
const READ: &str = "example.com/read";
/// The config gives it to every node.
const CUSTOM: &str = "example.org/custom";

type Checked = Result<(), String>;

fn label(name: &str) -> Key {
    Key::new(Output::Label, name)
}

fn taint() -> Key {
    Key::taint("example.com/no-gpu", "NoExecute")
}

fn giver(vendor: &str) -> Value {
    let has_gpu = json!([{"feature": "pci.device", "matchExpressions": {"vendor": {"op": "In", "value": [vendor]}}}]);
    // No node reports USB devices, so the second rule is always unknown.
    let usb = json!([{"feature": "usb.device", "matchExpressions": {}}]);
    json!([
        {"name": "gpu", "labels": {GPU: "x"}, "vars": {"gpu": "1"}, "matchFeatures": has_gpu},
        {"name": "usb", "labelsTemplate": "example.com/usb=x", "matchFeatures": usb},
        {"name": "no-gpu", "vars": {"gpu": "0"}, "matchFeatures": [
            {"feature": "pci.device", "matchExpressions": {"vendor": {"op": "NotIn", "value": [vendor]}}}
        ]},
    ])
}

fn reader() -> Value {
    let is =
        |value: &str| json!([{"feature": "rule.matched", "matchExpressions": {"gpu": {"op": "In", "value": [value]}}}]);
    let taints = json!([{"key": "example.com/no-gpu", "effect": "NoExecute"}]);
    json!([{"name": "has", "labels": {READ: "x"}, "matchFeatures": is("1")}, {"name": "lacks", "taints": taints, "matchFeatures": is("0")}])
}

struct History {
    random: fastrand::Rng,
    settings: Arc<Settings>,
    world: World,
    leader: Replica,
    /// What each node's stored report says of its GPU, where it says anything.
    has_gpu: BTreeMap<String, bool>,
    /// For the giver and the reader: since when it may have been deleted on purpose, as far as a leader knows.
    deleted_since: [Option<SystemTime>; 2],
    /// A mistake has been made and released, so anything may go.
    is_excused: bool,
    removals: usize,
    log: Vec<String>,
}

/// Gives the number of removals that were checked, or the log of a history that broke an invariant.
pub fn run(seed: u64) -> Result<usize, String> {
    let custom = json!({"name": "c", "labels": {CUSTOM: "x"}, "matchFeatures": [{"feature": "pci.device"}]});
    let config =
        Config { label_sources: ["custom".to_owned()].into(), custom_rules: vec![custom], ..Config::default() };
    let settings = Arc::new(Settings {
        rule_removal_delay: DELAY,
        report_grace: Duration::from_hours(1000),
        brake: BrakeSettings { nodes: FEW, ..Settings::default().brake },
        writable: Writable::everything(),
        nfd: Some(nfd::Settings { compare_only: false, config }),
        ..Settings::default()
    });
    let world = World::new();
    let mut history = History {
        random: fastrand::Rng::with_seed(seed),
        leader: Replica::start(&settings, &world),
        settings,
        world,
        has_gpu: BTreeMap::new(),
        deleted_since: [None; 2],
        is_excused: false,
        removals: 0,
        log: Vec::new(),
    };
    match history.run() {
        Ok(()) => Ok(history.removals),
        Err(broken) => Err(format!("{broken}\n{}", history.log.join("\n"))),
    }
}

impl History {
    fn run(&mut self) -> Checked {
        for name in NODES {
            self.world.create_node(Node { name: name.to_owned(), ..Node::default() });
            self.report(name, Some(true));
        }
        self.fail_over();
        self.come_to_rest()?;
        for _ in 0..STEPS {
            self.disturb()?;
            for _ in 0..self.random.usize(..6) {
                self.work_a_little()?;
            }
        }
        self.world.denied.clear();
        self.come_to_rest()?;
        for (name, has_gpu) in &self.has_gpu {
            let has = |key: &Key| outputs::read(&self.world.nodes[name], key).is_some();
            if [has(&label(GPU)), has(&label(READ)), !has(&taint())] != [*has_gpu; 3] {
                return Err(format!("{name} ends with the wrong keys: {:?}", self.world.nodes[name]));
            }
        }
        Ok(())
    }

    fn disturb(&mut self) -> Checked {
        let (node, kind, role) = (self.random.choice(NODES).unwrap(), self.random.u8(..20), self.random.usize(..2));
        self.log.push(format!("{:?}: kind {kind}, node {node}, role {role}", self.world.now));
        match kind {
            0..3 => self.delete(role),
            3..7 => self.restore(role),
            7 => self.delete_or_restore_crd(),
            8 if role == 0 => {
                let has_gpu = json!([{"fact": "gpu", "operator": "Exists"}]);
                self.world.apply_spec("shared", json!({"match": has_gpu, "labels": {GPU: "x"}}));
            }
            8 => drop(self.world.delete_rule("shared")),
            9..12 => {
                let has_gpu = self.random.choice([Some(true), Some(false), None]).unwrap();
                self.report(node, has_gpu);
            }
            12 => {
                // A leader keeps a Node's own list of keys through the loss of its report, once it has seen the list.
                self.leader.deliver(&self.world, EVERYTHING);
                self.world.lose_report(node);
                self.has_gpu.remove(node);
            }
            13 if self.world.reports.values().filter(|stored| stored.spec.nfd_keys.is_some()).count()
                == NODES.len() =>
            {
                self.fail_over()
            }
            14 => drop(
                self.world
                    .denied
                    .insert((node.to_owned(), self.random.choice([label(GPU), label(READ), taint()]).unwrap())),
            ),
            15 if role == 0 => self.make_a_mistake()?,
            15 => self.load_every_driver()?,
            16 if role == 0 => self.leave_the_config_out()?,
            _ => self.world.now += Duration::from_secs(self.random.choice([1, 20, 70]).unwrap()),
        }
        Ok(())
    }

    fn report(&mut self, name: &str, has_gpu: Option<bool>) {
        let report = match has_gpu {
            Some(has_gpu) => json!({
                "looked": [],
                "facts": if has_gpu { json!({"gpu": "true"}) } else { json!({}) },
                "nfd": {"pci.device": {"columns": "vendor", "rows": if has_gpu { "10de" } else { "8086" }, "order": [0]}},
            }),
            None => json!({"looked": [], "unknown": ["gpu", "nfd"]}),
        };
        let report = Report::parse(report.to_string().as_bytes()).unwrap();
        self.leader.receive(&mut self.world, name, NodeReportSpec { report, ..NodeReportSpec::default() });
        self.has_gpu.extend(has_gpu.map(|has_gpu| (name.to_owned(), has_gpu)));
    }

    /// The name under which the giver, or the reader, exists.
    fn name_of(&self, role: usize) -> Option<&'static str> {
        [&GIVERS[..], &READERS][role].iter().copied().find(|name| self.world.feature_rules.contains_key(*name))
    }

    fn apply(&mut self, name: &str, rules: Value) {
        let object = json!({"metadata": {"name": name, "uid": self.world.unique()}, "spec": {"rules": rules}});
        self.world.feature_rules.insert(name.to_owned(), serde_json::from_value(object).unwrap());
    }

    fn delete(&mut self, role: usize) {
        if let Some(name) = self.name_of(role) {
            self.world.feature_rules.remove(name);
            self.deleted_since[role].get_or_insert(self.world.now);
        }
    }

    /// Under any of its names.
    fn restore(&mut self, role: usize) {
        if self.name_of(role).is_none() && self.world.feature_rules_crd.is_some() {
            let name = *self.random.choice([&GIVERS[..], &READERS][role]).unwrap();
            self.apply(name, if role == 0 { giver("10de") } else { reader() });
            // After the CRD has come back, the other one's delay starts now.
            if self.name_of(1 - role).is_none() {
                self.deleted_since[1 - role].get_or_insert(self.world.now);
            }
        }
    }

    fn delete_or_restore_crd(&mut self) {
        self.world.feature_rules.clear();
        self.world.feature_rules_crd = self.world.feature_rules_crd.is_none().then(|| self.world.unique());
    }

    fn fail_over(&mut self) {
        self.leader = Replica::start(&self.settings, &self.world);
        self.leader.take_over(&self.world);
    }

    /// A typo would take the labels from every node.
    fn make_a_mistake(&mut self) -> Checked {
        self.world.delete_rule("shared");
        self.come_to_rest()?;
        let labelled = |world: &World| world.nodes.values().filter(|node| node.label(GPU).is_some()).count();
        let at_risk = self.has_gpu.keys().filter(|name| self.world.nodes[*name].label(GPU).is_some()).count();
        let (name, before) = (self.name_of(0).unwrap(), labelled(&self.world));
        self.is_excused = true;
        self.apply(name, giver("10df"));
        self.catch_up()?;
        if at_risk > FEW && labelled(&self.world) < before {
            return Err("a typo has passed the brake".to_owned());
        }
        if self.random.bool() {
            self.release_brakes();
            self.catch_up()?;
        }
        self.apply(name, giver("10de"));
        self.catch_up()?;
        self.is_excused = false;
        Ok(())
    }

    fn leave_the_config_out(&mut self) -> Checked {
        NODES.into_iter().for_each(|name| self.report(name, Some(true)));
        self.come_to_rest()?;
        let right = Arc::clone(&self.settings);
        Arc::make_mut(&mut self.settings).nfd.as_mut().unwrap().config.custom_rules.clear();
        self.fail_over();
        self.catch_up()?;
        self.world.now += 2 * DELAY;
        self.catch_up()?;
        if self.world.nodes.values().any(|node| node.label(CUSTOM).is_none()) {
            return Err("a slip in the config has passed the brake".to_owned());
        }
        self.settings = right;
        self.fail_over();
        self.catch_up()
    }

    /// Every node is tainted, and then all report their GPUs together.
    fn load_every_driver(&mut self) -> Checked {
        NODES.into_iter().for_each(|name| self.report(name, Some(false)));
        self.come_to_rest()?;
        NODES.into_iter().for_each(|name| self.report(name, Some(true)));
        self.catch_up()?;
        let is_stuck = |name: &&str| {
            !self.world.nodes[*name].taints.is_empty() && !self.world.denied.contains(&((*name).to_owned(), taint()))
        };
        NODES
            .into_iter()
            .find(is_stuck)
            .map_or(Ok(()), |name| Err(format!("{name} stays tainted with its driver loaded")))
    }

    fn release_brakes(&mut self) {
        let brakes = &self.leader.leader.brakes;
        let release = |name: &str| Some((RELEASE_ANNOTATION.to_owned(), brakes.engaged(name)?.number.to_string()));
        for (name, object) in &mut self.world.feature_rules {
            object.metadata.annotations.extend(release(&rule_name(name)));
        }
        for (name, (_, object)) in &mut self.world.rules {
            object.metadata.annotations.extend(release(name));
        }
    }

    /// Both objects are there, every delay is over, and no brake is engaged.
    fn come_to_rest(&mut self) -> Checked {
        if self.world.feature_rules_crd.is_none() {
            self.delete_or_restore_crd();
        }
        (0..2).for_each(|role| self.restore(role));
        for _ in 0..2 {
            self.catch_up()?;
            self.world.now += 2 * DELAY;
            self.catch_up()?;
            self.release_brakes();
        }
        self.catch_up()
    }

    fn catch_up(&mut self) -> Checked {
        for _ in 0..2 {
            self.leader.deliver(&self.world, EVERYTHING);
            self.review_rules();
            NODES.into_iter().try_for_each(|name| self.reconcile(name))?;
        }
        Ok(())
    }

    fn work_a_little(&mut self) -> Checked {
        let (node, counts) = (self.random.choice(NODES).unwrap(), [(); 4].map(|()| self.random.usize(..4)));
        match self.random.u8(..5) {
            0 => self.leader.deliver(&self.world, counts),
            1 | 2 => self.review_rules(),
            _ => self.reconcile(node)?,
        }
        Ok(())
    }

    fn review_rules(&mut self) {
        self.leader.review_rules(&mut self.world);
        for role in 0..2 {
            if self.name_of(role).is_some() {
                self.deleted_since[role] = None;
            }
        }
    }

    fn reconcile(&mut self, name: &str) -> Checked {
        let Some((_, changes)) = self.leader.reconcile(&mut self.world, name) else { return Ok(()) };
        self.log.push(format!("  {name}: {changes}"));
        self.check_write(name, &changes)
    }

    /// A node loses a label, or gets the taint, only if it has no GPU or a rule has been gone for the whole delay.
    fn check_write(&mut self, name: &str, changes: &Changes) -> Checked {
        let is_gone = |role: usize| self.deleted_since[role].is_some_and(|since| self.world.now >= since + DELAY);
        let has_gpu = self.has_gpu.get(name).copied();
        for (key, value) in changes.0.iter().filter(|(key, _)| key.name.starts_with("example.com/") && !self.is_excused)
        {
            let is_right = match (key.name.as_str(), value) {
                (GPU, None) => has_gpu == Some(false) || is_gone(0) || self.was_lost_with_crd(),
                (READ, None) => has_gpu == Some(false) || is_gone(0) || is_gone(1),
                (GPU | READ, Some(_)) => true,
                (_, Some(_)) => has_gpu == Some(false),
                (_, None) => has_gpu == Some(true) || is_gone(0) || is_gone(1),
            };
            if !is_right {
                return Err(format!("{key} must not become {value:?} on {name}"));
            }
        }
        self.removals += changes.0.values().filter(|value| value.is_none()).count();
        Ok(())
    }

    /// The NodeLabelRule has had the label and is deleted, and no NodeFeatureRule is there to take the label over.
    fn was_lost_with_crd(&self) -> bool {
        let in_force = self.leader.leader.in_force();
        let has_giver = in_force
            .iter()
            .filter_map(|set| set.nfd.as_ref())
            .any(|set| GIVERS.iter().any(|name| set.object(name).is_some()));
        !has_giver && in_force.is_some_and(|set| set.keys.contains_key(&label(GPU)))
    }
}
