//! Each guard's verdict, and its whole message.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::crd::upgrade::bridge::Converter;
use crate::guards::upgrade::stored::Evidence;
use crate::guards::upgrade::verdict::Verdict;
use crate::guards::upgrade::{Upgrade, migration_checks};
use crate::guards::{stateful_set, upgrade};
use crate::model::options::{ApplyOptions, Mode, Strategy, UpgradeOptions, WriteOptions};
use crate::observed::Obstacle;
use crate::plan;
use crate::plan::tests::{BUNDLE, CRD, delete_snapshot, dropping_a_version, snapshot};
use crate::snapshot::Live;
use crate::testing::{Deny, objects, seeded, spec_schema, yaml};

const ALLOW: Deny = Deny("");

fn show(review: &Review) -> String {
    let mut text = format!("may run: {}\n", review.checked.is_some());
    for Problem {
        severity,
        place,
        title,
        cause,
        hint,
        ..
    } in &review.problems
    {
        text += &format!(
            "{severity:?} {}: {title}\n",
            place.as_deref().unwrap_or("-")
        );
        for detail in cause.iter().chain(hint) {
            text += &format!("  {detail}\n");
        }
    }
    text
}

#[test]
fn all_faults_of_an_apply_come_together_with_the_refusals_last() {
    let mut snapshot = snapshot(&BUNDLE, |entry| dropping_a_version(entry, Converter::None));
    snapshot.missing_namespaces.insert("other".into());
    let plan = plan::apply::apply(&snapshot, &ApplyOptions::default());
    insta::assert_snapshot!(show(&apply::apply(plan, &snapshot, InputFaults::default(), &Deny("roles"))), @r#"
    may run: false
    BadInput test.yaml:6: cannot apply ConfigMap "map" in namespace "other"
      neither the cluster nor the input has the namespace "other", named by 1 object
      add the Namespace to the input, add --create-namespace, or run: kubectl create namespace other
    Warning test.yaml:3: CustomResourceDefinition "ws.a.b" stops serving v0
      move its clients and manifests to a served version
    Refusal test.yaml:10: cannot apply Role "role" in namespace "ns"
      a rule forbids it
    Refusal test.yaml:3: cannot upgrade CustomResourceDefinition "ws.a.b"
      it drops v0, at which objects may still be stored
      add --migrate to rewrite them at v1 first
    --backup DIR keeps a copy of what would be lost
    "#);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_one_fault_stops_a_plan_and_a_diff_passes_only_a_refused_upgrade(faults: [bool; 4], migrate: bool) {
        let [bad_input, missing_namespace, denied, drops_version] = faults;
        let mut snapshot = snapshot(&BUNDLE, |entry| if drops_version { dropping_a_version(entry, Converter::None) });
        snapshot.missing_namespaces.extend(missing_namespace.then(|| "other".into()));
        let (options, policy) = (ApplyOptions { upgrade: UpgradeOptions { migrate, ..UpgradeOptions::default() }, ..ApplyOptions::default() }, if denied { Deny("services") } else { ALLOW });
        let input = || InputFaults { reported: bad_input, problems: Vec::new() };
        let is_valid = !(bad_input || missing_namespace || denied);

        let apply = apply::apply(plan::apply::apply(&snapshot, &options), &snapshot, input(), &policy);
        prop_assert_eq!(apply.checked.is_some(), is_valid && (migrate || !drops_version));
        let diff = apply::diff(plan::apply::preview(&snapshot, &options, Mode::ServerDryRun), &snapshot, input(), &policy);
        prop_assert_eq!(diff.checked.is_some(), is_valid);
        prop_assert_eq!(diff.problems, apply.problems);
    }
}

/// An established CRD whose versions each have these string fields, and are served unless their
/// name ends in `-`. The last one stores, and all have.
fn crd(versions: &[(&str, &[&str])]) -> Value {
    let version = |(index, (name, fields)): (usize, &(&str, &[&str]))| {
        let fields: Value = fields
            .iter()
            .map(|field| (*field, json!({"type": "string"})))
            .collect();
        let schema = json!({"openAPIV3Schema": spec_schema(json!({"type": "object", "properties": fields}))});
        json!({"name": name.trim_end_matches('-'), "served": !name.ends_with('-'), "storage": index + 1 == versions.len(), "schema": schema})
    };
    let mut crd = yaml(CRD);
    crd["spec"]["versions"] = versions.iter().enumerate().map(version).collect();
    let stored: Value = versions
        .iter()
        .map(|(name, _)| name.trim_end_matches('-'))
        .collect();
    crd["status"] = json!({"storedVersions": stored, "conditions": [{"type": "Established", "status": "True"}]});
    crd
}

/// What the checks show of one stored object with this `spec`, or of a list that fails.
fn verdict(checks: upgrade::StoredChecks, spec: Result<&str, Obstacle>) -> Verdict {
    let mut evidence = Evidence::default();
    for mut comparison in checks.comparisons {
        if let Ok(spec) = spec {
            comparison.visit(
                &json!({"metadata": {"name": "w"}, "spec": yaml(spec)}),
                &checks.input_writes,
            );
        }
        evidence.merge(comparison.finish(&spec.clone().map(drop)));
    }
    evidence.verdict()
}

