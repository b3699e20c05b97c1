//! What stops `wait` and `migrate`.

use super::{InputFaults, Review};
use crate::model::access::Policy;
use crate::plan::Plan;
use crate::plan::crds::Observed;

/// Checks the plan of a `wait`, which only the input's faults and policy can stop.
pub fn wait(plan: Plan, input: InputFaults, policy: &impl Policy) -> Review {
    Review::of(plan, input, policy, Vec::new())
}

/// Checks the plan of a `migrate` for lost values and policy's objections. A CRD that could not be
/// read stops only itself: the plan has it fail.
pub fn migrate(plan: Plan, crds: &[Observed], policy: &impl Policy) -> Review {
    let mut findings = Vec::new();
    for (crd, live) in crds {
        let Ok(live) = live else { continue };
        let allow_unsafe = plan.options.upgrade.allow_unsafe;
        match &live.evidence {
            Ok(evidence) => {
                findings.extend(evidence.problems(&crd.subject, "migrate", allow_unsafe))
            }
            Err(denial) => findings.push(denial.clone().while_trying_to("migrate", &crd.subject)),
        }
    }
    Review::of(plan, InputFaults::default(), policy, findings)
}
