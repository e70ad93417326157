//! What is stored in the cluster, and the events that its watches have yet to deliver.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use nodevouch_api::Node;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::nfd::object::FeatureObject;
use nodevouch_api::node_report::{NodeReport, NodeReportSpec};
use nodevouch_api::owned_keys::Key;
use nodevouch_api::report::Report;
use nodevouch_api::rule::{RuleMetadata, RuleObject};
use nodevouch_engine::evidence::{Checkpoint, Event};
use nodevouch_engine::nfd::FeatureRuleObject;
use nodevouch_engine::outputs::Changes;
use nodevouch_engine::time::unix;
use serde_json::Value;

use crate::simulation::rules::{Model, Nodes};

pub struct World {
    pub now: SystemTime,
    counter: u64,
    pub nodes: BTreeMap<String, Node>,
    pub reports: BTreeMap<String, NodeReport>,
    pub rules: BTreeMap<String, (Model, RuleObject)>,
    pub crd_uid: Option<String>,
    pub owned_keys: BTreeMap<String, String>,
    pub owned_keys_version: Option<String>,
    pub config_release: Option<String>,
    pub feature_rules: BTreeMap<String, FeatureRuleObject>,
    pub feature_rules_crd: Option<String>,
    /// By their full names. None while their CRD is missing.
    pub objects: Option<BTreeMap<String, FeatureObject>>,
    pub machines: BTreeMap<String, NodeMachine>,
    pub machines_crd: Option<String>,
    /// Admission denies a change to each of these keys on the Node of that name.
    pub denied: BTreeSet<(String, Key)>,
    pub checkpoint: Option<Checkpoint>,
    pub machine_events: Vec<Event<NodeMachine>>,
    pub node_events: Vec<Event<Node>>,
    pub report_events: Vec<Event<NodeReport>>,
    pub rule_events: Vec<Event<RuleObject>>,
    /// By UID: the last time at which the Node is known to have had its report.
    pub last_reported: BTreeMap<String, SystemTime>,
}

impl World {
    pub fn new() -> Self {
        Self {
            now: SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000),
            counter: 0,
            nodes: BTreeMap::new(),
            reports: BTreeMap::new(),
            rules: BTreeMap::new(),
            crd_uid: Some("first".to_owned()),
            owned_keys: BTreeMap::new(),
            owned_keys_version: None,
            config_release: None,
            feature_rules: BTreeMap::new(),
            feature_rules_crd: Some("first".to_owned()),
            objects: Some(BTreeMap::new()),
            machines: BTreeMap::new(),
            machines_crd: Some("first".to_owned()),
            denied: BTreeSet::new(),
            checkpoint: None,
            machine_events: Vec::new(),
            node_events: Vec::new(),
            report_events: Vec::new(),
            rule_events: Vec::new(),
            last_reported: BTreeMap::new(),
        }
    }

    /// For versions and UIDs.
    pub fn unique(&mut self) -> String {
        self.counter += 1;
        format!("{:08}", self.counter)
    }

    pub fn store_node(&mut self, mut node: Node) -> Node {
        node.resource_version = self.unique();
        self.node_events.push(Event::Applied(node.clone()));
        self.nodes.insert(node.name.clone(), node.clone());
        node
    }

    /// Deletes any Node of this name first.
    pub fn create_node(&mut self, node: Node) -> Node {
        self.node_events.extend(self.nodes.remove(&node.name).map(Event::Deleted));
        let uid = self.unique();
        self.store_node(Node { uid, created: Some(unix(self.now) as i64), ..node })
    }

    /// With None, the agent cannot read whether there is a GPU.
    pub fn report(&mut self, name: &str, has_gpu: Option<bool>) {
        let report = Report {
            facts: (has_gpu == Some(true)).then_some(("gpu", "true")).into_iter().collect(),
            unknown: has_gpu.is_none().then(|| "gpu".to_owned()).into_iter().collect(),
            ..Report::default()
        };
        let node_uid = self.nodes[name].uid.clone();
        self.store_report(NodeReport::new(name, NodeReportSpec { node_uid, report, ..NodeReportSpec::default() }));
    }

    pub fn store_report(&mut self, mut stored: NodeReport) {
        self.last_reported.insert(stored.spec.node_uid.clone(), self.now);
        stored.metadata.resource_version = Some(self.unique());
        self.report_events.push(Event::Applied(stored.clone()));
        self.reports.insert(stored.name().to_owned(), stored);
    }

    pub fn denial(&self, name: &str, changes: &Changes) -> Option<&'static str> {
        changes.0.keys().any(|key| self.denied.contains(&(name.to_owned(), key.clone()))).then_some("denied")
    }

    pub fn lose_report(&mut self, name: &str) {
        if let Some(stored) = self.reports.remove(name) {
            self.last_reported.insert(stored.spec.node_uid.clone(), self.now);
            self.report_events.push(Event::Deleted(stored));
        }
    }

    pub fn report_of(&self, node: &Node) -> Option<&Report> {
        self.reports.get(&node.name).filter(|stored| stored.spec.is_for(node)).map(|stored| &stored.spec.report)
    }

    /// None where that is unknown.
    pub fn is_among(&self, node: &Node, nodes: Nodes) -> Option<bool> {
        let is_even = ["n0", "n2", "n4"].contains(&node.name());
        match nodes {
            Nodes::All => Some(true),
            Nodes::Even => Some(is_even),
            Nodes::Odd => Some(!is_even),
            Nodes::WithGpu => {
                self.report_of(node).filter(|report| report.unknown.is_empty()).map(|report| !report.facts.is_empty())
            }
            Nodes::Verified => Some(self.report_of(node).is_some()),
        }
    }

    pub fn apply_rule(&mut self, name: &str, model: Model) {
        self.store_rule(name, model.spec(), model);
    }

    /// For a history that does not read rules' models.
    pub fn apply_spec(&mut self, name: &str, spec: Value) {
        self.store_rule(name, spec, Model::random(&mut fastrand::Rng::with_seed(0)));
    }

    fn store_rule(&mut self, name: &str, spec: Value, model: Model) {
        if self.crd_uid.is_some() {
            let new = RuleMetadata { name: name.to_owned(), uid: self.unique(), ..RuleMetadata::default() };
            let mut metadata = self.rules.get(name).map_or(new, |(_, old)| old.metadata.clone());
            metadata.generation += 1;
            let object = RuleObject { metadata, spec, ..RuleObject::default() };
            self.rule_events.push(Event::Applied(object.clone()));
            self.rules.insert(name.to_owned(), (model, object));
        }
    }

    pub fn delete_rule(&mut self, name: &str) -> Option<Model> {
        let (model, object) = self.rules.remove(name)?;
        self.rule_events.push(Event::Deleted(object));
        Some(model)
    }
}
