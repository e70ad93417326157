//! Holds an owner's changes back when they would harm many nodes at once.
//!
//! A brake has one count for all that it looks after, one for each rule and one for each rule's key. It engages when
//! any of them passes the limit.

mod exposure;
mod window;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use nodevouch_api::owned_keys::BrakeState;
use nodevouch_api::rule::RELEASE_ANNOTATION;
use nodevouch_api::settings::BrakeSettings;

use self::exposure::NodesByKey;
pub use self::exposure::{CountIds, Exposure, OwnersKey, ShortUid};
use self::window::Window;
use crate::time::unix;

/// The Nodes that are stored by UID, in all brakes together. They take 22 bytes each.
const MAX_STORED_NODES: usize = 4000;
/// The counts for single rules and keys that are stored. A new leader starts the others from nothing.
const MAX_STORED_PARTS: usize = 64;

/// What an administrator has said to one brake.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Control {
    /// It changes with each edit of the rule.
    pub spec: String,
    /// The value of the annotation that releases the brake.
    pub release: Option<String>,
    pub is_off: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Engaged {
    /// The number that releases it.
    pub number: u64,
    pub harmed_nodes: usize,
    pub nodes: usize,
}

impl Engaged {
    /// `object` is what to annotate, as kubectl takes it.
    pub fn message(&self, object: &str) -> String {
        let Self { number, harmed_nodes, nodes } = self;
        format!(
            "the brake holds back removals or NoExecute taints on {harmed_nodes} of the rule's {nodes} nodes; to let \
             them go ahead: kubectl annotate {object} {RELEASE_ANNOTATION}={number} --overwrite"
        )
    }
}

#[derive(Clone, Debug, Default)]
struct Brake {
    is_off: bool,
    spec: Option<String>,
    engaged: Option<Engaged>,
    released_at: Option<u64>,
    /// The changes that were held when it was released, and that have not been made yet. None if it was released
    /// before this term.
    released: Option<NodesByKey>,
    windows: BTreeMap<String, Window>,
    /// When old entries were last taken out of the windows.
    cleaned_at: u64,
}

#[derive(Clone, Debug)]
pub struct Brakes {
    settings: BrakeSettings,
    by_name: BTreeMap<String, Brake>,
    /// For each count, how many nodes had its values when its window began.
    bases: HashMap<String, usize>,
    /// A change has been told to wait for the next review.
    is_awaited: bool,
}

fn window_start(settings: &BrakeSettings, now: u64) -> u64 {
    now.saturating_sub(settings.window.as_secs())
}

fn is_past_limit(settings: &BrakeSettings, harmed: usize, base: usize) -> bool {
    harmed > settings.nodes && 100 * harmed > usize::from(settings.percent) * base
}

impl Brake {
    fn is_released(&self, key: &OwnersKey, node: ShortUid) -> bool {
        self.released.as_ref().and_then(|released| released.get(key)).is_some_and(|nodes| nodes.contains(&node))
    }

    /// Follows a release or an edit, and gives the part of `harmed` that no release covers.
    fn follow(&mut self, control: &Control, mut harmed: NodesByKey, start: u64, now: u64) -> NodesByKey {
        let is_edited = self.spec.replace(control.spec.clone()).is_some_and(|spec| spec != control.spec);
        let is_released_now = self.engaged.is_some_and(|engaged| control.release == Some(engaged.number.to_string()));
        if is_edited || control.is_off {
            self.engaged = None;
            self.released = Some(NodesByKey::new());
        } else if is_released_now {
            self.engaged = None;
            self.released_at = Some(now);
            self.released = None;
            self.windows.clear();
        }
        let is_recent = self.released_at.is_some_and(|time| time > start);
        let released = self.released.get_or_insert_with(|| if is_recent { harmed.clone() } else { NodesByKey::new() });
        released.retain(|key, nodes| {
            let pending = harmed.remove(key).unwrap_or_default();
            harmed.insert(key.clone(), &pending - nodes);
            *nodes = &pending & nodes;
            !nodes.is_empty()
        });
        if released.is_empty() {
            self.released_at = None;
        }
        self.is_off = control.is_off;
        harmed.retain(|_, nodes| !nodes.is_empty() && !control.is_off);
        harmed
    }
}

impl Brakes {
    pub fn new(settings: BrakeSettings, stored: &BTreeMap<String, BrakeState>) -> Self {
        let mut by_name = BTreeMap::<String, Brake>::new();
        for (count, state) in stored.iter().filter(|_| settings.enabled) {
            let name = count.split_once(' ').map_or(count.as_str(), |(name, _)| name);
            let brake = by_name.entry(name.to_owned()).or_default();
            brake.windows.insert(count.clone(), Window::new(state));
            if name == count {
                brake.spec.clone_from(&state.spec);
                brake.engaged = state.engaged_at.map(|number| Engaged { number, ..Engaged::default() });
                brake.released_at = state.released_at;
            }
        }
        Self { settings, by_name, bases: HashMap::new(), is_awaited: false }
    }

    pub fn to_stored(&self) -> BTreeMap<String, BrakeState> {
        let (mut room, mut stored) = (MAX_STORED_NODES, BTreeMap::new());
        let windows = self.by_name.values().flat_map(|brake| &brake.windows).filter(|(_, window)| !window.is_empty());
        let (whole, parts): (Vec<_>, Vec<_>) = windows.partition(|(count, _)| self.by_name.contains_key(*count));
        for (count, window) in whole.into_iter().chain(parts.into_iter().take(MAX_STORED_PARTS)) {
            stored.insert(count.clone(), window.to_stored(&mut room));
        }
        for (name, brake) in
            self.by_name.iter().filter(|(_, brake)| brake.engaged.is_some() || brake.released_at.is_some())
        {
            let state = stored.entry(name.clone()).or_default();
            state.engaged_at = brake.engaged.map(|engaged| engaged.number);
            state.released_at = brake.released_at;
            state.spec.clone_from(&brake.spec);
        }
        stored
    }

