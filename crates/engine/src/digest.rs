//! Short stand-ins for values, by which a change is noticed.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

/// Equal for equal values within one process. Its key is random, so a node cannot make two values collide.
pub fn of(value: impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(value)
}

/// The start of the text's SHA-256, in hex. It is stored, so it must be the same in every release.
pub fn stored(text: &str, bytes: usize) -> String {
    Sha256::digest(text)[..bytes].iter().map(|byte| format!("{byte:02x}")).collect()
}
