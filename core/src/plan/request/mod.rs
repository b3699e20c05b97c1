//! Every write and delete, as data. Each is made here from the plan and the live object, and says
//! what `--backup` must save first and what `--expect-plan` must check. One function of the guest
//! sends them all.

pub mod apply;
pub mod migration;
pub mod restore;
pub mod set;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::model::options::{Validation, WriteOptions};
use crate::model::resource::Target;

/// No object has this `resourceVersion`, and a create ignores it. So an apply that names it can
/// only create.
pub const MUST_BE_ABSENT: &str = "1";

/// One request that changes an object.
#[derive(Debug, Clone)]
pub struct Request {
    /// The object.
    pub target: Target,
    /// How it is changed.
    pub method: Method,
    /// JSON. A write that is conditional has the `resourceVersion` in here. That of a delete is
    /// empty.
    pub body: Bytes,
    /// The field manager.
    pub manager: String,
    /// What the server does about unknown fields.
    pub validation: Validation,
    /// Whether the answer must be the whole object, and not only its metadata.
    pub wants_object: bool,
    /// The live object whose values it replaces, for the check against the reviewed plan.
    pub overwrites: Option<Bytes>,
    /// What a backup must hold before it is sent.
    pub saves: Vec<Save>,
}

/// How a request changes its object.
#[derive(Debug, Clone, PartialEq)]
pub enum Method {
    /// A server-side apply.
    Apply {
        /// Whether it takes fields from other managers.
        force: bool,
    },
    /// A POST.
    Create,
    /// A PUT.
    Replace,
    /// A JSON merge patch.
    MergePatch,
    /// A DELETE.
    Delete {
        /// It deletes this object, and no successor of the same name.
        uid: String,
        /// If given, it deletes the object only in this state.
        resource_version: Option<String>,
        /// What becomes of the objects that it owns.
        dependents: Dependents,
    },
    /// A GET, in place of the delete of an object that is terminating. A second delete would
    /// replace the way in which the first treats the dependents.
    AlreadyDeleted,
}

/// What the garbage collector does with the objects that a deleted one owns.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dependents {
    /// It deletes them in the background.
    Collected,
    /// It removes their `ownerReferences`, and they stay.
    Orphaned,
}

/// Something that `--backup` saves before a request.
#[derive(Debug, Clone)]
pub enum Save {
    /// The request's object, as it was read.
    AsRead(Rc<Value>, Occasion),
    /// The request's object, which must be read for this.
    ReadNow,
    /// Other objects, which must be read for this.
    Others(Vec<Target>),
    /// All objects of this live CRD. It is done once for each state of the CRD.
    Instances(Rc<Value>),
    /// The same, and the CRD itself.
    CrdAndInstances(Rc<Value>),
    /// The request's object, all that it holds, and all that goes with any of the plan's deletes.
    WithDependents,
}

/// What is about to happen to an object that is saved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Occasion {
    /// It is deleted.
    Removal,
    /// It is changed.
    Change,
    /// It is written, and is predicted to stay as it is.
    LikelyNoChange,
}

impl Request {
    /// A write by the user's field manager, which needs no backup and no review.
    pub fn new(target: &Target, method: Method, body: Bytes, writing: &WriteOptions) -> Self {
        Self {
            validation: writing.validation,
            ..Self::by(&writing.field_manager, target, method, body)
        }
    }

    /// The same by another manager.
    fn by(manager: &str, target: &Target, method: Method, body: Bytes) -> Self {
        Self {
            target: target.clone(),
            method,
            body,
            manager: manager.into(),
            validation: Validation::Strict,
            wants_object: false,
            overwrites: None,
            saves: Vec::new(),
        }
    }

    /// The delete of the object with this UID, in whatever state and with no backup.
    pub fn delete_for_dry_run(target: &Target, uid: &str, dependents: Dependents) -> Self {
        Self::by(
            "",
            target,
            Method::Delete {
                uid: uid.into(),
                resource_version: None,
                dependents,
            },
            Bytes::new(),
        )
    }

    /// The delete of an object in the very state that was judged.
    pub fn delete_as_judged(target: &Target, live: &ObjectMeta, dependents: Dependents) -> Self {
        let uid = live.uid.clone().unwrap_or_default();
        let resource_version = live.resource_version.clone();
        let method = match live.deletion_timestamp {
            Some(_) => Method::AlreadyDeleted,
            None => Method::Delete {
                uid,
                resource_version,
                dependents,
            },
        };
        Self {
            saves: vec![Save::WithDependents],
            ..Self::by("", target, method, Bytes::new())
        }
    }

    /// The same request, answered with the whole object.
    pub fn wanting_object(self) -> Self {
        Self {
            wants_object: true,
            ..self
        }
    }
}

fn to_bytes(body: &Value) -> Bytes {
    body.to_string().into()
}
