//! `inspect`, and `migrate --all`.

use crate::support::*;

fn kind(b: &Bench, name: &str, versions: &[Value]) -> Value {
    let names = json!({"spec": {"names": {"kind": name, "plural": name.to_lowercase() + "s"}}});
    with(
        named(
            b.crd_of(versions),
            &format!("{}s.{}", name.to_lowercase(), b.group),
        ),
        names,
    )
}

/// For each CRD, its plural, objects and needs.
fn needs(b: &Bench) -> Vec<String> {
    let listed = b
        .without_writes(|| b.run("inspect -o json --timeout 2s"))
        .ok()
        .values()
        .remove(0);
    let row = |crd: &Value| {
        format!(
            "{} {} {}",
            crd["name"].as_str().unwrap().split("s.").next().unwrap(),
            crd["objects"],
            crd["needs"]
        )
    };
    listed["crds"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .map(|row| row.replace('"', ""))
        .collect()
}

#[test]
fn each_need_is_found_and_migrations_are_done() {
    let b = Bench::on(&Bench::start(Options::default()));
    b.run("inspect").ok().says(&["no CRDs"]);
    let [v1, v2] = ["v1", "v2"].map(|name| version(name, &[]));
    let (one, both) = ([v1.clone()], [v2.clone(), v1.clone()]);
    let instance =
        |kind: &str, name: &str| b.object(&format!("{}/v1", b.group), kind, name, "spec: {}");
    let converted = |name: &str, client: Value| {
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
        with(
            kind(&b, name, &both),
            json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
        )
    };
    let hanging = b.webhook(|_| {
        std::thread::sleep(std::time::Duration::from_secs(60));
        None
    });
    let crds = [
        kind(
            &b,
            "Aged",
            &[with(v1.clone(), yaml("deprecated: true")), v2.clone()],
        ),
        kind(&b, "Broken", &one),
        kind(&b, "Dying", &one),
        kind(&b, "Fine", &one),
        kind(&b, "Hung", &one),
        kind(&b, "Moved", &one),
    ];
    b.apply(&crds, "").ok();
    b.given(&["Aged", "Broken", "Hung", "Moved"].map(|kind| instance(kind, "a")));
    b.given(&["a", "b", "c"].map(|name| instance("Fine", name)));
    b.given(&[with(
        instance("Dying", "a"),
        yaml("metadata: {finalizers: [example.com/hold]}"),
    )]);
    b.remove(&crds[2]);
    b.given(&[
        converted("Broken", b.webhook(|_| None)),
        converted("Hung", hanging),
    ]);
    b.apply(&[kind(&b, "Moved", &[v1, v2])], "").ok();
    b.apply(
        &[with(
            kind(&b, "Twin", &one),
            yaml("spec: {names: {kind: Fine}}"),
        )],
        "",
    )
    .exits(1);

    let mut expected = [
        "aged 1 [attention]",
        "broken 1 [webhook]",
        "dying 1 [attention]",
        "fine 3 []",
        "hung 1 [webhook]",
        "moved 1 [migration]",
        "twin null [attention]",
    ];
    assert_eq!(needs(&b), expected);
    let moved = format!("moveds.{}", b.group);
    let table = b.run(&format!("inspect crd/{moved} absent.example.com"));
    table.exits(1).says(&["does not exist"]).prints(&[
        "v1,v2",
        "kubectl",
        &format!("\nkubectl applycrd migrate {moved}\n"),
    ]);

    b.run("migrate --all -l other").ok().says(&["no CRD needs"]);
    b.run("migrate --all").reports("migrated");
    expected[5] = "moved 1 []";
    assert_eq!(needs(&b), expected);

    let blind = b.limited_to(yaml(
        "[{verbs: [get, list], apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions]}]",
    ));
    assert_eq!(needs(&blind)[3], "fine null []");
}
