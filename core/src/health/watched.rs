//! An object whose health is asked for, and the reads that help to find it out.

use std::rc::Rc;

use super::{causes, has_status};
use crate::input::manifest::Object;
use crate::model::access::Access;
use crate::model::identity::BundleId;
use crate::model::kinds;
use crate::model::problem::Subject;
use crate::model::resource::{Resource, Target};

/// An object whose health is asked for.
#[derive(Debug)]
pub struct Watched {
    /// How messages name the object, and where its manifest is.
    pub subject: Subject,
    /// The bundle of a project that it belongs to.
    pub bundle: Option<Rc<BundleId>>,
    /// Where the object is read from.
    pub target: Target,
    /// The CRD of its kind, if that is in the input.
    pub crd: Option<Object>,
    /// Whether it is a Job that the cluster deletes once it has finished.
    pub expires: bool,
    /// Whether this run has just written it or read it.
    pub is_known_to_exist: bool,
}

impl Watched {
    /// Describes an object that has no manifest in the input.
    pub fn unlisted(target: &Target) -> Self {
        let subject = Subject {
            id: target.id(),
            place: None,
        };
        Self {
            subject,
            bundle: None,
            target: target.clone(),
            crd: None,
            expires: false,
            is_known_to_exist: false,
        }
    }

    /// The reads that a wait can do without, at the cost of more requests or of less detail.
    pub fn optional_accesses(&self) -> Vec<Access> {
        let id = &self.subject.id;
        let is_custom = !kinds::is_built_in(id.group());
        let mut accesses = Vec::new();
        if has_status(id) || is_custom {
            accesses.push(Access::list(&self.target.collection()));
        }
        if is_custom && self.crd.is_none() {
            let crd = Resource::crds("v1").named(&self.target.resource.name());
            accesses.push(Access::get(&crd));
        }
        if id.is("", "PersistentVolumeClaim") {
            accesses.push(Access::get(&Resource::storage_classes().all()));
        }
        accesses.extend(causes::sources(id).iter().flatten().map(Access::list));
        accesses
    }
}
