//! Runs a job for each key that is triggered: a bounded number at once, never two for one key, and again with
//! backoff after a failure.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::pin::pin;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{Stream, StreamExt, stream};
use nodevouch_process::backoff::Backoff;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::time::{DelayQueue, delay_queue};

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(15) };
/// The delay queue refuses a delay of years. A job that is run early only asks for the rest of its delay.
const LONGEST_DELAY: Duration = Duration::from_hours(24);

const KEPT_ROOM: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    /// With the time after which the job must run again even if nothing triggers it.
    Done(Option<Duration>),
    /// The job has logged why.
    Failed,
}

enum State {
    Waiting {
        slot: delay_queue::Key,
        is_triggered: bool,
    },
    /// With the time that a trigger has asked for meanwhile.
    Running(Option<Instant>),
}

struct Schedule<K> {
    queue: DelayQueue<K>,
    states: HashMap<K, State>,
    /// Of the keys that wait, those that a trigger asked for.
    triggered: usize,
}

impl<K: Clone + Eq + Hash> Schedule<K> {
    /// Of two times for one key, the earlier counts.
    fn add(&mut self, key: K, time: Instant, is_trigger: bool) {
        match self.states.entry(key) {
            Entry::Vacant(entry) => {
                let slot = self.queue.insert_at(entry.key().clone(), time);
                entry.insert(State::Waiting { slot, is_triggered: is_trigger });
                self.triggered += usize::from(is_trigger);
            }
            Entry::Occupied(entry) => match entry.into_mut() {
                State::Running(asked) => *asked = Some(asked.map_or(time, |asked| asked.min(time))),
                State::Waiting { slot, is_triggered } => {
                    if time < self.queue.deadline(slot) {
                        self.queue.reset_at(slot, time);
                    }
                    self.triggered += usize::from(is_trigger && !*is_triggered);
                    *is_triggered |= is_trigger;
                }
            },
        }
    }

    fn start(&mut self, key: &K) {
        if let Some(State::Waiting { is_triggered: true, .. }) = self.states.insert(key.clone(), State::Running(None)) {
            self.triggered -= 1;
        }
    }

    fn finish(&mut self, key: K, delay: Option<Duration>) {
        if let Some(State::Running(Some(asked))) = self.states.remove(&key) {
            self.add(key.clone(), asked, true);
        }
        if let Some(delay) = delay {
            self.add(key, after(delay), false);
        }
        // The room that every Node of a large cluster takes is needed only now and then.
        if self.states.is_empty() && self.states.capacity() > KEPT_ROOM {
            (self.states, self.queue) = (HashMap::new(), DelayQueue::new());
        }
    }
}

fn after(delay: Duration) -> Instant {
    Instant::now() + delay.min(LONGEST_DELAY)
}

/// A trigger is a key, and the longest that its job may wait. `depth` counts the triggered keys that wait.
pub async fn run<K: Clone + Eq + Hash>(
    triggers: impl Stream<Item = (K, Duration)>,
    (workers, depth): (usize, &Gauge),
    job: impl AsyncFn(&K) -> Outcome,
) {
    let (mut triggers, job) = (pin!(triggers.fuse()), &job);
    let mut schedule = Schedule { queue: DelayQueue::new(), states: HashMap::new(), triggered: 0 };
    let (mut running, mut failures) = (FuturesUnordered::new(), HashMap::<K, u32>::new());
    loop {
        depth.set(schedule.triggered as i64);
        tokio::select! {
            biased;
            Some((key, delay)) = triggers.next() => schedule.add(key, after(delay), true),
            Some((outcome, key)) = running.next() => {
                let count = failures.remove(&key).unwrap_or(0) + 1;
                let delay = match outcome {
                    Outcome::Done(delay) => delay,
                    Outcome::Failed => {
                        failures.insert(key.clone(), count);
                        Some(BACKOFF.after(count))
                    }
                };
                schedule.finish(key, delay);
            }
            Some(due) = schedule.queue.next(), if running.len() < workers => {
                let key = due.into_inner();
                schedule.start(&key);
                running.push(async move { (job(&key).await, key) });
            }
            else => return,
        }
    }
}

/// Runs a job that has no key: at once, and then when it is triggered.
pub async fn run_single(triggers: impl Stream<Item = Duration>, job: impl AsyncFn() -> Outcome) {
    let triggers = stream::iter([Duration::ZERO]).chain(triggers).map(|delay| ((), delay));
    run(triggers, (1, &Gauge::default()), async |()| job().await).await;
}

/// An item each time that the channel is marked as changed.
pub fn changes<T>(receiver: watch::Receiver<T>) -> impl Stream<Item = ()> {
    stream::unfold(receiver, async |mut receiver| receiver.changed().await.ok().map(|()| ((), receiver)))
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn triggers_merge_one_during_a_run_is_kept_and_a_failure_is_retried() {
        let (start, runs, second) = (Instant::now(), RefCell::new(Vec::new()), Duration::from_secs(1));
        let during_the_run = stream::once(tokio::time::sleep(second)).map(|()| ("a", Duration::ZERO));
        let triggers =
            stream::iter([("a", 9 * second), ("a", Duration::ZERO), ("fails", 20 * second)]).chain(during_the_run);
        let job = async |key: &&str| {
            runs.borrow_mut().push((key.to_string(), start.elapsed().as_secs()));
            tokio::time::sleep(2 * second).await;
            if runs.borrow().len() == 3 { Outcome::Failed } else { Outcome::Done(None) }
        };
        run(triggers, (4, &Gauge::default()), job).await;
        assert_eq!(
            runs.take(),
            [("a", 0), ("a", 2), ("fails", 20), ("fails", 22)].map(|(key, time)| (key.to_owned(), time))
        );
    }
}
