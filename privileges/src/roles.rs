//! Whom a binding gives which role, and how ClusterRoles pass their rules to each other.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::json::{entries, list, text};
use crate::name_of;
use crate::phrases::{AND, escape, requirements};

/// How the phrase for an aggregation rule starts. Its conditions narrow that.
pub(crate) const TAKES_RULES: &str = "take the rules of all ClusterRoles";

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Debug, Clone)]
pub struct Binding {
    /// `Role` or `ClusterRole`.
    pub role_kind: String,
    /// The role's name, as it is written.
    pub role_name: String,
    /// Each subject, such as `ServiceAccount shop/operator`.
    pub subjects: Vec<String>,
}

impl Binding {
    /// Reads a binding.
    pub fn of(binding: &Value) -> Self {
        let mut subjects = Vec::new();
        for subject in list(&binding["subjects"]) {
            if subject["kind"] == "User"
                && let Some(account) = text(&subject["name"]).strip_prefix("system:serviceaccount:")
                && let Some((namespace, name)) = account.split_once(':')
            {
                subjects.push(escape(&format!("ServiceAccount {namespace}/{name}")));
                continue;
            }
            // Only an account has a namespace, and by default it is the binding's.
            let namespace = match (text(&subject["kind"]), text(&subject["namespace"])) {
                ("ServiceAccount", "") => text(&binding["metadata"]["namespace"]),
                ("ServiceAccount", namespace) => namespace,
                _ => "",
            };
            subjects.push(name_of(&serde_json::json!({
                "kind": subject["kind"],
                "metadata": {"namespace": namespace, "name": subject["name"]},
            })));
        }
        Self {
            role_kind: text(&binding["roleRef"]["kind"]).into(),
            role_name: text(&binding["roleRef"]["name"]).into(),
            subjects,
        }
    }

    /// The role, such as `ClusterRole view`.
    pub fn role(&self) -> String {
        escape(&format!("{} {}", self.role_kind, self.role_name))
    }

    /// A phrase for each subject. A `; ` parts it from the role, so that a crafted name cannot imitate the other part.
    pub(crate) fn phrases(&self) -> Vec<String> {
        let role = self.role();
        let phrase = |subject| format!("{role}{AND}to {subject}");
        self.subjects.iter().map(phrase).collect()
    }
}

/// The selectors by which a ClusterRole takes the rules of others, and the labels by which it gives its own.
///
/// Most labels only describe, and change with each release. So only those count here whose key contains
/// `aggregat` or whose value is `true`. [`selected_keys`] finds the others that a known selector asks for.
pub(crate) fn aggregation(role: &Value) -> Vec<String> {
    let mut phrases = Vec::new();
    if role["kind"] != "ClusterRole" {
        return phrases;
    }
    for selector in list(&role["aggregationRule"]["clusterRoleSelectors"]) {
        let mut parts = vec![TAKES_RULES.to_owned()];
        for requirement in requirements(selector) {
            parts.push(format!("labelled {requirement}"));
        }
        phrases.push(parts.join(AND));
    }
    phrases.extend(labels(role, |key, value| {
        key.contains("aggregat") || value == "true"
    }));
    phrases
}

/// A phrase for each label of a ClusterRole that `counts`.
pub(crate) fn labels(role: &Value, counts: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let mut phrases = Vec::new();
    for (key, value) in entries(&role["metadata"]["labels"]) {
        if role["kind"] == "ClusterRole" && counts(key, text(value)) {
            let label = escape(&format!("{key}={}", text(value)));
            phrases.push(format!(
                "give its rules to ClusterRoles that select {label}"
            ));
        }
    }
    phrases
}

/// The keys of the labels that the selectors among these phrases ask for.
pub fn selected_keys<'a>(phrases: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let conditions = phrases.flat_map(|phrase| phrase.split(AND));
    let requirements = conditions.filter_map(|condition| condition.strip_prefix("labelled "));
    let keys = requirements.filter_map(|requirement| requirement.split(['=', ' ']).next());
    keys.map(Into::into).collect()
}
