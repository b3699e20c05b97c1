//! The one currency in which an evaluation pays for both time and memory.

use super::{Outcome, Unevaluable};

/// Reading or writing this much text takes about as long as evaluating one node.
const BYTES_PER_STEP: usize = 16;

/// A step is one node evaluated, one item visited or stored, or a few bytes of text.
/// None allocates more than about 100 bytes, so the steps bound the memory too.
pub struct Budget {
    left: u64,
}

impl Budget {
    pub fn new(steps: u64) -> Self {
        Self { left: steps }
    }

    pub fn left(&self) -> u64 {
        self.left
    }

    /// Asking for too much empties the budget, so a caller that goes on regardless cannot get far.
    pub fn spend(&mut self, steps: usize) -> Outcome<()> {
        let left = self.left.checked_sub(steps as u64);
        self.left = left.unwrap_or(0);
        if left.is_some() {
            Ok(())
        } else {
            Err(Unevaluable::OverBudget)
        }
    }

    pub fn spend_bytes(&mut self, bytes: usize) -> Outcome<()> {
        self.spend(bytes / BYTES_PER_STEP)
    }
}
