//! The observer's reads and the judge together, over a list of objects and a list of what the user
//! may not read.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value, json};

use super::*;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::kinds;
use crate::model::resource::{Resource, Target};
use crate::observed::cascade::{Listing, Origin, Remaining, StoredKinds};
use crate::observed::{Observed, Obstacle, retention};
use crate::testing::{Deny, seeds, yaml};

const PURPOSES: [Purpose; 3] = [Purpose::Delete, Purpose::Prune, Purpose::Recreate];
const NO_CONSENT: Consent = Consent {
    delete_instances: false,
    delete_contents: false,
};
const FULL_CONSENT: Consent = Consent {
    delete_instances: true,
    delete_contents: true,
};
const KEEP: &str = "metadata: {annotations: {helm.sh/resource-policy: keep}}";

/// An object whose UID is its name. `Database` is a cluster-scoped custom kind, and `Widget` a
/// namespaced one.
fn object(kind: &str, name: &str, rest: &str) -> Value {
    let group = match kind {
        "Widget" | "Database" => "a.b",
        "StatefulSet" | "Deployment" | "ReplicaSet" => "apps",
        "ClusterRole" => kinds::RBAC,
        kinds::CRD_KIND => kinds::CRD_GROUP,
        _ => "",
    };
    let id = Identity::of_kind(group, kind);
    let namespace = if kind == "Database" || kinds::is_cluster_scoped(&id) {
        None
    } else {
        Some("ns")
    };
    let mut object = json!({"apiVersion": id.api_version, "kind": kind, "metadata": {"name": name, "uid": name, "namespace": namespace}});
    json_patch::merge(&mut object, &yaml(rest));
    object
}

fn plain(kind: &str, name: &str) -> Value {
    object(kind, name, "{}")
}

