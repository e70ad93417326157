//! Nodes and a leader with no API server. It runs on the simulation's replica.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nodevouch_api::Node;
use nodevouch_api::nfd::{self, Config, PREFIX};
use nodevouch_api::node_report::NodeReportSpec;
use nodevouch_api::rule::RELEASE_ANNOTATION;
use nodevouch_api::settings::Settings;
use serde_json::{Value, json};

use crate::helpers::{report, settings};
use crate::replica::{EVERYTHING, Replica};
use crate::world::World;

pub struct Fleet {
    pub settings: Settings,
    pub world: World,
    pub replica: Replica,
    /// Each change to a key that is not one of nodevouch's own labels.
    pub written: Vec<String>,
}

pub fn name(number: usize) -> String {
    format!("n{number:03}")
}

pub fn term(feature: &str, name: &str, op: &str, values: &[&str]) -> Value {
    json!({"feature": feature, "matchExpressions": {name: {"op": op, "value": values}}})
}

/// A report from a node with a PCI device of this vendor.
pub fn card(vendor: &str) -> Value {
    let pci = json!({"columns": "vendor", "rows": vendor, "order": [0]});
    json!({"looked": [], "facts": {"vendor": vendor}, "nfd": {"pci.device": pci, "local.label": {}}})
}

/// A NodeFeatureRule's terms for such a node.
pub fn has_card(vendor: &str) -> Value {
    json!([term("pci.device", "vendor", "In", &[vendor])])
}

impl Fleet {
    /// In NFD mode, with no built-in label. Every key is writable.
    pub fn new(nodes: usize) -> Self {
        let config = Config { label_sources: ["local".to_owned()].into(), ..Config::default() };
        let settings = Settings { nfd: Some(nfd::Settings { compare_only: false, config }), ..settings() };
        let mut world = World::new();
        for number in 0..nodes {
            world.create_node(Node { name: name(number), ..Node::default() });
        }
        let mut replica = Replica::start(&Arc::new(settings.clone()), &world);
        replica.take_over(&world);
        Self { settings, world, replica, written: Vec::new() }
    }

    /// With the settings as they are now.
    pub fn restart(&mut self) -> &mut Self {
        self.world.checkpoint = Some(self.replica.cluster.checkpoint(self.world.now));
        self.replica = Replica::start(&Arc::new(self.settings.clone()), &self.world);
        self.replica.take_over(&self.world);
        self.work()
    }

    pub fn report(&mut self, nodes: Range<usize>, said: Value) -> &mut Self {
        let sent = NodeReportSpec { report: report(said), ..NodeReportSpec::default() };
        for number in nodes {
            assert!(self.replica.receive(&mut self.world, &name(number), sent.clone()));
        }
        self.work()
    }

    pub fn label_rule(&mut self, name: &str, spec: Value) -> &mut Self {
        self.world.apply_spec(name, spec);
        self.work()
    }

    pub fn feature_rule(&mut self, name: &str, rules: Value) -> &mut Self {
        let object = json!({"metadata": {"name": name}, "spec": {"rules": rules}});
        self.world.feature_rules.insert(name.to_owned(), serde_json::from_value(object).unwrap());
        self.work()
    }

    /// A rule of either kind.
    pub fn delete(&mut self, name: &str) -> &mut Self {
        assert!(self.world.delete_rule(name).is_some() || self.world.feature_rules.remove(name).is_some());
        self.work()
    }

    /// With None it is deleted, and so are its objects.
    pub fn feature_rules_crd(&mut self, uid: Option<&str>) -> &mut Self {
        self.world.feature_rules.clear();
        self.world.feature_rules_crd = uid.map(str::to_owned);
        self.work()
    }

    pub fn wait(&mut self, seconds: u64) -> &mut Self {
        self.world.now += Duration::from_secs(seconds);
        self.work()
    }

    /// The names of the brakes that are engaged.
    pub fn braked(&self) -> Vec<&String> {
        self.replica.leader.brakes.engaged_names().collect()
    }

    pub fn release(&mut self, brake: &str) -> &mut Self {
        let number = self.replica.leader.brakes.engaged(brake).unwrap().number.to_string();
        match brake.split_once('/') {
            None if brake == nfd::Owner::CONFIG => self.world.config_release = Some(number),
            None => drop(
                self.world
                    .rules
                    .get_mut(brake)
                    .unwrap()
                    .1
                    .metadata
                    .annotations
                    .insert(RELEASE_ANNOTATION.into(), number),
            ),
            Some((_, name)) => drop(
                self.world
                    .feature_rules
                    .get_mut(name)
                    .unwrap()
                    .metadata
                    .annotations
                    .insert(RELEASE_ANNOTATION.into(), number),
            ),
        }
        self.work()
    }

    /// The leader works until there is nothing left to write.
    pub fn work(&mut self) -> &mut Self {
        for _ in 0..3 {
            self.replica.deliver(&self.world, EVERYTHING);
            self.replica.list_objects(&self.world);
            self.replica.review_rules(&mut self.world);
            for name in self.replica.cluster.names() {
                let changes = self.replica.reconcile(&mut self.world, &name).map(|(_, changes)| changes);
                let changes = changes.unwrap_or_default().filter(|key| !key.name.contains("nodevouch"));
                self.written.extend((!changes.is_empty()).then(|| format!("{name}: {changes}")));
            }
        }
        self
    }

    /// The first Node's, without nodevouch's own and without NFD's prefix.
    pub fn labels(&self) -> String {
        let labels = self.world.nodes[&name(0)].labels.iter().filter(|(key, _)| !key.contains("nodevouch"));
        labels.map(|(key, value)| format!("{}={value}", key.trim_start_matches(PREFIX))).collect::<Vec<_>>().join(" ")
    }

    /// The number of Nodes that have this label.
    pub fn count(&self, key: &str) -> usize {
        self.world.nodes.values().filter(|node| node.label(key).is_some()).count()
    }

    pub fn tainted(&self) -> usize {
        self.world.nodes.values().filter(|node| !node.taints.is_empty()).count()
    }

    /// What `doctor` would show of the NodeFeatureRules.
    pub fn problems(&self) -> String {
        format!("{:?}", self.replica.nfd_problems)
    }
}
