//! Each guard's verdict, and its whole message.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::stored::{Evidence, Obstacle};
use super::upgrade::{Upgrade, migration_looks};
use super::*;
use crate::access::Access;
use crate::cascade::{Cascade, Listing, LiveObject};
use crate::crd::bridge::Converter;
use crate::options::Writing;
use crate::plan::tests::{BUNDLE, CRD, delete_snapshot, dropping_a_version, entries, live, snapshot};
use crate::plan::{self, Operation};
use crate::problem::Subject;
use crate::resource::Target;
use crate::testing::{seeded, spec_schema, yaml};

/// Denies all that concerns one resource.
struct Deny(&'static str);

impl Policy for Deny {
    fn permits(&self, access: &Access) -> bool {
        self.demand(access).is_ok()
    }

    fn demand(&self, access: &Access) -> Result<(), Problem> {
        self.forbids_deleting(&access.target).map_or(Ok(()), Err)
    }

    fn forbids_deleting(&self, target: &Target) -> Option<Problem> {
        (target.resource.api.plural == self.0)
            .then(|| Problem::new(Severity::Refusal, "denied").cause("a rule forbids it"))
    }
}

const ALLOW: Deny = Deny("");

fn show(review: &Review) -> String {
    let mut text = format!("may run: {}\n", review.checked.is_some());
    for Problem { severity, place, title, cause, hint, .. } in &review.problems {
        text += &format!("{severity:?} {}: {title}\n", place.as_deref().unwrap_or("-"));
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
    let plan = plan::apply::apply(&snapshot, &Writing::default());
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
        let (writing, policy) = (Writing { migrate, ..Writing::default() }, if denied { Deny("services") } else { ALLOW });
        let input = || InputFaults { reported: bad_input, problems: Vec::new() };
        let is_sound = !(bad_input || missing_namespace || denied);

        let apply = apply::apply(plan::apply::apply(&snapshot, &writing), &snapshot, input(), &policy);
        prop_assert_eq!(apply.checked.is_some(), is_sound && (migrate || !drops_version));
        let diff = apply::diff(plan::apply::preview(&snapshot, &writing), &snapshot, input(), &policy);
        prop_assert_eq!(diff.checked.is_some(), is_sound);
        prop_assert_eq!(diff.problems, apply.problems);
    }
}

/// An established CRD whose versions each have these string fields, and are served unless their name ends in `-`.
/// The last one stores, and all have.
fn crd(versions: &[(&str, &[&str])]) -> Value {
    let version = |(index, (name, fields)): (usize, &(&str, &[&str]))| {
        let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
        let schema = json!({"openAPIV3Schema": spec_schema(json!({"type": "object", "properties": fields}))});
        json!({"name": name.trim_end_matches('-'), "served": !name.ends_with('-'), "storage": index + 1 == versions.len(), "schema": schema})
    };
    let mut crd = yaml(CRD);
    crd["spec"]["versions"] = versions.iter().enumerate().map(version).collect();
    let stored: Value = versions.iter().map(|(name, _)| name.trim_end_matches('-')).collect();
    crd["status"] = json!({"storedVersions": stored, "conditions": [{"type": "Established", "status": "True"}]});
    crd
}

/// What the looks show of one stored object with this `spec`, or of a list that fails.
fn verdict(looks: upgrade::Looks, spec: Result<&str, Obstacle>) -> Verdict {
    let mut evidence = Evidence::default();
    for mut comparison in looks.comparisons {
        if let Ok(spec) = spec {
            comparison.visit(&json!({"metadata": {"name": "w"}, "spec": yaml(spec)}));
        }
        evidence.merge(comparison.finish(&spec.clone().map(drop)));
    }
    evidence.verdict()
}

#[test]
fn an_upgrade_is_judged_by_the_objects_and_unknown_is_not_safe() {
    let live = crd(&[("v1", &["a", "b"])]);
    let looks = |new: Value| Upgrade::new(&live, &new).looks(&live, &new).0;
    let (narrower, forbidden) = (|| looks(crd(&[("v1", &["a"])])), || Err(Obstacle::NotAllowed("forbidden".into())));
    assert_eq!(verdict(narrower(), Ok("{a: x}")), Verdict::Safe);
    assert!(looks(crd(&[("v1", &["a", "b", "c"])])).comparisons.is_empty(), "a wider schema needs no list");
    let through_v2 = looks(crd(&[("v2", &["a"]), ("v1", &["a", "b"])]));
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
    let judge = |old: (&str, &[&str]), spec| verdict(migration_looks(&crd(&[old, ("v2", &["a"])])), Ok(spec));
    assert!(matches!(judge(("v1-", &["a", "b"]), "{a: x}"), Verdict::Unknown(_)));
    assert_eq!(judge(("v1-", &["a"]), "{a: x}"), Verdict::Safe);
    assert_eq!(judge(("v1", &["a", "b"]), "{a: x}"), Verdict::Safe);
    assert!(matches!(judge(("v1", &["a", "b"]), "{b: x}"), Verdict::Unsafe(_)));
}

/// An object in the bundle's namespace, perhaps owned by the operator.
fn other(api_version: &str, kind: &str, is_owned: bool) -> LiveObject {
    let document = format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: theirs, namespace: ns}}}}");
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "operator", "uid": "operator"});
    live(&entries(&[CRD, &document])[1].target, json!({"ownerReferences": Vec::from_iter(is_owned.then_some(owner))}))
}

