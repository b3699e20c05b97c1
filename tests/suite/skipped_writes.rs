//! A write that is skipped would have changed nothing.

use crate::support::mutation::mutate;
use crate::support::*;

/// Kinds with defaults inside atomic values, keyed lists, sets, zero values and fields that are only written.
pub fn originals(b: &Bench) -> Vec<Value> {
    let shop = b
        .shop()
        .into_iter()
        .take(6)
        .map(|object| with(object, json!({"metadata": {"namespace": b.ns}})));
    let pod = "{hostNetwork: false, automountServiceAccountToken: false, nodeSelector: {a: b}, tolerations: [{key: k, operator: Exists}],
        volumes: [{name: v, emptyDir: {}}], containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v, readOnly: false}], env: [{name: E, value: ''}]}]}";
    let claims = "[{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";
    shop.chain([
        b.object("v1", "ConfigMap", "c", "{metadata: {finalizers: [a.b/c, a.b/d], annotations: {a: b}}, data: {a: b, value: ''}}"),
        b.object("v1", "Secret", "s", "{stringData: {a: b, c: d}, data: {e: Zg==}}"),
        b.object("networking.k8s.io/v1", "NetworkPolicy", "n", "spec: {podSelector: {matchLabels: {a: b}}, ingress: [{ports: [{port: 80}, {port: 53, protocol: UDP}]}]}"),
        b.object("apps/v1", "StatefulSet", "s", &format!("spec: {{selector: {{matchLabels: {{a: b}}}}, volumeClaimTemplates: {claims}, template: {{metadata: {{labels: {{a: b}}}}, spec: {pod}}}}}")),
    ]).collect()
}

pub fn every_other_kind(b: &Bench) -> Vec<Value> {
    let request = b
        .command(
            "openssl",
            "req -new -newkey ed25519 -nodes -keyout key -subj /CN=c",
        )
        .output()
        .unwrap()
        .stdout;
    let hook = "{name: a.example.org, sideEffects: None, failurePolicy: Ignore, admissionReviewVersions: [v1], \
        clientConfig: {url: 'https://127.0.0.1:1'}, rules: [$RULE]}";
    let text = include_str!("every_kind.yaml")
        .replace("$POD", "{metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}")
        .replace("$HOOK", hook)
        .replace("$RULE", "{operations: [CREATE], apiGroups: [example.org], apiVersions: [v1], resources: [others]}")
        .replace("$REQUEST", &base64(request))
        .replace("$NS", &b.ns);
    let served = b
        .kubectl("api-resources --no-headers --verbs=create,patch")
        .ok()
        .out
        .clone();
    let (listed, own, mut objects) = (yaml(&text), originals(b), Vec::new());
    for line in served.lines() {
        let [.., api_version, namespaced, kind] = Vec::from_iter(line.split_whitespace())[..]
        else {
            panic!("{line}")
        };
        let rest = &listed[api_version][kind];
        if rest.is_null() {
            assert!(
                kind == "CustomResourceDefinition" || own.iter().any(|one| one["kind"] == kind),
                "no {kind}"
            );
        } else {
            let metadata = json!({"name": kind.to_lowercase(), "namespace": (namespaced == "true").then_some(&b.ns)});
            objects.push(with(
                with(
                    json!({"apiVersion": api_version, "kind": kind}),
                    json!({"metadata": metadata}),
                ),
                rest.clone(),
            ));
        }
    }
    objects
}

/// Widgets whose lists and maps are merged in one of several ways.
fn reshaped(b: &Bench, rng: &mut fastrand::Rng) -> Value {
    let mut any = |choices: &[&str]| choices[rng.usize(..choices.len())].to_owned();
    let keyed = "x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k],";
    let item = "{type: object, required: [k], properties: {k: {type: string}, v: {type: string}}}";
    let atomic = "x-kubernetes-map-type: atomic,";
    let fields = [
        (
            "items",
            format!("{{{} type: array, items: {item}}}", any(&["", keyed])),
        ),
        (
            "names",
            format!(
                "{{{} type: array, items: {TEXT}}}",
                any(&["", "x-kubernetes-list-type: set,"])
            ),
        ),
        (
            "empty",
            format!("{{{} type: array, items: {item}}}", any(&["", keyed])),
        ),
        (
            "map",
            format!(
                "{{{} type: object, additionalProperties: {TEXT}}}",
                any(&["", atomic])
            ),
        ),
        (
            "raw",
            format!(
                "{{{} type: object, x-kubernetes-preserve-unknown-fields: true}}",
                any(&["", atomic])
            ),
        ),
    ];
    b.crd_of(&[version(
        "v1",
        &Vec::from_iter(fields.iter().map(|(name, schema)| (*name, &**schema))),
    )])
}

/// Without `resourceVersion` and the times, but with who owns what.
fn state(live: &Value) -> Value {
    let entries = live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    // On an object that nobody owns, any apply has the server add this placeholder.
    let owners: Value = entries
        .filter(|entry| entry["manager"] != "before-first-apply")
        .map(|entry| {
            (
                format!("{} {}", entry["manager"], entry["operation"]),
                entry["fieldsV1"].clone(),
            )
        })
        .collect();
    json!([
        with(
            live.clone(),
            json!({"metadata": {"resourceVersion": null, "managedFields": null, "generation": null}})
        ),
        owners
    ])
}

fn numbered(objects: Vec<Value>, count: usize) -> Vec<Value> {
    let copies = objects.into_iter().cycle().take(count).enumerate();
    copies
        .map(|(number, object)| with(object, json!({"metadata": {"name": format!("o{number}")}})))
        .collect()
}

