//! Says privileges in words that can follow "can" or "does not let it".

use std::collections::{BTreeMap, BTreeSet};

use crate::permissions::{Permission, Rule, as_rules};
use crate::{Key, Privilege, Privileges, pod_security, roles};

/// How many resources one statement names at most.
const MOST_RESOURCES: usize = 6;

/// Some privileges of one holder, in words.
#[derive(Debug, Clone, PartialEq)]
pub struct Statement {
    /// Whether they let the holder come by far more rights.
    pub is_route_to_admin: bool,
    /// Such as `create jobs.batch`, or `run pods with hostNetwork`.
    pub text: String,
}

impl Privileges {
    /// Says all of them, with those of one sort together.
    pub fn in_words(&self) -> Vec<Statement> {
        let mut statements = Vec::new();
        for statement in of_permissions(self.permissions()) {
            let text = format!("allow its holders to {}", statement.text);
            statements.push(Statement { text, ..statement });
        }
        let mut lists = BTreeMap::<_, BTreeSet<&str>>::new();
        for privilege in &self.0 {
            let item = match privilege {
                Privilege::Image(image) => &image.repository,
                Privilege::Phrase(_, phrase) => phrase,
                Privilege::Permission(_) => continue,
            };
            let key = privilege.key();
            // These are long, and have commas of their own.
            let line = if matches!(key, Key::Interception | Key::Aggregation | Key::Bindings) {
                item.as_str()
            } else {
                ""
            };
            let list = lists.entry((key, is_route_to_admin(key, item), line));
            list.or_default().insert(item);
        }
        for ((key, is_route_to_admin, _), items) in lists {
            statements.push(Statement {
                is_route_to_admin,
                text: format!("{}{}", opening(key), Vec::from_iter(items).join(", ")),
            });
        }
        statements
    }
}

fn opening(key: Key) -> &'static str {
    match key {
        Key::Images => "run images from ",
        Key::PodSecurityExceptions => "run pods with ",
        Key::ServiceAccounts => "run as the ServiceAccount ",
        Key::Roles | Key::Aggregation => "",
        Key::Bindings => "give the ",
        Key::Interception => "intercept ",
        Key::HostVolumes => "reach a node's disk at ",
        Key::TokenSecrets => "hold a token for ",
        Key::ExternalIps => "take the traffic for ",
        Key::NamespaceLevels => "admit pods at the Pod Security level: ",
        Key::KeptOnUninstall => "outlive an uninstall by ",
    }
}

fn is_route_to_admin(key: Key, phrase: &str) -> bool {
    match key {
        Key::PodSecurityExceptions => pod_security::is_route_to_admin(phrase),
        Key::Aggregation => phrase == roles::TAKES_RULES,
        Key::HostVolumes | Key::TokenSecrets => true,
        _ => false,
    }
}

/// Says permissions as their holder has them, such as `get, list secrets`.
pub fn of_permissions<'a>(permissions: impl Iterator<Item = &'a Permission>) -> Vec<Statement> {
    let (routes, others): (Vec<_>, Vec<_>) =
        permissions.partition(|permission| permission.is_route_to_admin());
    let mut statements = Vec::new();
    for (is_route_to_admin, permissions) in [(true, routes), (false, others)] {
        for rule in as_rules(permissions.into_iter()) {
            statements.extend(of_rule(&rule).into_iter().map(|text| Statement {
                is_route_to_admin,
                text,
            }));
        }
    }
    statements
}

fn of_rule(rule: &Rule) -> Vec<String> {
    let join = |words: &BTreeSet<&str>| Vec::from_iter(words.iter().copied()).join(", ");
    let verbs = if rule.verbs.contains("*") {
        "use any verb (*) on".into()
    } else {
        join(&rule.verbs)
    };
    let names = if rule.names.is_empty() {
        String::new()
    } else {
        format!(" named {}", join(&rule.names))
    };
    let target = |target: &&str| match (rule.group, *target) {
        (None, url) => format!("the URL {url}"),
        (Some("*"), "*") => "all resources (*)".into(),
        (Some(""), "*") => "all core resources (*)".into(),
        (Some(""), resource) => resource.into(),
        (Some(group), resource) => match resource.split_once('/') {
            Some((plural, subresource)) => format!("{plural}.{group}/{subresource}"),
            None => format!("{resource}.{group}"),
        },
    };
    let targets = Vec::from_iter(rule.targets.iter().map(target));
    let lines = targets.chunks(MOST_RESOURCES);
    lines
        .map(|some| format!("{verbs} {}{names}", some.join(", ")))
        .collect()
}
