//! What a list and a watch tell about the objects of one kind.
//!
//! A list changes a cache in place, and only a list that has come whole removes anything. So a second list takes no
//! second copy, and a list that fails half way loses nothing.

use std::collections::HashSet;
use std::hash::BuildHasher;

#[derive(Clone, Debug)]
pub enum Event<T> {
    ListStarted,
    Listed(T),
    ListEnded(ListedNames),
    Applied(T),
    Deleted(T),
}

/// All the objects that a list has shown, as hashes of their names. Anyone with a token can choose a request's name.
#[derive(Clone, Debug, Default)]
pub struct ListedNames(HashSet<u64>);

impl ListedNames {
    /// Its key is random, so nobody can choose two names with one hash.
    fn hash(&self, name: &str) -> u64 {
        self.0.hasher().hash_one(name)
    }

    pub fn add(&mut self, name: &str) {
        self.0.insert(self.hash(name));
    }

    /// Those of a cache's names that the list has not shown.
    pub fn gone<'a>(&self, cached: impl Iterator<Item = &'a String>) -> Vec<String> {
        cached.filter(|name| !self.0.contains(&self.hash(name))).cloned().collect()
    }
}

impl<T> Event<T> {
    /// The events of a whole list of these objects.
    pub fn list(objects: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> Vec<Self> {
        let objects: Vec<_> = objects.into_iter().collect();
        let mut names = ListedNames::default();
        objects.iter().for_each(|object| names.add(name(object)));
        let listed = objects.into_iter().map(Self::Listed);
        [Self::ListStarted].into_iter().chain(listed).chain([Self::ListEnded(names)]).collect()
    }
}