fn holding(cascade: &mut Cascade, container: &str, object: LiveObject) {
    cascade.contents.insert(container.into(), Listing { objects: vec![object], unlisted: Vec::new() });
}

fn review_delete(policy: &Deny, edit: impl FnOnce(&mut Cascade)) -> Review {
    delete::delete(plan::delete::delete(&delete_snapshot(&BUNDLE, edit)), InputFaults::default(), policy)
}

#[test]
fn a_crd_goes_only_with_instances_that_are_owned_or_consented_to() {
    insta::assert_snapshot!(show(&review_delete(&ALLOW, |cascade| holding(cascade, "ws.a.b", other("a.b/v1", "W", false)))), @r#"
    may run: false
    Refusal test.yaml:3: cannot delete CustomResourceDefinition "ws.a.b"
      that would delete 1 instance that this run was not asked to delete: ns/theirs
      add --delete-instances to delete them too, or keep the CRDs with --skip-kind CustomResourceDefinition
    --backup DIR keeps a copy of what would be lost
    "#);
    assert!(review_delete(&ALLOW, |cascade| drop(cascade.contents.remove("ws.a.b"))).checked.is_none());
    for (is_owned, consent) in [(true, false), (false, true)] {
        let plan = review_delete(&ALLOW, |cascade| {
            cascade.consent.delete_instances = consent;
            holding(cascade, "ws.a.b", other("a.b/v1", "W", is_owned));
        });
        let deletes_it =
            |node: &plan::Node| matches!(&node.operation, Operation::Delete(live, _) if live.uid == "theirs");
        assert!(plan.checked.unwrap().nodes.iter().any(deletes_it));
    }
}

#[test]
fn a_namespace_stays_for_what_is_foreign_and_consent_does_not_outrank_policy() {
    let stays = |edit: &dyn Fn(&mut Cascade)| {
        let cascade = delete_snapshot(&BUNDLE, edit).cascade;
        !cascade.outcome().has(&cascade.deleted[0])
    };
    assert!(stays(&|cascade| holding(cascade, "ns", other("v1", "Secret", false))));
    assert!(stays(&|cascade| drop(cascade.contents.insert("ns".into(), Listing::unknown("forbidden")))));
    assert!(stays(&|cascade| cascade.unread.push(other("v1", "Secret", false).target.id())));
    assert!(!stays(&|cascade| holding(cascade, "ns", other("v1", "Secret", true))));

    let review = review_delete(&Deny("secrets"), |cascade| {
        cascade.consent.delete_contents = true;
        holding(cascade, "ns", other("v1", "Secret", false));
    });
    insta::assert_snapshot!(show(&review), @r#"
    may run: false
    Refusal test.yaml:1: cannot delete Namespace "ns"
      a rule forbids it
    "#);
}

#[test]
fn an_owner_does_not_take_what_is_skipped() {
    let skipped = other("v1", "PersistentVolumeClaim", true);
    let subject = Subject { id: skipped.target.id(), place: None };
    insta::assert_snapshot!(show(&review_delete(&ALLOW, |cascade| cascade.skipped.push((subject, skipped)))), @r#"
    may run: false
    Refusal -: cannot delete Deployment "operator", which owns PersistentVolumeClaim "theirs" in namespace "ns"
      it is left out, but the garbage collector would delete it
      remove its ownerReferences, or keep its owner with --skip-kind Deployment; or do not leave it out
    "#);
}
