//! The least roles and bindings.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{FIELDS, Rule};
use crate::check::rights;
use crate::check::rights::Right;
use crate::input::manifest::print;
use crate::model::kinds::{RBAC, Stage};
use crate::model::options::Strategy;
use crate::plan::Plan;
use crate::snapshot::{Live, Snapshot};

const NAMESPACE_NOTE: &str = "# A Role below lives in this Namespace. Deleting this file's objects would delete it, and all that it holds.\n";

/// `snapshot` must have read the Namespaces, and need not have read anything else.
pub fn for_apply(plan: &Plan, snapshot: &Snapshot, user: &str) -> String {
    let strategy = plan.options.writing.strategy;
    let mut needs = super::unserved_needs(plan, snapshot);
    for need in needs
        .iter_mut()
        .filter(|need| strategy != Strategy::ServerSide && need[0].as_deref() == Some("create"))
    {
        need[4] = None;
    }
    for (index, accesses) in super::accesses(plan, snapshot).iter().enumerate() {
        let posts = rights::posts(accesses, strategy);
        let rights = accesses
            .iter()
            .flat_map(|access| Right::of(access, posts))
            .chain(
                snapshot
                    .entries
                    .get(index)
                    .and_then(|entry| Right::to_grant(entry, posts)),
            );
        needs.extend(rights.map(|one| {
            [
                Some(one.verb),
                Some(one.group),
                Some(one.resource),
                one.namespace,
                one.name,
            ]
        }));
    }
    let mut scopes = BTreeMap::<_, Vec<_>>::new();
    for rule in super::merge(needs, &[0, 4, 2, 1]) {
        scopes
            .entry(rule[3].first().cloned())
            .or_default()
            .push(render(&rule));
    }

    let mut documents = Vec::new();
    for entry in snapshot
        .entries
        .iter()
        .filter(|entry| entry.stage == Stage::Namespace)
    {
        let exists = entry.live.exists();
        let may_be_absent = matches!(entry.live, Live::Absent) || !exists && !entry.is_implied;
        if may_be_absent && scopes.contains_key(&Some(entry.object.id.name.clone())) {
            documents.push(format!(
                "{NAMESPACE_NOTE}{}",
                print::yaml(&entry.object.value())
            ));
        }
    }
    // These two characters are all that a role's name may not have.
    let (name, api_version) = (
        format!("applycrd-{}", user.replace(['/', '%'], "-")),
        format!("{RBAC}/v1"),
    );
    for (namespace, rules) in scopes {
        let (kind, metadata) = match namespace {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        let role =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules});
        let binding = json!({
            "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": [subject(user)]
        });
        documents.extend([print::yaml(&role), print::yaml(&binding)]);
    }
    documents.join("---\n")
}

fn render(rule: &Rule) -> Value {
    let fields =
        FIELDS
            .iter()
            .zip(rule)
            .filter_map(|(&field, values)| match (field, values.is_empty()) {
                ("namespaces", _) | ("resourceNames", true) => None,
                (_, true) => Some((field, json!(["*"]))),
                (_, false) => Some((field, json!(values))),
            });
    fields.collect()
}

fn subject(user: &str) -> Value {
    match user
        .strip_prefix("system:serviceaccount:")
        .and_then(|account| account.split_once(':'))
    {
        Some((namespace, name)) => {
            json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
        }
        None => json!({"apiGroup": RBAC, "kind": "User", "name": user}),
    }
}
