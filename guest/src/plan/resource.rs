//! Where the server keeps a kind, and how to name one object or all of them to the server and to policy.

use std::rc::Rc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::boundary::{Access, Verb};
use crate::crd::{self, Definition};
use crate::manifest::Identity;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Debug, Clone, PartialEq)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub namespaced: bool,
    /// Whether a write to the object leaves its status alone.
    pub has_status: bool,
}

impl Resource {
    pub fn defined_by(crd: &Definition, version: &str) -> Rc<Self> {
        Rc::new(Self {
            group: crd.group.clone(),
            version: version.into(),
            plural: crd.plural.clone(),
            namespaced: crd.namespaced,
            has_status: crd.version(version).is_some_and(|version| version.has_status),
        })
    }

    pub fn crds(version: &str) -> Rc<Self> {
        let (group, plural) = (crd::GROUP.into(), crd::PLURAL.into());
        Rc::new(Self { group, version: version.into(), plural, namespaced: false, has_status: true })
    }

    pub fn core(plural: &str) -> Rc<Self> {
        let (version, namespaced) = ("v1".into(), plural != "namespaces");
        Rc::new(Self { group: String::new(), version, plural: plural.into(), namespaced, has_status: false })
    }

    pub fn is_crds(&self) -> bool {
        self.group == crd::GROUP && self.plural == crd::PLURAL
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The name of the CRD that would define it.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    /// Every object, in every namespace.
    pub fn all(self: &Rc<Self>) -> Target {
        Target { resource: self.clone(), namespace: None, name: None, subresource: None }
    }

    pub fn named(self: &Rc<Self>, name: &str) -> Target {
        Target { name: Some(name.into()), ..self.all() }
    }

    pub fn object(self: &Rc<Self>, id: &Identity) -> Target {
        Target { namespace: id.namespace.clone(), ..self.named(&id.name) }
    }
}

#[derive(Debug, Clone)]
pub struct Target {
    pub resource: Rc<Resource>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<&'static str>,
}

impl Target {
    pub fn collection(&self) -> Self {
        Self { name: None, ..self.clone() }
    }

    pub fn path(&self) -> String {
        let scope = self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]);
        let parts = scope.chain([self.resource.plural.as_str()]).chain(self.name.as_deref()).chain(self.subresource);
        parts.fold(root(&self.resource.api_version()), |path, part| format!("{path}/{}", escape(part)))
    }

    pub fn access(&self, verbs: &[Verb], dry_run: bool) -> Access {
        Access {
            verbs: verbs.to_vec(),
            group: self.resource.group.clone(),
            resource: self.resource.plural.clone(),
            subresource: self.subresource.map(Into::into),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            dry_run,
        }
    }
}

/// The path of a group-version's discovery document.
pub fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

pub fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}
