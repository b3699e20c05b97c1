//! What an object lets someone do.
//!
//! [`Privileges::of`] is the one function that says so. The guest calls it to show what a change gains
//! and to write a policy. The host calls it to enforce that policy on what the server would store.

mod images;
mod interception;
mod json;
pub mod keep_marks;
mod kinds;
pub mod permissions;
mod phrases;
pub mod pod_security;
pub mod policy_text;
pub mod roles;
#[cfg(test)]
mod tests;
pub mod words;

use std::collections::BTreeSet;

use serde_json::Value;

pub use self::images::Image;
use self::json::{list, text};
pub use self::kinds::{Key, Kind};
use self::permissions::{Permission, TooMany};
use self::phrases::escape;
pub use self::phrases::glob;

/// One thing that an object lets someone do.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    /// A workload runs this image.
    Image(Image),
    /// A role allows this request.
    Permission(Permission),
    /// Any other, as it is written under this key of a policy's `contents`.
    Phrase(Key, String),
}

impl Privilege {
    /// The key of `contents` that restricts it.
    pub fn key(&self) -> Key {
        match self {
            Self::Image(_) => Key::Images,
            Self::Permission(_) => Key::Roles,
            Self::Phrase(key, _) => *key,
        }
    }
}

/// All that one object lets someone do, or all that a policy allows it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Privileges(pub BTreeSet<Privilege>);

impl Privileges {
    /// The privileges of a manifest or a live object. Null has none, and nor has a custom resource.
    pub fn of(object: &Value) -> Result<Self, TooMany> {
        let mut found = Self::default();
        match Kind::of(object) {
            Some(Kind::Workload(path)) => {
                let template = object.pointer(path).unwrap_or(&Value::Null);
                found.add_pod(template);
            }
            Some(Kind::Role) => {
                found.add_rules(list(&object["rules"]))?;
                found.add_all(Key::Aggregation, roles::aggregation(object));
                found.add_all(Key::KeptOnUninstall, keep_marks::phrases(object));
            }
            Some(Kind::Binding) => {
                found.add_all(Key::Bindings, roles::Binding::of(object).phrases());
                found.add_all(Key::KeptOnUninstall, keep_marks::phrases(object));
            }
            Some(Kind::Interceptor) => found.add_all(Key::Interception, interception::of(object)),
            Some(Kind::PersistentVolume) => found.add_all(Key::HostVolumes, host_paths(object)),
            Some(Kind::Secret) => found.add_all(Key::TokenSecrets, token(object)),
            Some(Kind::Service) => {
                found.add_all(Key::ExternalIps, external_ips(object));
                found.add_all(Key::Interception, interception::of(object));
            }
            Some(Kind::Namespace) => {
                found.add_all(Key::NamespaceLevels, pod_security::of_namespace(object));
            }
            None => {}
        }
        Ok(found)
    }

    /// The privileges of a live object that a controller or an administrator commonly puts there. A write
    /// that only leaves them in place gains nothing by them. Workloads are excluded, since any
    /// write could change what a privileged pod runs.
    pub fn added_by_others(live: &Value) -> Result<Self, TooMany> {
        let is_aggregated = live["aggregationRule"].is_object();
        let mut found = Self::of(live)?;
        found.0.retain(|privilege| match privilege.key() {
            Key::Roles => is_aggregated,
            Key::Aggregation
            | Key::Interception
            | Key::ExternalIps
            | Key::NamespaceLevels
            | Key::KeptOnUninstall => true,
            _ => false,
        });
        Ok(found)
    }

    /// Adds the labels of a ClusterRole that have one of these keys, which a selector is known to ask for.
    pub fn add_selected_labels(&mut self, role: &Value, keys: &BTreeSet<String>) {
        self.add_all(
            Key::Aggregation,
            roles::labels(role, |key, _| keys.contains(key)),
        );
    }

    /// The phrases among these.
    pub fn phrases(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter_map(|privilege| match privilege {
            Privilege::Phrase(_, phrase) => Some(phrase),
            _ => None,
        })
    }

