//! The `contents` of a policy file: which privileges the objects that a run writes may hold.

use std::collections::BTreeMap;

use applycrd_privileges::permissions::TooMany;
use applycrd_privileges::{
    Image, Key, Kind, Privilege, Privileges, glob, name_of, pod_security, roles,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Denial;

/// How many privileges of one object a denial says in words. Its hint has them all.
const MOST_SAID: usize = 20;

/// Lists by the objects that they are for, such as `Deployment shop/web` or `Role shop/*`.
type ByObject<T> = BTreeMap<String, Vec<T>>;

/// What the objects that are written may let someone do. An omitted key restricts nothing.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Contents {
    /// The repositories that images may come from, each with a tag or a digest if that matters.
    images: Option<Vec<String>>,
    /// The Pod Security Standard that each pod template must meet.
    pod_security: Option<Level>,
    /// What single workloads may have beyond that level, such as `hostNetwork` or `hostPath /proc; read-only`.
    pod_security_exceptions: Option<ByObject<String>>,
    /// The ServiceAccounts that each workload may run as.
    service_accounts: Option<ByObject<String>>,
    /// Rules that must cover those of each Role and ClusterRole.
    roles: Option<ByObject<RbacRule>>,
    /// Whose rules each ClusterRole may take, and to whom it may give its own.
    aggregation: Option<ByObject<String>>,
    /// What each binding may give, such as `ClusterRole view; to User ann`.
    bindings: Option<ByObject<String>>,
    /// The requests that each webhook configuration, admission policy, APIService or CRD may take.
    interception: Option<ByObject<String>>,
    /// The paths on a node that each PersistentVolume may stand for.
    host_volumes: Option<ByObject<String>>,
    /// Whose token each Secret may be.
    token_secrets: Option<ByObject<String>>,
    /// The addresses that each Service may have in `externalIPs`.
    #[serde(rename = "externalIPs")]
    external_ips: Option<ByObject<String>>,
    /// The loosest Pod Security level of each Namespace. One that is not here must enforce `restricted`.
    namespace_levels: Option<ByObject<String>>,
    /// The marks by which each role or binding may outlive an uninstall.
    kept_on_uninstall: Option<ByObject<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Level {
    Privileged,
    Baseline,
    Restricted,
}

/// A rule as a role has it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RbacRule {
    verbs: Vec<String>,
    #[serde(default)]
    api_groups: Vec<String>,
    #[serde(default)]
    resources: Vec<String>,
    #[serde(default)]
    resource_names: Vec<String>,
    #[serde(default, rename = "nonResourceURLs")]
    non_resource_urls: Vec<String>,
}

/// The entries of every list whose key matches the object's name.
fn entries_for<'a, T>(
    lists: &'a Option<ByObject<T>>,
    name: &'a str,
) -> impl Iterator<Item = &'a T> {
    let is_for_it = move |key: &str| key == name || key.contains('*') && glob(key, name);
    let matching = lists
        .iter()
        .flatten()
        .filter(move |(key, _)| is_for_it(key));
    matching.flat_map(|(_, list)| list)
}

impl Contents {
    fn phrases(&self, key: Key) -> &Option<ByObject<String>> {
        match key {
            Key::Images | Key::Roles => &None,
            Key::PodSecurityExceptions => &self.pod_security_exceptions,
            Key::ServiceAccounts => &self.service_accounts,
            Key::Aggregation => &self.aggregation,
            Key::Bindings => &self.bindings,
            Key::Interception => &self.interception,
            Key::HostVolumes => &self.host_volumes,
            Key::TokenSecrets => &self.token_secrets,
            Key::ExternalIps => &self.external_ips,
            Key::NamespaceLevels => &self.namespace_levels,
            Key::KeptOnUninstall => &self.kept_on_uninstall,
        }
    }

    /// Whether the file restricts privileges of this sort at all.
    pub fn restricts(&self, key: Key) -> bool {
        match key {
            Key::Images => self.images.is_some(),
            Key::Roles => self.roles.is_some(),
            Key::PodSecurityExceptions => {
                matches!(self.pod_security, Some(Level::Baseline | Level::Restricted))
            }
            _ => self.phrases(key).is_some(),
        }
    }

    /// Rejects `podSecurityExceptions` without `podSecurity`, which would restrict nothing.
    pub fn validate(&self) -> Result<(), &'static str> {
        if self.pod_security_exceptions.is_some() && self.pod_security.is_none() {
            return Err(
                "contents.podSecurityExceptions needs contents.podSecurity, the level that they are exceptions to",
            );
        }
        Ok(())
    }

    /// Checks an object as the server would store it. `live` is what it replaces, or null. `path` names
    /// the file.
    pub fn check(&self, path: &str, object: &Value, live: &Value) -> Result<(), Denial> {
        let name = name_of(object);
        let missing = match self.missing(&name, object, live) {
            Ok(missing) if missing.0.is_empty() => return Ok(()),
            Ok(missing) => missing,
            Err(too_many) => {
                return Err(Denial {
                    cause: format!("{path}: contents cannot judge {name}: {too_many}"),
                    hint: "split the role, or use * in its rules".into(),
                });
            }
        };
        let statements = missing.in_words();
        let lines = statements.iter().take(MOST_SAID).map(|statement| {
            let route = if statement.is_route_to_admin {
                " (a route to admin)"
            } else {
                ""
            };
            format!(
                "{path}: contents does not let {name} {}{route}",
                statement.text
            )
        });
        let additions =
            applycrd_privileges::policy_text::additions(&[(name.clone(), missing.clone())]);
        Err(Denial {
            cause: Vec::from_iter(lines).join("\n"),
            hint: format!(
                "if that is approved, merge these entries into the same keys under contents:\n{additions}"
            ),
        })
    }

    /// The object's privileges that this file does not allow.
    fn missing(&self, name: &str, object: &Value, live: &Value) -> Result<Privileges, TooMany> {
        let keys = Kind::of(object).map_or(&[][..], Kind::keys);
        if !keys.iter().any(|key| self.restricts(*key)) {
            return Ok(Privileges::default());
        }
        let mut held = Privileges::of(object)?;
        let mut allowed = Privileges::added_by_others(live)?;
        if object["kind"] == "ClusterRole" {
            let selected = roles::selected_keys(
                self.aggregation
                    .iter()
                    .flatten()
                    .flat_map(|(_, phrases)| phrases),
            );
            held.add_selected_labels(object, &selected);
            allowed.add_selected_labels(live, &selected);
        }
        let rules = entries_for(&self.roles, name).map(|rule| json!(rule));
        allowed.add_rules(&Vec::from_iter(rules))?;
        for &key in keys {
            allowed.add_all(key, entries_for(self.phrases(key), name).cloned());
        }
        let mut missing = held.beyond(&allowed);
        missing.0.retain(|privilege| {
            self.restricts(privilege.key()) && !self.allows_everywhere(privilege)
        });
        Ok(missing)
    }

    fn allows_everywhere(&self, privilege: &Privilege) -> bool {
        match privilege {
            Privilege::Image(image) => {
                let mut patterns = self.images.iter().flatten();
                patterns.any(|pattern| Image::parse(pattern).matches(image))
            }
            Privilege::Phrase(Key::PodSecurityExceptions, failure) => {
                self.pod_security == Some(Level::Baseline) && pod_security::baseline_admits(failure)
            }
            _ => false,
        }
    }
}
