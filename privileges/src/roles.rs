//! Whom a binding gives which role, and how ClusterRoles pass their rules to each other.

use serde_json::Value;

use crate::json::{entries, list, text};
use crate::name_of;
use crate::phrases::{AND, escape, requirements};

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

    /// A phrase for each subject. The two are parts of their own, so that no name can pass for both.
    pub(crate) fn phrases(&self) -> Vec<String> {
        let role = self.role();
        let phrase = |subject| format!("{role}{AND}to {subject}");
        self.subjects.iter().map(phrase).collect()
    }
}

/// The selectors by which a ClusterRole takes the rules of others, and the labels by which it gives its own.
///
/// A selector can ask for any label, but most labels only describe, and change with each release. So those
/// count that follow the conventions for aggregation: the word in the key, or the value `true`.
pub(crate) fn aggregation(role: &Value) -> Vec<String> {
    let mut phrases = Vec::new();
    if role["kind"] != "ClusterRole" {
        return phrases;
    }
    for selector in list(&role["aggregationRule"]["clusterRoleSelectors"]) {
        let mut parts = vec!["take the rules of ClusterRoles".to_owned()];
        for requirement in requirements(selector) {
            parts.push(format!("labelled {requirement}"));
        }
        phrases.push(parts.join(AND));
    }
    for (key, value) in entries(&role["metadata"]["labels"]) {
        if key.contains("aggregat") || value == "true" {
            let label = escape(&format!("{key}={}", text(value)));
            phrases.push(format!(
                "give its rules to ClusterRoles that select {label}"
            ));
        }
    }
    phrases
}
