//! One `allow` or `deny` rule, and how requests are put in its terms.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::patterns::Patterns;
use crate::boundary::{Access, Verb};

/// An omitted field matches anything, and an empty list nothing. `*` is the only wildcard.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    /// A server-side apply needs `patch` and `create`; a replace needs `update` and `create`.
    verbs: Option<Vec<RuleVerb>>,
    /// The core group is "".
    pub api_groups: Option<Patterns>,
    /// Lower-case plurals. A subresource is `resource/sub`.
    pub resources: Option<Patterns>,
    /// In `allow`, matches no cluster-scoped request. In `deny`, also covers deleting the Namespace, or any CRD.
    pub namespaces: Option<Patterns>,
    /// The names of objects.
    pub resource_names: Option<Patterns>,
    /// True picks previewed writes; false picks reads and real writes.
    dry_run: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RuleVerb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    #[serde(rename = "*")]
    Any,
}

/// Whether a field of a rule matches the text. An omitted field matches anything.
fn matches(patterns: &Option<Patterns>, text: &str) -> bool {
    patterns
        .as_ref()
        .is_none_or(|patterns| patterns.matches(text))
}

impl Rule {
    fn matches_action(&self, access: &Access, verb: Verb) -> bool {
        let named = |listed: &RuleVerb| *listed == RuleVerb::Any || *listed == verb.spellings().0;
        self.verbs
            .as_ref()
            .is_none_or(|verbs| verbs.iter().any(named))
            && matches(&self.api_groups, &access.group)
            && matches(&self.resources, &access.full_resource())
            && self
                .dry_run
                .is_none_or(|dry_run| dry_run == (access.dry_run && !verb.only_reads()))
    }

    /// Whether the rule asks for dry runs of reads alone, which no request can be.
    pub fn is_for_dry_run_reads(&self) -> bool {
        let is_read =
            |verb: &RuleVerb| matches!(verb, RuleVerb::Get | RuleVerb::List | RuleVerb::Watch);
        self.dry_run == Some(true)
            && self
                .verbs
                .as_ref()
                .is_some_and(|verbs| verbs.iter().all(is_read))
    }

    /// Whether the rule matches everything that the request could reach.
    pub fn covers(&self, access: &Access, verb: Verb) -> bool {
        if !self.matches_action(access, verb) {
            return false;
        }
        let covers_name = match &access.name {
            Some(name) => matches(&self.resource_names, name),
            None => self
                .resource_names
                .as_ref()
                .is_none_or(Patterns::has_lone_wildcard),
        };
        let covers_namespace = match &access.namespace {
            Some(namespace) => matches(&self.namespaces, namespace),
            None => self.namespaces.is_none(),
        };
        covers_name && covers_namespace
    }

    /// Whether the rule matches anything that the request could reach.
    pub fn touches(&self, access: &Access, verb: Verb) -> bool {
        let can_match = |patterns: &Option<Patterns>| {
            patterns
                .as_ref()
                .is_none_or(|patterns| !patterns.is_empty())
        };
        let deletes_namespace = verb == Verb::Delete && access.is_core("namespaces");
        let in_namespace = match (&access.namespace, &access.name) {
            (Some(namespace), _) => matches(&self.namespaces, namespace),
            (None, Some(name)) => {
                self.namespaces.is_none() || deletes_namespace && matches(&self.namespaces, name)
            }
            // A path does not say whether its resource is cluster-scoped, or spans all namespaces.
            (None, None) => can_match(&self.namespaces),
        };
        let has_name = match &access.name {
            Some(name) => matches(&self.resource_names, name),
            None => can_match(&self.resource_names),
        };
        in_namespace && has_name && self.matches_action(access, verb)
    }
}

/// Finds the few of many rules that can cover a name.
#[derive(Default)]
pub struct Index {
    by_name: HashMap<String, Vec<usize>>,
    for_any_name: Vec<usize>,
}

impl Index {
    /// Indexes the rules by the object names that they list.
    pub fn of(rules: &[Rule]) -> Self {
        let mut index = Self::default();
        for (place, rule) in rules.iter().enumerate() {
            match &rule.resource_names {
                Some(names) if !names.has_wildcard() => {
                    for name in names.iter() {
                        index.by_name.entry(name.clone()).or_default().push(place);
                    }
                }
                _ => index.for_any_name.push(place),
            }
        }
        index
    }

    /// The positions of the rules that may cover this access.
    pub fn candidates(&self, access: &Access) -> impl Iterator<Item = usize> {
        let named = access.name.as_ref().and_then(|name| self.by_name.get(name));
        named
            .into_iter()
            .flatten()
            .chain(&self.for_any_name)
            .copied()
    }
}

impl Verb {
    fn spellings(self) -> (RuleVerb, &'static str) {
        match self {
            Self::Get => (RuleVerb::Get, "get"),
            Self::List => (RuleVerb::List, "list"),
            Self::Create => (RuleVerb::Create, "create"),
            Self::Update => (RuleVerb::Update, "update"),
            Self::Patch => (RuleVerb::Patch, "patch"),
            Self::Delete => (RuleVerb::Delete, "delete"),
        }
    }

    /// The verb as RBAC and policy files spell it.
    pub fn word(self) -> &'static str {
        self.spellings().1
    }

    /// Whether the verb is `get` or `list`.
    pub fn only_reads(self) -> bool {
        matches!(self, Self::Get | Self::List)
    }
}

fn words(verbs: &[Verb]) -> String {
    verbs
        .iter()
        .map(|verb| verb.word())
        .collect::<Vec<_>>()
        .join(", ")
}

impl Access {
    fn full_resource(&self) -> String {
        match &self.subresource {
            Some(subresource) => format!("{}/{subresource}", self.resource),
            None => self.resource.clone(),
        }
    }

    /// If this deletes a CRD, returns the delete of its instances in every namespace, which the
    /// server then carries out.
    pub fn deleted_instances(&self, verb: Verb) -> Option<Self> {
        if verb != Verb::Delete || !self.is_crd() {
            return None;
        }
        let (resource, group) = self.name.as_ref()?.split_once('.')?;
        Some(Self {
            group: group.into(),
            resource: resource.into(),
            namespace: None,
            name: None,
            ..self.clone()
        })
    }

    /// Describes the access for a message, such as `get, patch configmaps "a" in namespace "b"`.
    pub fn describe(&self, verbs: &[Verb]) -> String {
        let group = if self.group.is_empty() {
            String::new()
        } else {
            format!(" ({})", self.group)
        };
        let name = self
            .name
            .as_ref()
            .map(|name| format!(" \"{name}\""))
            .unwrap_or_default();
        let namespace = self
            .namespace
            .as_ref()
            .map(|name| format!(" in namespace \"{name}\""))
            .unwrap_or_default();
        format!(
            "{} {}{group}{name}{namespace}",
            words(verbs),
            self.full_resource()
        )
    }

    /// The narrowest rule that covers these verbs, ready to paste.
    pub fn as_rule(&self, verbs: &[Verb]) -> String {
        let resource = self.full_resource();
        let fields = [
            ("apiGroups", Some(&self.group)),
            ("resources", Some(&resource)),
            ("namespaces", self.namespace.as_ref()),
            ("resourceNames", self.name.as_ref()),
        ];
        let mut rule = format!("verbs: [{}]", words(verbs));
        for (key, value) in fields {
            if let Some(value) = value {
                rule += &format!(", {key}: {}", json!([value]));
            }
        }
        format!("{{{rule}}}")
    }
}
