//! A small sorted map of strings whose entries can be shared. Labels and facts repeat from node to node, and a
//! shared entry costs eight bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::SharedValues;

type Entry = (Arc<str>, Box<str>);
type Pair = Arc<Entry>;

const MOST_FOR_A_SCAN: usize = 48;
/// A larger map stays out of the pool, which would keep it long after its Node has let go of it.
const MOST_TO_SHARE: usize = 1024;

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
        Self::of_sorted(all.into_values().collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Of two entries with one key, the later is kept.
impl<K: Into<Arc<str>>, V: Into<Box<str>>> FromIterator<(K, V)> for Pairs {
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
        /// A plain `Cow` is always read into a copy.
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        let entries = std::iter::from_fn(|| map.next_entry::<Key<'de>, Box<str>>().transpose());
        entries.map(|entry| entry.map(|(Key(key), value)| (key, value))).collect()
    }
}

/// The maps, entries and keys in use.
#[derive(Debug, Default)]
pub struct Pool {
    maps: SharedValues<[Pair]>,
    entries: Entries,
}

#[derive(Debug, Default)]
struct Entries {
    pairs: SharedValues<Entry>,
    keys: SharedValues<str>,
}

impl Pool {
    pub fn share(&mut self, pairs: &mut Pairs) {
        if (1..=MOST_TO_SHARE).contains(&pairs.len()) {
            self.maps.share_with_parts(&mut pairs.0, |all| self.entries.share(all));
        }
    }

    /// For a map that no other is likely to equal.
    pub fn share_entries(&mut self, pairs: &mut Pairs) {
        if pairs.len() <= MOST_TO_SHARE {
            self.entries.share(&mut pairs.0);
        }
    }
}

impl Entries {
    fn share(&mut self, all: &mut Arc<[Pair]>) {
        for pair in Arc::make_mut(all) {
            self.pairs.share_with_parts(pair, |pair| self.keys.share_with_parts(&mut Arc::make_mut(pair).0, |_| ()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_maps_entries_and_keys_are_shared() {
        let mut pool = Pool::default();
        let [first, equal, other] = ["2", "2", "3"].map(|value| {
            let mut pairs = Pairs::from_iter([("b", "old"), ("a", "1"), ("b", value)]);
            pool.share(&mut pairs);
            assert_eq!(pairs.iter().collect::<Vec<_>>(), [("a", "1"), ("b", value)]);
            pairs.0
        });
        assert!(Arc::ptr_eq(&first, &equal));
        assert!(Arc::ptr_eq(&first[0], &other[0]));
        assert!(Arc::ptr_eq(&first[1].0, &other[1].0));
    }

    /// A kubelet can give its Node 140,000 labels, and others at each write.
    #[test]
    fn nothing_is_kept_of_a_huge_map() {
        for share in [Pool::share, Pool::share_entries] {
            let (mut pool, mut pairs) = (Pool::default(), (0..5000).map(|n| (n.to_string(), "")).collect::<Pairs>());
            share(&mut pool, &mut pairs);
            let (entry, key) = (Arc::downgrade(&pairs.0[0]), Arc::downgrade(&pairs.0[0].0));
            drop(pairs);
            assert_eq!((entry.strong_count(), key.strong_count()), (0, 0));
        }
    }

    /// A kubelet can give a condition a status of a megabyte, and another at each write.
    #[test]
    fn little_is_kept_of_what_is_no_longer_used_whatever_its_size() {
        for (count, bytes, most_kept) in [(20_000, 0, 1000), (20_000, 50, 1000), (100, 100_000, 3)] {
            let (mut pool, mut kept, mut dropped) = (Pool::default(), Pairs::from_iter([("a", "1")]), Vec::new());
            pool.share(&mut kept);
            for n in 0..count {
                let mut pairs = Pairs::from_iter([("a", "1".to_owned()), ("b", format!("{n}{}", "x".repeat(bytes)))]);
                pool.share(&mut pairs);
                assert!(Arc::ptr_eq(&kept.0[0], &pairs.0[0]));
                dropped.push(Arc::downgrade(&pairs.0[1]));
            }
            assert!(dropped.iter().filter(|pair| pair.strong_count() > 0).count() <= most_kept, "of {bytes} bytes");
        }
    }
}
