//! What stops a delete, beside the verdict that its plan carries.

use super::{InputFaults, Review};
use crate::model::access::Policy;
use crate::plan::Plan;

/// Adds policy's objections to the requests.
pub fn delete(plan: Plan, input: InputFaults, policy: &impl Policy) -> Review {
    Review::of(plan, input, policy, Vec::new())
}
