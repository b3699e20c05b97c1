//! Sets of applied objects, by Kubernetes' ApplySet specification: a label on each member, and a record on a parent.

pub mod joining;
mod label;
pub mod members;
mod record;

use base64::Engine;
use sha2::{Digest, Sha256};

pub use self::label::{drop_label, keep_label, label_managers};
pub use self::record::{Parent, Record, keep_listed};
use crate::access::Access;
use crate::manifest::{Identity, Object};
use crate::options::{Selection, Strategy};
use crate::problem::{Problem, Subject, shell_word};
use crate::resource::{Resource, Target};

pub const PART_OF: &str = "applyset.kubernetes.io/part-of";
pub const PARENT_ID: &str = "applyset.kubernetes.io/id";

#[derive(Debug, Clone)]
pub struct ApplySet {
    pub parent: Target,
    pub id: String,
}

/// A set as a run found it, beside what the input adds.
#[derive(Debug)]
pub struct Joining {
    pub set: ApplySet,
    pub parent: Option<Parent>,
    pub input: Record,
}

fn digest(text: &str) -> String {
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

impl ApplySet {
    pub fn of(selection: &Selection) -> Option<Self> {
        let name = selection.applyset.as_ref()?;
        let namespaces = [&name.namespace, &selection.namespace, &selection.context_namespace];
        let namespace = namespaces.into_iter().flatten().next().map_or("default", String::as_str);
        let kind = if name.is_config_map { "ConfigMap" } else { "Secret" };
        let id = Identity {
            api_version: "v1".into(),
            kind: kind.into(),
            namespace: Some(namespace.into()),
            name: name.name.clone(),
        };
        let hash = digest(&format!("{}.{namespace}.{kind}.", id.name));
        Some(Self { parent: Resource::guessed(&id, true).object(&id), id: format!("applyset-{hash}-v1") })
    }

    pub fn namespace(&self) -> &str {
        self.parent.namespace.as_deref().unwrap_or_default()
    }

    pub fn subject(&self) -> Subject {
        Subject { id: self.parent.id(), place: None }
    }

    pub fn access(&self) -> Access {
        Access::write(&self.parent, Strategy::ServerSide)
    }

    pub fn label(&self, object: &mut Object) {
        object.mark("labels", &[(PART_OF, &self.id)]);
    }

    pub fn superseded(&self) -> Problem {
        Problem::failure(
            format!("another run, with other objects, has changed the set {} meanwhile", self.parent.name()),
            "run the release that should stand once more",
        )
    }
}

impl Joining {
    /// What the parent must list before the first write.
    pub fn superset(&self) -> Record {
        self.parent.as_ref().map_or(self.input.clone(), |parent| self.input.with(&parent.record))
    }

    pub fn changes_parent(&self) -> bool {
        !self.parent.as_ref().is_some_and(|parent| parent.holds(&self.superset()))
    }
}

/// The end of a hint: the command that takes an object out of its set, and leaves it in the cluster.
pub fn how_to_leave(member: &Target) -> String {
    let namespace = member.namespace.as_ref().map(|name| format!(" -n {}", shell_word(name))).unwrap_or_default();
    let object = format!("{}/{}", member.resource.name(), member.name());
    format!("run: kubectl label{namespace} {} {PART_OF}-", shell_word(&object))
}

/// For a hint: the flag that takes over this manager.
pub fn take_over_flag(manager: &str) -> String {
    format!("--take-over {}", shell_word(manager))
}
