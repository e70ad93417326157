//! Whether the machine has room for one more test, as `make --load-average` asks it.

use std::time::Duration;

/// With this many threads ready to run on each core, the cores never stand idle and a request still takes only moments.
const BUSY_THREADS_PER_CORE: usize = 3;
const SAMPLES: usize = 8;
const SAMPLE_EVERY: Duration = Duration::from_millis(20);

/// The load averages are a minute behind, so this reads the count that they are made from.
fn ready_threads() -> usize {
    let text = std::fs::read_to_string("/proc/loadavg").unwrap();
    text.split([' ', '/']).nth(3).unwrap().parse().unwrap()
}

/// It takes a moment to tell.
pub fn is_busy() -> bool {
    let mut total = 0;
    for _ in 0..SAMPLES {
        std::thread::sleep(SAMPLE_EVERY);
        // One of them is this thread.
        total += ready_threads().saturating_sub(1);
    }
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    total >= SAMPLES * BUSY_THREADS_PER_CORE * cores
}