#[test]
fn no_skipped_apply_of_any_kind_would_have_changed_it() {
    let b = Bench::on(&Bench::start(Options::default()));
    let objects = [every_other_kind(&b), numbered(originals(&b), 30)].concat();
    send_what_was_skipped(&b, &objects, 10, |_| b.shop().pop().unwrap());
}

#[test]
fn no_skipped_apply_under_a_changing_schema_would_have_changed_it() {
    let b = Bench::new();
    let spec = "{items: [{k: a, v: b}, {k: c}], names: [a, b], empty: [], map: {a: b, c: d}, raw: {a: {b: 0}, c: [{d: ''}], e: {}}}";
    send_what_was_skipped(&b, &numbered(vec![b.widget("w", spec)], 20), 15, |rng| {
        reshaped(&b, rng)
    });
}

#[test]
fn an_empty_set_costs_no_write() {
    let b = Bench::new();
    let set = format!("{{type: array, x-kubernetes-list-type: set, items: {TEXT}}}");
    let crd = b.crd_of(&[version("v1", &[("names", &set), ("color", TEXT)])]);
    let bundle = [crd, b.widget("w", "{names: [], color: red}")];
    b.apply(&bundle, "").ok();
    let before = state(&b.get(&bundle[1]));

    b.without_writes(|| b.apply(&bundle, ""))
        .reports("unchanged unchanged");
    b.apply(&bundle, "--always-write").ok();
    assert_eq!(state(&b.get(&bundle[1])), before);
}

#[test]
fn an_empty_set_in_a_map_stays_when_another_manager_drops_it() {
    let b = Bench::new();
    let set = format!("{{type: array, x-kubernetes-list-type: set, items: {TEXT}}}");
    let map = format!("{{type: object, additionalProperties: {set}}}");
    let crd = b.crd_of(&[version("v1", &[("sets", &map)])]);
    let widget = |sets: &str| b.widget("w", &format!("{{sets: {sets}}}"));
    let other_applies = |sets| {
        let answer = b.server_side_apply(&widget(sets), "fieldManager=other");
        assert_eq!(answer.status, 200);
    };
    b.apply(&[crd.clone(), widget("{b: [x]}")], "").ok();
    other_applies("{a: [], c: [z]}");

    let ours = widget("{a: [], b: [x]}");
    b.apply(&[crd, ours.clone()], "").ok();
    other_applies("{c: [z]}");
    assert_eq!(b.get(&ours)["spec"]["sets"]["a"], json!([]));
}

fn send_what_was_skipped(
    b: &Bench,
    originals: &[Value],
    rounds: usize,
    next_crd: impl Fn(&mut fastrand::Rng) -> Value,
) {
    let mut rng = seeded(7);
    let mut crd = next_crd(&mut rng);
    b.apply(&[from_ref(&crd), originals].concat(), "").ok();

    let (mut manifests, mut skipped, mut sent) = (originals.to_vec(), 0, 0);
    for round in 0..rounds {
        for (manifest, original) in manifests.iter_mut().zip(originals) {
            let mut edited = manifest.clone();
            mutate(&mut edited, &mut rng);
            // The server refuses many of these, which is as good as any other history.
            match rng.u8(..8) {
                0 | 1
                    if b.server_side_apply(
                        &edited,
                        "fieldManager=kubectl&force=true&dryRun=All",
                    )
                    .status
                        == 200
                        && is_readable(&edited) =>
                {
                    *manifest = edited
                }
                2 => *manifest = original.clone(),
                3 => drop(b.send(
                    "PATCH",
                    "application/merge-patch+json",
                    manifest,
                    "?fieldManager=drift",
                    &edited,
                )),
                4 => drop(b.server_side_apply(&edited, "fieldManager=other&force=true")),
                5 => drop(b.server_side_apply(&edited, "fieldManager=kubectl&force=true")),
                _ => {}
            }
        }
        if round % 3 == 1 {
            crd = next_crd(&mut rng);
        }
        let before = b.writes().len();
        let done = b.apply(
            &[from_ref(&crd), &manifests].concat(),
            "--force-conflicts --allow-unsafe --timeout 5s",
        );
        assert!(matches!(done.status, Some(0 | 1)), "{}", done.err);
        let writes = b.writes().split_off(before);
        let is_skipped = |manifest: &&Value| {
            let name = manifest["metadata"]["name"].as_str();
            !writes.iter().any(|path| path.rsplit('/').next() == name)
                && done.out.contains(&format!("/{} unchanged", name.unwrap()))
        };
        let unsent: Vec<_> = manifests.iter().filter(is_skipped).cloned().collect();
        let lives: Vec<_> = unsent.iter().map(|manifest| b.get(manifest)).collect();
        b.apply(&[from_ref(&crd), &unsent].concat(), "--always-write")
            .ok();
        for (manifest, live) in unsent.iter().zip(&lives) {
            assert_eq!(
                state(&b.get(manifest)),
                state(live),
                "\nmanifest: {manifest}"
            );
        }
        (skipped, sent) = (skipped + unsent.len(), sent + writes.len());
    }
    println!("{skipped} skipped, {sent} sent");
    assert!(
        skipped.min(sent) > rounds * originals.len() / 10,
        "{skipped} skipped, {sent} sent"
    );
}

/// The plugin refuses labels and annotations that are not strings.
pub fn is_readable(object: &Value) -> bool {
    ["labels", "annotations"]
        .iter()
        .all(|key| object["metadata"][key].is_null() || object["metadata"][key].is_object())
}
