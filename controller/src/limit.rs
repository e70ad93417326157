//! Rate limits that allow a burst. Time is passed in, so that this is plain logic.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

/// Above the nodes of the largest cluster, and about 2 MiB when full.
const MAX_KEYS: usize = 16_384;

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub burst: u32,
    /// The time in which one more is earned.
    pub every: Duration,
}

/// For each key, the time at which its whole burst is back. A key whose burst is whole needs no entry.
#[derive(Debug)]
pub struct Limiter<K> {
    rate: Rate,
    whole_at: HashMap<K, Instant>,
    swept: Option<Instant>,
}

impl<K: Hash + Eq> Limiter<K> {
    pub fn new(rate: Rate) -> Self {
        Self { rate, whole_at: HashMap::new(), swept: None }
    }

    /// How long to wait, if the key has nothing left.
    pub fn check(&self, key: &K, now: Instant) -> Result<(), Duration> {
        let spent = self.whole_at.get(key).map_or(Duration::ZERO, |at| at.saturating_duration_since(now));
        let wait = spent.saturating_sub(self.rate.every * (self.rate.burst - 1));
        if wait.is_zero() { Ok(()) } else { Err(wait) }
    }

    pub fn take(&mut self, key: K, now: Instant) -> Result<(), Duration> {
        self.check(&key, now)?;
        if self.swept.is_none_or(|swept| now > swept + Duration::from_secs(1)) {
            self.whole_at.retain(|_, at| *at > now);
            self.swept = Some(now);
        }
        if self.whole_at.len() >= MAX_KEYS && !self.whole_at.contains_key(&key) {
            return Err(self.rate.every);
        }
        let at = self.whole_at.entry(key).or_insert(now);
        *at = now.max(*at) + self.rate.every;
        Ok(())
    }

    pub fn give_back(&mut self, key: &K) {
        if let Some(at) = self.whole_at.get_mut(key) {
            *at = at.checked_sub(self.rate.every).unwrap_or(*at);
        }
    }
}

/// One host can have a whole IPv6 /64.
pub fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_burst_passes_then_the_rate_holds_for_that_key_alone() {
        let (mut limiter, now) = (Limiter::new(Rate { burst: 20, every: SECOND }), Instant::now());
        assert_eq!((0..100).filter(|_| limiter.take("a", now).is_ok()).count(), 20);
        assert_eq!((limiter.take("a", now), limiter.take("b", now)), (Err(SECOND), Ok(())));
        assert_eq!((0..100).filter(|_| limiter.take("a", now + 3 * SECOND).is_ok()).count(), 3);
        limiter.give_back(&"a");
        assert_eq!(limiter.take("a", now + 3 * SECOND), Ok(()));
    }

    #[test]
    fn endless_keys_take_bounded_memory_and_are_forgotten() {
        let (mut limiter, now) = (Limiter::new(Rate { burst: 1, every: SECOND }), Instant::now());
        assert_eq!((0..2 * MAX_KEYS).filter(|key| limiter.take(*key, now).is_ok()).count(), MAX_KEYS);
        assert_eq!((limiter.take(usize::MAX, now + 2 * SECOND), limiter.whole_at.len()), (Ok(()), 1));
    }
}
