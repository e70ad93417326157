//! The rules together with the keys that they own.

use std::collections::BTreeSet;
use std::sync::Arc;

use nodevouch_api::owned_keys::{DeletionPolicy, OwnedKeys};
use nodevouch_api::settings::{Settings, Writable};
use nodevouch_api::wanted::Wanted;

use crate::nfd;
use crate::rules::Rules;

/// The default owns nothing and changes nothing.
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    pub settings: Arc<Settings>,
    pub rules: Rules,
    /// To be stored before any Node is written by this set.
    pub keys: OwnedKeys,
    /// Empty while there is no CRD.
    pub crd_uid: String,
    /// What the accepted rules read of a report.
    pub wanted: Wanted,
    /// The NodeLabelRules that are not as the last leader had them, or whose brakes it had engaged.
    pub edited: BTreeSet<String>,
    /// None unless NFD mode writes, and its rules have been read.
    pub nfd: Option<Arc<nfd::RuleSet>>,
    /// No owner is left, so every key goes.
    pub(super) is_uninstalled: bool,
}

impl RuleSet {
    pub fn new(settings: &Arc<Settings>, rules: Rules, keys: OwnedKeys, crd_uid: String) -> Self {
        let mut wanted = Wanted::default();
        for (_, rule) in rules.accepted() {
            wanted.add(&rule.wanted());
        }
        Self { settings: Arc::clone(settings), rules, keys, crd_uid, wanted, ..Self::default() }
    }

    /// With no NodeLabelRule.
    pub fn of_nfd(settings: &Arc<Settings>, rules: nfd::RuleSet) -> Self {
        Self { settings: Arc::clone(settings), nfd: Some(Arc::new(rules)), ..Self::default() }
    }

    /// For `prune`. `settings` are those of the last controller.
    pub fn uninstalled(settings: Settings, mut keys: OwnedKeys) -> Self {
        keys.retain(|_, entry| entry.deletion_policy == DeletionPolicy::Delete);
        let settings = Arc::new(Settings { writable: Writable::everything(), ..settings });
        Self { settings, keys, is_uninstalled: true, ..Self::default() }
    }

    /// Whether the two give every node the same.
    pub fn decides_like(&self, other: &Self) -> bool {
        let compiled = |set: &Self| -> Vec<_> {
            set.rules.0.iter().map(|(name, rule)| (name.clone(), rule.as_ref().map(Arc::as_ptr).ok())).collect()
        };
        (&self.keys, &self.crd_uid, &self.edited) == (&other.keys, &other.crd_uid, &other.edited)
            && self.nfd.as_ref().map(Arc::as_ptr) == other.nfd.as_ref().map(Arc::as_ptr)
            && compiled(self) == compiled(other)
    }
}
