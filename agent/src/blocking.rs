//! Runs what can block for ever: a read from a stuck device or mount, or a name lookup.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

#[derive(Debug, thiserror::Error)]
#[error("it did not answer within {}s", .0.as_secs())]
pub struct Stuck(Duration);

/// Runs one job at a time on a thread that nothing waits for at exit. A job that hangs holds one thread, however
/// often it is asked for again.
#[derive(Clone, Debug)]
pub struct Lane {
    free: Arc<Semaphore>,
    timeout: Duration,
}

impl Lane {
    pub fn new(timeout: Duration) -> Self {
        Self { free: Arc::new(Semaphore::new(1)), timeout }
    }

    /// The same lane, for a job that may take another time.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T, Stuck> {
        let stuck = Stuck(self.timeout);
        let Ok(permit) = Arc::clone(&self.free).try_acquire_owned() else { return Err(stuck) };
        let (sender, receiver) = oneshot::channel();
        let spawned = std::thread::Builder::new().spawn(move || {
            let result = job();
            drop(permit);
            let _ = sender.send(result);
        });
        match (spawned, tokio::time::timeout(self.timeout, receiver).await) {
            (Ok(thread), Ok(Ok(result))) => {
                // Once it has ended, the next thread takes over its stack and heap rather than growing new ones.
                let _ = thread.join();
                Ok(result)
            }
            _ => Err(stuck),
        }
    }
}
