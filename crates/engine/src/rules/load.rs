//! Compiles rules one at a time as they are listed, so that their specs are never all in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nodevouch_api::owned_keys::{DeletionPolicy, Key};
use nodevouch_api::rule::{RELEASE_ANNOTATION, RuleObject, RuleStatus};
use nodevouch_api::settings::Settings;

use super::compile::{compile, named_keys};
use super::limits::MAX_COMPILED_KIB;
use super::refusal::Refusal;
use super::rule::Rule;
use crate::brake::Control;

#[derive(Clone, Debug)]
pub struct LoadedRule {
    pub uid: String,
    pub generation: i64,
    pub brake: Control,
    pub status: RuleStatus,
    /// Its status says that this very spec is accepted.
    pub is_in_force: bool,
    pub deletion_policy: DeletionPolicy,
    /// The keys that it names, even if it is refused.
    pub keys: Arc<BTreeSet<Key>>,
    pub compiled: Result<Arc<Rule>, Refusal>,
}

/// When this changes, the leader must read the rule again.
pub fn brake_control(RuleObject { metadata, spec, .. }: &RuleObject) -> Control {
    Control {
        spec: format!("{:.8}/{}", metadata.uid, metadata.generation),
        release: metadata.annotations.get(RELEASE_ANNOTATION).cloned(),
        is_off: spec["brake"] == false,
    }
}

pub struct Loader<'a> {
    settings: &'a Settings,
    previous: &'a BTreeMap<String, LoadedRule>,
    /// Of the rules that are not in force yet.
    new_bytes: usize,
    pub rules: BTreeMap<String, LoadedRule>,
}

impl<'a> Loader<'a> {
    /// A rule that has not changed since `previous` was loaded is not compiled again.
    pub fn new(settings: &'a Settings, previous: &'a BTreeMap<String, LoadedRule>) -> Self {
        Self { settings, previous, new_bytes: 0, rules: BTreeMap::new() }
    }

    pub fn add(&mut self, object: RuleObject) {
        let (metadata, is_in_force) = (&object.metadata, object.is_accepted() == Some(true));
        let previous = self.previous.get(&metadata.name);
        let unchanged = previous.filter(|old| (&old.uid, old.generation) == (&metadata.uid, metadata.generation));
        let compiled = match unchanged.map(|old| &old.compiled) {
            Some(Ok(rule)) => Ok(Arc::clone(rule)),
            _ => compile(&object.spec, self.settings).map(Arc::new),
        };
        let compiled = compiled.and_then(|rule| {
            let bytes = self.new_bytes + if is_in_force { 0 } else { rule.bytes() };
            Refusal::limit(bytes.div_ceil(1024), MAX_COMPILED_KIB, "KiB of compiled rules")?;
            self.new_bytes = bytes;
            Ok(rule)
        });
        let loaded = LoadedRule {
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            brake: brake_control(&object),
            is_in_force,
            deletion_policy: object.deletion_policy(),
            keys: named_keys(&object.spec).into(),
            compiled,
            status: object.status,
        };
        self.rules.insert(object.metadata.name, loaded);
    }
}
