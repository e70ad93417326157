//! The evaluations that have been made with one set of rules, so that each is made once.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use super::evaluation::{Entry, Evaluation, Statement, Summary};

/// 5,000 nodes that each have labels of their own take about 3 MiB. Past this, some are evaluated again.
const MAX_BYTES: usize = 16 * 1024 * 1024;

#[derive(Debug, Default)]
pub struct Remembered {
    /// By a digest of all that an evaluation read.
    evaluations: HashMap<u64, Arc<Evaluation>>,
    statements: HashSet<Arc<Statement>>,
    entries: HashSet<Arc<Entry>>,
    summaries: HashSet<Arc<Summary>>,
    bytes: usize,
    /// Every Node that had a report when the rules were loaded has been evaluated.
    pub has_all_nodes: bool,
}

/// Replaces the part with an equal one that is in use. Tells whether there was none.
fn share<T: Eq + Hash>(in_use: &mut HashSet<Arc<T>>, part: &mut Arc<T>) -> bool {
    match in_use.get(part) {
        Some(shared) => {
            *part = Arc::clone(shared);
            false
        }
        None => in_use.insert(Arc::clone(part)),
    }
}

fn own_bytes(evaluation: &Evaluation) -> usize {
    96 + size_of_val(&evaluation.statements[..])
}

impl Remembered {
    pub fn get(&self, digest: u64) -> Option<Arc<Evaluation>> {
        self.evaluations.get(&digest).cloned()
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    pub fn add(&mut self, digest: u64, mut evaluation: Evaluation) -> Arc<Evaluation> {
        if self.is_full() {
            return Arc::new(evaluation);
        }
        for statement in &mut evaluation.statements {
            let is_new = !self.statements.contains(statement);
            for entry in Arc::get_mut(statement).filter(|_| is_new).into_iter().flat_map(|new| &mut new.entries) {
                if share(&mut self.entries, entry) {
                    self.bytes += entry.bytes();
                }
            }
            if share(&mut self.statements, statement) {
                self.bytes += statement.bytes();
            }
        }
        if share(&mut self.summaries, &mut evaluation.summary) {
            self.bytes += evaluation.summary.bytes();
        }
        self.bytes += own_bytes(&evaluation);
        let evaluation = Arc::new(evaluation);
        self.evaluations.insert(digest, Arc::clone(&evaluation));
        evaluation
    }

    /// Lets go of the evaluations of earlier reports, once there are enough of them to be worth the time.
    pub fn keep_only(&mut self, in_use: &HashSet<u64>) {
        if self.is_full() || self.evaluations.len() > in_use.len() + in_use.len() / 4 + 64 {
            self.evaluations.retain(|digest, _| in_use.contains(digest));
            self.statements.retain(|statement| Arc::strong_count(statement) > 1);
            self.entries.retain(|entry| Arc::strong_count(entry) > 1);
            self.summaries.retain(|summary| Arc::strong_count(summary) > 1);
            self.bytes = self.evaluations.values().map(|evaluation| own_bytes(evaluation)).sum::<usize>()
                + self.statements.iter().map(|statement| statement.bytes()).sum::<usize>()
                + self.entries.iter().map(|entry| entry.bytes()).sum::<usize>()
                + self.summaries.iter().map(|summary| summary.bytes()).sum::<usize>();
        }
    }
}
