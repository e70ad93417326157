//! What each of NFD mode's owners says about one node.

use std::sync::Arc;

use nodevouch_api::nfd::Owner;
use nodevouch_api::owned_keys::Key;

use crate::rules::Outcome;

/// Most owners say the same about many nodes, so the parts are shared.
#[derive(Clone, Debug, Default)]
pub struct Evaluation {
    /// In NFD's order, so a later one wins. An owner that gives nothing has none.
    pub statements: Vec<Arc<Statement>>,
    pub summary: Arc<Summary>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Statement {
    pub owner: Arc<Owner>,
    /// Sorted by key. A Node with one label of its own still shares the others.
    pub(super) entries: Vec<Arc<Entry>>,
    /// It could give any other key whose name starts with one of these. The rest are absent.
    pub(super) unknown: Vec<String>,
    pub is_refused: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    pub key: Key,
    pub value: String,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Summary {
    /// For each NodeFeatureRule, in the order of their names. An object matches if one of its rules does.
    pub outcomes: Vec<Outcome>,
    pub problems: Vec<Problem>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub owner: Arc<Owner>,
    /// The key that is left out. None where the rule itself fails.
    pub key: Option<Key>,
    pub why: String,
    /// What the rule had set stays, since it could not be run.
    pub leaves_unknown: bool,
}

impl Statement {
    pub fn values(&self) -> impl ExactSizeIterator<Item = (&Key, &str)> {
        self.entries.iter().map(|entry| (&entry.key, entry.value.as_str()))
    }

    pub fn gives(&self, key: &Key) -> bool {
        self.entries.binary_search_by(|entry| entry.key.cmp(key)).is_ok()
    }

    /// For a key that it does not give.
    pub fn is_unknown(&self, key: &Key) -> bool {
        self.unknown.iter().any(|start| key.name.starts_with(start))
    }

    /// An estimate of its memory, without that of its entries.
    pub(super) fn bytes(&self) -> usize {
        128 + size_of_val(&self.entries[..]) + self.unknown.iter().map(|start| start.len() + 48).sum::<usize>()
    }
}

impl Entry {
    /// An estimate of its memory.
    pub fn bytes(&self) -> usize {
        self.key.name.len() + self.value.len() + 128
    }
}

impl Summary {
    /// An estimate of its memory.
    pub(super) fn bytes(&self) -> usize {
        let text = |problem: &Problem| problem.why.len() + problem.key.as_ref().map_or(0, |key| key.name.len());
        96 + self.outcomes.len() + self.problems.iter().map(|problem| text(problem) + 112).sum::<usize>()
    }
}

impl Evaluation {
    /// Whether something that is unknown could give this key. An owner that could give any key does not count.
    pub fn could_give(&self, key: &Key) -> bool {
        let mut starts = self.statements.iter().flat_map(|statement| &statement.unknown);
        starts.any(|start| !start.is_empty() && key.name.starts_with(start))
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { owner, key, why, .. } = self;
        match key {
            Some(key) => write!(f, "{key} from {} is left out: {why}", owner.by),
            None if owner.by == Owner::OBJECTS => write!(f, "the NodeFeature {why}"),
            None => write!(f, "the rule \"{}\" in {}: {why}", owner.rule, owner.by),
        }
    }
}
