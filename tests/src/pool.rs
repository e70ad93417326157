//! Passes servers on from a test that has ended to the next, since starting them costs more CPU than most tests do.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use crate::load;
use crate::reset::CleanState;
use crate::servers::{Options, Servers};

#[derive(PartialEq, Eq)]
pub struct Setup {
    pub options: Options,
    pub has_nodevouch: bool,
}

/// What can write to the servers holds one of these. No other test gets the servers until it is dropped.
#[derive(Clone, Default)]
pub struct User(Arc<()>);

struct Entry {
    servers: Servers,
    setup: Setup,
    /// None if the servers are not to be passed on.
    clean: Option<CleanState>,
    user: User,
}

impl Entry {
    /// Gives the API server's counts of requests so far, or None if the servers cannot be used again.
    fn reset(&mut self) -> Option<String> {
        let clean = self.clean.as_mut()?;
        if !clean.restore(&self.servers) {
            return None;
        }
        let counts = self.servers.request_counts();
        // A request that was under way when the last test's controller was killed can have landed since.
        clean.restore(&self.servers).then_some(counts)
    }
}

struct Pool {
    idle: Vec<Entry>,
    /// The thread that took each set of servers that is in use.
    borrowers: Vec<ThreadId>,
    always_running: usize,
}

impl Pool {
    fn has_enough_running(&self) -> bool {
        self.borrowers.len() >= self.always_running
    }
}

/// Lets this many of the program's tests run however busy the machine is, in place of two.
pub fn always_run(tests: usize) {
    pool().always_running = tests;
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), borrowers: Vec::new(), always_running: 2 });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Too many tests at once would starve each other's controllers of their Leases, so they start one by one.
fn wait_for_room(borrower: ThreadId) {
    static QUEUE: Mutex<()> = Mutex::new(());
    // A test that waited for a second cluster could be waiting for itself.
    let has_started = pool().borrowers.contains(&borrower);
    let _first_in_queue = (!has_started).then(|| QUEUE.lock().unwrap_or_else(PoisonError::into_inner));
    // In a closure, so that the pool is not locked while the load is measured.
    let has_enough_running = || pool().has_enough_running();
    while !has_started && has_enough_running() && load::is_busy() {}
    pool().borrowers.push(borrower);
}

fn take_idle(setup: &Setup) -> Option<Entry> {
    let mut pool = pool();
    let index = pool.idle.iter().rposition(|entry| entry.setup == *setup && Arc::strong_count(&entry.user.0) == 1)?;
    Some(pool.idle.remove(index))
}

/// One test's servers.
pub struct Borrowed {
    /// None only while it is made or dropped.
    entry: Option<Entry>,
    borrower: ThreadId,
    earlier_request_counts: Option<String>,
}

impl Borrowed {
    /// Servers that are reset to how they were set up, or else new ones.
    pub fn take(setup: Setup) -> Self {
        let borrower = thread::current().id();
        wait_for_room(borrower);
        let mut borrowed = Self { entry: None, borrower, earlier_request_counts: None };
        while let Some(mut entry) = take_idle(&setup) {
            if let Some(counts) = entry.reset() {
                borrowed.earlier_request_counts = Some(counts);
                borrowed.entry = Some(entry);
                return borrowed;
            }
        }
        let servers = Servers::start(&setup.options);
        borrowed.entry = Some(Entry { servers, setup, clean: None, user: User::default() });
        borrowed
    }

    pub fn is_new(&self) -> bool {
        self.earlier_request_counts.is_none()
    }

    pub fn earlier_request_counts(&self) -> &str {
        self.earlier_request_counts.as_deref().unwrap_or_default()
    }

    /// Later tests will get the servers as they are now. Those with unusual options would only stand idle.
    pub fn remember_as_clean(&mut self) {
        let entry = self.entry.as_mut().unwrap();
        if entry.setup.options == Options::default() {
            entry.clean = Some(CleanState::of(&entry.servers));
        }
    }

    pub fn get(&self) -> &Servers {
        &self.entry.as_ref().unwrap().servers
    }

    /// For a test that stops or starts the processes.
    pub fn keep_from_other_tests(&mut self) -> &mut Servers {
        let entry = self.entry.as_mut().unwrap();
        entry.clean = None;
        &mut entry.servers
    }

    pub fn user(&self) -> User {
        self.entry.as_ref().unwrap().user.clone()
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let reusable = self.entry.take().filter(|entry| entry.clean.is_some() && !thread::panicking());
        let mut pool = pool();
        pool.idle.extend(reusable);
        if let Some(index) = pool.borrowers.iter().position(|borrower| *borrower == self.borrower) {
            pool.borrowers.swap_remove(index);
        }
        // Nothing runs after a program's last test, so the last test that has servers ends the idle ones too.
        if pool.borrowers.is_empty() {
            pool.idle.clear();
        }
    }
}
