//! Requests in the terms of policy, and which of them each job needs.

use super::options::Strategy;
use super::problem::Problem;
use super::resource::{Resource, Target};

/// What a request does, as RBAC and the host's policy name it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verb {
    /// Reads one object.
    Get,
    /// Reads a collection.
    List,
    /// Makes a new object.
    Create,
    /// Replaces a whole object.
    Update,
    /// Changes a part of an object, as a server-side apply does too.
    Patch,
    /// Deletes one object.
    Delete,
}

impl Verb {
    /// The verb as a rule spells it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
        }
    }
}

/// Requests about one object or collection.
#[derive(Debug, Clone)]
pub struct Access {
    /// What the requests may do.
    pub verbs: &'static [Verb],
    /// The object or the collection that they are about.
    pub target: Target,
}

/// What the host's policy would say, so that a run can stop before its first write.
pub trait Policy {
    /// Whether the policy allows requests that the run can do without.
    fn permits(&self, access: &Access) -> bool;
    /// Fails unless the policy allows requests that the run needs. The host logs a denial.
    fn demand(&self, access: &Access) -> Result<(), Problem>;
    /// Why the policy forbids deleting `target`, if it does. This is for what the server would
    /// delete along with something else.
    fn forbids_deleting(&self, target: &Target) -> Option<Problem>;
}

impl Access {
    /// The access that reads one object.
    pub fn get(target: &Target) -> Self {
        Self {
            verbs: &[Verb::Get],
            target: target.clone(),
        }
    }

    /// The access that lists a collection.
    pub fn list(target: &Target) -> Self {
        Self {
            verbs: &[Verb::List],
            target: target.clone(),
        }
    }

    /// The access that reads an object and writes it by this strategy.
    pub fn write(target: &Target, strategy: Strategy) -> Self {
        Self {
            verbs: write_verbs(strategy),
            target: target.clone(),
        }
    }

    /// The access that reads an object and deletes it.
    pub fn delete(target: &Target) -> Self {
        Self {
            verbs: &[Verb::Get, Verb::Delete],
            target: target.clone(),
        }
    }

    /// The access that stores an object anew, or every object of a collection.
    pub fn rewrite(target: &Target) -> Self {
        Self {
            verbs: &[Verb::Get, Verb::Patch],
            target: target.clone(),
        }
    }

    /// The access that asks the server what this user may do.
    pub fn review() -> Self {
        Self {
            verbs: &[Verb::Create],
            target: Resource::access_reviews().all(),
        }
    }

    /// The access that removes old versions from a CRD's `status.storedVersions`.
    pub fn trim_stored_versions(crd: &Target) -> Self {
        Self {
            verbs: &[Verb::Patch],
            target: crd.status(),
        }
    }
}

/// The verbs that writing an object may take.
pub fn write_verbs(strategy: Strategy) -> &'static [Verb] {
    match strategy {
        Strategy::ServerSide | Strategy::Merge => &[Verb::Get, Verb::Create, Verb::Patch],
        Strategy::Create => &[Verb::Get, Verb::Create],
        Strategy::Replace => &[Verb::Get, Verb::Create, Verb::Update],
    }
}
