//! What a rule's templates may use on one node. It is counted, not timed, so the same input gives the same result.

use std::cell::Cell;

/// Of blocks and parentheses, of calls of templates, and of lists and dicts. Each level takes a few KiB of stack.
pub const MAX_DEPTH: usize = 100;
/// Of a string that a function takes or makes. It bounds what the function needs while it works.
pub const MAX_STRING_BYTES: usize = 64 * 1024;
/// What the allocator and a reference count add to a string, a list or a dict.
pub const ALLOCATION_BYTES: usize = 32;
/// Few functions take more than a step's time to read this many bytes. Those that do spend more steps themselves.
const BYTES_READ_IN_A_STEP: usize = 4;
const BYTES_COPIED_IN_A_STEP: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    /// Go would fail too, or the template uses something of Go's that the message names.
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    OverBudget(String),
}

pub type Result<T> = std::result::Result<T, TemplateError>;

pub fn failed(message: impl ToString) -> TemplateError {
    TemplateError::Failed(message.to_string())
}

pub fn check_depth(depth: usize) -> Result<()> {
    check(depth, MAX_DEPTH, "levels of nesting")
}

pub fn check_string(bytes: usize) -> Result<()> {
    check(bytes, MAX_STRING_BYTES, "bytes in one string")
}

fn check(count: usize, limit: usize, what: &str) -> Result<()> {
    if count > limit { Err(TemplateError::OverBudget(format!("it needs more than {limit} {what}"))) } else { Ok(()) }
}

/// One is shared by all runs of one rule's templates on one node.
#[derive(Debug, Default)]
pub struct Budget {
    steps: Cell<usize>,
    /// The bytes of values, which are given back when the values are certain to be gone.
    pub(super) held: Cell<usize>,
    /// The bytes of what stays until a run ends, such as its output, and of the pairs that earlier runs gave.
    pub(super) kept: Cell<usize>,
}

impl Budget {
    /// A step takes about 25 ns. This leaves over 100 steps for each of the 2,048 devices that a node can report.
    pub const STEPS: usize = 300_000;
    /// A label for each of those devices takes about half of this.
    const BYTES: usize = 1024 * 1024;

    /// At most [`Self::STEPS`].
    pub fn steps_used(&self) -> usize {
        self.steps.get().min(Self::STEPS)
    }

    pub(super) fn spend(&self, steps: usize) -> Result<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        check(self.steps.get(), Self::STEPS, "steps")
    }

    pub(super) fn read(&self, bytes: usize) -> Result<()> {
        self.spend(1 + bytes / BYTES_READ_IN_A_STEP)
    }

    pub(super) fn copy(&self, bytes: usize) -> Result<()> {
        self.spend(1 + bytes / BYTES_COPIED_IN_A_STEP)
    }

    pub(super) fn sort<'a>(&self, texts: impl ExactSizeIterator<Item = &'a str>) -> Result<()> {
        let rounds = texts.len().max(1).ilog2() as usize;
        self.copy(texts.map(|text| BYTES_COPIED_IN_A_STEP + text.len()).sum::<usize>().saturating_mul(rounds))
    }

    /// A function that could make far more than it is given calls this first.
    pub(super) fn check_room(&self, bytes: usize) -> Result<()> {
        check(bytes.saturating_add(self.held.get() + self.kept.get()), Self::BYTES, "bytes of memory")
    }

    pub(super) fn hold(&self, bytes: usize) -> Result<()> {
        self.add_to(&self.held, bytes)
    }

    pub(super) fn keep(&self, bytes: usize) -> Result<()> {
        self.add_to(&self.kept, bytes)
    }

    fn add_to(&self, total: &Cell<usize>, bytes: usize) -> Result<()> {
        self.check_room(bytes)?;
        total.set(total.get() + bytes);
        self.copy(bytes)
    }
}
