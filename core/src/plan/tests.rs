//! Plans for small bundles. Other modules' tests build on the same ones.

use std::rc::Rc;

use proptest::prelude::*;
use serde_json::json;

use super::schedule::{Scheduler, Stall};
use super::*;
use crate::guards::upgrade::Upgrade;
use crate::input::resolve;
use crate::input::resolve::mapping::Mapping;
use crate::input::resolve::resolve;
use crate::model::options::{Consent, Mode, Selection};
use crate::observed::cascade::{Candidate, Cascade, Origin, Purpose};
use crate::snapshot::{DeleteSnapshot, Live, Snapshot};
use crate::testing::{Deny, objects, seeded};

pub const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ws.a.b},
    spec: {group: a.b, names: {kind: W, plural: ws}, versions: [{name: v1, served: true, storage: true}]}}";

/// In the order of an apply.
pub const BUNDLE: [&str; 9] = [
    "{apiVersion: v1, kind: Namespace, metadata: {name: ns}}",
    CRD,
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: map, namespace: other}}",
    "{apiVersion: v1, kind: Service, metadata: {name: service, namespace: ns}}",
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: role, namespace: ns}}",
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: binding, namespace: ns},
      roleRef: {kind: Role, name: role}}",
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator, namespace: ns}}",
    "{apiVersion: a.b/v1, kind: W, metadata: {name: w, namespace: ns}}",
    "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook},
      webhooks: [{name: hook.a.b}]}",
];

pub fn entries(documents: &[&str]) -> Vec<Entry> {
    let objects = objects(&documents.join("\n---\n"));
    let mut mapping = Mapping::of_bundle(&objects);
    mapping.guess(&objects);
    let resolved = resolve(
        objects,
        &mapping,
        &Selection::default(),
        resolve::Purpose::Apply {
            wait_for_kinds: false,
        },
    );
    assert_eq!(resolved.problems, []);
    Entry::all(resolved.objects)
}

/// `edit` says what the cluster holds for each entry.
pub fn snapshot(documents: &[&str], edit: impl FnMut(&mut Entry)) -> Snapshot {
    let mut entries = entries(documents);
    entries.iter_mut().for_each(edit);
    Snapshot::unread(entries, Vec::new())
}

/// The live CRD stores at a version that the manifest drops.
pub fn dropping_a_version(entry: &mut Entry, converter: Converter) {
    if entry.object.id.is_crd() {
        let (mut live, new) = (entry.object.value(), entry.object.value());
        live["spec"]["versions"][0]["name"] = "v0".into();
        live["status"] = json!({"storedVersions": ["v0"]});
        let mut upgrade = Upgrade::new(&live, &new);
        upgrade.migration = Some(converter);
        entry.upgrade = Some(Box::new(upgrade));
    }
}

/// Everything exists as its manifest has it, with its name as its UID, and the flags consent to
/// all.
pub fn delete_snapshot(documents: &[&str]) -> DeleteSnapshot {
    let (mut snapshot, mut cascade) = (DeleteSnapshot::default(), Cascade::new(Purpose::Delete));
    for entry in entries(documents) {
        let mut metadata = entry.object.value()["metadata"].take();
        metadata["uid"] = metadata["name"].clone();
        let live = LiveObject::new(
            &entry.target.resource,
            serde_json::from_value(metadata).unwrap(),
        );
        cascade.candidates.push(Candidate::new(
            live.clone(),
            entry.object.subject(),
            Origin::Input,
        ));
        snapshot.entries.push((entry, Ok(Some(live))));
    }
    let consent = Consent {
        delete_instances: true,
        delete_contents: true,
    };
    DeleteSnapshot {
        deletes: Rc::new(Judged::new(cascade, consent, &Deny(""))),
        ..snapshot
    }
}

#[derive(Clone, Copy)]
enum Fault {
    None,
    Fails,
    Stalls(Stall),
}

/// Runs a plan in rounds, in which all that may start does. The first `operation` of the object
/// `name` meets the fault. One that stalls ends only when nothing else can go on, which the trace
/// shows as `…`.
fn trace(plan: &Plan, (name, operation): (&str, &str), fault: Fault) -> String {
    let label = |node: NodeId| {
        let debug = format!("{:?}", plan.nodes[node].operation);
        (
            &*plan.items[plan.nodes[node].item.unwrap()].subject.id.name,
            debug.split('(').next().unwrap().to_owned(),
        )
    };
    let faulty = (0..plan.nodes.len())
        .find(|node| plan.nodes[*node].item.is_some() && label(*node) == (name, operation.into()));
    let (mut scheduler, mut lines, mut stalled) =
        (Scheduler::new(&plan.nodes, 100), Vec::new(), None);
    loop {
        let round: Vec<_> = std::iter::from_fn(|| scheduler.start()).collect();
        if round.is_empty() {
            let Some(node) = stalled.take() else {
                return lines.join("\n");
            };
            lines.push("…".into());
            scheduler.finish(node, true);
            continue;
        }
        lines.push(
            round
                .iter()
                .map(|node| format!("{1} {0}", label(*node).0, label(*node).1))
                .collect::<Vec<_>>()
                .join(", "),
        );
        for node in round {
            match if Some(node) == faulty {
                fault
            } else {
                Fault::None
            } {
                Fault::None => assert_eq!(scheduler.finish(node, true), []),
                Fault::Stalls(stall) => scheduler.stall(*stalled.insert(node), stall),
                Fault::Fails => {
                    let mut names: Vec<_> = scheduler
                        .finish(node, false)
                        .iter()
                        .map(|one| label(one.node).0)
                        .collect();
                    names.dedup();
                    names.retain(|blocked| *blocked != name);
                    lines.push(format!("blocked: {}", names.join(", ")));
                }
            }
        }
    }
}

