//! Values that repeat from node to node, kept once.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// It is read and written as the value itself. A copy is cheap.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Shared<T>(Arc<T>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

/// The values in use.
#[derive(Debug)]
pub struct SharedValues<T: ?Sized> {
    values: HashSet<Arc<T>>,
    /// Since the last sweep. A count would not do, since a node chooses how large its values are.
    added_bytes: usize,
}

/// A sweep is due when this much has been added for each value, so sweeping takes constant time for each byte.
const SWEEP_BYTES_FOR_EACH: usize = 16;
/// What a value takes beside its contents. It must be well above `SWEEP_BYTES_FOR_EACH`, or
/// small values would never be swept.
const OVERHEAD_BYTES: usize = 64;
const LEAST_SWEEP_BYTES: usize = 16 * 1024;

impl<T: ?Sized> Default for SharedValues<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), added_bytes: 0 }
    }
}

impl<T: Eq + Hash> SharedValues<T> {
    /// Replaces the value with an equal one that is in use, if there is one.
    pub fn share(&mut self, value: &mut Shared<T>) {
        self.share_with_parts(&mut value.0, |_| ());
    }
}

impl<T: Eq + Hash + ?Sized> SharedValues<T> {
    /// `share_parts` is called for a value that is not in use yet.
    pub(crate) fn share_with_parts(&mut self, value: &mut Arc<T>, share_parts: impl FnOnce(&mut Arc<T>)) {
        if let Some(shared) = self.values.get(value) {
            *value = Arc::clone(shared);
            return;
        }
        share_parts(value);
        self.values.insert(Arc::clone(value));
        self.added_bytes += OVERHEAD_BYTES + ByteCount::of(value);
        if self.added_bytes > LEAST_SWEEP_BYTES + SWEEP_BYTES_FOR_EACH * self.values.len() {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.values.shrink_to(2 * self.values.len());
            self.added_bytes = 0;
        }
    }
}

/// Weighs a value by the bytes that a hash of it would read.
struct ByteCount(usize);

impl ByteCount {
    fn of(value: &impl Hash) -> usize {
        let mut count = Self(0);
        value.hash(&mut count);
        count.0
    }
}

impl Hasher for ByteCount {
    fn write(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}
