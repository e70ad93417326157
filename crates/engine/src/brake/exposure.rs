//! What the brakes count: for each owner and each of its keys, the nodes that have it and those about to be harmed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use nodevouch_api::Node;
use nodevouch_api::owned_keys::Key;

use crate::evidence::short_uid;

/// The start of a Node's UID, with no allocation. One slip can harm a hundred keys on every Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShortUid([u8; 8]);

impl ShortUid {
    pub fn of(node: &Node) -> Self {
        Self::new(short_uid(node))
    }

    pub(super) fn new(text: &str) -> Self {
        Self(std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0)))
    }
}

impl fmt::Display for ShortUid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

/// One key of one owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnersKey {
    /// The name of the brake that looks after it.
    pub brake: String,
    /// Where one brake looks after several rules, the name of this one.
    pub rule: String,
    pub key: Key,
}

impl OwnersKey {
    /// The names of the counts that it is part of: the brake's, the rule's and the key's own.
    pub(super) fn counts(&self) -> impl Iterator<Item = String> {
        let Self { brake, rule, key } = self;
        let of_rule = (!rule.is_empty()).then(|| format!("{brake} {rule}"));
        [Some(brake.clone()), of_rule, Some(format!("{brake} {rule} {key}"))].into_iter().flatten()
    }
}

pub(super) type NodesByKey = BTreeMap<OwnersKey, BTreeSet<ShortUid>>;

#[derive(Clone, Debug, Default)]
pub struct Exposure {
    /// By the name of a count, its place in `given`.
    ids: HashMap<String, usize>,
    given: Vec<Given>,
    pub(super) harmed: NodesByKey,
    /// The Nodes that are neither gone nor going.
    pub(super) existing: BTreeSet<ShortUid>,
}

/// The counts that one key of one owner is part of, in one [`Exposure`].
#[derive(Clone, Debug)]
pub struct CountIds(Vec<usize>);

#[derive(Clone, Debug, Default)]
struct Given {
    nodes: usize,
    /// So that a node with several keys of one owner counts once.
    last: Option<ShortUid>,
}

impl Exposure {
    pub fn add_node(&mut self, node: ShortUid) {
        self.existing.insert(node);
    }

    pub fn counts_of(&mut self, key: &OwnersKey) -> CountIds {
        let id = |count| {
            *self.ids.entry(count).or_insert_with(|| {
                self.given.push(Given::default());
                self.given.len() - 1
            })
        };
        CountIds(key.counts().map(id).collect())
    }

    /// The owner has given this key to the node, or is about to. All of one node's keys must be added in a row.
    pub fn add_given(&mut self, counts: &CountIds, node: ShortUid) {
        for id in &counts.0 {
            let given = &mut self.given[*id];
            if given.last.replace(node) != Some(node) {
                given.nodes += 1;
            }
        }
    }

    pub fn add_harmed(&mut self, key: OwnersKey, node: ShortUid) {
        let counts = self.counts_of(&key);
        self.add_given(&counts, node);
        self.harmed.entry(key).or_default().insert(node);
    }

    pub(super) fn given(&self) -> impl Iterator<Item = (&String, usize)> {
        self.ids.iter().map(|(count, id)| (count, self.given[*id].nodes))
    }

    pub(super) fn nodes_given(&self, count: &str) -> usize {
        self.ids.get(count).map_or(0, |id| self.given[*id].nodes)
    }
}
