//! Waits on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Far above any real wait, since tests share two cores. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

fn poll<T>(mut look: impl FnMut() -> Result<T, String>) -> Result<T, String> {
    let start = Instant::now();
    loop {
        match look() {
            Err(_) if start.elapsed() < PATIENCE => {
                std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(500)))
            }
            result => return result,
        }
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(poll(|| holds().then_some(()).ok_or_else(String::new)).is_ok(), "gave up waiting until {what}");
}

#[track_caller]
pub fn until_equal<T: PartialEq<U> + Debug, U: Debug>(mut look: impl FnMut() -> T, wanted: U) {
    let result = poll(|| Some(look()).filter(|seen| *seen != wanted).map_or(Ok(()), |seen| Err(format!("{seen:?}"))));
    if let Err(seen) = result {
        panic!("gave up waiting for\n  {wanted:?}\nand last saw\n  {seen}");
    }
}
