//! What a list and a watch tell about the objects of one kind.
//!
//! A list changes a cache in place, and only a list that has come whole removes anything. So a second list takes no
//! second copy, and a list that fails half way loses nothing.

use std::collections::HashSet;

#[derive(Clone, Debug)]
pub enum Event<T> {
    ListStarted,
    Listed(T),
    ListEnded(ListedNames),
    Applied(T),
    Deleted(T),
}

/// The names of all the objects that a list has shown.
#[derive(Clone, Debug, Default)]
pub struct ListedNames(HashSet<String>);

impl ListedNames {
    pub fn add(&mut self, name: String) {
        self.0.insert(name);
    }

    /// Those of a cache's names that the list has not shown.
    pub fn gone<'a>(&self, cached: impl Iterator<Item = &'a String>) -> Vec<String> {
        cached.filter(|name| !self.0.contains(*name)).cloned().collect()
    }
}

impl<T> Event<T> {
    /// The events of a whole list of these objects.
    pub fn list(objects: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> Vec<Self> {
        let objects: Vec<_> = objects.into_iter().collect();
        let names = ListedNames(objects.iter().map(|object| name(object).to_owned()).collect());
        let listed = objects.into_iter().map(Self::Listed);
        [Self::ListStarted].into_iter().chain(listed).chain([Self::ListEnded(names)]).collect()
    }
}