fn owned_by(owner: &Value, mut object: Value) -> Value {
    let name = &owner["metadata"]["name"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": name, "controller": true});
    let references = [object["metadata"]["ownerReferences"].list(), &[reference]].concat();
    object["metadata"]["ownerReferences"] = references.into();
    object
}

fn live(object: &Value) -> LiveObject {
    let id = Identity::of(object);
    LiveObject::new(
        &Resource::guessed(&id, id.namespace.is_some()),
        serde_json::from_value(object["metadata"].clone()).unwrap(),
    )
}

#[derive(Clone, Default)]
struct World {
    objects: Vec<Value>,
    /// The plurals that the user may neither list nor get.
    hidden: Vec<&'static str>,
}

impl World {
    fn of(objects: &[Value]) -> Self {
        Self {
            objects: objects.to_vec(),
            hidden: Vec::new(),
        }
    }

    fn hiding(self, hidden: &[&'static str]) -> Self {
        Self {
            hidden: hidden.to_vec(),
            ..self
        }
    }

    fn named(&self, name: &str) -> Option<&Value> {
        self.objects
            .iter()
            .find(|object| object["metadata"]["name"] == name)
    }

    fn read<T>(&self, resource: &Resource, answer: T) -> Observed<T> {
        match self.hidden.contains(&resource.api.plural.as_str()) {
            true => Observed::Unknown(Obstacle::NotAllowed("forbidden".into())),
            false => Observed::Seen(answer),
        }
    }

    fn list(&self, all: Target) -> Listing {
        let is_in = |one: &LiveObject| {
            one.target.resource.name() == all.resource.name()
                && (all.namespace.is_none() || one.target.namespace == all.namespace)
        };
        let objects: Rc<[_]> = self.objects.iter().map(live).filter(is_in).collect();
        Listing {
            objects: self.read(&all.resource, objects),
            collection: Some(all),
        }
    }

    fn resources(&self) -> Vec<Rc<Resource>> {
        let mut resources = always_listed(Resource::crds("v1"));
        for kind in [
            "Widget",
            "Database",
            "Deployment",
            "ReplicaSet",
            "ServiceAccount",
            "ClusterRole",
        ] {
            resources.push(live(&plain(kind, "any")).target.resource);
        }
        resources
    }

    /// Does what the guest does, and returns how many collections it listed.
    fn observe(&self, cascade: &mut Cascade) -> usize {
        let mut lists = 0;
        while let Some(read) = next_read(cascade) {
            let seen = &mut cascade.surroundings;
            match read {
                Read::Kinds => {
                    seen.kinds = Some(StoredKinds {
                        resources: self.resources(),
                        undiscovered: Vec::new(),
                    })
                }
                Read::Listings(collections) => {
                    lists += collections.len();
                    for all in collections {
                        seen.listings
                            .insert((all.resource.name(), all.namespace.clone()), self.list(all));
                    }
                }
                Read::Owners(owners) => {
                    for (owner, _) in owners {
                        let resource = live(&plain(&owner.kind, "any")).target.resource;
                        seen.owners.insert(
                            owner.uid,
                            self.read(&resource, self.named(&owner.name).map(live)),
                        );
                    }
                }
                Read::Contents(containers) => {
                    for LiveObject { target, uid, .. } in containers {
                        let mut listings = Vec::new();
                        for resource in self.resources() {
                            if target.resource.is_crds() && resource.name() == target.name() {
                                listings.push(self.list(resource.all()));
                            } else if !target.resource.is_crds() && resource.namespaced {
                                listings.push(self.list(resource.collection_in(target.name())));
                            }
                        }
                        seen.contents.insert(uid, listings);
                    }
                }
                Read::ClaimRetention(stateful_sets) => {
                    for LiveObject { target, uid, .. } in stateful_sets {
                        let templates =
                            retention::deleted_templates(self.named(&uid).unwrap(), "whenDeleted");
                        seen.deleted_templates
                            .insert(uid, self.read(&target.resource, templates));
                    }
                }
                Read::HidesInstances(crds) => seen
                    .hides_instances
                    .extend(crds.iter().map(|crd| (crd.name().into(), false))),
            }
        }
        lists
    }

    /// A prune's candidates are members, and the others' are named by the input.
    fn cascade(&self, purpose: Purpose, names: &[&str]) -> Cascade {
        let mut cascade = Cascade::new(purpose);
        for name in names {
            let mut candidate = Candidate::unnamed(live(self.named(name).unwrap()), Origin::Member);
            if purpose != Purpose::Prune {
                candidate.origin = Origin::Input;
                candidate.subject.place = Some(crate::model::identity::Place {
                    bundle: None,
                    file: "test.yaml".into(),
                    line: 1,
                });
            }
            cascade.candidates.push(candidate);
        }
        cascade
    }

    fn judge(&self, mut cascade: Cascade, consent: Consent) -> Judged {
        self.observe(&mut cascade);
        Judged::new(cascade, consent, &Deny(""))
    }

    /// The fate of each of the candidates with these names, in a word.
    fn fates(&self, purpose: Purpose, names: &[&str], consent: Consent) -> String {
        words(&self.judge(self.cascade(purpose, names), consent))
    }

    /// The fate of one candidate of a plan in the look just before its delete.
    fn second_look(&self, progress: &mut Progress, name: &str, consent: Consent) -> &'static str {
        let object = live(self.named(name).unwrap());
        progress.start_turn(&object);
        progress.update(object.clone());
        word(
            &self
                .judge(
                    progress.cascade(&Default::default(), Reuse::Nothing),
                    consent,
                )
                .verdict
                .fate(&object),
        )
    }
}

fn word(fate: &Fate) -> &'static str {
    match fate {
        Fate::Goes => "goes",
        Fate::Stays(_) | Fate::StaysUnlessEmptied(_) => "stays",
        Fate::Refused(_) => "refused",
    }
}

fn words(judged: &Judged) -> String {
    Vec::from_iter(
        judged
            .cascade
            .candidates
            .iter()
            .map(|one| word(&judged.verdict.fate(&one.live))),
    )
    .join(" ")
}

