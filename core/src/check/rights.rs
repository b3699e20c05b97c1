//! A plan's accesses in the terms of RBAC, and the further rights that options roles and bindings takes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::access::{Access, Verb};
use crate::model::json::Json;
use crate::model::kinds::RBAC;
use crate::model::options::Strategy;
use crate::model::problem::{Problem, Sample, Severity};
use crate::plan::{Operation, Plan};
use crate::snapshot::Entry;

/// One question for the server's authorizer. Without a namespace or a name, it is about all of them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Right {
    pub group: String,
    /// With any subresource. One that begins with `/` is a path.
    pub resource: String,
    pub namespace: Option<String>,
    pub verb: String,
    pub name: Option<String>,
}

impl Right {
    pub fn new(verb: &str, group: &str, resource: &str) -> Self {
        Self {
            group: group.into(),
            resource: resource.into(),
            namespace: None,
            verb: verb.into(),
            name: None,
        }
    }

    pub fn everything() -> Self {
        Self::new("*", "*", "*")
    }

    pub fn for_any_name(&self) -> Self {
        Self {
            name: None,
            ..self.clone()
        }
    }

    /// `posts` says whether a create is a POST, whose path has no name for the authorizer to see.
    pub fn of(Access { verbs, target }: &Access, posts: bool) -> impl Iterator<Item = Self> {
        verbs.iter().map(move |verb| Self {
            namespace: target.namespace.clone(),
            name: target
                .name
                .clone()
                .filter(|_| !(posts && *verb == Verb::Create)),
            ..Self::new(
                verb.word(),
                &target.resource.api.group,
                &target.full_resource(),
            )
        })
    }

    /// The right that spares a writer of this role or binding from holding all that it grants.
    pub fn to_grant(entry: &Entry, posts: bool) -> Option<Self> {
        let id = &entry.object.id;
        let (verb, resource, name) = match (id.group(), id.kind.as_str()) {
            (RBAC, "Role" | "ClusterRole") => (
                "escalate",
                entry.target.resource.api.plural.clone(),
                Some(id.name.clone()).filter(|_| !posts),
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
        let mut rights =
            BTreeSet::from_iter(role["aggregationRule"].is_object().then(Self::everything));
        for rule in role["rules"].list() {
            let texts = |field: &str| rule[field].list().iter().map(Json::text);
            let mut names: Vec<_> = texts("resourceNames")
                .map(|name| Some(name.to_owned()))
                .collect();
            names.resize(names.len().max(1), None);
            for verb in texts("verbs") {
                rights.extend(texts("nonResourceURLs").map(|path| Self::new(verb, "", path)));
                for (group, resource) in texts("apiGroups")
                    .flat_map(|group| texts("resources").map(move |one| (group, one)))
                {
                    let right = Self {
                        namespace: namespace.cloned(),
                        ..Self::new(verb, group, resource)
                    };
                    rights.extend(names.iter().map(|name| Self {
                        name: name.clone(),
                        ..right.clone()
                    }));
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
                "verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name
            }})
        };
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": spec})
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
    let mut groups = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    for Right {
        group,
        resource,
        namespace,
        verb,
        name,
    } in missing
    {
        let (verbs, names) = groups.entry((resource, group, namespace)).or_default();
        verbs.insert(verb.as_str());
        names.extend(name);
    }
    let lines = groups
        .into_iter()
        .map(|((resource, group, namespace), (verbs, names))| {
            let verbs = Vec::from_iter(verbs).join(", ");
            let group = if group.is_empty() {
                String::new()
            } else {
                format!(".{group}")
            };
            let namespace = namespace
                .as_ref()
                .map(|name| format!(" in namespace {name}"))
                .unwrap_or_default();
            let names = if names.is_empty() {
                String::new()
            } else {
                format!(": {}", Sample::from_iter(names))
            };
            format!("{verbs} {resource}{group}{namespace}{names}")
        });
    let problem = Problem::new(
        Severity::Failure,
        "this user lacks rights that the run needs",
    );
    let hint = "grant them; for an apply, kubectl applycrd policy --rbac USER prints the roles";
    (!missing.is_empty()).then(|| {
        problem
            .cause(lines.collect::<Vec<_>>().join("\n"))
            .hint(hint)
    })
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
