//! Which of the rules that share a key adopts it.

use std::collections::BTreeSet;

use kube::ResourceExt;
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::rule::{NodeLabelRule, RuleSpec};

/// Rules are applied one by one, and the first to adopt a key would take it off the nodes that only a later one
/// matches. So a rule adopts only the keys that it is the last to name, and the others wait for that, refused.
pub fn adopting_last(rules: Vec<NodeLabelRule>) -> Vec<NodeLabelRule> {
    let (mut named_later, mut reversed) = (BTreeSet::new(), Vec::new());
    for rule in rules.into_iter().rev() {
        let (mut name, mut last) = (rule.name_any(), BTreeSet::new());
        let waits = with_only(&rule.spec, |key| !(named_later.insert(key.clone()) && last.insert(key)));
        if !last.is_empty() {
            reversed.push(NodeLabelRule::new(&name, with_only(&rule.spec, |key| last.contains(&key))));
            // No other name has a dot.
            name += ".shared";
        }
        if waits != with_only(&rule.spec, |_| false) {
            reversed.push(NodeLabelRule::new(&name, RuleSpec { adopt: false, ..waits }));
        }
    }
    reversed.into_iter().rev().collect()
}

fn with_only(spec: &RuleSpec, mut is_kept: impl FnMut(Key) -> bool) -> RuleSpec {
    let mut spec = spec.clone();
    spec.labels.retain(|name, _| is_kept(Key::new(Output::Label, name)));
    spec.annotations.retain(|name, _| is_kept(Key::new(Output::Annotation, name)));
    spec.extended_resources.retain(|name, _| is_kept(Key::new(Output::Resource, name)));
    spec.taints.retain(|taint| is_kept(Key::new(Output::Taint, format!("{}:{:?}", taint.key, taint.effect))));
    spec
}
