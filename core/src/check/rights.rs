//! A plan's accesses in the terms of RBAC, and the further rights that writing roles and bindings
//! takes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::access::{Access, Verb};
use crate::model::json::Json;
use crate::model::kinds::RBAC;
use crate::model::options::Strategy;
use crate::model::problem::{Problem, Sample, Severity};
use crate::plan::{Operation, Plan};
use crate::snapshot::Entry;

/// One question for the server's authorizer. Without a namespace or a name, it is about all of
/// them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Right {
    /// The API group, which is empty for the core API.
    pub group: String,
    /// The plural, with any subresource. One that begins with `/` is a non-resource path.
    pub resource: String,
    /// The namespace, or `None` for all of them.
    pub namespace: Option<String>,
    /// The RBAC verb, such as `get` or `bind`.
    pub verb: String,
    /// The object's name, or `None` for all objects.
    pub name: Option<String>,
}

impl Right {
    /// The right to use a verb on all objects of a resource, in all namespaces.
    pub fn new(verb: &str, group: &str, resource: &str) -> Self {
        Self {
            group: group.into(),
            resource: resource.into(),
            namespace: None,
            verb: verb.into(),
            name: None,
        }
    }

    /// The right to do anything, as a cluster admin has it.
    pub fn everything() -> Self {
        Self::new("*", "*", "*")
    }

    /// The same right, for all objects of its resource and namespace.
    pub fn for_any_name(&self) -> Self {
        Self {
            name: None,
            ..self.clone()
        }
    }

    /// The right for each verb of an access. `posts` says whether a create is a POST, whose path
    /// has no name for the authorizer to see.
    pub fn of(Access { verbs, target }: &Access, posts: bool) -> impl Iterator<Item = Self> {
        verbs.iter().map(move |verb| {
            let is_post = posts && *verb == Verb::Create;
            Self {
                namespace: target.namespace.clone(),
                name: if is_post { None } else { target.name.clone() },
                ..Self::new(
                    verb.word(),
                    &target.resource.api.group,
                    &target.full_resource(),
                )
            }
        })
    }

    /// The right that spares a writer of this role or binding from holding all that it grants.
    pub fn to_grant(entry: &Entry, posts: bool) -> Option<Self> {
        let id = &entry.object.id;
        let (verb, resource, name) = match (id.group(), id.kind.as_str()) {
            (RBAC, "Role" | "ClusterRole") => (
                "escalate",
                entry.target.resource.api.plural.clone(),
                if posts { None } else { Some(id.name.clone()) },
            ),
            (RBAC, "RoleBinding" | "ClusterRoleBinding") => {
                let role = &entry.object.value()["roleRef"];
                (
                    "bind",
                    role["kind"].text().to_lowercase() + "s",
                    Some(role["name"].text().into()),
                )
            }
            _ => return None,
        };
        Some(Self {
            namespace: id.namespace.clone(),
            name,
            ..Self::new(verb, RBAC, &resource)
        })
    }

    /// All that a role grants in `namespace`. An aggregated one may come to grant anything.
    pub fn granted_by(role: &Value, namespace: Option<&String>) -> BTreeSet<Self> {
        let mut rights = BTreeSet::new();
        if role["aggregationRule"].is_object() {
            rights.insert(Self::everything());
        }
        for rule in role["rules"].list() {
            let texts = |field: &str| rule[field].list().iter().map(Json::text);
            let mut names: Vec<_> = texts("resourceNames")
                .map(|name| Some(name.to_owned()))
                .collect();
            if names.is_empty() {
                names.push(None);
            }
            for verb in texts("verbs") {
                rights.extend(texts("nonResourceURLs").map(|path| Self::new(verb, "", path)));
                for group in texts("apiGroups") {
                    for resource in texts("resources") {
                        rights.extend(names.iter().map(|name| Self {
                            namespace: namespace.cloned(),
                            name: name.clone(),
                            ..Self::new(verb, group, resource)
                        }));
                    }
                }
            }
        }
        rights
    }

    /// The `SelfSubjectAccessReview` that asks about it.
    pub fn review(&self) -> Value {
        let Self {
            group,
            resource,
            namespace,
            verb,
            name,
        } = self;
        let spec = if resource.starts_with('/') {
            json!({"nonResourceAttributes": {"verb": verb, "path": resource}})
        } else {
            // To the authorizer, a Namespace is inside itself.
            let namespace = if group.is_empty() && resource == "namespaces" {
                name
            } else {
                namespace
            };
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            json!({"resourceAttributes": {
                "verb": verb,
                "group": group,
                "resource": resource,
                "subresource": subresource,
                "namespace": namespace,
                "name": name,
            }})
        };
        json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": spec,
        })
    }
}

/// Whether an object with these accesses is created by a POST. A recreation tries one first.
pub fn posts(accesses: &[Access], strategy: Strategy) -> bool {
    let has = |verb| accesses.iter().any(|access| access.verbs.contains(&verb));
    strategy != Strategy::ServerSide || has(Verb::Delete) || !has(Verb::Patch)
}

/// What this run of the plan will ask of the server.
pub fn needed(plan: &Plan) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    for item in &plan.items {
        let posts = posts(&item.accesses, plan.options.writing.strategy);
        for access in &item.accesses {
            let is_used = |right: &Right| {
                access.target.subresource.is_some()
                    || !item.unused.iter().any(|verb| verb.word() == right.verb)
            };
            rights.extend(Right::of(access, posts).filter(is_used));
        }
    }
    for node in &plan.nodes {
        if let Operation::RewriteStored(migration) = &node.operation
            && let Some((plural, group)) = migration.crd.name().split_once('.')
        {
            rights.extend(["get", "list", "patch"].map(|verb| Right::new(verb, group, plural)));
        }
    }
    rights
}

/// One problem for all that is missing, with a line for each resource in each namespace.
pub fn lacking(missing: &BTreeSet<Right>) -> Option<Problem> {
    if missing.is_empty() {
        return None;
    }
    let mut groups = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    for right in missing {
        let key = (&right.resource, &right.group, &right.namespace);
        let (verbs, names) = groups.entry(key).or_default();
        verbs.insert(right.verb.as_str());
        names.extend(&right.name);
    }
    let mut lines = Vec::new();
    for ((resource, group, namespace), (verbs, names)) in groups {
        let mut line = format!("{} {resource}", Vec::from_iter(verbs).join(", "));
        if !group.is_empty() {
            line += &format!(".{group}");
        }
        if let Some(namespace) = namespace {
            line += &format!(" in namespace {namespace}");
        }
        if !names.is_empty() {
            line += &format!(": {}", Sample::from_iter(names));
        }
        lines.push(line);
    }
    let problem = Problem::new(
        Severity::Failure,
        "this user lacks rights that the run needs",
    );
    let hint = "grant them; for an apply, kubectl applycrd policy --rbac USER prints the roles";
    Some(problem.cause(lines.join("\n")).hint(hint))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn missing_rights_are_named_together() {
        let role = yaml(
            "rules: [{verbs: [get, patch], apiGroups: ['', apps], resources: [x/status], resourceNames: [a, b]}, \
             {verbs: [get], nonResourceURLs: [/metrics]}]",
        );
        insta::assert_snapshot!(lacking(&Right::granted_by(&role, Some(&"n".into()))).unwrap().cause.unwrap(), @r"
        get /metrics
        get, patch x/status in namespace n: a, b
        get, patch x/status.apps in namespace n: a, b
        ");
        assert_eq!(lacking(&BTreeSet::new()), None);
    }
}
