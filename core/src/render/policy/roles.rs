//! Prints the narrowest RBAC roles and bindings that allow an apply.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{API_GROUPS, FIELDS, Holder, NAMESPACES, Need, RESOURCE_NAMES, RESOURCES, Rule, VERBS};
use crate::check::rights;
use crate::check::rights::Right;
use crate::input::manifest::print;
use crate::model::kinds::{RBAC, Stage};
use crate::model::options::Strategy;
use crate::plan::Plan;
use crate::snapshot::{Live, Snapshot};

const NAMESPACE_NOTE: &str = "# A Role below lives in this Namespace. Deleting this file's \
    objects would delete it, and all that it holds.\n";

/// The manifests that let `user` run this apply: a role and a binding for the cluster and for each
/// namespace, after the Namespaces that those need.
///
/// `snapshot` must have read the Namespaces, and need not have read anything else.
pub fn for_apply(plan: &Plan, snapshot: &Snapshot, user: &str, holder: Holder) -> String {
    // A role has one namespace, so rules are not merged across them.
    let merged_fields = [VERBS, RESOURCE_NAMES, RESOURCES, API_GROUPS];
    let mut rules_by_namespace = BTreeMap::<Option<String>, Vec<Value>>::new();
    for rule in super::merge(
        needs(plan, snapshot)
            .into_iter()
            .filter(|need| holder.needs(need)),
        &merged_fields,
    ) {
        let namespace = rule[NAMESPACES].first().cloned();
        rules_by_namespace
            .entry(namespace)
            .or_default()
            .push(render(&rule));
    }

    let mut documents = Vec::new();
    for entry in &snapshot.entries {
        if entry.stage != Stage::Namespace {
            continue;
        }
        let exists = entry.live.exists();
        let may_be_absent = matches!(entry.live, Live::Absent) || (!exists && !entry.is_implied);
        let has_role = rules_by_namespace.contains_key(&Some(entry.object.id.name.clone()));
        if may_be_absent && has_role {
            let manifest = print::yaml(&entry.object.value());
            documents.push(format!("{NAMESPACE_NOTE}{manifest}"));
        }
    }
    let name = role_name(snapshot, user, holder);
    for (namespace, rules) in rules_by_namespace {
        for manifest in role_and_binding(&name, user, namespace, rules) {
            documents.push(print::yaml(&manifest));
        }
    }
    documents.join("---\n")
}

/// Every permission that the apply needs, in RBAC's terms.
fn needs(plan: &Plan, snapshot: &Snapshot) -> Vec<Need> {
    let strategy = plan.options.writing.strategy;
    let mut needs = super::unserved_needs(plan, snapshot);
    if strategy != Strategy::ServerSide {
        // These strategies create by a POST, which RBAC cannot limit to a name.
        for need in &mut needs {
            if need[VERBS].as_deref() == Some("create") {
                need[RESOURCE_NAMES] = None;
            }
        }
    }
    for (index, accesses) in super::accesses(plan, snapshot).iter().enumerate() {
        let posts = rights::posts(accesses, strategy);
        let mut rights = Vec::new();
        for access in accesses {
            rights.extend(Right::of(access, posts));
        }
        if let Some(entry) = snapshot.entries.get(index) {
            rights.extend(Right::to_grant(entry, posts));
        }
        for right in rights {
            needs.push([
                Some(right.verb),
                Some(right.group),
                Some(right.resource),
                right.namespace,
                right.name,
            ]);
        }
    }
    needs
}

/// The name of the roles and bindings. It has the set or the Helm release in it, so that those of one
/// bundle do not replace those of another.
fn role_name(snapshot: &Snapshot, user: &str, holder: Holder) -> String {
    let mut name = format!("applycrd-{user}");
    if let Some(first) = snapshot.sets.first() {
        name += &format!(":{}", first.set.namespace());
        let is_whole_project = first
            .set
            .bundle
            .as_ref()
            .is_some_and(|bundle| bundle.is_in_full_run);
        if !is_whole_project {
            for joining in &snapshot.sets {
                name += &format!(":{}", joining.set.parent.name());
            }
        }
    } else if let Some((release, _)) = &snapshot.release {
        name += &format!(":{}:{}", release.namespace, release.name);
    }
    if holder == Holder::Reviewer {
        name += ":read-only";
    }
    // These two characters are all that a role's name may not have.
    name.replace(['/', '%'], "-")
}

/// A Role with these rules, or a ClusterRole if there is no namespace, and its binding to `user`.
fn role_and_binding(
    name: &str,
    user: &str,
    namespace: Option<String>,
    rules: Vec<Value>,
) -> [Value; 2] {
    let api_version = format!("{RBAC}/v1");
    let (kind, metadata) = match namespace {
        Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
        None => ("ClusterRole", json!({"name": name})),
    };
    let role = json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata,
        "rules": rules,
    });
    let binding = json!({
        "apiVersion": api_version,
        "kind": format!("{kind}Binding"),
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [subject(user)],
    });
    [role, binding]
}

/// One entry of a role's `rules`.
fn render(rule: &Rule) -> Value {
    let mut fields = serde_json::Map::new();
    for (field, values) in FIELDS.into_iter().zip(rule) {
        let values = match field {
            // The role itself has the namespace.
            "namespaces" => continue,
            // RBAC has no wildcard for names: a rule without any allows them all.
            "resourceNames" if values.is_empty() => continue,
            _ if values.is_empty() => json!(["*"]),
            _ => json!(values),
        };
        fields.insert(field.into(), values);
    }
    Value::Object(fields)
}

/// The entry of a binding's `subjects` for a user name, which may be a ServiceAccount's.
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
