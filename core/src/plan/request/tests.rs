//! When a write is conditional, and what is saved before it.

use serde_json::json;

use super::apply::{ObjectRequests, Safeguards, may_harm_instances};
use super::*;
use crate::model::options::Strategy;
use crate::plan::tests::{CRD, entries};
use crate::testing::yaml;

const MAP: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: ns}, data: {a: new}}";
const LIVE: Safeguards = Safeguards {
    is_live: true,
    backs_up: false,
    expects_plan: false,
};
const BACKUP: Safeguards = Safeguards {
    backs_up: true,
    ..LIVE
};
const REVIEWED: Safeguards = Safeguards {
    expects_plan: true,
    ..LIVE
};

fn resource_version(request: &Request) -> Value {
    serde_json::from_slice::<Value>(&request.body).unwrap()["metadata"]["resourceVersion"].take()
}

/// The manifest as the server has it, with the value `a` written by this operation of our manager.
fn live(manifest: &str, value: &str, operation: &str) -> (Bytes, Value) {
    let mut live = yaml(manifest);
    let entry = json!({"manager": "ours", "operation": operation, "apiVersion": "v1", "fieldsV1": {"f:data": {"f:a": {}}}});
    json_patch::merge(
        &mut live,
        &json!({"metadata": {"resourceVersion": "7", "managedFields": [entry]}, "data": {"a": value}}),
    );
    (to_bytes(&live), live)
}

fn writing(strategy: Strategy) -> WriteOptions {
    WriteOptions {
        strategy,
        field_manager: "ours".into(),
        ..WriteOptions::default()
    }
}

#[test]
fn a_write_is_conditional_on_what_was_judged_reviewed_or_saved() {
    for (manifest, safeguards, is_conditional) in [
        (MAP, LIVE, false),
        (MAP, BACKUP, true),
        (MAP, REVIEWED, true),
        (CRD, LIVE, true),
        (CRD, Safeguards::DRY_RUN, false),
    ] {
        let (entry, writing) = (&entries(&[manifest])[0], writing(Strategy::ServerSide));
        let (requests, (json, live)) = (
            ObjectRequests::new(entry, &writing, safeguards),
            live(manifest, "old", "Apply"),
        );
        assert_eq!(
            resource_version(&requests.update(&json, &live).unwrap().write) == "7",
            is_conditional,
            "{safeguards:?}"
        );
        assert_eq!(
            resource_version(&requests.create()) == MUST_BE_ABSENT,
            is_conditional,
            "{safeguards:?}"
        );
        assert_eq!(
            requests.may_write_unseen(),
            manifest == MAP && !is_conditional
        );
    }
}

#[test]
fn a_new_member_of_a_set_is_only_ever_created() {
    let writing = WriteOptions {
        set_id: Some("set".into()),
        ..writing(Strategy::ServerSide)
    };
    let entry = &entries(&[MAP])[0];
    let requests = ObjectRequests::new(entry, &writing, LIVE);
    assert!(resource_version(&requests.create()) == MUST_BE_ABSENT && !requests.may_write_unseen());
}

#[test]
fn each_strategy_has_its_methods() {
    let apply = Method::Apply { force: false };
    for (strategy, create, update) in [
        (Strategy::ServerSide, apply.clone(), apply),
        (Strategy::Replace, Method::Create, Method::Replace),
        (Strategy::Merge, Method::Create, Method::MergePatch),
    ] {
        let (entry, writing, (json, live)) = (
            &entries(&[MAP])[0],
            writing(strategy),
            live(MAP, "old", "Apply"),
        );
        let requests = ObjectRequests::new(entry, &writing, LIVE);
        assert_eq!(
            (
                requests.create().method,
                requests.update(&json, &live).unwrap().write.method
            ),
            (create, update)
        );
    }
}

#[test]
fn the_first_request_of_an_update_is_saved_for_and_reviewed() {
    for (value, operation, occasion) in [
        ("old", "Apply", Occasion::Change),
        ("new", "Apply", Occasion::LikelyNoChange),
        ("old", "Update", Occasion::Change),
    ] {
        let (entry, writing, (json, live)) = (
            &entries(&[MAP])[0],
            writing(Strategy::ServerSide),
            live(MAP, value, operation),
        );
        let update = ObjectRequests::new(entry, &writing, BACKUP)
            .update(&json, &live)
            .unwrap();
        assert_eq!(update.adoption.is_some(), operation == "Update");
        let first = update.adoption.unwrap_or(update.write);
        assert!(
            matches!(&first.saves[..], [Save::AsRead(copy, saved)] if **copy == live && *saved == occasion)
        );
        assert_eq!(first.overwrites, Some(json));
    }
}

#[test]
fn instances_are_saved_before_a_bridge_or_an_unsafe_change_of_versions() {
    let (old, new) = (
        yaml("spec: {versions: [{name: v1}]}"),
        yaml("spec: {versions: [{name: v2}]}"),
    );
    for (new, is_bridge, allow_unsafe, expected) in [
        (&new, false, false, false),
        (&new, false, true, true),
        (&old, false, true, false),
        (&old, true, false, true),
    ] {
        assert_eq!(
            may_harm_instances(&old, new, is_bridge, allow_unsafe),
            expected
        );
    }
}
