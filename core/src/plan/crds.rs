//! The plans of `wait` and `migrate`.

use std::rc::Rc;

use super::{Edge, Migration, Operation, Plan};
use crate::crd::upgrade::bridge::Converter;
use crate::input::bundle::named::NamedCrd;
use crate::model::access::Access;
use crate::model::action::Action;
use crate::model::options::AllowUnsafe;
use crate::model::problem::Problem;
use crate::snapshot::LiveCrd;

/// A CRD, and the live one or why it cannot be migrated.
pub type CrdToMigrate = (NamedCrd, Result<LiveCrd, Problem>);

/// The plan that waits until each CRD is established.
pub fn wait(crds: &[NamedCrd]) -> Plan {
    let mut plan = Plan::new("wait for", &[]);
    for crd in crds {
        let operation = Operation::AwaitEstablished(Box::new(crd.clone()));
        plan.begin(
            crd.subject.clone(),
            vec![Access::get(&crd.target)],
            operation,
        );
        plan.then(Operation::ReportCrd(
            Action::Established,
            crd.target.clone(),
        ));
    }
    plan
}

/// The plan that rewrites each CRD's objects at its storage version. It takes one CRD after
/// another, since each holds a page of objects in memory.
pub fn migrate(crds: &[CrdToMigrate], allow_unsafe: AllowUnsafe) -> Plan {
    let mut plan = Plan::new("migrate", &[]);
    plan.options.upgrade.allow_unsafe = allow_unsafe;
    let mut previous = None;
    for (crd, live) in crds {
        let NamedCrd {
            subject, target, ..
        } = crd;
        let live = match live {
            Ok(live) => live,
            Err(problem) => {
                plan.begin(
                    subject.clone(),
                    vec![Access::get(target)],
                    Operation::Fail(Box::new(problem.clone())),
                );
                continue;
            }
        };
        let migration = Rc::new(Migration {
            crd: target.clone(),
            storage: live.definition.storage().into(),
            kept_versions: live.definition.versions_in_use(),
            converter: Converter::None,
            judged: Some(live.revision.clone()),
            follows_bridge: false,
            input_writes: Rc::default(),
        });
        let accesses = vec![Access::get(target), Access::trim_stored_versions(target)];
        let first = plan.begin(
            subject.clone(),
            accesses,
            Operation::RewriteStored(migration.clone()),
        );
        plan.then(Operation::TrimStoredVersions(migration));
        let last = plan.then(Operation::ReportCrd(Action::Migrated, target.clone()));
        if let Some(previous) = previous {
            plan.wait(first, Edge::Prefers, previous);
        }
        previous = Some(last);
    }
    plan
}
