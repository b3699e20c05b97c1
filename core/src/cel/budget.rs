//! Limits the time and the memory of an evaluation, by counting both in steps.

use super::{Outcome, Unevaluable};

/// Reading or writing this much text takes about as long as evaluating one node.
const BYTES_PER_STEP: usize = 16;

/// The steps that an evaluation may still take. A step is one node evaluated, one item visited or
/// stored, or a few bytes of text. No step allocates more than about 100 bytes, so the steps bound
/// the memory too.
pub struct Budget {
    left: u64,
}

impl Budget {
    /// Creates a budget that allows this many steps.
    pub fn new(steps: u64) -> Self {
        Self { left: steps }
    }

    /// The number of steps that have not been spent.
    pub fn left(&self) -> u64 {
        self.left
    }

    /// Deducts `steps`, or fails if fewer are left. A failure empties the budget, so a caller that
    /// goes on regardless cannot get far.
    pub fn spend(&mut self, steps: usize) -> Outcome<()> {
        let Some(left) = self.left.checked_sub(steps as u64) else {
            self.left = 0;
            return Err(Unevaluable::OverBudget);
        };
        self.left = left;
        Ok(())
    }

    /// Deducts the steps for reading or writing this much text.
    pub fn spend_bytes(&mut self, bytes: usize) -> Outcome<()> {
        self.spend(bytes / BYTES_PER_STEP)
    }
}
