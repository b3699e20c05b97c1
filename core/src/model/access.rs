//! Requests in the terms of policy, and which of them each job needs.

use super::options::Strategy;
use super::problem::Problem;
use super::resource::{Resource, Target};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verb {
    Get,
    List,
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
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
    pub verbs: &'static [Verb],
    pub target: Target,
}

/// What the host's policy would say, so that a run can stop before its first write.
pub trait Policy {
    /// For a request that the run can do without.
    fn permits(&self, access: &Access) -> bool;
    /// For a request that the run needs. The host logs a denial.
    fn demand(&self, access: &Access) -> Result<(), Problem>;
    /// For what the server would delete along with something else.
    fn forbids_deleting(&self, target: &Target) -> Option<Problem>;
}

impl Access {
    pub fn get(target: &Target) -> Self {
        Self {
            verbs: &[Verb::Get],
            target: target.clone(),
        }
    }

    pub fn list(target: &Target) -> Self {
        Self {
            verbs: &[Verb::List],
            target: target.clone(),
        }
    }

    pub fn write(target: &Target, strategy: Strategy) -> Self {
        Self {
            verbs: write_verbs(strategy),
            target: target.clone(),
        }
    }

    pub fn delete(target: &Target) -> Self {
        Self {
            verbs: &[Verb::Get, Verb::Delete],
            target: target.clone(),
        }
    }

    /// To store an object anew, or all of a collection.
    pub fn rewrite(target: &Target) -> Self {
        Self {
            verbs: &[Verb::Get, Verb::Patch],
            target: target.clone(),
        }
    }

    /// To ask the server what this user may do.
    pub fn review() -> Self {
        Self {
            verbs: &[Verb::Create],
            target: Resource::access_reviews().all(),
        }
    }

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
