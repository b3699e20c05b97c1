//! A role's rules, broken down into single permissions, so that they compare by meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use crate::json::{list, texts};

/// The most permissions that one role may have. The largest real ones have a few thousand.
const MOST: usize = 200_000;

/// Says that rules stand for more permissions than can be compared.
#[derive(Debug, PartialEq)]
pub struct TooMany;

impl fmt::Display for TooMany {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "its rules pass the limit of {MOST} single permissions")
    }
}

/// One verb on one thing. Each part may be RBAC's `*`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    /// A permission on API objects.
    Resource {
        /// The API group.
        group: String,
        /// The plural, or `plural/subresource`.
        resource: String,
        /// The only object that it is for, or `None` for all.
        name: Option<String>,
        /// The verb.
        verb: String,
    },
    /// A permission on a path outside the API, such as `/metrics`.
    Url {
        /// The path, which may end in `*`.
        url: String,
        /// The verb.
        verb: String,
    },
}

/// Breaks rules down.
pub fn of_rules(rules: &[Value]) -> Result<Vec<Permission>, TooMany> {
    let mut count = 0_usize;
    let mut permissions = Vec::new();
    for rule in rules {
        let mut names = Vec::from_iter(texts(&rule["resourceNames"]).map(Some));
        if names.is_empty() {
            names.push(None);
        }
        let [verbs, groups, resources, urls] =
            ["verbs", "apiGroups", "resources", "nonResourceURLs"]
                .map(|key| list(&rule[key]).len());
        let targets = groups.saturating_mul(resources).saturating_mul(names.len());
        count = count.saturating_add(verbs.saturating_mul(targets.saturating_add(urls)));
        if count > MOST {
            return Err(TooMany);
        }
        for verb in texts(&rule["verbs"]) {
            for url in texts(&rule["nonResourceURLs"]) {
                permissions.push(Permission::Url {
                    url: url.into(),
                    verb: verb.into(),
                });
            }
            if targets == 0 {
                continue;
            }
            for group in texts(&rule["apiGroups"]) {
                for resource in texts(&rule["resources"]) {
                    let each = names.iter();
                    permissions
                        .extend(each.map(|name| Permission::on(group, resource, *name, verb)));
                }
            }
        }
    }
    Ok(permissions)
}

/// The permissions by which one can become an administrator of their scope: each an API group,
/// resources and verbs.
const ROUTES_TO_ADMIN: [(&str, &str, &str); 11] = [
    (
        "rbac.authorization.k8s.io",
        "roles clusterroles",
        "escalate bind",
    ),
    ("", "users groups serviceaccounts", "impersonate"),
    ("", "secrets", "get list watch create update patch"),
    (
        "certificates.k8s.io",
        "certificatesigningrequests/approval",
        "update patch",
    ),
    ("", "serviceaccounts/token", "create"),
    ("", "pods/exec pods/attach nodes/proxy", "get create"),
    ("", "pods replicationcontrollers", WRITES),
    ("", "pods/ephemeralcontainers", "update patch"),
    (
        "apps",
        "deployments replicasets statefulsets daemonsets",
        WRITES,
    ),
    ("batch", "jobs cronjobs", WRITES),
    (
        "admissionregistration.k8s.io",
        "mutatingwebhookconfigurations validatingwebhookconfigurations mutatingadmissionpolicies",
        WRITES,
    ),
];
const WRITES: &str = "create update patch";

impl Permission {
    fn on(group: &str, resource: &str, name: Option<&str>, verb: &str) -> Self {
        Self::Resource {
            group: group.into(),
            resource: resource.into(),
            name: name.map(Into::into),
            verb: verb.into(),
        }
    }

    /// Every permission that covers this one on a resource, as in Kubernetes' own `Covers`.
    pub(crate) fn wider_forms(&self) -> Vec<Self> {
        let Self::Resource {
            group,
            resource,
            name,
            verb,
        } = self
        else {
            return Vec::new();
        };
        let mut resources = vec![resource.clone(), "*".into()];
        if let Some((_, subresource)) = resource.split_once('/') {
            resources.push(format!("*/{subresource}"));
        }
        let mut forms = Vec::new();
        for group in [group, "*"] {
            for resource in &resources {
                for name in [name.as_deref(), None] {
                    forms.extend([verb, "*"].map(|verb| Self::on(group, resource, name, verb)));
                }
            }
        }
        forms
    }

