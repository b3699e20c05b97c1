//! What names an object, and where its manifest stands.

use std::fmt;
use std::rc::Rc;

use serde_json::Value;

use super::json::Json;
use super::kinds::{CRD_GROUP, CRD_KIND};

/// Where a manifest starts in the input. It prints as `file:line`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Place {
    /// The name of the source, as messages show it.
    pub file: Rc<str>,
    /// The line, counted from 1.
    pub line: usize,
    /// The bundle of a project that the source belongs to.
    pub bundle: Option<Rc<BundleId>>,
}

/// One bundle of a project file.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct BundleId {
    /// Its position in the file, from 0.
    pub index: usize,
    /// Its name, which is also that of its set.
    pub name: String,
    /// Whether the run is for it. `--bundle` leaves the others as they are.
    pub is_selected: bool,
    /// Whether the run is for every bundle of the file.
    pub is_in_full_run: bool,
    /// Whether the namespaces that its objects need are created.
    pub creates_namespaces: bool,
}

impl BundleId {
    /// The position of the bundle. The one input of a run without a project counts as 0.
    pub fn index_of(bundle: &Option<Rc<Self>>) -> usize {
        bundle.as_ref().map_or(0, |bundle| bundle.index)
    }

    /// The name of the bundle, if there is one.
    pub fn name_of(bundle: &Option<Rc<Self>>) -> Option<String> {
        bundle.as_ref().map(|bundle| bundle.name.clone())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// The fields by which a manifest names its object.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    /// `GROUP/VERSION`, or only the version for the core group.
    pub api_version: String,
    /// The kind, such as `Deployment`.
    pub kind: String,
    /// The namespace, or `None` if the object is cluster-scoped or has not been given one yet.
    pub namespace: Option<String>,
    /// The object's `metadata.name`.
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
    /// Makes the key of an object. The core group is the empty string.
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
    /// Reads the identity of a manifest or a live object. A field that it lacks reads as empty.
    pub fn of(value: &Value) -> Self {
        let metadata = &value["metadata"];
        let namespace = match metadata["namespace"].text() {
            "" => None,
            namespace => Some(namespace.into()),
        };
        Self {
            api_version: value["apiVersion"].text().into(),
            kind: value["kind"].text().into(),
            namespace,
            name: metadata["name"].text().into(),
        }
    }

    /// Makes an identity that stands for any object of a kind. Its version is a guess.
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

    /// Like [`Self::of_kind`], for a kind that is written as `Deployment.apps`.
    pub fn of_group_kind(group_kind: &str) -> Self {
        let (kind, group) = group_kind.split_once('.').unwrap_or((group_kind, ""));
        Self::of_kind(group, kind)
    }

    /// The identity without its version, for use in maps and sets.
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(
            self.group(),
            &self.kind,
            self.namespace.as_deref(),
            &self.name,
        )
    }

    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    /// The version, without the group.
    pub fn version(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or(&self.api_version, |(_, version)| version)
    }

    /// Whether the object is of this group and kind, at whichever version.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    /// The kind with its group, as in `Deployment.apps`. A core kind stands alone.
    pub fn group_kind(&self) -> String {
        if self.group().is_empty() {
            self.kind.clone()
        } else {
            format!("{}.{}", self.kind, self.group())
        }
    }

    /// Whether the object is a CustomResourceDefinition.
    pub fn is_crd(&self) -> bool {
        self.is(CRD_GROUP, CRD_KIND)
    }

    /// Whether the object is a Namespace.
    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    /// Whether a URL can be made from it. A manifest's identity is checked for this when it is
    /// read.
    pub fn is_addressable(&self) -> bool {
        is_api_version(&self.api_version) && is_path_segment(&self.name)
    }

    /// Whether the object is an APIService, which registers an aggregated API.
    pub fn is_api_service(&self) -> bool {
        self.is("apiregistration.k8s.io", "APIService")
    }

    /// The name for a message: `namespace/name`, or just the name if there is no namespace.
    pub fn namespaced_name(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{}", self.name),
            None => self.name.clone(),
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} \"{}\"", self.kind, self.name)?;
        if let Some(namespace) = &self.namespace {
            write!(f, " in namespace \"{namespace}\"")?;
        }
        Ok(())
    }
}

/// Whether the API server can take this as one part of a URL.
pub(crate) fn is_path_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%']) && name.len() <= 1024
}

/// Whether the text is `VERSION` or `GROUP/VERSION`, and safe to put in a URL.
pub(crate) fn is_api_version(text: &str) -> bool {
    let is_valid = |part: &str| {
        is_path_segment(part)
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
    };
    text.splitn(2, '/').all(is_valid)
}
