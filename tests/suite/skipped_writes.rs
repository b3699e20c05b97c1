//! A write that is skipped would have changed nothing.

use crate::support::mutation::mutate;
use crate::support::*;

/// Kinds with defaults inside atomic values, keyed lists, sets, zero values and fields that are only written.
fn originals(b: &Bench) -> Vec<Value> {
    let shop = b.shop().into_iter().take(6).map(|object| with(object, json!({"metadata": {"namespace": b.ns}})));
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

/// Without `resourceVersion` and the times, but with who owns what.
fn state(live: &Value) -> Value {
    let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    let owners: Value = entries
        .map(|entry| (format!("{} {}", entry["manager"], entry["operation"]), entry["fieldsV1"].clone()))
        .collect();
    json!([
        with(live.clone(), json!({"metadata": {"resourceVersion": null, "managedFields": null, "generation": null}})),
        owners
    ])
}

#[test]
fn each_skipped_apply_changes_nothing_when_it_is_really_sent() {
    let b = Bench::new();
    let (crd, mut rng) = (
        b.shop().pop().unwrap(),
        fastrand::Rng::with_seed(std::env::var("SEED").map_or(7, |seed| seed.parse().unwrap())),
    );
    let copies = originals(&b).into_iter().cycle().take(60).enumerate();
    let originals: Vec<_> =
        copies.map(|(number, object)| with(object, json!({"metadata": {"name": format!("o{number}")}}))).collect();
    b.apply(&[from_ref(&crd), &originals].concat(), "").ok();

    let (mut manifests, mut skipped, mut sent) = (originals.clone(), 0, 0);
    for _ in 0..25 {
        for (manifest, original) in manifests.iter_mut().zip(&originals) {
            let mut edited = manifest.clone();
            mutate(&mut edited, &mut rng);
            // The server refuses many of these, which is as good as any other history.
            match rng.u8(..8) {
                0 | 1
                    if b.server_side_apply(&edited, "fieldManager=kubectl&force=true&dryRun=All").status == 200
                        && is_readable(&edited) =>
                {
                    *manifest = edited
                }
                2 => *manifest = original.clone(),
                3 => drop(b.send("PATCH", "application/merge-patch+json", manifest, "?fieldManager=drift", &edited)),
                4 => drop(b.server_side_apply(&edited, "fieldManager=other&force=true")),
                5 => drop(b.server_side_apply(&edited, "fieldManager=kubectl&force=true")),
                _ => {}
            }
        }
        let before = b.writes().len();
        let done = b.apply(&[from_ref(&crd), &manifests].concat(), "--force-conflicts");
        assert!(matches!(done.status, Some(0 | 1)), "{}", done.err);
        let writes = b.writes().split_off(before);
        let is_skipped = |manifest: &&Value| {
            !writes.iter().any(|path| path.rsplit('/').next() == manifest["metadata"]["name"].as_str())
        };
        let unsent: Vec<_> = manifests.iter().filter(is_skipped).cloned().collect();
        let lives: Vec<_> = unsent.iter().map(|manifest| b.get(manifest)).collect();
        b.apply(&[from_ref(&crd), &unsent].concat(), "--always-write").ok();
        for (manifest, live) in unsent.iter().zip(&lives) {
            assert_eq!(state(&b.get(manifest)), state(live), "\nmanifest: {manifest}");
        }
        (skipped, sent) = (skipped + unsent.len(), sent + writes.len());
    }
    println!("{skipped} skipped, {sent} sent");
    assert!(skipped > 400 && sent > 200, "{skipped} skipped, {sent} sent");
}

/// The plugin refuses labels and annotations that are not strings.
fn is_readable(object: &Value) -> bool {
    ["labels", "annotations"].iter().all(|key| object["metadata"][key].is_null() || object["metadata"][key].is_object())
}
