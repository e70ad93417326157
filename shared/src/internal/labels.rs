//! The labels that the controller owns, and what they should be on a Node.

use std::collections::BTreeMap;

use super::report::{Fact, Report};
use super::syntax::LabelValue;
use super::{NodeExt, Pairs};
pub use crate::keys::VERIFIED;
use crate::{Node, Role, Trust, Verdict, classify};

pub const PROTECTED_PREFIX: &str = "nodevouch.node-restriction.kubernetes.io/";
pub const STATUS_PREFIX: &str = "nodevouch.io/";
pub const FACT_PREFIX: &str = "facts.nodevouch.io/";

pub const NAME: &str = "nodevouch.node-restriction.kubernetes.io/name";
pub const CONTROL_PLANE: &str = "nodevouch.node-restriction.kubernetes.io/control-plane";
pub const ETCD: &str = "nodevouch.node-restriction.kubernetes.io/etcd";
pub const SCHEDULABLE: &str = "nodevouch.io/schedulable";
pub const ENDPOINT: &str = "nodevouch.io/endpoint";

/// Every label goes to every watcher of Nodes, so facts in bulk belong in the report.
pub const MAX_FACT_LABELS: usize = 64;

pub type Labels = BTreeMap<String, LabelValue>;

/// Labels to set, and with `None` to remove: the `labels` of a merge patch.
pub type Changes = BTreeMap<String, Option<LabelValue>>;

/// Ownership goes by prefix alone, because a kubelet can write a Node's annotations and `managedFields`.
pub fn is_owned(key: &str) -> bool {
    [PROTECTED_PREFIX, STATUS_PREFIX, FACT_PREFIX].iter().any(|prefix| key.starts_with(prefix))
}

/// The value of the `control-plane` or `etcd` label.
pub fn role_value(trust: Option<Trust>) -> &'static str {
    match trust {
        Some(Trust::Trusted) => "true",
        Some(Trust::Claimed) => "claimed",
        None => "false",
    }
}

/// The labels that follow from a Node alone.
pub fn verdict_labels(verdict: &Verdict) -> [(&'static str, LabelValue); 4] {
    [
        (CONTROL_PLANE, LabelValue::new(role_value(verdict.trust(Role::ControlPlane)))),
        (ETCD, LabelValue::new(role_value(verdict.trust(Role::Etcd)))),
        (SCHEDULABLE, verdict.schedulable.into()),
        (ENDPOINT, verdict.endpoint.into()),
    ]
}

/// Which of the optional labels an administrator wants.
#[derive(Clone, Debug)]
pub struct Selection {
    pub name: bool,
    /// Names of facts, each valid as the name part of a label's key.
    pub facts: Vec<String>,
}

impl Selection {
    /// The fact labels for a report. Unknown is not absent: such a fact keeps its `previous` label.
    pub fn fact_labels(&self, report: &Report, previous: Option<&Pairs>) -> Pairs {
        self.collect(|name, key| match report.fact(name) {
            Fact::Known(value) => Some(LabelValue::new(value)),
            Fact::Unknown => previous?.get(key).map(LabelValue::new),
            Fact::Absent => None,
        })
    }

    /// The selected fact labels as they stand on a Node.
    pub fn fact_labels_on(&self, node: &Node) -> Pairs {
        self.collect(|_, key| node.label(key).map(LabelValue::new))
    }

    fn collect(&self, value: impl Fn(&str, &str) -> Option<LabelValue>) -> Pairs {
        let label = |name: &String| {
            let key = format!("{FACT_PREFIX}{name}");
            value(name, &key).map(|value| (key, value.as_str().to_owned()))
        };
        self.facts.iter().filter_map(label).collect()
    }

    /// Every owned label that a Node should have. `vouched` holds its fact labels if it is verified.
    pub fn wanted(&self, node: &Node, vouched: Option<&Pairs>) -> Labels {
        let facts = vouched.into_iter().flat_map(Pairs::iter);
        let mut labels: Labels = facts.map(|(key, value)| (key.to_owned(), LabelValue::new(value))).collect();
        labels.insert(VERIFIED.to_owned(), vouched.is_some().into());
        labels.extend(verdict_labels(&classify(node)).map(|(key, value)| (key.to_owned(), value)));
        if self.name {
            labels.insert(NAME.to_owned(), LabelValue::new(node.name()));
        }
        labels
    }
}

/// What to change so that the owned labels on a Node are exactly the wanted ones.
pub fn changes(node: &Node, wanted: &Labels) -> Changes {
    let stale = node.labels().keys().filter(|key| is_owned(key) && !wanted.contains_key(*key));
    let wrong = wanted.iter().filter(|(key, value)| node.label(key) != Some(value.as_str()));
    stale
        .map(|key| (key.to_owned(), None))
        .chain(wrong.map(|(key, value)| (key.clone(), Some(value.clone()))))
        .collect()
}