    /// Whether both are permissions on paths, and this one covers the other.
    pub(crate) fn covers_url(&self, other: &Self) -> bool {
        let (
            Self::Url { url, verb },
            Self::Url {
                url: path,
                verb: wanted,
            },
        ) = (self, other)
        else {
            return false;
        };
        let is_below = url.ends_with('*') && path.starts_with(url.trim_end_matches('*'));
        (verb == "*" || verb == wanted) && (url == path || is_below)
    }

    /// Whether only a ClusterRoleBinding can give it, as far as is known without a cluster.
    pub fn needs_cluster_binding(&self) -> bool {
        let Self::Resource {
            group, resource, ..
        } = self
        else {
            return true;
        };
        let plural = resource.split('/').next().unwrap_or_default();
        match group.as_str() {
            "" => matches!(plural, "nodes" | "persistentvolumes" | "users" | "groups"),
            "admissionregistration.k8s.io" | "apiextensions.k8s.io" | "apiregistration.k8s.io" => {
                true
            }
            "certificates.k8s.io" => plural.starts_with("certificatesigningrequests"),
            _ => false,
        }
    }

    /// Whether its holder can come by far more rights. A Secret that is given by name does not count.
    pub fn is_route_to_admin(&self) -> bool {
        let Self::Resource {
            group,
            resource,
            name,
            verb,
        } = self
        else {
            return false;
        };
        let is = |held: &str, word: &str| held == "*" || held == word;
        let is_resource = |word: &str| {
            let subresource = word.split_once('/').map(|(_, subresource)| subresource);
            is(resource, word)
                || subresource.is_some() && resource.strip_prefix("*/") == subresource
        };
        ROUTES_TO_ADMIN
            .iter()
            .any(|(route_group, resources, verbs)| {
                is(group, route_group)
                    && resources.split(' ').any(is_resource)
                    && verbs.split(' ').any(|word| is(verb, word))
                    && (name.is_none() || *resources != "secrets")
            })
    }
}

/// Permissions that are put together again. It allows every combination of its parts.
#[derive(Debug, PartialEq)]
pub struct Rule<'a> {
    /// The API group, or `None` if the rule is for paths outside the API.
    pub group: Option<&'a str>,
    /// The resources or the paths.
    pub targets: BTreeSet<&'a str>,
    /// The objects, or none for all.
    pub names: BTreeSet<&'a str>,
    /// The verbs.
    pub verbs: BTreeSet<&'a str>,
}

/// Makes few rules that allow exactly these permissions.
pub fn as_rules<'a>(permissions: impl Iterator<Item = &'a Permission>) -> Vec<Rule<'a>> {
    let mut verbs_of = BTreeMap::<_, BTreeSet<&str>>::new();
    for permission in permissions {
        let (target, verb) = match permission {
            Permission::Resource {
                group,
                resource,
                name,
                verb,
            } => (
                (Some(group.as_str()), resource.as_str(), name.as_deref()),
                verb,
            ),
            Permission::Url { url, verb } => ((None, url.as_str(), None), verb),
        };
        verbs_of.entry(target).or_default().insert(verb);
    }
    let mut names_of = BTreeMap::<_, BTreeSet<&str>>::new();
    for ((group, target, name), verbs) in verbs_of {
        // A rule for all objects would be narrowed by a merge with one that names some.
        let names = names_of.entry((group, target, verbs, name.is_none()));
        names.or_default().extend(name);
    }
    let mut targets_of = BTreeMap::<_, BTreeSet<&str>>::new();
    for ((group, target, verbs, _), names) in names_of {
        targets_of
            .entry((group, names, verbs))
            .or_default()
            .insert(target);
    }
    targets_of
        .into_iter()
        .map(|((group, names, verbs), targets)| Rule {
            group,
            targets,
            names,
            verbs,
        })
        .collect()
}
