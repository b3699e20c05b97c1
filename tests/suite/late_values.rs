//! An upgrade that is safe only while no object uses a field, and the ways to consent to one.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::stored::*;
use crate::support::*;

fn narrow(b: &Bench) -> Value {
    b.crd_of(&[version("v1", &FIELDS[..1])])
}

fn writes_crd(request: &Request) -> bool {
    request.is_write()
        && request.path.contains("/customresourcedefinitions/")
        && !request.path.contains("dryRun")
}

#[test]
fn a_value_that_comes_during_a_wait_stops_the_upgrade() {
    let b = Bench::new();
    b.given(&[b.crd(), b.widget("a", "{size: 1}")]);
    let first = format!("/namespaces/{}/ConfigMap/c", b.ns);
    let release = [
        b.config_map("c", "{}"),
        annotated(narrow(&b), "config.kubernetes.io/depends-on", &first),
    ];
    let raced = b.before_first(Request::is_write, |b| {
        b.given(&[b.widget("late", "{color: red}")])
    });
    raced
        .apply(&release, "--wait")
        .exits(3)
        .says(&["spec.color", "/late"]);
    assert_eq!(b.get(&b.widget("late", "{}"))["spec"]["color"], "red");
}

#[test]
fn a_value_that_comes_during_the_write_is_named_and_can_be_brought_back() {
    let list = |fields: &str| {
        format!("{{type: array, items: {{type: object, properties: {{{fields}}}}}}}")
    };
    let (wide_list, narrow_list) = (
        list(&format!("a: {TEXT}, b: {TEXT}")),
        list(&format!("a: {TEXT}")),
    );
    for (old, new, spec, named) in [
        (
            ("color", TEXT),
            ("other", TEXT),
            "{color: red}",
            "spec.color in",
        ),
        (
            ("color", TEXT),
            ("color", NUMBER),
            "{color: red}",
            "spec.color in",
        ),
        (
            ("list", &*wide_list),
            ("list", &*narrow_list),
            "{list: [{b: x}]}",
            "perhaps spec.list[*].b in",
        ),
    ] {
        let b = Bench::new();
        let [old, new] =
            [old, new].map(|field| b.crd_of(&[version("v1", &[("size", NUMBER), field])]));
        b.apply(&[old.clone(), b.widget("busy", "{size: 1}")], "")
            .ok();
        let raced = b.before_first(writes_crd, move |b| {
            b.given(&[b.widget("late", spec)]);
            b.patch(&b.widget("busy", "{}"), yaml("spec: {size: 2}"));
        });
        raced
            .apply(&[new, b.deployment("new")], "")
            .exits(1)
            .says(&[named, "/late", "previous release"])
            .omits(&["/busy"]);
        assert!(!b.has(&b.deployment("")));
        b.apply(&[old], "").ok();
        assert_eq!(b.get(&b.widget("late", "{}"))["spec"], yaml(spec));
    }
}

#[test]
fn a_field_can_be_renamed_in_the_objects_that_the_input_alone_owns() {
    let b = Bench::new();
    let renamed = b.crd_of(&[version("v1", &[("size", NUMBER), ("colour", TEXT)])]);
    let old = [b.crd(), b.widget("a", "{size: 1, color: red}")];
    let new = [renamed, b.widget("a", "{size: 1, colour: red}")];
    b.apply(&old, "").ok();
    let retyped = b.crd_of(&[version("v1", &[("size", NUMBER), ("color", NUMBER)])]);
    b.without_writes(|| {
        b.apply(&new[..1], "").exits(3);
        b.apply(&new, "--field-manager other").exits(3);
        b.apply(&new, "--skip-kind widget").exits(3);
        b.apply(&[new[0].clone(), old[1].clone()], "").exits(3);
        b.apply(&[retyped, b.widget("a", "{size: 1}")], "").exits(3);
    });
    b.apply(&new, "--backup saved")
        .reports("configured configured");
    assert_eq!(stored(&b)[0]["spec"], new[1]["spec"]);
    b.run("-f saved --force-conflicts").ok();
    assert_eq!(stored(&b)[0]["spec"], old[1]["spec"]);

    b.given_by("user", &[b.widget("a", "{color: red}")]);
    b.without_writes(|| b.apply(&new, "--force-conflicts"))
        .exits(3)
        .says(&["spec.color"]);
}

#[test]
fn a_field_can_be_renamed_along_with_the_version() {
    let b = with_old_objects(1);
    let crd = b.crd_of(&[version("v2", &[("size", NUMBER), ("colour", TEXT)])]);
    b.apply(
        &[crd, b.widget_at("v2", "w0", "{size: 7, colour: red}")],
        "--migrate",
    )
    .ok();
    assert_migrated(&b, 1, "{size: 7, colour: red}");
}

