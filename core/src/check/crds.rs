//! What stops `wait` and `migrate`.

use super::{InputFaults, Review};
use crate::model::access::Policy;
use crate::plan::Plan;
use crate::plan::crds::CrdToMigrate;

/// Checks the plan of a `wait`, which only the input's faults and policy can stop.
pub fn wait(plan: Plan, input: InputFaults, policy: &impl Policy) -> Review {
    Review::of(plan, input, policy, Vec::new())
}

/// Checks the plan of a `migrate` for lost values and policy's objections. A CRD that could not be
/// read stops only itself: the plan has it fail.
pub fn migrate(plan: Plan, crds: &[CrdToMigrate], policy: &impl Policy) -> Review {
    let consent = &plan.options.upgrade.allow_unsafe;
    let mut findings = consent.unmatched(crds.iter().map(|(crd, _)| crd.target.name()));
    for (crd, live) in crds {
        let Ok(live) = live else { continue };
        let allow_unsafe = consent.covers(crd.target.name());
        match &live.evidence {
            Ok(evidence) => {
                findings.extend(evidence.problems(&crd.subject, "migrate", allow_unsafe))
            }
            Err(denial) => findings.push(denial.clone().while_trying_to("migrate", &crd.subject)),
        }
    }
    Review::of(plan, InputFaults::default(), policy, findings)
}
