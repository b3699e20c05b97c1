//! The types and functions of `wit/plugin.wit`, and their translation to those of the pure code.

#![allow(unsafe_code, reason = "generated bindings")]

use std::rc::Rc;

use applycrd_core::health::State;
use applycrd_core::model::access::{Access, Verb};
use applycrd_core::model::action::Action;
use applycrd_core::model::identity::BundleId;
use applycrd_core::model::options::{
    AllowUnsafe, ApplyOptions, Consent, ExpectedPlan, Force, Mode, PruneOptions, Selection,
    SetName, Strategy, UpgradeOptions, Validation, WriteOptions,
};
use applycrd_core::model::problem::{Problem, Severity};
use applycrd_core::plan::request::Occasion;

wit_bindgen::generate!({ world: "plugin", additional_derives: [Clone, PartialEq] });

pub use applycrd::plugin::{events, host, job};

use crate::Plugin;
export!(Plugin);

/// Converts between two enums whose variants have the same names.
macro_rules! mirror {
    ($from:ty => $to:ty: $($variant:ident),+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                match value {
                    $(<$from>::$variant => Self::$variant),+
                }
            }
        }
    };
}

mirror!(job::Strategy => Strategy: ServerSide, Create, Replace, Merge);
mirror!(job::Mode => Mode: Offline, ReadOnly, ServerDryRun, Live);
mirror!(job::Force => Force: Nowhere, Crds, Everywhere);
mirror!(job::Validation => Validation: Strict, Warn, Ignore);
mirror!(Occasion => host::Occasion: Removal, Change, LikelyNoChange);
mirror!(Verb => host::Verb: Get, List, Create, Update, Patch, Delete);
mirror!(Severity => events::Severity: Warning, Failure, Refusal, BadInput);
mirror!(events::Severity => Severity: Warning, Failure, Refusal, BadInput);
mirror!(Action => events::Action:
    Created, Configured, Recreated, Unchanged, Deleted, Pruned, Absent, Skipped, Established,
    Ready, Migrated, Blocked, Failed);
mirror!(State => events::State: Ready, Progressing, Failed, Absent);

impl From<Problem> for events::Problem {
    fn from(problem: Problem) -> Self {
        Self {
            bundle: problem.bundle(),
            severity: problem.severity.into(),
            place: problem.place,
            title: problem.title,
            cause: problem.cause,
            hint: problem.hint,
        }
    }
}

impl From<events::Problem> for Problem {
    fn from(problem: events::Problem) -> Self {
        let events::Problem {
            severity,
            place,
            title,
            cause,
            hint,
            ..
        } = problem;
        Self {
            place,
            cause,
            hint,
            ..Self::new(severity.into(), title)
        }
    }
}

impl From<job::Selection> for Selection {
    fn from(selection: job::Selection) -> Self {
        let job::Selection {
            namespace,
            context_namespace,
            override_namespace,
            skip_kinds,
            only_crds,
            selector,
            applyset,
            project,
        } = selection;
        let applyset = applyset.map(SetName::from);
        let bundles = project.map(|project| selections_of(project, &context_namespace));
        Self {
            bundles: bundles.unwrap_or_default(),
            bundle: None,
            namespace,
            context_namespace,
            override_namespace,
            skip_kinds,
            only_crds,
            selector,
            applyset,
        }
    }
}

/// The flags that each bundle of a project stands for.
fn selections_of(project: job::Project, context_namespace: &Option<String>) -> Vec<Selection> {
    let is_in_full_run = project.bundles.iter().all(|bundle| bundle.is_selected);
    let mut selections = Vec::new();
    for (index, bundle) in project.bundles.into_iter().enumerate() {
        selections.push(Selection {
            namespace: bundle.namespace,
            context_namespace: context_namespace.clone(),
            skip_kinds: bundle.skip_kinds,
            applyset: Some(SetName {
                is_config_map: false,
                name: bundle.name.clone(),
                namespace: Some(project.set_namespace.clone()),
            }),
            bundle: Some(Rc::new(BundleId {
                index,
                name: bundle.name,
                is_selected: bundle.is_selected,
                is_in_full_run,
                creates_namespaces: bundle.create_namespace,
            })),
            ..Selection::default()
        });
    }
    selections
}

impl From<job::SetName> for SetName {
    fn from(set: job::SetName) -> Self {
        let job::SetName {
            is_config_map,
            name,
            namespace,
        } = set;
        Self {
            is_config_map,
            name,
            namespace,
        }
    }
}

impl From<job::Consent> for Consent {
    fn from(consent: job::Consent) -> Self {
        let job::Consent {
            delete_instances,
            delete_contents,
        } = consent;
        Self {
            delete_instances,
            delete_contents,
        }
    }
}

impl From<job::WriteOptions> for WriteOptions {
    fn from(options: job::WriteOptions) -> Self {
        let job::WriteOptions {
            strategy,
            field_manager,
            force,
            validation,
            save_config,
            take_over,
            recreate,
            helm_release,
        } = options;
        Self {
            strategy: strategy.into(),
            field_manager,
            force: force.into(),
            validation: validation.into(),
            save_config,
            take_over,
            recreate,
            helm_release,
            set_id: None,
            project_sets: Rc::default(),
            restores: false,
            is_autoscaled: false,
        }
    }
}

impl From<job::AllowUnsafe> for AllowUnsafe {
    fn from(job::AllowUnsafe { all, crds }: job::AllowUnsafe) -> Self {
        Self { all, crds }
    }
}

impl From<job::ApplyOptions> for ApplyOptions {
    fn from(options: job::ApplyOptions) -> Self {
        let job::ApplyOptions {
            writing,
            upgrade,
            prune,
            create_namespace,
            wait,
            wait_for_kinds,
            always_write,
            preflight,
            is_preflight_explicit,
            expect_plan,
        } = options;
        let upgrade = UpgradeOptions {
            migrate: upgrade.migrate,
            allow_unsafe: upgrade.allow_unsafe.into(),
        };
        let prune = prune.map(|prune| PruneOptions {
            consent: prune.consent.into(),
            max_members: prune.max_members,
        });
        Self {
            writing: writing.into(),
            upgrade,
            prune,
            create_namespace,
            wait,
            wait_for_kinds,
            always_write,
            preflight,
            is_preflight_explicit,
            expect_plan: expect_plan.map(|expected| match expected {
                job::ExpectedPlan::Digest(digest) => ExpectedPlan::Digest(digest),
                job::ExpectedPlan::Saved(text) => ExpectedPlan::Saved(text.into()),
            }),
        }
    }
}

/// Translates an access into the form in which the host's policy is asked about it.
pub fn access(Access { verbs, target }: &Access, dry_run: bool) -> host::Access {
    host::Access {
        verbs: verbs.iter().map(|verb| (*verb).into()).collect(),
        group: target.resource.api.group.clone(),
        resource: target.resource.api.plural.clone(),
        subresource: target.subresource.map(Into::into),
        namespace: target.namespace.clone(),
        name: target.name.clone(),
        dry_run,
    }
}