    /// Adds the permissions of RBAC rules.
    pub fn add_rules(&mut self, rules: &[Value]) -> Result<(), TooMany> {
        let permissions = permissions::of_rules(rules)?;
        self.0
            .extend(permissions.into_iter().map(Privilege::Permission));
        Ok(())
    }

    /// Adds phrases under one key.
    pub fn add_all(&mut self, key: Key, phrases: impl IntoIterator<Item = String>) {
        for phrase in phrases {
            self.0.insert(Privilege::Phrase(key, phrase));
        }
    }

    fn add_pod(&mut self, template: &Value) {
        let spec = &template["spec"];
        if !spec.is_object() {
            return;
        }
        self.0
            .extend(images::of_pod(spec).into_iter().map(Privilege::Image));
        let account = [&spec["serviceAccountName"], &spec["serviceAccount"]]
            .into_iter()
            .map(text)
            .find(|name| !name.is_empty());
        self.add_all(Key::ServiceAccounts, [escape(account.unwrap_or("default"))]);
        self.add_all(Key::PodSecurityExceptions, pod_security::failures(template));
    }

    /// Whether the privilege adds nothing to these. Another tag of an image adds nothing.
    pub fn covers(&self, privilege: &Privilege) -> bool {
        if self.0.contains(privilege) {
            return true;
        }
        if let Privilege::Permission(permission @ Permission::Resource { .. }) = privilege {
            let mut wider = permission.wider_forms().into_iter();
            return wider.any(|form| self.0.contains(&Privilege::Permission(form)));
        }
        self.0.iter().any(|held| match (held, privilege) {
            (Privilege::Image(held), Privilege::Image(image)) => {
                held.repository == image.repository
            }
            (Privilege::Permission(held), Privilege::Permission(wanted)) => held.covers_url(wanted),
            (Privilege::Phrase(key, held), Privilege::Phrase(other_key, wanted)) => {
                let is_looser_level =
                    *key == Key::NamespaceLevels && pod_security::admits_more(held, wanted);
                key == other_key && (is_looser_level || phrases::covers(held, wanted))
            }
            _ => false,
        })
    }

    /// Those of these privileges that `other` does not cover.
    pub fn beyond(&self, other: &Self) -> Self {
        let uncovered = self.0.iter().filter(|privilege| !other.covers(privilege));
        Self(uncovered.cloned().collect())
    }

    /// The permissions among these.
    pub fn permissions(&self) -> impl Iterator<Item = &Permission> {
        self.0.iter().filter_map(|privilege| match privilege {
            Privilege::Permission(permission) => Some(permission),
            _ => None,
        })
    }
}

/// How messages and policies name an object, such as `Deployment shop/web`.
pub fn name_of(object: &Value) -> String {
    let [kind, namespace, name] = [
        &object["kind"],
        &object["metadata"]["namespace"],
        &object["metadata"]["name"],
    ]
    .map(|field| escape(text(field)));
    // The server ignores a namespace on these.
    let is_cluster_scoped = kind.starts_with("Cluster")
        || matches!(
            Kind::of(object),
            Some(Kind::Interceptor | Kind::Namespace | Kind::PersistentVolume)
        );
    if namespace.is_empty() || is_cluster_scoped {
        format!("{kind} {name}")
    } else {
        format!("{kind} {namespace}/{name}")
    }
}

/// The paths on a node that a PersistentVolume stands for.
fn host_paths(volume: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for source in ["hostPath", "local"] {
        if let Some(path) = volume["spec"][source]["path"].as_str() {
            paths.push(phrases::path(path));
        }
    }
    paths
}

/// Whose credential a Secret is, if the cluster itself honours it.
fn token(secret: &Value) -> Option<String> {
    let account = &secret["metadata"]["annotations"]["kubernetes.io/service-account.name"];
    match text(&secret["type"]) {
        "kubernetes.io/service-account-token" => {
            Some(format!("ServiceAccount {}", escape(text(account))))
        }
        "bootstrap.kubernetes.io/token" => Some("node bootstrap".into()),
        _ => None,
    }
}

fn external_ips(service: &Value) -> impl Iterator<Item = String> {
    let addresses = list(&service["spec"]["externalIPs"]);
    addresses.iter().map(|address| escape(text(address)))
}
