//! No template, no rule and no report makes NFD mode panic or overflow its stack, or gives a label that is invalid or
//! protected.
//!
//! An input is a template, a zero byte, and a text that serves as a rule, a NodeFeature, a pattern and a node's features.

#![no_main]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::Node;
use nodevouch_api::nfd::NODE_LABEL;
use nodevouch_api::nfd::{Config, NodeKeys};
use nodevouch_api::node_report::{NodeReport, NodeReportSpec};
use nodevouch_api::owned_keys::{KnownFeatureRules, Output};
use nodevouch_api::report::Report;
use nodevouch_api::syntax::{is_label_key, is_label_value};
use nodevouch_engine::evidence::{CachedReport, FeatureObjects, NodeRecord};
use nodevouch_engine::nfd::{Before, Catalog, FeatureRuleObject, Loader, RuleSet, Worker};
use nodevouch_engine::rules::{compile_go_pattern, compile_pattern};
use serde_json::{Value, json};

/// Half of what tokio gives a thread. The fuzzer's own thread has eight times as much.
const STACK_BYTES: usize = 1024 * 1024;
/// A little over the limit on a template.
const MAX_BYTES: usize = 70 * 1024;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (template, rest) = text.split_once('\0').unwrap_or((text, text));
    let (template, rest) = (expand(template), expand(rest));
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        send_to_agent(&rest);
        evaluate(&template, &rest);
    });
    thread.unwrap().join().unwrap();
});

/// Lets a short input nest deeply. In `«Xtext»`, the text is repeated as often as the square of the code of `X`.
fn expand(text: &str) -> String {
    let mut parts = text.split('«');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (repeated, after) = part.split_once('»').unwrap_or(("", part));
        let mut chars = repeated.chars();
        let times = chars.next().map_or(0, |c| (c as usize).pow(2));
        let room = MAX_BYTES.saturating_sub(expanded.len()) / chars.as_str().len().max(1);
        expanded += &chars.as_str().repeat(times.min(room));
        expanded += after;
    }
    expanded
}

/// An agent can compile each expression that the controller takes, and gets it on one line.
fn send_to_agent(pattern: &str) {
    if let Ok(regex) = compile_go_pattern(pattern, &mut 0) {
        assert!(compile_pattern(regex.as_str(), &mut 0).is_ok() && !regex.as_str().contains('\n'));
    }
}

fn evaluate(template: &str, rest: &str) {
    let terms = json!([
        {"feature": "pci.device", "matchExpressions": {}},
        {"feature": "local.label", "matchName": {"op": "Exists"}},
    ]);
    let is_later = json!({"op": "Gt", "value": [rest], "type": "version"});
    let version = json!([{"feature": "local.label", "matchExpressions": {"v": is_later}}]);
    let rules = json!([
        {"name": "a", "labelsTemplate": template, "matchFeatures": terms},
        {"name": "b", "labels": {"b": rest}, "matchFeatures": version},
        serde_json::from_str::<Value>(rest).unwrap_or_default(),
    ]);
    let mut loader = Loader::new(Some("crd"), Catalog::default(), KnownFeatureRules::new());
    loader.add(&FeatureRuleObject { spec: json!({"rules": rules}), ..FeatureRuleObject::default() });
    let worker = Arc::new(Worker::new(&Config::default()).unwrap());
    let before = Before::Stored(&KnownFeatureRules::new());
    let rules = RuleSet::new(&worker, loader.finish(), before, &Arc::default(), SystemTime::UNIX_EPOCH);
    let devices = json!({"columns": "class vendor", "rows": format!("0302 10de\n{rest}"), "order": [0, 1, 7]});
    let features = json!({"nfd": {"pci.device": devices, "local.label": {"attributes": format!("v=1.2\n{rest}")}}});
    let Ok(report) = Report::parse(features.to_string().as_bytes()) else { return };
    let node = Node { name: "node".to_owned(), ..Node::default() };
    let stored = CachedReport::whole(&NodeReport::new("node", NodeReportSpec { report, ..NodeReportSpec::default() }));
    let mut record = NodeRecord::new(node.into(), Some(stored.into()), Duration::ZERO, SystemTime::UNIX_EPOCH);
    let metadata = json!({"name": "vendor", "labels": {NODE_LABEL: "node"}});
    let object = json!({"metadata": metadata, "spec": serde_json::from_str::<Value>(rest).unwrap_or_default()});
    let mut objects = FeatureObjects::default();
    objects.add(serde_json::from_value(object).unwrap(), &Config::default());
    record.objects = objects.of("node");
    let evaluation = rules.evaluate(&record).unwrap();
    let mut owned = BTreeMap::new();
    for statement in &evaluation.statements {
        for (key, value) in statement.values() {
            let is_allowed = is_label_key(&key.name) && is_label_value(value) && nodevouch::kubelet_can_set(&key.name);
            assert!(key.output != Output::Label || is_allowed);
            owned.insert(key, &*statement.owner);
        }
    }
    assert!(NodeKeys::new(&owned).expand().keys().eq(owned.into_keys()));
}
