//! The preflight of a delete.

use std::collections::{BTreeSet, HashMap};

use crate::check::rights;
use crate::check::rights::Right;
use crate::model::access::Access;
use crate::model::api_error::{ApiError, Reason};
use crate::model::kinds::Stage;
use crate::model::problem::{Problem, Subject};
use crate::observed::LiveObject;
use crate::plan::{Operation, Plan};

/// The deletes that the plan expects to send: not those of the Namespaces that must stay.
pub fn expected(plan: &Plan) -> Vec<(&Subject, &LiveObject)> {
    let mut deletes = Vec::new();
    for node in &plan.nodes {
        let (Some(item), Some(live)) = (node.item, node.operation.deleted()) else {
            continue;
        };
        let subject = &plan.items[item].subject;
        if !subject.id.is_namespace() || plan.deletes.verdict.goes(live) {
            deletes.push((subject, &**live));
        }
    }
    deletes
}

/// The rights for those deletes, and for the reads around them.
pub fn rights(plan: &Plan) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    for (_, live) in expected(plan) {
        rights.extend(Right::of(&Access::delete(&live.target), false));
    }
    rights
}

/// What stands against the plan, given the dry runs that failed.
pub fn findings(
    plan: &Plan,
    failed: Vec<(&Subject, ApiError)>,
    missing: &BTreeSet<Right>,
) -> Vec<Problem> {
    let mut by_name = HashMap::<&str, Vec<_>>::new();
    for (subject, _) in expected(plan) {
        by_name
            .entry(&subject.id.name)
            .or_default()
            .push(&subject.id);
    }
    // An object that cannot be read is not deleted either.
    let mut problems = Vec::new();
    for node in &plan.nodes {
        if let Operation::Fail(problem) = &node.operation
            && let Some(item) = node.item
        {
            problems.push(
                problem
                    .clone()
                    .while_trying_to("delete", &plan.items[item].subject),
            );
        }
    }
    for (subject, error) in failed {
        let mut named = error
            .words()
            .filter_map(|word| by_name.get(word))
            .flatten()
            .filter(|id| **id != &subject.id);
        let is_excused = match &error.reason {
            Reason::NotFound | Reason::KindNotServed | Reason::Conflict => true,
            Reason::WebhookDown(name) => plan.own_webhooks.contains(name),
            // The input's admission goes after its custom resources, and before all else.
            Reason::Denied => {
                let is_later = Stage::of(&subject.id) != Stage::Custom;
                is_later && error.words().any(|word| plan.own_webhooks.contains(word))
                    || named.any(|id| {
                        error.may_name(id) && (is_later || Stage::of(id) == Stage::Custom)
                    })
            }
            _ => super::is_explained_by(&error, missing),
        };
        if !is_excused {
            problems.push(Problem::from(error.clone()).while_trying_to("delete", subject));
        }
    }
    problems.extend(rights::lacking(missing));
    problems
}