#[test]
fn no_command_takes_what_holds_data_whether_it_is_seen_hidden_or_late() {
    let owner = plain("Database", "owner");
    let table = [
        (
            plain("PersistentVolumeClaim", "claim"),
            None,
            "persistentvolumeclaims",
        ),
        (
            plain("PersistentVolume", "volume"),
            None,
            "persistentvolumes",
        ),
        (
            plain("Namespace", "ns"),
            Some(plain("ConfigMap", "inside")),
            "namespaces",
        ),
        (
            plain(kinds::CRD_KIND, "widgets.a.b"),
            Some(plain("Widget", "instance")),
            "customresourcedefinitions",
        ),
        (object("Secret", "marked", KEEP), None, "secrets"),
    ];
    for (held, inside, plural) in table {
        let with = |held: Value| {
            World::of(&Vec::from_iter(
                [owner.clone(), held].into_iter().chain(inside.clone()),
            ))
        };
        let (before, after) = (with(held.clone()), with(owned_by(&owner, held.clone())));
        let is_marked = plural == "secrets";
        for purpose in PURPOSES {
            let case = format!("{purpose:?} {plural}");
            let expected = if is_marked && purpose == Purpose::Prune {
                "stays"
            } else {
                "refused"
            };
            assert_eq!(
                after.fates(purpose, &["owner"], NO_CONSENT),
                expected,
                "seen: {case}"
            );
            assert_eq!(
                after
                    .clone()
                    .hiding(&[plural])
                    .fates(purpose, &["owner"], NO_CONSENT),
                "refused",
                "hidden: {case}"
            );

            let planned = before.judge(before.cascade(purpose, &["owner"]), NO_CONSENT);
            assert_eq!(
                (words(&planned).as_str(), planned.verdict.problems.len()),
                ("goes", 0),
                "not owned: {case}"
            );
            assert_eq!(
                after.second_look(&mut Progress::new(&planned), "owner", NO_CONSENT),
                expected,
                "late: {case}"
            );

            let consented = if is_marked { expected } else { "goes" };
            assert_eq!(
                after.fates(purpose, &["owner"], FULL_CONSENT),
                consented,
                "with consent: {case}"
            );
        }
    }
}

/// A custom resource at the top, and below it random objects with random owners and marks.
fn random_world(rng: &mut fastrand::Rng) -> World {
    let mut objects = vec![plain("Database", "o0")];
    for number in 1..rng.usize(2..9) {
        let kinds = [
            "Database",
            "Widget",
            "Deployment",
            "Secret",
            "ConfigMap",
            "PersistentVolumeClaim",
            "PersistentVolume",
        ];
        let kind = kinds[rng.usize(..kinds.len())];
        let is_marked = matches!(kind, "Secret" | "ConfigMap") && rng.bool();
        let mut new = object(
            kind,
            &format!("o{number}"),
            if is_marked { KEEP } else { "{}" },
        );
        for owner in &objects {
            let may_own =
                owner["metadata"]["namespace"].is_null() || !new["metadata"]["namespace"].is_null();
            if may_own && rng.u8(..3) == 0 {
                new = owned_by(owner, new);
            }
        }
        objects.push(new);
    }
    World::of(&objects)
}

/// The names of what is gone after the run, and after the garbage collector.
fn destroyed(world: &World, judged: &Judged) -> BTreeSet<String> {
    if judged.verdict.problems.iter().any(Problem::is_error) {
        return BTreeSet::new();
    }
    let candidates = judged
        .cascade
        .candidates
        .iter()
        .filter(|candidate| judged.verdict.goes(&candidate.live));
    let mut gone = BTreeSet::from_iter(candidates.map(|candidate| candidate.live.uid.clone()));
    // Owners come before their dependents.
    for object in world.objects.iter().map(live) {
        if !object.owners.is_empty() && object.owners.iter().all(|owner| gone.contains(&owner.uid))
        {
            gone.insert(object.uid);
        }
    }
    gone
}

#[test]
fn taking_a_right_away_never_deletes_more() {
    let plurals = [
        "databases",
        "widgets",
        "deployments",
        "secrets",
        "configmaps",
        "persistentvolumeclaims",
        "persistentvolumes",
    ];
    for mut rng in seeds(300) {
        let (mut world, purpose) = (random_world(&mut rng), PURPOSES[rng.usize(..3)]);
        let customs = world
            .objects
            .iter()
            .filter(|object| object["apiVersion"] == "a.b/v1" && rng.bool());
        let names =
            Vec::from_iter(customs.map(|object| object["metadata"]["name"].text().to_owned()));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let run = |world: &World| {
            destroyed(
                world,
                &world.judge(world.cascade(purpose, &names), NO_CONSENT),
            )
        };

        let with_all_rights = run(&world);
        for object in world
            .objects
            .iter()
            .map(live)
            .filter(|object| object.is_storage() || object.mark.is_some())
        {
            assert!(
                !with_all_rights.contains(&object.uid),
                "{} is lost",
                object.uid
            );
        }
        for _ in 0..3 {
            world.hidden.push(plurals[rng.usize(..plurals.len())]);
            assert!(
                run(&world).is_subset(&with_all_rights),
                "without {:?}",
                world.hidden
            );
        }
    }
}

