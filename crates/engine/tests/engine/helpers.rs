//! Rules and plans, from JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::Node;
use nodevouch_api::node_report::{NodeReport, NodeReportSpec};
use nodevouch_api::owned_keys::OwnedKeys;
use nodevouch_api::report::Report;
use nodevouch_api::settings::{BrakeSettings, Settings, Writable};
use nodevouch_engine::brake::Brakes;
use nodevouch_engine::evidence::{CachedReport, NodeRecord};
use nodevouch_engine::outputs::Changes;
use nodevouch_engine::ownership::RuleSet;
use nodevouch_engine::plan::{Catalog, Inputs, LiveRead, Plan, Step, plan, review};
use nodevouch_engine::rules::Loader;
use serde_json::{Value, json};

pub fn at(second: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(second)
}

/// Every key is writable.
pub fn settings() -> Settings {
    Settings { writable: Writable::everything(), ..Settings::default() }
}

pub fn node(value: &Value) -> Node {
    serde_json::from_value(value.clone()).unwrap()
}

pub fn report(value: Value) -> Report {
    Report::parse(value.to_string().as_bytes()).unwrap()
}

fn cached(node: &Node, report: &Report) -> Arc<CachedReport> {
    let spec = NodeReportSpec { node_uid: node.uid.clone(), report: report.clone(), ..NodeReportSpec::default() };
    Arc::new(CachedReport::whole(&NodeReport::new(&node.name, spec)))
}

pub fn record(node: &Node, report: Option<&Report>) -> NodeRecord {
    NodeRecord::new(Arc::new(node.clone()), report.map(|report| cached(node, report)), Duration::ZERO, at(0))
}

pub fn catalog(named: &[(&str, Value)], settings: &Settings) -> Catalog {
    let nothing = BTreeMap::new();
    let mut loader = Loader::new(settings, &nothing);
    for (name, spec) in named {
        loader.add(serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap());
    }
    Catalog {
        settings: settings.clone().into(),
        crd_uid: Some("crd".to_owned()),
        rules: loader.rules,
        ..Catalog::default()
    }
}

/// The rules are named `r000`, `r001` and so on.
pub fn set_beside(specs: &[Value], nodes: &[NodeRecord], settings: &Settings) -> RuleSet {
    let names: Vec<_> = (0..specs.len()).map(|index| format!("r{index:03}")).collect();
    let named: Vec<_> = names.iter().map(String::as_str).zip(specs.iter().cloned()).collect();
    let nodes: Vec<_> = nodes.iter().cloned().map(Arc::new).collect();
    review(&catalog(&named, settings), &OwnedKeys::new(), &nodes, &[], at(0)).set
}

pub fn set(specs: &[Value]) -> RuleSet {
    set_beside(specs, &[], &settings())
}

/// The code with which the first rule is refused, or nothing.
pub fn refusal(set: &RuleSet) -> String {
    set.rules.0["r000"].as_ref().err().map(|refusal| format!("{:?}", refusal.code)).unwrap_or_default()
}

pub fn plan_with(settings: &Settings, rules: &RuleSet, node: &Node, report: Option<&Report>) -> Plan {
    let inputs = Inputs {
        settings,
        rules: Some(rules),
        record: &record(node, report),
        live_report: &LiveRead::Found(report.map(|report| cached(node, report))),
        evaluation: None,
        blocked: &BTreeSet::new(),
        cluster_has_schedulable_node: true,
        now: at(0),
    };
    let mut no_brakes = Brakes::new(BrakeSettings { enabled: false, ..settings.brake }, &BTreeMap::new());
    let Step::Write(plan) = plan(&inputs, &mut no_brakes) else { panic!("the report has been read live") };
    *plan
}

/// The changes to the keys that rules own, and to taints.
pub fn rule_changes(rules: &RuleSet, node: &Node, report: Option<&Report>) -> Changes {
    let changes = plan_with(&settings(), rules, node, report).changes;
    changes.filter(|key| rules.keys.contains_key(key) || key.name.contains(':'))
}
