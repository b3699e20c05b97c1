//! What stops a delete, beside the verdict that its plan carries.

use super::{InputFaults, Review};
use crate::model::access::Policy;
use crate::plan::Plan;

/// Checks the plan of a delete against the input's faults, policy and the deletion guard's verdict.
pub fn delete(plan: Plan, input: InputFaults, policy: &impl Policy) -> Review {
    Review::of(plan, input, policy, Vec::new())
}