fn database(when_deleted: &str) -> Value {
    let policy = format!("persistentVolumeClaimRetentionPolicy: {{whenDeleted: {when_deleted}}}");
    object(
        "StatefulSet",
        "my-db",
        &format!("spec: {{{policy}, volumeClaimTemplates: [{{metadata: {{name: my-data}}}}]}}"),
    )
}

#[test]
fn a_stateful_sets_claims_go_by_its_retention_policy() {
    for (policy, claim, hidden, expected) in [
        ("Delete", "my-data-my-db-0", "", "refused"),
        ("Delete", "my-data-my-db-x", "", "goes"),
        ("Delete", "other-my-db-0", "", "goes"),
        ("Retain", "my-data-my-db-0", "", "goes"),
        ("Delete", "any", "persistentvolumeclaims", "refused"),
        ("Retain", "any", "persistentvolumeclaims", "goes"),
        ("Retain", "my-data-my-db-0", "statefulsets", "refused"),
    ] {
        let world =
            World::of(&[database(policy), plain("PersistentVolumeClaim", claim)]).hiding(&[hidden]);
        for purpose in [Purpose::Delete, Purpose::Prune] {
            assert_eq!(
                world.fates(purpose, &["my-db"], NO_CONSENT),
                expected,
                "{policy} {claim} {hidden}"
            );
        }
    }
    let owner = plain("Widget", "w");
    let world = World::of(&[
        owned_by(&owner, database("Delete")),
        owner,
        plain("PersistentVolumeClaim", "my-data-my-db-3"),
    ]);
    assert_eq!(world.fates(Purpose::Prune, &["w"], NO_CONSENT), "refused");
}

#[test]
fn a_built_in_kind_goes_on_with_a_warning_where_claims_cannot_be_listed() {
    let world =
        World::of(&[plain("Deployment", "d")]).hiding(&["persistentvolumeclaims", "secrets"]);
    for purpose in PURPOSES {
        let judged = world.judge(world.cascade(purpose, &["d"]), NO_CONSENT);
        let causes = Vec::from_iter(
            judged
                .verdict
                .problems
                .iter()
                .map(|problem| problem.cause.as_deref().unwrap()),
        );
        assert_eq!(words(&judged), "goes");
        assert_eq!(
            causes,
            ["cannot list persistentvolumeclaims in namespace \"ns\": forbidden"]
        );
    }
}

#[test]
fn only_a_claim_that_the_input_names_needs_no_consent() {
    let owner = plain("Widget", "w");
    let world = World::of(&[
        owned_by(&owner, plain("PersistentVolumeClaim", "claim")),
        owner,
    ]);
    assert_eq!(
        world.fates(Purpose::Delete, &["claim", "w"], NO_CONSENT),
        "goes goes"
    );
    assert_eq!(
        world.fates(Purpose::Prune, &["claim", "w"], NO_CONSENT),
        "refused goes"
    );
}

#[test]
fn a_mark_that_kubernetes_copied_keeps_nothing() {
    let owner = object("Deployment", "d", KEEP);
    let world = World::of(&[owned_by(&owner, object("ReplicaSet", "copy", KEEP)), owner]);
    assert_eq!(world.fates(Purpose::Delete, &["d"], NO_CONSENT), "goes");
}

#[test]
fn a_member_stays_with_its_controller_and_then_nothing_is_listed() {
    let owner = plain("Widget", "w");
    let world = World::of(&[owned_by(&owner, plain("Secret", "s")), owner]);
    let mut cascade = world.cascade(Purpose::Prune, &["s"]);
    assert_eq!(world.observe(&mut cascade), 0);
    assert_eq!(world.fates(Purpose::Prune, &["s"], FULL_CONSENT), "stays");
    assert_eq!(
        world
            .clone()
            .hiding(&["widgets"])
            .fates(Purpose::Prune, &["s"], FULL_CONSENT),
        "stays"
    );
    assert_eq!(
        world.fates(Purpose::Prune, &["s", "w"], NO_CONSENT),
        "goes goes"
    );
    assert_eq!(
        World::of(&world.objects[..1]).fates(Purpose::Prune, &["s"], NO_CONSENT),
        "goes"
    );
}

