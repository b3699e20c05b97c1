//! What a command may do with no policy file. Files only narrow it, and it grows only with the flag
//! that needs more.

use super::{Denial, spelling};
use crate::boundary::{
    Access, ApplyJob, ApplyOptions, DiffJob, Job, Mode, Selection, SetName, Strategy, Verb,
};

/// The requests that one command may send.
#[derive(Default)]
pub(super) struct Grant {
    /// The verbs that it may use on any resource.
    pub verbs: Vec<Verb>,
    /// Whether every write must be a dry run.
    pub dry_run_only: bool,
    /// Whether the verbs also apply to the `status` subresource of CRDs.
    pub crd_status: bool,
    /// Whether it may create SelfSubjectAccessReviews.
    pub access_reviews: bool,
    /// The kinds that it may delete unless they hold data, as `--recreate` spells them.
    pub recreate: Vec<String>,
    /// Whether it may get Namespaces.
    pub namespaces: bool,
    /// The ApplySets whose parents it may get.
    pub parents: Vec<SetName>,
}

impl Grant {
    /// Works out the least that this job needs.
    pub fn of(job: &Job) -> Self {
        use Verb::{Delete, Get, List, Patch};
        let base = Self {
            dry_run_only: job.is_preview(),
            access_reviews: job.has_preflight(),
            ..Self::default()
        };
        match job {
            Job::Diff(job) if job.mode == Mode::ReadOnly => Self {
                verbs: vec![Get, List],
                ..base
            },
            Job::Apply(ApplyJob {
                options, selection, ..
            })
            | Job::Diff(DiffJob {
                options, selection, ..
            }) => Self {
                verbs: apply_verbs(options, selection),
                crd_status: options.upgrade.migrate,
                recreate: options.writing.recreate.clone(),
                ..base
            },
            // The patch takes the set's label off an object that is marked to stay.
            Job::Delete(job) if job.selection.has_set() => Self {
                verbs: vec![Get, List, Patch, Delete],
                ..base
            },
            Job::Delete(_) => Self {
                verbs: vec![Get, List, Delete],
                ..base
            },
            Job::Migrate(_) => Self {
                verbs: vec![Get, List, Patch],
                crd_status: true,
                ..base
            },
            Job::List(_) => Self {
                verbs: vec![List],
                ..base
            },
            Job::Wait(_) | Job::WaitReady(_) | Job::Status(_) | Job::Inspect(_) => Self {
                verbs: vec![Get, List],
                ..base
            },
            Job::Policy(job) => Self {
                // The members that a prune may delete are found by their label.
                verbs: if job.options.prune.is_some() {
                    vec![List]
                } else {
                    Vec::new()
                },
                namespaces: job.rbac.is_some(),
                parents: job
                    .options
                    .prune
                    .map(|_| job.selection.parents())
                    .unwrap_or_default(),
                ..base
            },
            Job::Check(_) | Job::Convert(_) | Job::Version => base,
        }
    }

    fn covers(&self, access: &Access, verb: Verb) -> bool {
        if let Some(subresource) = &access.subresource {
            return access.is_crd()
                && subresource == "status"
                && self.crd_status
                && self.verbs.contains(&verb);
        }
        match verb {
            Verb::Create if access.is_review() => self.access_reviews,
            Verb::Delete if self.may_recreate(access) => true,
            Verb::Get if self.namespaces && access.is_core("namespaces") => true,
            Verb::Get if self.is_parent(access) => true,
            _ => self.verbs.contains(&verb),
        }
    }

    fn may_recreate(&self, access: &Access) -> bool {
        let holds_data = access.is_crd()
            || access.is_core("namespaces")
            || access.is_core("persistentvolumeclaims")
            || access.is_core("persistentvolumes");
        let is_named =
            |kind: &String| spelling::names_resource(kind, &access.group, &access.resource);
        !holds_data && self.recreate.iter().any(is_named)
    }

    fn is_parent(&self, access: &Access) -> bool {
        self.parents.iter().any(|set| {
            let resource = if set.is_config_map {
                "configmaps"
            } else {
                "secrets"
            };
            access.is_core(resource) && access.name.as_ref() == Some(&set.name)
        })
    }

    /// Checks that the command may use this verb on this resource.
    pub fn check(&self, access: &Access, verb: Verb) -> Result<(), Denial> {
        let who = if !self.covers(access, verb) {
            "this command"
        } else if self.dry_run_only && !verb.only_reads() && !access.dry_run {
            "a preview"
        } else {
            return Ok(());
        };
        let mut hint = String::from("no policy file can allow that");
        if verb == Verb::Delete && !self.recreate.is_empty() && access.group.contains('.') {
            let resource = format!("{}.{}", access.resource, access.group);
            hint += &format!(
                "; if --recreate names that kind, add its plural too: --recreate {resource}"
            );
        }
        Err(Denial {
            cause: format!("{who} may not {}", access.describe(&[verb])),
            hint,
        })
    }
}

/// The verbs that an apply with these flags needs.
fn apply_verbs(options: &ApplyOptions, selection: &Selection) -> Vec<Verb> {
    let strategy = options.writing.strategy;
    let deletes = options.prune.is_some() || !options.writing.recreate.is_empty();
    let mut verbs = vec![Verb::Get, Verb::Create];
    if strategy != Strategy::Create || options.wait || deletes || selection.project.is_some() {
        verbs.push(Verb::List);
    }
    if strategy == Strategy::Replace {
        verbs.push(Verb::Update);
    }
    if matches!(strategy, Strategy::ServerSide | Strategy::Merge)
        || selection.has_set()
        || (strategy == Strategy::Replace && options.upgrade.migrate)
    {
        verbs.push(Verb::Patch);
    }
    if options.prune.is_some() {
        verbs.push(Verb::Delete);
    }
    verbs
}

impl Access {
    /// Whether this is a SelfSubjectAccessReview, which asks about the user's own permissions and
    /// stores nothing.
    pub fn is_review(&self) -> bool {
        self.group == "authorization.k8s.io" && self.resource == "selfsubjectaccessreviews"
    }

    /// Whether the resource is CustomResourceDefinitions.
    pub fn is_crd(&self) -> bool {
        self.group == "apiextensions.k8s.io" && self.resource == "customresourcedefinitions"
    }

    /// Whether the resource is this one of the core group.
    pub fn is_core(&self, resource: &str) -> bool {
        self.group.is_empty() && self.resource == resource
    }
}
