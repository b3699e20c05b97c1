//! What names an object, and where its manifest stands.

use std::fmt;
use std::rc::Rc;

use serde_json::Value;

use super::json::Json;
use super::kinds::{CRD_GROUP, CRD_KIND};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

/// What makes two objects the same one, at whichever version.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ObjectKey {
    group: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

impl ObjectKey {
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        }
    }
}

impl Identity {
    pub fn of(value: &Value) -> Self {
        let metadata = &value["metadata"];
        Self {
            api_version: value["apiVersion"].text().into(),
            kind: value["kind"].text().into(),
            namespace: Some(metadata["namespace"].text())
                .filter(|name| !name.is_empty())
                .map(Into::into),
            name: metadata["name"].text().into(),
        }
    }

    /// Stands for any object of a kind. Its version is a guess.
    pub fn of_kind(group: &str, kind: &str) -> Self {
        let api_version = if group.is_empty() {
            "v1".into()
        } else {
            format!("{group}/v1")
        };
        Self {
            api_version,
            kind: kind.into(),
            namespace: None,
            name: "any".into(),
        }
    }

    /// The same for a kind that is written as `Deployment.apps`.
    pub fn of_group_kind(group_kind: &str) -> Self {
        let (kind, group) = group_kind.split_once('.').unwrap_or((group_kind, ""));
        Self::of_kind(group, kind)
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(
            self.group(),
            &self.kind,
            self.namespace.as_deref(),
            &self.name,
        )
    }

    pub fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or(&self.api_version, |(_, version)| version)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    /// `Deployment.apps`.
    pub fn group_kind(&self) -> String {
        if self.group().is_empty() {
            self.kind.clone()
        } else {
            format!("{}.{}", self.kind, self.group())
        }
    }

    pub fn is_crd(&self) -> bool {
        self.is(CRD_GROUP, CRD_KIND)
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    /// Whether a URL can be made from it. That of a manifest is checked when it is read.
    pub fn is_addressable(&self) -> bool {
        is_api_version(&self.api_version) && is_path_segment(&self.name)
    }

    pub fn is_api_service(&self) -> bool {
        self.is("apiregistration.k8s.io", "APIService")
    }

    /// `namespace/name`, or just the name.
    pub fn short(&self) -> String {
        self.namespace
            .as_ref()
            .map_or(self.name.clone(), |namespace| {
                format!("{namespace}/{}", self.name)
            })
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} \"{}\"", self.kind, self.name)?;
        self.namespace
            .iter()
            .try_for_each(|namespace| write!(f, " in namespace \"{namespace}\""))
    }
}

/// Whether the API server can take this as one part of a URL.
pub(crate) fn is_path_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%']) && name.len() <= 1024
}

pub(crate) fn is_api_version(text: &str) -> bool {
    let part = |part: &str| {
        is_path_segment(part)
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
    };
    text.splitn(2, '/').all(part)
}