    pub fn engaged(&self, name: &str) -> Option<Engaged> {
        self.by_name.get(name)?.engaged
    }

    pub fn engaged_names(&self) -> impl Iterator<Item = &String> {
        self.by_name.iter().filter(|(_, brake)| brake.engaged.is_some()).map(|(name, _)| name)
    }

    /// Those of the keys whose brakes have a say on this node.
    fn counted<'a>(&self, keys: &'a [OwnersKey], node: ShortUid) -> Vec<&'a OwnersKey> {
        let is_exempt = |key: &OwnersKey| {
            self.by_name.get(&key.brake).is_some_and(|brake| brake.is_off || brake.is_released(key, node))
        };
        keys.iter().filter(|key| self.settings.enabled && !is_exempt(key)).collect()
    }

    /// The name of an engaged brake that holds this change.
    pub fn holder<'a>(&self, keys: &'a [OwnersKey], node: ShortUid) -> Option<&'a str> {
        self.counted(keys, node).into_iter().map(|key| key.brake.as_str()).find(|name| self.engaged(name).is_some())
    }

    /// Counts a change that no engaged brake holds, or gives the name of the brake for whose review it must wait.
    ///
    /// Only a review engages a brake, because only a review knows which of the counted Nodes still exist.
    pub fn admit<'a>(&mut self, keys: &'a [OwnersKey], node: ShortUid, now: SystemTime) -> Result<(), &'a str> {
        let (keys, now) = (self.counted(keys, node), unix(now));
        let start = window_start(&self.settings, now);
        for key in &keys {
            let would_pass = |count: String| {
                let window = self.by_name.get(&key.brake).and_then(|brake| brake.windows.get(&count));
                let earlier = window.map_or(0, |window| window.count(start, |other| *other == node));
                is_past_limit(&self.settings, earlier + 1, self.bases.get(&count).copied().unwrap_or(0))
            };
            if key.counts().any(would_pass) {
                self.is_awaited = true;
                return Err(&key.brake);
            }
        }
        for key in keys {
            let brake = self.by_name.entry(key.brake.clone()).or_default();
            // Old entries go only when a new one comes, so that nothing is written at rest.
            if std::mem::replace(&mut brake.cleaned_at, now) != now {
                brake.windows.retain(|_, window| {
                    window.forget_until(start);
                    !window.is_empty()
                });
            }
            for count in key.counts() {
                brake.windows.entry(count).or_default().add(node, now);
            }
        }
        Ok(())
    }

    /// Looks at all that is about to happen, so that a bad edit is held before its first change. `controls` has every
    /// brake there is, other than those for which `is_unread` holds. Tells whether a change may no longer have to wait.
    pub fn review(
        &mut self,
        exposure: &Exposure,
        controls: &BTreeMap<String, Control>,
        is_unread: impl Fn(&str) -> bool,
        now: SystemTime,
    ) -> bool {
        self.by_name.retain(|name, _| controls.contains_key(name) || is_unread(name));
        // A count with a smaller base is past the percentage whenever it is past the number.
        let bases = exposure.given().filter(|(_, nodes)| *nodes > self.settings.nodes);
        self.bases = bases.map(|(count, nodes)| (count.clone(), nodes)).collect();
        let mut has_opened = std::mem::take(&mut self.is_awaited);
        if self.settings.enabled {
            for (name, control) in controls {
                let before = self.engaged(name).map(|engaged| engaged.number);
                self.review_one(name, control, exposure, unix(now));
                has_opened |= before.is_some() && self.engaged(name).is_none();
            }
        }
        has_opened
    }

    fn review_one(&mut self, name: &str, control: &Control, exposure: &Exposure, now: u64) {
        let (brake, start) = (self.by_name.entry(name.to_owned()).or_default(), window_start(&self.settings, now));
        let last_number = brake.engaged.map(|engaged| engaged.number);
        let harmed = exposure.harmed.iter().filter(|(key, _)| key.brake == name);
        let harmed =
            brake.follow(control, harmed.map(|(key, nodes)| (key.clone(), nodes.clone())).collect(), start, now);
        let mut by_count: BTreeMap<_, BTreeSet<ShortUid>> =
            brake.windows.keys().map(|name| (name.clone(), [].into())).collect();
        for (key, nodes) in &harmed {
            for count in key.counts() {
                by_count.entry(count).or_default().extend(nodes);
            }
        }
        let mut is_past = false;
        for (count, nodes) in &by_count {
            let earlier = brake.windows.get_mut(count).map_or(0, |window| {
                window.keep_only(&exposure.existing);
                window.count(start, |node| nodes.contains(node))
            });
            let base = exposure.nodes_given(count) + earlier;
            is_past |= !nodes.is_empty() && is_past_limit(&self.settings, earlier + nodes.len(), base);
            self.bases.insert(count.clone(), base);
        }
        // An annotation that is already on the rule, or that is meant for the last edit, must not release it.
        let is_used = |number: &u64| last_number == Some(*number) || control.release == Some(number.to_string());
        let new_number = (now..).find(|number| !is_used(number)).filter(|_| is_past);
        let number = brake.engaged.map(|engaged| engaged.number).or(new_number).filter(|_| !harmed.is_empty());
        brake.engaged = number.map(|number| Engaged {
            number,
            harmed_nodes: by_count.get(name).map_or(0, BTreeSet::len),
            nodes: exposure.nodes_given(name),
        });
    }
}

#[cfg(test)]
mod tests;
