//! The watches, and the cache that they feed.

mod cache;
pub mod evaluator;
mod feed;
pub mod live;
mod nfd;
mod watcher;

pub use cache::Index;
pub use feed::feed;
pub use watcher::{Followed, Seen, Watcher};