fn apply_plan(edit: impl FnMut(&mut Entry)) -> Plan {
    apply::apply(&snapshot(&BUNDLE, edit), &ApplyOptions::default())
}

const NO_NODE: (&str, &str) = ("", "");
const RETRIED: Fault = Fault::Stalls(Stall::Retried);

/// The part of a trace that happens while its one operation is stalled.
fn meanwhile(trace: String) -> String {
    trace.split_once('…').expect("something stalls").0.into()
}

#[test]
fn an_install() {
    insta::assert_snapshot!(trace(&apply_plan(|_| {}), NO_NODE, Fault::None), @"
    Apply ns, ApplyCrd ws.a.b, Apply map
    AwaitServed ws.a.b, Apply service, Apply role
    Apply binding
    Apply operator
    Apply w
    Apply hook
    ");
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn any_order_of_input_gives_the_same_rounds(documents in Just(BUNDLE.to_vec()).prop_shuffle()) {
        let rounds = |plan: &Plan| -> Vec<std::collections::BTreeSet<String>> {
            trace(plan, NO_NODE, Fault::None).lines().map(|round| round.split(", ").map(Into::into).collect()).collect()
        };
        let shuffled = apply::apply(&snapshot(&documents, |_| {}), &ApplyOptions::default());
        prop_assert_eq!(rounds(&shuffled), rounds(&apply_plan(|_| {})));
    }
}

#[test]
fn a_retried_write_holds_back_only_what_refers_to_it_and_new_admission() {
    let during = meanwhile(trace(&apply_plan(|_| {}), ("role", "Apply"), RETRIED));
    assert!(
        during.contains("operator") && during.contains("Apply w"),
        "{during}"
    );
    assert!(
        !during.contains("binding") && !during.contains("hook"),
        "{during}"
    );

    let exists = |entry: &mut Entry| entry.live = Live::Present(entry.object.json().clone());
    assert!(meanwhile(trace(&apply_plan(exists), ("role", "Apply"), RETRIED)).contains("hook"));
}

#[test]
fn the_order_holds_again_once_a_retried_namespace_is_there() {
    let trace = trace(&apply_plan(|_| {}), ("ns", "Apply"), RETRIED);
    assert!(
        trace.ends_with(
            "…\nApply service, Apply role\nApply binding\nApply operator\nApply w\nApply hook"
        ),
        "{trace}"
    );
}

#[test]
fn workloads_wait_for_a_crds_write_unless_they_may_be_its_cure() {
    let (plan, write) = (apply_plan(|_| {}), ("ws.a.b", "ApplyCrd"));
    assert!(trace(&plan, write, Fault::Fails).contains("blocked: operator, w, hook"));
    assert!(!meanwhile(trace(&plan, write, RETRIED)).contains("operator"));
    assert!(
        meanwhile(trace(&plan, write, Fault::Stalls(Stall::OnOwnWebhook))).contains("operator")
    );
    assert!(trace(&plan, ("ws.a.b", "AwaitServed"), Fault::Fails).contains("blocked: w\n"));
    assert_eq!(Vec::from_iter(&plan.own_webhooks), ["hook.a.b"]);
}

#[test]
fn a_migration_by_the_live_webhook_comes_first_and_keeps_it_on_failure() {
    let plan = apply_plan(|entry| dropping_a_version(entry, Converter::LiveWebhook));
    let trace = trace(&plan, ("ws.a.b", "RewriteStored"), Fault::Fails);
    assert!(
        trace.contains("RewriteStored ws.a.b\nblocked: service, operator, w, hook\nApply map"),
        "{trace}"
    );
}

#[test]
fn a_migration_by_the_new_webhook_follows_the_workloads() {
    let plan = apply_plan(|entry| dropping_a_version(entry, Converter::NewWebhook));
    insta::assert_snapshot!(trace(&plan, NO_NODE, Fault::None), @"
    Apply ns, ApplyCrd ws.a.b, Apply map
    AwaitServed ws.a.b, Apply service, Apply role
    Apply binding
    Apply operator
    CheckConverted ws.a.b
    ApplyCrd ws.a.b
    AwaitServed ws.a.b
    RewriteStored ws.a.b
    TrimStoredVersions ws.a.b
    ApplyCrd ws.a.b
    AwaitServed ws.a.b
    Apply w
    Apply hook
    ");
}

#[test]
fn a_preview_blocks_what_the_apply_would() {
    let snapshot = snapshot(&BUNDLE, |_| {});
    let preview = apply::preview(&snapshot, &ApplyOptions::default(), Mode::ServerDryRun);
    assert!(preview.only_previews() && !apply_plan(|_| {}).only_previews());
    let blocked = |trace: String| {
        trace
            .lines()
            .find(|line| line.starts_with("blocked"))
            .unwrap()
            .to_owned()
    };
    for (name, operation) in [("ns", "Apply"), ("ws.a.b", "ApplyCrd"), ("role", "Apply")] {
        let real = trace(&apply_plan(|_| {}), (name, operation), Fault::Fails);
        assert_eq!(
            blocked(trace(&preview, (name, "Preview"), Fault::Fails)),
            blocked(real)
        );
    }
}

#[test]
fn in_a_delete_a_custom_resource_keeps_its_controller() {
    let plan = delete::delete(&delete_snapshot(&BUNDLE));
    let (delete, everything) = (
        ("w", "Delete"),
        "hook, operator, binding, map, service, role, ws.a.b, ns",
    );
    assert_eq!(meanwhile(trace(&plan, delete, RETRIED)), "Delete w\n");
    assert_eq!(
        meanwhile(trace(&plan, delete, Fault::Stalls(Stall::OnOwnWebhook))),
        "Delete w\nDelete hook\nAwaitGone hook\n"
    );
    assert!(
        trace(&plan, ("w", "AwaitGone"), Fault::Fails).ends_with(&format!("blocked: {everything}"))
    );

    let during = meanwhile(trace(&plan, ("operator", "Delete"), RETRIED));
    assert!(
        during.contains("Delete role")
            && !during.contains("ws.a.b")
            && !during.contains("Delete ns"),
        "{during}"
    );
}

fn delete_order(objects: &[(&str, &str, &str)], fault: ((&str, &str), Fault)) -> String {
    let document = |(kind, name, annotation): &(&str, &str, &str)| {
        let api_version = match *kind {
            "W" => "a.b/v1",
            "Deployment" => "apps/v1",
            _ => "v1",
        };
        let annotations = match annotation.parse::<i64>() {
            Ok(wave) => format!("{{argocd.argoproj.io/sync-wave: '{wave}'}}"),
            Err(_) => format!("{{config.kubernetes.io/depends-on: '{annotation}'}}"),
        };
        format!(
            "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {name}, namespace: ns, annotations: {annotations}}}}}"
        )
    };
    let documents = Vec::from_iter(objects.iter().map(document));
    let documents = Vec::from_iter(documents.iter().map(String::as_str).chain([CRD]));
    let trace = trace(
        &delete::delete(&delete_snapshot(&documents)),
        fault.0,
        fault.1,
    );
    Vec::from_iter(trace.lines().filter(|line| !line.starts_with("AwaitGone")))
        .join("; ")
        .replace("Delete ", "")
}

#[test]
fn deletes_go_by_waves_and_dependencies_in_reverse() {
    let no_fault = (NO_NODE, Fault::None);
    let waves = [
        ("Secret", "early", "-1"),
        ("W", "login", "0"),
        ("Deployment", "operator", ""),
        ("Secret", "late", "1"),
    ];
    assert_eq!(
        delete_order(&waves, no_fault),
        "late; login; operator; early; ws.a.b"
    );
    assert_eq!(
        delete_order(&waves, (("late", "AwaitGone"), Fault::Fails)),
        "late; blocked: login, operator, early, ws.a.b"
    );

    // Only the dependent moves: the operator still outlasts its custom resources.
    let needs = [
        ("Deployment", "app", "a.b/namespaces/ns/W/db"),
        ("Deployment", "operator", "/namespaces/ns/Secret/key"),
        ("W", "db", ""),
        ("W", "other", ""),
        ("Secret", "key", ""),
    ];
    assert_eq!(
        delete_order(&needs, no_fault),
        "other; app; db; operator; key; ws.a.b"
    );
    assert!(
        delete_order(&needs, (("operator", "Delete"), Fault::Fails))
            .contains("operator; blocked: key")
    );

    let cycle = [
        ("Secret", "a", "/namespaces/ns/Secret/b"),
        ("Secret", "b", "/namespaces/ns/Secret/a"),
    ];
    assert_eq!(delete_order(&cycle, no_fault), "a, b; ws.a.b");
}

#[test]
fn edges_grow_with_the_objects() {
    let many = |kind: &'static str| {
        (0..300).map(move |n| format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: n{n}}}}}"))
    };
    let documents: Vec<_> = ["ConfigMap", "Secret", "Pod"]
        .into_iter()
        .flat_map(many)
        .collect();
    let documents: Vec<_> = documents.iter().map(String::as_str).collect();
    let apply = apply::apply(&snapshot(&documents, |_| {}), &ApplyOptions::default());
    for plan in [apply, delete::delete(&delete_snapshot(&documents))] {
        assert!(
            plan.nodes
                .iter()
                .map(|node| node.needs.len())
                .sum::<usize>()
                < 7 * documents.len()
        );
    }
}