#[test]
fn what_a_remaining_object_needs_stays_at_any_remove() {
    let depends = |on: &str| {
        format!("metadata: {{annotations: {{config.kubernetes.io/depends-on: '{on}'}}}}")
    };
    let world = World::of(&[
        object("Deployment", "app", &depends("a.b/namespaces/ns/Widget/w")),
        object("Widget", "w", &depends("/namespaces/ns/Secret/token")),
        object(
            "Secret",
            "token",
            "metadata: {annotations: {kubernetes.io/service-account.name: account}}",
        ),
        plain("ServiceAccount", "account"),
        plain(kinds::CRD_KIND, "widgets.a.b"),
        plain("ConfigMap", "unneeded"),
    ]);
    for purpose in [Purpose::Delete, Purpose::Prune] {
        let mut cascade = world.cascade(
            purpose,
            &["w", "token", "account", "widgets.a.b", "unneeded"],
        );
        cascade
            .remaining
            .push(Remaining::of_live(live(&world.objects[0])));
        assert_eq!(
            words(&world.judge(cascade, FULL_CONSENT)),
            "stays stays stays stays goes"
        );
    }
}

#[test]
fn delete_leaves_a_sets_crd_to_that_set() {
    let in_set = "metadata: {labels: {applyset.kubernetes.io/part-of: other}}";
    let world = World::of(&[
        object(kinds::CRD_KIND, "widgets.a.b", in_set),
        object("Secret", "theirs", in_set),
        plain("Secret", "ours"),
    ]);
    for (names, expected) in [
        (&["widgets.a.b"][..], "stays"),
        (&["widgets.a.b", "ours"], "stays goes"),
        (&["widgets.a.b", "ours", "theirs"], "stays goes goes"),
        (&["widgets.a.b", "theirs"], "goes goes"),
    ] {
        assert_eq!(
            world.fates(Purpose::Delete, names, FULL_CONSENT),
            expected,
            "{names:?}"
        );
    }
}

#[test]
fn a_container_goes_only_with_what_is_owned_or_consented_to() {
    let owner = plain("Deployment", "operator");
    for (container, kind) in [
        (plain(kinds::CRD_KIND, "widgets.a.b"), "widgets"),
        (plain("Namespace", "ns"), "widgets"),
    ] {
        let names = [container["metadata"]["name"].text(), "operator"];
        let holding = |object: Value| World::of(&[container.clone(), owner.clone(), object]);
        let stopped = if container["kind"] == "Namespace" {
            "stays goes"
        } else {
            "refused goes"
        };
        let (foreign, marked) = (
            holding(plain("Widget", "w")),
            holding(object("Widget", "w", KEEP)),
        );
        assert_eq!(foreign.fates(Purpose::Delete, &names, NO_CONSENT), stopped);
        assert_eq!(
            foreign.fates(Purpose::Prune, &names, NO_CONSENT),
            "refused goes"
        );
        assert_eq!(
            foreign.fates(Purpose::Delete, &names, FULL_CONSENT),
            "goes goes"
        );
        assert_eq!(marked.fates(Purpose::Delete, &names, FULL_CONSENT), stopped);
        assert_eq!(
            marked.fates(Purpose::Prune, &names, FULL_CONSENT),
            "stays goes"
        );

        let owned = holding(owned_by(&owner, plain("Widget", "w")));
        assert_eq!(
            owned.fates(Purpose::Delete, &names, NO_CONSENT),
            "goes goes"
        );
        assert_eq!(
            owned
                .hiding(&[kind])
                .fates(Purpose::Delete, &names, NO_CONSENT),
            stopped
        );
    }
}

#[test]
fn a_cascade_that_nobody_has_read_is_refused() {
    let world = World::of(&[plain("Widget", "w"), plain(kinds::CRD_KIND, "others.a.b")]);
    let cascade = world.cascade(Purpose::Delete, &["w", "others.a.b"]);
    assert_eq!(
        words(&Judged::new(cascade, NO_CONSENT, &Deny(""))),
        "refused refused"
    );
}

