//! `spec.taints`. A Node has one taint for each key and effect, so a taint's name is `key:effect`.

use nodevouch::{Role, Source, Taint, markers};
use nodevouch_api::Node;
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::settings::Settings;
use nodevouch_api::syntax::LabelValue;
use serde_json::{Value, json};

use super::kind::{Change, OutputKind};

pub struct Taints;

pub fn key(taint: &Taint) -> Key {
    Key::taint(&taint.key, &taint.effect)
}

/// Whether giving a Node this key costs pods their place. A new value does too, since a toleration can name the value.
/// No pod runs yet on a Node that has the startup taint.
pub fn evicts_from(node: &Node, key: &Key, settings: &Settings) -> bool {
    let is_new = node.taints.iter().any(|taint| taint.key == settings.startup_taint);
    key.output == Output::Taint && split(&key.name).1 == "NoExecute" && !is_new && !node.terminating
}

/// The key and the effect.
pub fn split(name: &str) -> (&str, &str) {
    name.rsplit_once(':').unwrap_or((name, ""))
}

fn position(taints: &[Taint], name: &str) -> Option<usize> {
    taints.iter().position(|taint| (taint.key.as_str(), taint.effect.as_str()) == split(name))
}

fn new(name: &str, value: &str) -> Taint {
    let (key, effect) = split(name);
    Taint::new(key, value, effect)
}

/// The role that this taint marks. `dedicated=master` marks one, and `dedicated=gpu` does not.
pub fn marked_role(name: &str, value: &str) -> Option<Role> {
    let taint = new(name, value);
    markers().iter().find(|marker| marker.source == Source::Taint && marker.is_taint(&taint)).map(|marker| marker.role)
}

impl OutputKind for Taints {
    fn read<'a>(&self, node: &'a Node, name: &str) -> Option<&'a str> {
        position(&node.taints, name).map(|index| node.taints[index].value.as_str())
    }

    fn apply(&self, node: &mut Node, changes: &[Change<'_>]) {
        for (name, value) in changes {
            node.taints.retain(|taint| (taint.key.as_str(), taint.effect.as_str()) != split(name));
            node.taints.extend(value.map(|value| new(name, value)));
        }
    }

    /// This replaces the whole list, so the patch must hold only for the version of the Node that it was made from.
    fn add_to_patch(&self, patch: &mut Value, node: &Node, changes: &[Change<'_>]) {
        let mut changed = Node { taints: node.taints.clone(), ..Node::default() };
        self.apply(&mut changed, changes);
        patch["spec"]["taints"] = json!(Some(changed.taints).filter(|taints| !taints.is_empty()));
    }

    fn value(&self, text: &str) -> Result<String, &'static str> {
        Ok(LabelValue::new(text).as_str().to_owned())
    }
}

/// A JSON patch that needs no resource version. It fails if a taint that it removes has moved, and it keeps any
/// taint that someone else has added.
pub fn json_patch(node: &Node, changes: &[Change<'_>]) -> Value {
    let test = |path: &str, value: Value| json!({"op": "test", "path": path, "value": value});
    let mut operations = vec![test("/metadata/uid", json!(node.uid))];
    let mut removed: Vec<_> = changes.iter().filter_map(|(name, _)| position(&node.taints, name)).collect();
    removed.sort_unstable();
    for index in removed.into_iter().rev() {
        let (path, taint) = (format!("/spec/taints/{index}"), &node.taints[index]);
        operations.push(test(&format!("{path}/key"), json!(taint.key)));
        operations.push(test(&format!("{path}/effect"), json!(taint.effect)));
        operations.push(json!({"op": "remove", "path": path}));
    }
    let added: Vec<_> = changes.iter().filter_map(|(name, value)| Some(new(name, (*value)?))).collect();
    if node.taints.is_empty() {
        // There is no list to append to. The API server takes a missing field for null in a test.
        operations.push(test("/spec/taints", Value::Null));
        operations.push(json!({"op": "add", "path": "/spec/taints", "value": added}));
    } else {
        operations.extend(added.iter().map(|taint| json!({"op": "add", "path": "/spec/taints/-", "value": taint})));
    }
    operations.into()
}