#[test]
fn consent_can_name_its_crds() {
    let b = with_old_objects(1);
    let release = [narrow(&b)];
    let named = format!("--allow-unsafe={}", b.widgets);
    b.without_writes(|| {
        b.apply(&release, "").exits(3).says(&[&named]);
        b.apply(&release, "--allow-unsafe=other.example.com")
            .exits(3)
            .says(&["names no CRD"]);
        b.apply(&release, "--allow-unsafe --allow-unsafe=false")
            .exits(3);
        b.apply(&release, "--allow-unsafe=widgets").exits(2);
    });
    b.apply(&release, &format!("{named},other.example.com"))
        .reports("configured");
}

#[test]
fn a_step_back_warns_and_one_of_the_gateway_api_is_refused_unless_it_is_meant() {
    let b = Bench::new();
    let labelled = |number: &str| {
        [with(
            b.crd(),
            json!({"metadata": {"labels": {"app.kubernetes.io/version": number}}}),
        )]
    };
    b.apply(&labelled("v1.10.0"), "").ok();
    b.apply(&labelled("v1.9.0"), "")
        .ok()
        .says(&["from release v1.10.0 to v1.9.0"]);

    let gateway = |number: &str, channel: &str| {
        let crd = annotated(b.crd(), "gateway.networking.k8s.io/bundle-version", number);
        [annotated(crd, "gateway.networking.k8s.io/channel", channel)]
    };
    let (old, new) = (
        gateway("v1.9.0", "standard"),
        gateway("v1.10.0", "experimental"),
    );
    b.apply(&old, "").ok();
    b.apply(&new, "--backup saved")
        .ok()
        .says(&["from the standard channel to experimental"]);
    b.without_writes(|| {
        b.apply(&old, "").exits(3).says(&["v1.10.0", "v1.9.0"]);
        b.in_set(&old, "").exits(3);
    });
    b.run("-f saved").reports("configured");
    b.in_set(&new, "").ok();
    b.in_set(&old, "").reports("configured");
}

#[test]
fn a_stored_version_that_is_no_longer_served_is_migrated() {
    for is_applied_first in [false, true] {
        let b = with_old_objects(2);
        let release = [b.crd_of(&[
            with(version("v1", FIELDS), json!({"served": false})),
            version("v2", FIELDS),
        ])];
        if is_applied_first {
            b.apply(&release, "").ok().says(&["add --migrate"]);
        }
        b.apply(&release, "--migrate").ok();
        assert_eq!(b.get(&b.crd())["status"]["storedVersions"], json!(["v2"]));
        assert!(
            stored(&b)
                .iter()
                .all(|object| object["apiVersion"] == format!("{}/v2", b.group))
        );
        b.without_writes(|| b.apply(&release, "--migrate"))
            .reports("unchanged");
    }
}

#[test]
fn an_api_server_that_is_late_to_hear_of_the_storage_version_is_waited_for() {
    let plane = Bench::start(Options {
        servers: 2,
        ..Options::default()
    });
    let b = Bench::on(&plane);
    let both = b.crd_of(&[version("v1", FIELDS), version("v2", FIELDS)]);
    let mut at_v1 = both.clone();
    at_v1["spec"]["versions"][0]["storage"] = true.into();
    at_v1["spec"]["versions"][1]["storage"] = false.into();
    let widgets = (0..20).map(|number| b.widget(&format!("w{number}"), "{size: 7}"));
    b.apply(&Vec::from_iter(widgets.chain([at_v1])), "").ok();
    let path = format!("/apis/{}/v2/widgets", b.group);
    eventually(|| {
        plane
            .call_at(plane.ports[1], &b.user, "GET", &path, &[], b"")
            .unwrap()
            .status
            == 200
    });

    plane.holds_back_crds.store(true, Ordering::SeqCst);
    b.apply(&[both], "").ok();
    // Only the rewrites reach the late server, so discovery gives no sign of it.
    let turn = AtomicBool::new(false);
    let balanced = b.through(move |b, request| {
        let is_late = request.path.contains("/widgets/") && turn.fetch_not(Ordering::SeqCst);
        b.forward_to(b.plane().ports[usize::from(is_late)], request)
    });
    let migrate = format!("migrate {}", b.widgets);
    balanced
        .run(&format!("{migrate} --timeout 3s"))
        .exits(1)
        .says(&["some API server"]);
    assert_eq!(
        b.get(&b.crd())["status"]["storedVersions"],
        json!(["v1", "v2"])
    );
    plane.holds_back_crds.store(false, Ordering::SeqCst);
    balanced.run(&migrate).ok();
    assert_migrated(&b, 20, "{size: 7}");
}