#[test]
fn a_deny_rule_covers_dependents_and_contents_whatever_the_consent() {
    let (top, middle) = (plain("Deployment", "top"), plain("ConfigMap", "middle"));
    let world = World::of(&[
        owned_by(&middle, plain("Secret", "s")),
        owned_by(&top, middle),
        top,
        plain("Namespace", "ns"),
    ]);
    for (purpose, name) in [
        (Purpose::Delete, "ns"),
        (Purpose::Prune, "top"),
        (Purpose::Recreate, "top"),
    ] {
        let cascade = world
            .judge(world.cascade(purpose, &[name]), FULL_CONSENT)
            .cascade;
        assert_eq!(
            words(&Judged::new(cascade, FULL_CONSENT, &Deny("secrets"))),
            "refused"
        );
    }
}

#[test]
fn the_last_of_two_owners_is_stopped_for_a_claim_that_both_have_come_to_own() {
    let (first, second, claim) = (
        plain("Widget", "first"),
        plain("Widget", "second"),
        plain("PersistentVolumeClaim", "c"),
    );
    let before = World::of(&[first.clone(), second.clone(), claim.clone()]);
    let planned = before.judge(
        before.cascade(Purpose::Prune, &["first", "second"]),
        NO_CONSENT,
    );
    let mut progress = Progress::new(&planned);
    progress.deleted(&live(&first));
    let after = World::of(&[owned_by(&first, owned_by(&second, claim)), second]);
    assert_eq!(
        after.second_look(&mut progress, "second", NO_CONSENT),
        "refused"
    );
}

#[test]
fn a_namespace_stays_for_an_object_whose_delete_was_blocked() {
    let world = World::of(&[plain("Namespace", "ns"), plain("Secret", "blocked")]);
    let planned = world.judge(
        world.cascade(Purpose::Delete, &["ns", "blocked"]),
        FULL_CONSENT,
    );
    assert_eq!(
        world.second_look(&mut Progress::new(&planned), "ns", NO_CONSENT),
        "stays"
    );
}

