//! Sets of applied objects, by Kubernetes' ApplySet specification: a label on each member, and a
//! record on a parent.

use std::collections::BTreeSet;
use std::rc::Rc;

use base64::Engine;
use sha2::{Digest, Sha256};

use super::manifest::Object;
use crate::model::access::Access;
use crate::model::annotations::PART_OF;
use crate::model::identity::{BundleId, Identity};
use crate::model::json::Json;
use crate::model::options::{Selection, SetName, Strategy};
use crate::model::problem::{Problem, Subject, shell_word};
use crate::model::resource::{Resource, Target};

/// The set that `--applyset` names.
#[derive(Debug, Clone)]
pub struct ApplySet {
    /// The Secret or ConfigMap that holds the set's record.
    pub parent: Target,
    /// The set's id, which each member has as the value of its [`PART_OF`] label.
    pub id: String,
    /// The bundle of a project that it is the set of.
    pub bundle: Option<Rc<BundleId>>,
}

/// A hash in the form that the specification uses for ids.
pub(crate) fn digest(text: &str) -> String {
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

impl ApplySet {
    /// The set that the flags name, or `None` without `--applyset`.
    pub fn of(selection: &Selection) -> Option<Self> {
        let name = selection.applyset.as_ref()?;
        let namespaces = [
            &name.namespace,
            &selection.namespace,
            &selection.context_namespace,
        ];
        let namespace = namespaces
            .into_iter()
            .flatten()
            .next()
            .map_or("default", String::as_str);
        Some(Self {
            bundle: selection.bundle.clone(),
            ..Self::named(name, namespace)
        })
    }

    /// The sets that the run is for: that of `--applyset`, or one for each selected bundle of a project.
    pub fn all(selection: &Selection) -> Vec<Self> {
        selection.parts().into_iter().filter_map(Self::of).collect()
    }

    /// The set whose parent has this name in this namespace.
    pub fn named(name: &SetName, namespace: &str) -> Self {
        let kind = if name.is_config_map {
            "ConfigMap"
        } else {
            "Secret"
        };
        let id = Identity {
            api_version: "v1".into(),
            kind: kind.into(),
            namespace: Some(namespace.into()),
            name: name.name.clone(),
        };
        Self {
            parent: Resource::guessed(&id, true).object(&id),
            id: Self::id_of(&id),
            bundle: None,
        }
    }

    /// The id of the set that has this parent.
    pub fn id_of(parent: &Identity) -> String {
        let namespace = parent.namespace.as_deref().unwrap_or_default();
        let hash = digest(&format!("{}.{namespace}.{}.", parent.name, parent.kind));
        format!("applyset-{hash}-v1")
    }

    /// Its name, as `--applyset` takes it.
    pub fn name(&self) -> String {
        let prefix = if self.parent.resource.is("", "ConfigMap") {
            "configmap/"
        } else {
            ""
        };
        format!("{prefix}{}", self.parent.name())
    }

    /// The namespace of the parent.
    pub fn namespace(&self) -> &str {
        self.parent.namespace.as_deref().unwrap_or_default()
    }

    /// Names the parent in a message.
    pub fn subject(&self) -> Subject {
        Subject {
            id: self.parent.id(),
            place: None,
        }
    }

    /// The access that reads and writes the parent.
    pub fn access(&self) -> Access {
        Access::write(&self.parent, Strategy::ServerSide)
    }

    /// Gives a manifest the label that makes its object a member.
    pub fn label(&self, object: &mut Object) {
        object.mark("labels", &[(PART_OF, &self.id)]);
    }

    /// The failure of a run that finds that another run has changed the set meanwhile.
    pub fn superseded(&self) -> Problem {
        let name = self.parent.name();
        let cause =
            format!("another run, with other objects, has changed the set {name} meanwhile");
        Problem::failure(cause, "run the release that should stand once more")
    }
}

/// The end of a hint: the command that takes an object out of its set, and leaves it in the
/// cluster.
pub fn how_to_leave(member: &Target) -> String {
    let namespace = match &member.namespace {
        Some(name) => format!(" -n {}", shell_word(name)),
        None => String::new(),
    };
    let object = format!("{}/{}", member.resource.name(), member.name());
    format!(
        "run: kubectl label{namespace} {} {PART_OF}-",
        shell_word(&object)
    )
}

/// The flag that takes over this field manager, as a hint writes it.
pub fn take_over_flag(manager: &str) -> String {
    format!("--take-over {}", shell_word(manager))
}

/// Takes the [`PART_OF`] label out of a manifest, such as one that was exported from a cluster.
pub fn drop_label(object: &mut Object) {
    if object.mentions(PART_OF) {
        object.edit(|value| value.unset(&["metadata", "labels", PART_OF]));
    }
}

/// The parent's annotation that lists the kinds of its members.
pub(crate) const KINDS: &str = "applyset.kubernetes.io/contains-group-kinds";
/// The parent's annotation that lists the namespaces of its members, but for its own.
pub(crate) const NAMESPACES: &str = "applyset.kubernetes.io/additional-namespaces";
/// The parent's annotation that lists, as JSON, the field managers whose label makes a member.
pub(crate) const MANAGERS: &str = "kubectl-applycrd/field-managers";

/// Parses a comma-separated list, as [`KINDS`] and [`NAMESPACES`] hold.
pub(crate) fn names(text: &str) -> BTreeSet<String> {
    text.split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
}
