//! What a source gives.

use std::io;

pub struct Reading<T> {
    pub found: T,
    /// Why there may be more than was found. What is not found is then unknown, not absent.
    pub gap: Option<io::Error>,
}

impl<T> Reading<T> {
    pub fn whole(found: T) -> Self {
        Self { found, gap: None }
    }
}
