//! What a command may do with no policy file. Files only narrow it, and it grows only with the flag that needs more.

use super::{Denial, spelling};
use crate::boundary::{Access, ApplyJob, DiffJob, Job, Mode, SetName, Strategy, Verb};

#[derive(Default)]
pub(super) struct Grant {
    pub verbs: Vec<Verb>,
    pub dry_run_only: bool,
    pub crd_status: bool,
    pub access_reviews: bool,
    /// To delete objects of these kinds, as `--recreate` spells them, unless they hold data.
    pub recreate: Vec<String>,
    /// To get Namespaces.
    pub namespaces: bool,
    /// To get the parent of this set.
    pub parent: Option<SetName>,
}

impl Grant {
    pub fn of(job: &Job) -> Self {
        use Verb::{Create, Delete, Get, List, Patch, Update};
        let none = Self {
            dry_run_only: job.is_preview(),
            access_reviews: job.has_preflight(),
            ..Self::default()
        };
        match job {
            Job::Diff(job) if job.mode == Mode::ReadOnly => Self {
                verbs: vec![Get, List],
                ..none
            },
            Job::Apply(ApplyJob {
                options, selection, ..
            })
            | Job::Diff(DiffJob {
                options, selection, ..
            }) => {
                let (strategy, migrates) = (options.writing.strategy, options.upgrade.migrate);
                let deletes = options.prune.is_some() || !options.writing.recreate.is_empty();
                let mut verbs = vec![Get, Create];
                if strategy != Strategy::Create || options.wait || deletes {
                    verbs.push(List);
                }
                if strategy == Strategy::Replace {
                    verbs.push(Update);
                }
                let patches = matches!(strategy, Strategy::ServerSide | Strategy::Merge);
                if patches
                    || selection.applyset.is_some()
                    || strategy == Strategy::Replace && migrates
                {
                    verbs.push(Patch);
                }
                if options.prune.is_some() {
                    verbs.push(Delete);
                }
                Self {
                    verbs,
                    crd_status: migrates,
                    recreate: options.writing.recreate.clone(),
                    ..none
                }
            }
            // An object that is marked to stay loses the set's label.
            Job::Delete(job) if job.selection.applyset.is_some() => Self {
                verbs: vec![Get, List, Patch, Delete],
                ..none
            },
            Job::Delete(_) => Self {
                verbs: vec![Get, List, Delete],
                ..none
            },
            Job::Migrate(_) => Self {
                verbs: vec![Get, List, Patch],
                crd_status: true,
                ..none
            },
            Job::Wait(_) => Self {
                verbs: vec![Get],
                ..none
            },
            Job::WaitReady(_) | Job::Status(_) | Job::Inspect(_) => Self {
                verbs: vec![Get, List],
                ..none
            },
            Job::Policy(job) => Self {
                namespaces: job.rbac.is_some(),
                parent: job.options.prune.and(job.selection.applyset.clone()),
                ..none
            },
            Job::Check(_) | Job::Convert(_) | Job::Version => none,
        }
    }

    fn covers(&self, access: &Access, verb: Verb) -> bool {
        let resource = (access.group.as_str(), access.resource.as_str());
        let is_crd = resource == ("apiextensions.k8s.io", "customresourcedefinitions");
        let holds_data = is_crd
            || matches!(
                resource,
                (
                    "",
                    "namespaces" | "persistentvolumeclaims" | "persistentvolumes"
                )
            );
        let is_parent = |set: &SetName| {
            resource
                == (
                    "",
                    if set.is_config_map {
                        "configmaps"
                    } else {
                        "secrets"
                    },
                )
                && access.name.as_ref() == Some(&set.name)
        };
        match (access.subresource.as_deref(), verb) {
            (Some(part), _) => {
                is_crd && part == "status" && self.crd_status && self.verbs.contains(&verb)
            }
            (None, Verb::Create) if access.is_review() => self.access_reviews,
            (None, Verb::Delete)
                if !holds_data
                    && self
                        .recreate
                        .iter()
                        .any(|kind| spelling::names(kind, resource)) =>
            {
                true
            }
            (None, Verb::Get) if self.namespaces && resource == ("", "namespaces") => true,
            (None, Verb::Get) if self.parent.as_ref().is_some_and(is_parent) => true,
            (None, _) => self.verbs.contains(&verb),
        }
    }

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

impl Access {
    /// A question about the user's own rights, which stores nothing.
    pub fn is_review(&self) -> bool {
        self.group == "authorization.k8s.io" && self.resource == "selfsubjectaccessreviews"
    }
}
