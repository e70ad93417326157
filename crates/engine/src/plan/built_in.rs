//! What the controller writes with no rule: its own labels, the removal of the startup taint, and the cordon.

use std::collections::BTreeMap;

use nodevouch::{ReasonCode, Role, Source, Verdict};
use nodevouch_api::Node;
use nodevouch_api::labels::{FACT_PREFIX, MACHINE, NAME, REVOKED, SECURE_BOOT, VERIFIED, is_built_in};
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::report::Fact;
use nodevouch_api::settings::Settings;
use nodevouch_api::syntax::LabelValue;

use crate::evidence::NodeRecord;
use crate::outputs::built_in::{bool_value, verdict_labels};
use crate::outputs::{Changes, taint};
use crate::rules::Subject;

/// What to change so that the labels under our prefixes are exactly the right ones.
pub fn labels(settings: &Settings, record: &NodeRecord, subject: &Subject<'_>) -> Changes {
    let fixed = verdict_labels(&subject.verdict).into_iter().chain([(VERIFIED, bool_value(subject.verified))]);
    let name = settings.name_label.then_some((NAME, subject.node.name()));
    let mut wanted: BTreeMap<_, _> = fixed
        .chain(name)
        .chain(record.machine_value().map(|value| (MACHINE, value)))
        .chain(record.secure_boot_value().map(|value| (SECURE_BOOT, value)))
        .chain(record.is_revoked().then_some((REVOKED, "true")))
        .map(|(key, value)| (key.to_owned(), LabelValue::new(value)))
        .collect();
    // An unknown fact keeps its label. That is the last value that we found right, since a kubelet can change it.
    let is_ours = record.is_labelled_verified() && !record.may_be_copy;
    let previous = record.settled.as_deref().or(Some(subject.node).filter(|_| is_ours));
    for name in settings.fact_labels.iter().filter(|_| subject.verified) {
        let key = format!("{FACT_PREFIX}{name}");
        let value = match subject.report.map_or(Fact::Unknown, |report| report.fact(name)) {
            Fact::Known(value) => Some(value),
            Fact::Absent => None,
            Fact::Unknown | Fact::NotAsked => previous.and_then(|node| node.label(&key)),
        };
        wanted.extend(value.map(|value| (key, LabelValue::new(value))));
    }
    let mut changes = Changes::default();
    for key in subject.node.labels.keys().filter(|key| is_built_in(key) && !wanted.contains_key(*key)) {
        changes.want(subject.node, Key::new(Output::Label, key), None);
    }
    for (key, value) in wanted {
        changes.want(subject.node, Key::new(Output::Label, key), Some(value.as_str()));
    }
    changes
}

/// The startup taint, with each effect that it has on the Node.
pub fn startup_taints(settings: &Settings, node: &Node) -> impl Iterator<Item = Key> {
    let taints = node.taints.iter().filter(|taint| taint.key == settings.startup_taint);
    taints.map(taint::key)
}

/// The control-plane taint that keeps pods off this node, if there is one. A passing taint such as `not-ready` is not.
pub fn control_plane_taint(verdict: &Verdict) -> Option<&str> {
    let marks_it = |key: &str| {
        let mut evidence = verdict.evidence.iter();
        evidence.any(|found| found.key == key && found.role == Role::ControlPlane && found.source != Source::Label)
    };
    // A reason has its taint as `key=value:effect`.
    let taints =
        verdict.reasons.iter().filter(|reason| matches!(reason.code, ReasonCode::Taint | ReasonCode::LegacyTaint));
    taints.map(|reason| reason.message.as_str()).find(|text| {
        let (pair, effect) = taint::split(text);
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        marks_it(key) && taint::marked_role(&format!("{key}:{effect}"), value).is_some()
    })
}
