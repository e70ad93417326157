//! A small sorted map of strings whose entries can be shared. Labels and facts repeat from node to node, and a
//! shared entry costs eight bytes.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

type Pair = Arc<(Box<str>, Box<str>)>;

const MOST_FOR_A_SCAN: usize = 48;

/// A copy is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pairs(Arc<[Pair]>);

impl Pairs {
    /// All that are empty share one allocation.
    fn of_sorted(pairs: Vec<Pair>) -> Self {
        if pairs.is_empty() { Self::default() } else { Self(pairs.into()) }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        // Most keys differ in length, so for a Node's few labels this compares fewer bytes than a binary search.
        let index = if self.0.len() <= MOST_FOR_A_SCAN {
            self.0.iter().position(|pair| *pair.0 == *key)
        } else {
            self.0.binary_search_by(|pair| (*pair.0).cmp(key)).ok()
        };
        index.map(|index| &*self.0[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|pair| (&*pair.0, &*pair.1))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    /// The entries whose keys pass.
    #[must_use]
    pub fn filter(&self, passes: impl Fn(&str) -> bool) -> Self {
        Self::of_sorted(self.0.iter().filter(|pair| passes(&pair.0)).cloned().collect())
    }

    /// A copy in which each key has the given value, or is removed.
    #[must_use]
    pub fn with<'a>(&self, changes: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Self {
        let mut all: BTreeMap<&str, Pair> = self.0.iter().map(|pair| (&*pair.0, Arc::clone(pair))).collect();
        for (key, value) in changes {
            match value {
                Some(value) => all.insert(key, Arc::new((key.into(), value.into()))),
                None => all.remove(key),
            };
        }
        Self(all.into_values().collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Of two entries with one key, the later is kept.
impl<K: Into<Box<str>>, V: Into<Box<str>>> FromIterator<(K, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut pairs: Vec<Pair> =
            entries.into_iter().map(|(key, value)| Arc::new((key.into(), value.into()))).collect();
        // The API server and the agent send them sorted.
        if !pairs.is_sorted_by(|a, b| a.0 < b.0) {
            pairs.reverse();
            pairs.sort_by(|a, b| a.0.cmp(&b.0));
            pairs.dedup_by(|a, b| a.0 == b.0);
        }
        Self::of_sorted(pairs)
    }
}

impl Serialize for Pairs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PairsVisitor)
    }
}

struct PairsVisitor;

impl<'de> Visitor<'de> for PairsVisitor {
    type Value = Pairs;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs, A::Error> {
        std::iter::from_fn(|| map.next_entry::<Box<str>, Box<str>>().transpose()).collect()
    }
}

/// The entries in use.
#[derive(Debug, Default)]
pub struct Pool {
    pairs: HashSet<Pair>,
    after_last_sweep: usize,
}

impl Pool {
    pub fn share(&mut self, pairs: &mut Pairs) {
        if pairs.is_empty() {
            return;
        }
        for pair in Arc::make_mut(&mut pairs.0) {
            if let Some(shared) = self.pairs.get(pair) {
                *pair = Arc::clone(shared);
            } else {
                self.pairs.insert(Arc::clone(pair));
            }
        }
        // Sweeping each time it has grown by a quarter takes constant time for each entry.
        if self.pairs.len() > self.after_last_sweep + self.after_last_sweep / 4 + 1024 {
            self.pairs.retain(|pair| Arc::strong_count(pair) > 1);
            self.after_last_sweep = self.pairs.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_entries_are_shared_and_unused_ones_are_let_go() {
        let mut pool = Pool::default();
        let mut kept = Pairs::from_iter([("b", "old"), ("a", "1"), ("b", "2")]);
        pool.share(&mut kept);
        for n in 0..10_000 {
            let mut passing = Pairs::from_iter([("a".to_owned(), "1".to_owned()), ("c".to_owned(), n.to_string())]);
            pool.share(&mut passing);
            assert!(Arc::ptr_eq(&kept.0[0], &passing.0[0]));
        }
        assert!(pool.pairs.len() < 2000);
        assert_eq!(kept.iter().collect::<Vec<_>>(), [("a", "1"), ("b", "2")]);
    }
}
