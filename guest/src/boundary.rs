//! The types and functions of `wit/plugin.wit`, and their translation to those of the pure code.

#![allow(unsafe_code, reason = "generated bindings")]

use applycrd_core::health::State;
use applycrd_core::model::access::{Access, Verb};
use applycrd_core::model::action::Action;
use applycrd_core::model::options::{Consent, Force, Selection, SetName, Strategy, Validation, Writing};
use applycrd_core::model::problem::{Problem, Severity};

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
mirror!(job::Force => Force: Nowhere, Crds, Everywhere);
mirror!(job::Validation => Validation: Strict, Warn, Ignore);
mirror!(Verb => host::Verb: Get, List, Create, Update, Patch, Delete);
mirror!(Severity => events::Severity: Warning, Failure, Refusal, BadInput);
mirror!(events::Severity => Severity: Warning, Failure, Refusal, BadInput);
mirror!(Action => events::Action:
    Created, Configured, Recreated, Unchanged, Deleted, Pruned, Absent, Skipped, Established, Ready, Migrated, Blocked, Failed);
mirror!(State => events::State: Ready, Progressing, Failed, Absent);

impl From<Problem> for events::Problem {
    fn from(Problem { severity, place, title, cause, hint, .. }: Problem) -> Self {
        Self { severity: severity.into(), place, title, cause, hint }
    }
}

impl From<events::Problem> for Problem {
    fn from(events::Problem { severity, place, title, cause, hint }: events::Problem) -> Self {
        Self { place, cause, hint, ..Self::new(severity.into(), title) }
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
        } = selection;
        let applyset =
            applyset.map(|job::SetName { is_config_map, name, namespace }| SetName { is_config_map, name, namespace });
        Self { namespace, context_namespace, override_namespace, skip_kinds, only_crds, selector, applyset }
    }
}

impl From<job::Consent> for Consent {
    fn from(job::Consent { delete_instances, delete_contents }: job::Consent) -> Self {
        Self { delete_instances, delete_contents }
    }
}

impl From<job::Writing> for Writing {
    fn from(writing: job::Writing) -> Self {
        Self {
            strategy: writing.strategy.into(),
            save_config: writing.save_config,
            restores: false,
            field_manager: writing.field_manager,
            force: writing.force.into(),
            validation: writing.validation.into(),
            wait_for_kinds: writing.wait_for_kinds,
            always_write: writing.always_write,
            migrate: writing.migrate,
            allow_unsafe: writing.allow_unsafe,
            preflight: writing.preflight,
            recreate: writing.recreate,
            create_namespace: writing.create_namespace,
            wait: writing.wait,
            set_id: None,
            prune: writing.prune.map(Into::into),
            max_prune: writing.max_prune,
            take_over: writing.take_over,
            helm_release: writing.helm_release,
            read_only: writing.read_only,
            expect_plan: writing.expect_plan,
        }
    }
}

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
