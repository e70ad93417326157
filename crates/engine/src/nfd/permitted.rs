//! What NFD mode may write: what NFD allows, that a rule may write, and of labels only what a kubelet could set itself.

use nodevouch::kubelet_can_set;
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::settings::Settings;
use nodevouch_api::syntax::is_label_value;

use crate::outputs::{self, taint};
use crate::rules::check_key;

pub const INVALID_VALUE: &str = "its value is not a valid label value";

/// `value` matters only for a taint, which can mark a role with one value and not with another.
pub fn check(key: &Key, value: &str, settings: &Settings) -> Result<(), String> {
    let domain = key.name.split_once('/').ok_or("NFD needs a prefix in it")?.0;
    let is_in = |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    let is_nfds =
        is_in("feature.node.kubernetes.io") || (key.output == Output::Label && is_in("profile.node.kubernetes.io"));
    let effects = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
    if is_in("kubernetes.io") && !is_nfds {
        Err("NFD does not allow its domain".to_owned())
    } else if key.output == Output::Label && !kubelet_can_set(&key.name) {
        Err("it is a protected label, and all that NFD reads is a node's own claim".to_owned())
    } else if key.output == Output::Taint && !effects.contains(&taint::split(&key.name).1) {
        Err("there is no such effect".to_owned())
    } else {
        check_key(key, |other| other == value, settings).map_err(|refusal| refusal.message)
    }
}

/// The value to write. Unlike our own rules, NFD drops a value that is no valid label, and does not mend it.
pub fn value(key: &Key, text: &str) -> Result<String, String> {
    match key.output {
        Output::Label | Output::Taint if is_label_value(text) => Ok(text.to_owned()),
        Output::Label | Output::Taint => Err(INVALID_VALUE.to_owned()),
        output => outputs::kind(output).value(text).map_err(|why| format!("its value {why}")),
    }
}