#[test]
fn an_upgrade_is_judged_by_the_objects_and_unknown_is_not_safe() {
    let live = crd(&[("v1", &["a", "b"])]);
    let checks = |new: Value| Upgrade::new(&live, &new).stored_checks(&live, &new).0;
    let (narrower, forbidden) = (
        || checks(crd(&[("v1", &["a"])])),
        || Err(Obstacle::NotAllowed("forbidden".into())),
    );
    assert_eq!(verdict(narrower(), Ok("{a: x}")), Verdict::Safe);
    assert!(
        checks(crd(&[("v1", &["a", "b", "c"])]))
            .comparisons
            .is_empty(),
        "a wider schema needs no list"
    );
    let through_v2 = checks(crd(&[("v2", &["a"]), ("v1", &["a", "b"])]));
    insta::assert_debug_snapshot!([verdict(narrower(), Ok("{b: x}")), verdict(through_v2, Ok("{b: x}")), verdict(narrower(), forbidden())], @r#"
    [
        Unsafe(
            [
                Finding {
                    cause: "spec.b would lose its value in 1 stored object: w",
                    remedy: "keep the field in the CRD, move the values out of these objects first",
                },
            ],
        ),
        Unsafe(
            [
                Finding {
                    cause: "spec.b would lose its value at any write through v2 in 1 stored object: w",
                    remedy: "give v2 the field, move the values out of these objects first",
                },
            ],
        ),
        Unknown(
            [
                Finding {
                    cause: "it removes or retypes spec.b, and the stored objects cannot be listed: forbidden",
                    remedy: "allow this user and policy to list them in all namespaces",
                },
            ],
        ),
    ]
    "#);
}

#[test]
fn a_migration_from_a_version_that_cannot_be_seen_is_unknown_only_if_it_could_lose() {
    let judge = |old: (&str, &[&str]), spec| {
        verdict(migration_checks(&crd(&[old, ("v2", &["a"])])), Ok(spec))
    };
    assert!(matches!(
        judge(("v1-", &["a", "b"]), "{a: x}"),
        Verdict::Unknown(_)
    ));
    assert_eq!(judge(("v1-", &["a"]), "{a: x}"), Verdict::Safe);
    assert_eq!(judge(("v1", &["a", "b"]), "{a: x}"), Verdict::Safe);
    assert!(matches!(
        judge(("v1", &["a", "b"]), "{b: x}"),
        Verdict::Unsafe(_)
    ));
}

#[test]
fn a_prune_is_limited_to_ten_members_or_half_of_the_set() {
    for (pruned, members, max_prune, may_run) in [
        (10, 10, None, true),
        (11, 21, None, false),
        (11, 22, None, true),
        (29, 30, Some(29), true),
        (29, 30, Some(28), false),
        (1, 30, Some(0), false),
    ] {
        let maps = (0..pruned).map(|number| {
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{number}}}}}")
        });
        let maps = Vec::from_iter(maps);
        let plan = plan::delete::delete(&delete_snapshot(&Vec::from_iter(
            maps.iter().map(String::as_str),
        )));
        let input = prune::Completeness {
            members,
            max_prune,
            ..Default::default()
        };
        assert_eq!(
            prune::prune(plan, &[input], &ALLOW).checked.is_some(),
            may_run,
            "{pruned} of {members}, {max_prune:?}"
        );
    }
}

#[test]
fn a_short_input_stops_only_a_prune_that_would_take_something() {
    let passed_over = prune::Completeness {
        passed_over: Some("sub/a.yaml".into()),
        ..Default::default()
    };
    let empty = prune::Completeness {
        empty_sources: vec!["b.yaml".into()],
        ..Default::default()
    };
    for input in [passed_over, empty] {
        let review = |documents| {
            prune::prune(
                plan::delete::delete(&delete_snapshot(documents)),
                std::slice::from_ref(&input),
                &ALLOW,
            )
        };
        assert!(review(&[]).checked.is_some());
        assert!(show(&review(&BUNDLE[2..3])).starts_with("may run: false\nBadInput"));
    }
}

