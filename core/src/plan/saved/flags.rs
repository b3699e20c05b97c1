//! The options that a plan records.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::model::options::{
    AllowUnsafe, ApplyOptions, Consent, PruneOptions, UpgradeOptions, WriteOptions,
};

/// The options that bear on what a run does, by their flags. Each field is named here, so that a new
/// one must be given its place.
pub fn of(options: &ApplyOptions) -> BTreeMap<String, Value> {
    let ApplyOptions {
        writing,
        upgrade:
            UpgradeOptions {
                migrate,
                allow_unsafe: AllowUnsafe { all, crds },
            },
        prune,
        // The Namespaces that it adds are in the plan as objects.
        create_namespace: _,
        // These change only how and when a run does its work.
        wait: _,
        wait_for_kinds: _,
        always_write: _,
        preflight: _,
        is_preflight_explicit: _,
        expect_plan: _,
    } = options;
    let WriteOptions {
        strategy,
        field_manager,
        force,
        validation,
        take_over,
        recreate,
        set_id,
        project_sets,
        // These show in the objects as they are sent.
        save_config: _,
        helm_release: _,
        restores: _,
        is_autoscaled: _,
    } = writing;
    let PruneOptions {
        consent: Consent {
            delete_instances,
            delete_contents,
        },
        max_members,
    } = prune.unwrap_or_default();
    let names =
        |given: &[String]| BTreeSet::from_iter(given.iter().map(|name| name.trim().to_lowercase()));
    let flags = [
        ("--strategy", json!(format!("{strategy:?}"))),
        ("--field-manager", json!(field_manager)),
        ("--force-conflicts", json!(format!("{force:?}"))),
        ("--validate", json!(format!("{validation:?}"))),
        ("--take-over", json!(names(take_over))),
        ("--recreate", json!(names(recreate))),
        ("--applyset", json!(set_id)),
        (
            "--bundle",
            project_sets.selected.values().cloned().collect(),
        ),
        ("--migrate", json!(migrate)),
        (
            "--allow-unsafe",
            if *all {
                json!(true)
            } else {
                json!(names(crds))
            },
        ),
        ("--prune", json!(prune.is_some())),
        ("--max-prune", json!(max_members)),
        ("--delete-instances", json!(delete_instances)),
        ("--delete-contents", json!(delete_contents)),
    ];
    flags
        .into_iter()
        .map(|(flag, value)| (flag.into(), value))
        .collect()
}