#[test]
fn the_hint_of_a_prune_never_skips_a_kind() {
    let owner = plain("Widget", "w");
    let world = World::of(&[
        owned_by(&owner, plain("PersistentVolumeClaim", "data")),
        owner,
        plain(kinds::CRD_KIND, "databases.a.b"),
        plain("Database", "theirs"),
    ]);
    let problems = world
        .judge(
            world.cascade(Purpose::Prune, &["w", "databases.a.b"]),
            NO_CONSENT,
        )
        .verdict
        .problems;
    let lines = problems.iter().map(|one| {
        [
            one.title.as_str(),
            one.cause.as_ref().unwrap(),
            one.hint.as_ref().unwrap(),
        ]
        .join("\n")
    });
    insta::assert_snapshot!(Vec::from_iter(lines).join("\n\n"), @r#"
    cannot prune Widget "w", which owns PersistentVolumeClaim "data" in namespace "ns"
    it would go with its owner, and the data in it would be lost
    to keep the Widget, annotate it in the cluster with helm.sh/resource-policy=keep; or first remove the ownerReferences of the owned PersistentVolumeClaim; or consent to the loss with --delete-contents
    --backup DIR keeps a copy of the objects, but not of the data on a volume

    cannot prune CustomResourceDefinition "databases.a.b"
    that would delete 1 instance that this run was not asked to delete: theirs
    to keep the CustomResourceDefinition, annotate it in the cluster with helm.sh/resource-policy=keep; or add --delete-instances to delete its instances too
    --backup DIR keeps a copy of what would be lost
    "#);
}

#[test]
fn a_member_stays_for_an_outsider_that_needs_it() {
    let token = "metadata: {annotations: {kubernetes.io/service-account.name: account}}";
    let depends = "metadata: {annotations: {config.kubernetes.io/depends-on: /namespaces/ns/ServiceAccount/account}}";
    let account = plain("ServiceAccount", "account");
    for (outsider, expected) in [
        (object("Deployment", "let-go-earlier", depends), "stays"),
        (
            owned_by(&account, object("Deployment", "collected", depends)),
            "goes",
        ),
        (object("Secret", "for-ci", token), "stays"),
        (object("Secret", "account-token-x7k2p", token), "goes"),
    ] {
        let world = World::of(&[account.clone(), outsider]);
        assert_eq!(
            world.fates(Purpose::Prune, &["account"], NO_CONSENT),
            expected,
            "{}",
            world.objects[1]
        );
        assert_eq!(
            world.fates(Purpose::Delete, &["account"], NO_CONSENT),
            "goes"
        );
    }
}

#[test]
fn what_changes_its_set_during_the_run_stays() {
    let in_set =
        |set: &str| format!("metadata: {{labels: {{applyset.kubernetes.io/part-of: {set}}}}}");
    for (purpose, kind, before, after) in [
        (Purpose::Prune, "Secret", in_set("ours"), "{}".into()),
        (Purpose::Prune, "Secret", in_set("ours"), in_set("theirs")),
        (
            Purpose::Delete,
            kinds::CRD_KIND,
            "{}".into(),
            in_set("theirs"),
        ),
    ] {
        let world = World::of(&[object(kind, "widgets.a.b", &before)]);
        let planned = world.judge(world.cascade(purpose, &["widgets.a.b"]), NO_CONSENT);
        let later = World::of(&[object(kind, "widgets.a.b", &after)]);
        assert_eq!(
            later.second_look(&mut Progress::new(&planned), "widgets.a.b", NO_CONSENT),
            "stays"
        );
    }
}

#[test]
fn no_flag_lets_a_prune_take_the_container_of_what_it_applies() {
    let owner = plain("Database", "owner");
    for container in [
        plain("Namespace", "ns"),
        plain(kinds::CRD_KIND, "widgets.a.b"),
    ] {
        let world = World::of(&[owned_by(&owner, container), owner.clone()]);
        let mut cascade = world.cascade(Purpose::Prune, &["owner"]);
        cascade.remaining.push(Remaining {
            live: None,
            ..Remaining::of_live(live(&plain("Widget", "new")))
        });
        assert_eq!(words(&world.judge(cascade, FULL_CONSENT)), "refused");
    }
}

#[test]
fn an_operators_claim_that_cannot_be_traced_stops_only_a_custom_resource() {
    let claim = owned_by(
        &plain("Database", "unread"),
        plain("PersistentVolumeClaim", "theirs"),
    );
    let world =
        World::of(&[claim, plain("ConfigMap", "map"), plain("Widget", "w")]).hiding(&["databases"]);
    assert_eq!(
        world.fates(Purpose::Prune, &["map", "w"], NO_CONSENT),
        "goes refused"
    );
}

#[test]
fn a_refusal_that_offers_delete_contents_names_the_namespace_that_it_would_empty() {
    let owner = plain("Widget", "w");
    let claim = owned_by(&owner, plain("PersistentVolumeClaim", "c"));
    let world = World::of(&[
        plain("Namespace", "ns"),
        owner,
        claim,
        plain("Secret", "theirs"),
    ]);
    let problems = world
        .judge(world.cascade(Purpose::Delete, &["w", "ns"]), NO_CONSENT)
        .verdict
        .problems;
    assert!(
        problems
            .iter()
            .any(|problem| problem.cause.as_ref().unwrap().contains("secret/theirs"))
    );
}

#[test]
fn a_set_is_not_the_inputs_own_because_the_rest_of_the_input_is_gone() {
    let in_set = "metadata: {labels: {applyset.kubernetes.io/part-of: other}}";
    let world = World::of(&[
        object(kinds::CRD_KIND, "widgets.a.b", in_set),
        object("Secret", "shared", in_set),
    ]);
    let mut cascade = world.cascade(Purpose::Delete, &["widgets.a.b", "shared"]);
    cascade.absent.push(Identity::of(&plain("Secret", "ours")));
    assert_eq!(words(&world.judge(cascade, NO_CONSENT)), "stays goes");
}

#[test]
fn only_an_ephemeral_claim_goes_with_its_pod() {
    let pod = plain("Pod", "p");
    for (claim, expected) in [("p-scratch", "goes"), ("ledger", "refused")] {
        let world = World::of(&[
            owned_by(&pod, plain("PersistentVolumeClaim", claim)),
            pod.clone(),
        ]);
        assert_eq!(world.fates(Purpose::Prune, &["p"], NO_CONSENT), expected);
    }
}

#[test]
fn a_rule_that_also_hides_a_stateful_sets_claims_still_protects_them() {
    let world = World::of(&[database("Delete")]).hiding(&["persistentvolumeclaims"]);
    let cascade = world
        .judge(world.cascade(Purpose::Delete, &["my-db"]), FULL_CONSENT)
        .cascade;
    assert_eq!(
        words(&Judged::new(
            cascade,
            FULL_CONSENT,
            &Deny("persistentvolumeclaims")
        )),
        "refused"
    );
}
