//! All NodeFeatureRules, and the limits on them together.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodevouch_api::owned_keys::KnownFeatureRules;
use nodevouch_api::wanted::Wanted;

use super::feature_rule::{Cost, FeatureRule, FeatureRuleObject};
use crate::brake::Control;
use crate::evidence::Event;
use crate::rules::{MAX_RULES, Refusal};

/// An eighth of the chart's memory limit. Reloading the rules can hold three times this.
const MAX_COMPILED_KIB: usize = 16 * 1024;
/// Of the names that agents are asked for. Each report repeats them.
const MAX_SELECTION_KIB: usize = 8;

#[derive(Default)]
struct Usage {
    count: usize,
    cost: Cost,
}

impl Usage {
    fn add(&mut self, cost: &Cost) -> Result<(), Refusal> {
        let mut sum = Cost { bytes: self.cost.bytes + cost.bytes, wanted: self.cost.wanted.clone() };
        sum.wanted.add(&cost.wanted);
        let selection_bytes: usize = sum.wanted.nfd.values().map(|selection| selection.bytes()).sum();
        Refusal::limit(self.count + 1, MAX_RULES, "NodeFeatureRules")?;
        Refusal::limit(sum.bytes.div_ceil(1024), MAX_COMPILED_KIB, "KiB of compiled NodeFeatureRules")?;
        Refusal::limit(selection_bytes.div_ceil(1024), MAX_SELECTION_KIB, "KiB of names that NodeFeatureRules read")?;
        *self = Self { count: self.count + 1, cost: sum };
        Ok(())
    }
}

fn is_in_force(known: &KnownFeatureRules, name: &str, control: &Control) -> bool {
    known.get(name).is_some_and(|known| known.in_force == control.spec)
}

#[derive(Clone, Debug)]
pub struct Loaded {
    pub uid: String,
    pub brake: Control,
    pub rule: Arc<FeatureRule>,
}

/// The NodeFeatureRules, as one live list showed them.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The start of the CRD's UID. None while the CRD is missing or is being deleted.
    pub crd: Option<String>,
    pub objects: BTreeMap<String, Loaded>,
    pub(super) wanted: Wanted,
}

impl Catalog {
    /// Whether the two have the same objects, with the same annotations.
    pub fn is_like(&self, other: &Self) -> bool {
        let state = |catalog: &Self| {
            let objects = catalog.objects.iter();
            objects.map(|(name, object)| (name.clone(), object.uid.clone(), object.brake.clone())).collect::<Vec<_>>()
        };
        self.crd == other.crd && state(self) == state(other)
    }
}

/// Compiles objects one at a time as they are listed, so that their specs are never all in memory.
pub struct Loader {
    previous: Catalog,
    known: KnownFeatureRules,
    catalog: Catalog,
    /// Of the objects that are not in force yet.
    new_bytes: usize,
}

impl Loader {
    /// An object that has not changed since `previous` was loaded is not compiled again.
    pub fn new(crd_uid: Option<&str>, previous: Catalog, known: KnownFeatureRules) -> Self {
        // That is enough of a UID to tell one CRD from the next.
        let catalog = Catalog { crd: crd_uid.map(|uid| format!("{uid:.8}")), ..Catalog::default() };
        Self { previous, known, catalog, new_bytes: 0 }
    }

    pub fn add(&mut self, object: &FeatureRuleObject) {
        let (name, brake) = (&object.metadata.name, object.brake_control());
        let is_unchanged = |old: &&Loaded| {
            old.brake.spec == brake.spec && old.rule.refusal.is_none() && self.previous.crd == self.catalog.crd
        };
        let mut rule = match self.previous.objects.get(name).filter(is_unchanged) {
            Some(old) => Arc::clone(&old.rule),
            None => Arc::new(FeatureRule::new(object, self.catalog.crd.as_deref().unwrap_or_default())),
        };
        if !is_in_force(&self.known, name, &brake) {
            let bytes = self.new_bytes + rule.cost.bytes;
            match Refusal::limit(bytes.div_ceil(1024), MAX_COMPILED_KIB, "KiB of compiled NodeFeatureRules") {
                Ok(()) => self.new_bytes = bytes,
                Err(refusal) => rule = Arc::new(rule.refused(refusal)),
            }
        }
        self.catalog.objects.insert(name.clone(), Loaded { uid: object.metadata.uid.clone(), brake, rule });
    }

    /// Objects that are in force are counted first, so that a limit refuses the one that was added or edited.
    pub fn finish(mut self) -> Catalog {
        let mut order: Vec<_> = self.catalog.objects.iter_mut().collect();
        order.sort_by_key(|(name, object)| !is_in_force(&self.known, name, &object.brake));
        let mut usage = Usage::default();
        for (_, object) in order.into_iter().filter(|(_, object)| object.rule.refusal.is_none()) {
            if let Err(refusal) = usage.add(&object.rule.cost) {
                object.rule = Arc::new(object.rule.refused(refusal));
            }
        }
        Catalog { wanted: usage.cost.wanted, ..self.catalog }
    }
}

/// What every replica keeps of the NodeFeatureRules: what they read.
#[derive(Default)]
pub struct WatchedRules {
    rules: BTreeMap<String, Watched>,
    /// As the leader has stored them, so that every replica refuses the same objects.
    pub known: KnownFeatureRules,
}

struct Watched {
    uid: String,
    brake: Control,
    /// None if it is refused by itself.
    cost: Option<Cost>,
}

impl WatchedRules {
    /// Tells whether the leader must read the rules again.
    pub fn on_event(&mut self, event: Event<FeatureRuleObject>) -> bool {
        let gone = match event {
            Event::ListStarted => return false,
            Event::Listed(object) => {
                self.put(&object);
                return false;
            }
            Event::Applied(object) => return self.put(&object),
            Event::ListEnded(listed) => listed.gone(self.rules.keys()),
            Event::Deleted(object) => vec![object.metadata.name],
        };
        for name in &gone {
            self.rules.remove(name);
        }
        true
    }

    fn put(&mut self, object: &FeatureRuleObject) -> bool {
        let (name, uid, brake) = (&object.metadata.name, object.metadata.uid.clone(), object.brake_control());
        if self.rules.get(name).is_some_and(|old| old.uid == uid && old.brake == brake) {
            return false;
        }
        let FeatureRule { cost, refusal, .. } = FeatureRule::new(object, "");
        self.rules.insert(name.clone(), Watched { uid, brake, cost: refusal.is_none().then_some(cost) });
        true
    }

    pub fn wanted(&self) -> Wanted {
        let mut order: Vec<_> = self.rules.iter().collect();
        order.sort_by_key(|(name, rule)| !is_in_force(&self.known, name, &rule.brake));
        let mut usage = Usage::default();
        for cost in order.into_iter().filter_map(|(_, rule)| rule.cost.as_ref()) {
            // The leader refuses the same ones.
            let _ = usage.add(cost);
        }
        usage.cost.wanted
    }
}