#[test]
fn a_stateful_set_is_scaled_down_with_its_claims_only_by_a_number_that_is_written_out() {
    let stateful_set = |policy: &str, fields: &str| {
        let claims = format!(
            "persistentVolumeClaimRetentionPolicy: {{whenScaled: {policy}}}, volumeClaimTemplates: [{{}}]"
        );
        format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{{claims}, {fields}}}}}"
        )
    };
    for (policy, before, after, owners, strategy, is_refused) in [
        (
            "Delete",
            "replicas: 3",
            "",
            "ours",
            Strategy::ServerSide,
            true,
        ),
        (
            "Delete",
            "replicas: 3",
            "replicas: null",
            "ours",
            Strategy::ServerSide,
            true,
        ),
        (
            "Delete",
            "replicas: 3",
            "replicas: 1",
            "ours",
            Strategy::ServerSide,
            false,
        ),
        (
            "Delete",
            "replicas: 3",
            "",
            "ours autoscaler",
            Strategy::ServerSide,
            false,
        ),
        (
            "Delete",
            "replicas: 3",
            "",
            "autoscaler",
            Strategy::Replace,
            true,
        ),
        ("Delete", "replicas: 3", "", "ours", Strategy::Merge, false),
        (
            "Delete",
            "replicas: 3",
            "replicas: null",
            "ours",
            Strategy::Merge,
            true,
        ),
        (
            "Delete",
            "replicas: 1",
            "",
            "ours",
            Strategy::ServerSide,
            false,
        ),
        (
            "Retain",
            "replicas: 3",
            "",
            "ours",
            Strategy::ServerSide,
            false,
        ),
        (
            "Delete",
            "replicas: 3, ordinals: {start: 5}",
            "replicas: 3",
            "ours",
            Strategy::ServerSide,
            true,
        ),
    ] {
        let mut live = yaml(&stateful_set(policy, before));
        let fields = json!({"f:spec": {"f:replicas": {}, "f:ordinals": {"f:start": {}}}});
        let entry = |manager| json!({"manager": manager, "operation": "Apply", "apiVersion": "apps/v1", "fieldsV1": fields});
        live["metadata"]["managedFields"] = owners.split(' ').map(entry).collect();
        let writing = WriteOptions {
            strategy,
            field_manager: "ours".into(),
            ..WriteOptions::default()
        };
        let objection = stateful_set::objection_to_update(
            &objects(&stateful_set(policy, after))[0],
            &live,
            &writing,
        );
        assert_eq!(
            objection.is_some(),
            is_refused,
            "{policy}: {before} to {after}, {owners}, {strategy:?}"
        );
    }
}

#[test]
fn a_restore_takes_no_prune_and_warns_of_what_it_cannot_bring_back() {
    const MEMBER: &str = "{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {applyset.kubernetes.io/part-of: id}}}";
    const PARENT: &str = "{apiVersion: v1, kind: Secret, metadata: {name: p, labels: {applyset.kubernetes.io/id: id}}}";
    const CLAIM: &str =
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {volumeName: v}}";
    const VOLUME: &str = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}}";
    let plain = ApplyOptions::default;
    let writing = |writing| ApplyOptions { writing, ..plain() };
    for (copies, options, expected) in [
        (&[VOLUME][..], plain(), None),
        (
            &[VOLUME],
            ApplyOptions {
                prune: Some(Default::default()),
                ..plain()
            },
            Some("holds only what changed"),
        ),
        (
            &[VOLUME],
            writing(WriteOptions {
                strategy: Strategy::Merge,
                ..Default::default()
            }),
            Some("only a server-side"),
        ),
        (&[CLAIM], plain(), Some("only if its volume is free")),
        (&[CLAIM, VOLUME], plain(), None),
        (&[MEMBER], plain(), Some("was a member of a set")),
        (&[MEMBER, PARENT], plain(), None),
        (
            &[MEMBER],
            writing(WriteOptions {
                set_id: Some("id".into()),
                ..Default::default()
            }),
            None,
        ),
    ] {
        let snapshot = snapshot(copies, |entry| {
            entry.object.former_owners = Some("{}".into())
        });
        let found = format!("{:?}", restore::findings(&snapshot, &options));
        assert!(
            found.contains(expected.unwrap_or("[]")),
            "{copies:?}: {found}"
        );
    }
}

#[test]
fn a_recreation_keeps_the_count_of_pods_and_the_membership_of_a_set() {
    let manifest = |spec: &str| {
        format!("{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {spec}}}")
    };
    for (old, new, label_manager, expected) in [
        ("{replicas: 3}", "{replicas: 1}", None, None),
        ("{replicas: 1}", "{}", None, None),
        ("{replicas: 3}", "{}", None, Some("set spec.replicas: 3")),
        (
            "{}",
            "{selector: {matchLabels: {a: b}}}",
            None,
            Some("will not adopt its pods"),
        ),
        ("{}", "{}", Some(""), None),
        ("{}", "{}", Some("other"), Some("would leave that set")),
    ] {
        let mut live = yaml(&manifest(old));
        let fields = json!({"f:metadata": {"f:labels": {"f:applyset.kubernetes.io/part-of": {}}}});
        live["metadata"]["managedFields"] = label_manager
            .iter()
            .map(|name| json!({"manager": name, "fieldsV1": fields}))
            .collect();
        let mut snapshot = snapshot(&[&manifest(new)], |entry| {
            entry.live = Live::Present(live.to_string().into())
        });
        let entry = snapshot.entries[0].clone();
        snapshot
            .replaced
            .insert(entry.object.id.key(), entry.live_object().unwrap().into());
        let plan = plan::apply::apply(&snapshot, &ApplyOptions::default());
        let found = format!(
            "{:?}",
            apply::apply(plan, &snapshot, InputFaults::default(), &ALLOW).problems
        );
        assert!(
            found.contains(expected.unwrap_or("[]")),
            "{old} to {new}: {found}"
        );
    }
}
