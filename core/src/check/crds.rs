//! What stops `wait` and `migrate`.

use super::{InputFaults, Review};
use crate::model::access::Policy;
use crate::plan::Plan;
use crate::plan::crds::Observed;

pub fn wait(plan: Plan, input: InputFaults, policy: &impl Policy) -> Review {
    Review::of(plan, input, policy, Vec::new())
}

/// A CRD that could not be read stops only itself: the plan has it fail.
pub fn migrate(plan: Plan, crds: &[Observed], policy: &impl Policy) -> Review {
    let mut findings = Vec::new();
    for (crd, live) in crds {
        match live.as_ref().map(|live| &live.evidence) {
            Ok(Ok(evidence)) => findings.extend(evidence.problems(
                &crd.subject,
                "migrate",
                plan.options.upgrade.allow_unsafe,
            )),
            Ok(Err(denial)) => findings.push(denial.clone().stopping("migrate", &crd.subject)),
            Err(_) => {}
        }
    }
    Review::of(plan, InputFaults::default(), policy, findings)
}
