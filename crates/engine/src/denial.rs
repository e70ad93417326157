//! One key that admission denies fails a whole patch. This finds those keys, and remembers them for a while, so that
//! the rest of the Node is still written.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use nodevouch_api::owned_keys::Key;
use nodevouch_api::status::DeniedKey;

use crate::outputs::Changes;

/// Dry runs for one patch. What is still undecided after them counts as denied.
const MAX_PROBES: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(15);
/// Where many Nodes are affected, each waits longer, so that there are at most ten retries a second.
const RETRY_PER_NODE: Duration = Duration::from_millis(100);
/// For one Node, and for the summary. A kubelet can plant thousands of labels that a webhook then protects.
const MAX_KEYS: usize = 256;
const NAMED_NODES: usize = 5;

/// Halves a denied patch until the keys that cause the denial are found. The caller sends each probe as a dry run.
pub struct Search {
    changes: Changes,
    allowed: BTreeSet<Key>,
    /// The groups that are still to be tried, the next one last.
    groups: Vec<Vec<Key>>,
    probes: usize,
    /// Each key, with what the API server said.
    pub denied: BTreeMap<Key, String>,
}

impl Search {
    /// `suspects` were denied before, so each is tried alone.
    pub fn new(changes: Changes, cause: &str, suspects: &BTreeSet<Key>) -> Self {
        let (old, new): (Vec<_>, Vec<_>) = changes.0.keys().cloned().partition(|key| suspects.contains(key));
        let mut search =
            Self { changes, allowed: BTreeSet::new(), groups: Vec::new(), probes: 0, denied: BTreeMap::new() };
        if old.is_empty() || search.changes.0.len() == 1 {
            search.split([old, new].concat(), cause);
        } else {
            search.groups = old.into_iter().map(|key| vec![key]).chain([new]).filter(|keys| !keys.is_empty()).collect();
        }
        search
    }

    /// The changes to try next: all that has been allowed so far, and one more group.
    pub fn probe(&self) -> Option<Changes> {
        let group = self.groups.last()?;
        Some(self.changes.filter(|key| self.allowed.contains(key) || group.contains(key)))
    }

    /// Takes the answer to the last probe: None if it passed, or what the API server said.
    pub fn answer(&mut self, denial: Option<&str>) {
        let group = self.groups.pop().unwrap_or_default();
        self.probes += 1;
        match denial {
            None => self.allowed.extend(group),
            Some(cause) => self.split(group, cause),
        }
    }

    fn split(&mut self, mut group: Vec<Key>, cause: &str) {
        if group.len() > 1 && self.probes + self.groups.len() < MAX_PROBES {
            self.groups.push(group.split_off(group.len() / 2));
            self.groups.push(group);
        } else {
            self.denied.extend(group.into_iter().map(|key| (key, cause.to_owned())));
        }
    }
}

#[derive(Clone, Debug)]
struct Blocked {
    causes: BTreeMap<Key, String>,
    failures: u32,
    retry_at: SystemTime,
}

/// The changes that admission has denied or undone, by Node name.
#[derive(Clone, Debug, Default)]
pub struct Denials(BTreeMap<String, Blocked>);

impl Denials {
    /// The keys to leave out of this Node's plan for now.
    pub fn blocked(&self, node: &str, now: SystemTime) -> BTreeSet<Key> {
        if self.retry_at(node).is_some_and(|time| now < time) { self.suspects(node) } else { BTreeSet::new() }
    }

    pub fn suspects(&self, node: &str) -> BTreeSet<Key> {
        self.0.get(node).into_iter().flat_map(|blocked| blocked.causes.keys().cloned()).collect()
    }

    pub fn node_count(&self) -> usize {
        self.0.len()
    }

    pub fn retry_at(&self, node: &str) -> Option<SystemTime> {
        self.0.get(node).map(|blocked| blocked.retry_at)
    }

    pub fn add(&mut self, node: &str, causes: BTreeMap<Key, String>, now: SystemTime) {
        if causes.is_empty() {
            return;
        }
        let slowest = SLOWEST_RETRY.max(RETRY_PER_NODE * self.0.len() as u32);
        let new = || Blocked { causes: BTreeMap::new(), failures: 0, retry_at: now };
        let blocked = self.0.entry(node.to_owned()).or_insert_with(new);
        blocked.causes.extend(causes.into_iter().take(MAX_KEYS));
        blocked.retry_at = now + FIRST_RETRY.saturating_mul(2_u32.saturating_pow(blocked.failures)).min(slowest);
        blocked.failures += 1;
    }

    /// Forgets the keys that this Node no longer waits for. Tells whether there were any.
    pub fn retain(&mut self, node: &str, still_denied: &BTreeSet<Key>) -> bool {
        let Some(blocked) = self.0.get_mut(node) else { return false };
        let count = blocked.causes.len();
        blocked.causes.retain(|key, _| still_denied.contains(key));
        let has_changed = blocked.causes.len() != count;
        if blocked.causes.is_empty() {
            self.0.remove(node);
        }
        has_changed
    }

    pub fn summary(&self) -> Vec<DeniedKey> {
        let mut by_key = BTreeMap::new();
        for (node, blocked) in &self.0 {
            for (key, cause) in &blocked.causes {
                let new = || DeniedKey { key: key.clone(), count: 0, nodes: Vec::new(), cause: cause.clone() };
                let denied = by_key.entry(key).or_insert_with(new);
                denied.count += 1;
                denied.nodes.extend((denied.count <= NAMED_NODES).then(|| node.clone()));
            }
        }
        by_key.into_values().take(MAX_KEYS).collect()
    }
}

#[cfg(test)]
mod tests {
    use nodevouch_api::owned_keys::Output;

    use super::*;

    #[test]
    fn the_search_finds_exactly_the_denied_keys_in_few_probes() {
        let key = |n: u32| Key::new(Output::Label, format!("k{n:02}"));
        let changes = Changes((0..40).map(|n| (key(n), None)).collect());
        for (denied, suspects, most_probes) in
            [(vec![7], vec![], 12), (vec![0, 21, 39], vec![], 30), (vec![3], vec![3, 4], 3)]
        {
            let [denied, suspects] =
                [denied, suspects].map(|numbers| numbers.into_iter().map(key).collect::<BTreeSet<_>>());
            let mut search = Search::new(changes.clone(), "no", &suspects);
            while let Some(probe) = search.probe() {
                search.answer(probe.0.keys().any(|key| denied.contains(key)).then_some("no"));
            }
            assert!(search.probes <= most_probes, "{}", search.probes);
            assert_eq!(search.denied.into_keys().collect::<BTreeSet<_>>(), denied);
        }
    }
}
