//! Objects of every built-in kind go through each command that destroys and a restore, and come back
//! equal.

use crate::skipped_writes::{every_other_kind, originals};
use crate::support::*;

/// All that a restore may not bring back, as `docs/backups.md` lists it.
fn lasting(live: Value) -> Value {
    let is_job = live["kind"] == "Job";
    let metadata = "{uid: null, resourceVersion: null, generation: null, creationTimestamp: null, managedFields: null}";
    let mut rest = with(live, json!({"status": null, "metadata": yaml(metadata)}));
    if is_job {
        let labels = yaml("{controller-uid: null, batch.kubernetes.io/controller-uid: null}");
        rest = with(
            rest,
            json!({"metadata": {"labels": labels}, "spec": {"selector": null, "template": {"metadata": {"labels": labels}}}}),
        );
    }
    rest
}

fn owners(live: &Value) -> Vec<String> {
    let entries = live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let mut owners = Vec::from_iter(
        entries
            .filter(|entry| entry["subresource"] != "status")
            .map(|entry| {
                format!(
                    "{} {} {}",
                    entry["manager"], entry["operation"], entry["fieldsV1"]
                )
            }),
    );
    owners.sort();
    owners
}

/// Makes each object by a create or an apply, and has a controller add to some.
fn make(b: &Bench, objects: &[Value], rng: &mut fastrand::Rng) {
    let (created, applied): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(|_| rng.bool());
    b.in_set(&created, "--strategy create").ok();
    b.in_set(&applied, "").ok();
    for object in objects {
        if rng.bool() {
            b.patch(
                object,
                yaml("metadata: {annotations: {example.com/seen: 'yes'}}"),
            );
        }
    }
}

#[test]
fn every_kind_comes_back_from_each_command_that_destroys() {
    let b = Bench::on(&Bench::start(Options {
        controllers: true,
        ..Options::default()
    }));
    let mut objects = [originals(&b), every_other_kind(&b)].concat();
    // Other tests restore custom resources. An Event is one object in two API groups.
    objects
        .retain(|object| object["kind"] != "Widget" && object["apiVersion"] != "events.k8s.io/v1");
    // Only controllers that do not run here would take these finalizers off.
    objects.retain(|object| {
        ![
            "PersistentVolume",
            "PersistentVolumeClaim",
            "VolumeAttributesClass",
        ]
        .contains(&object["kind"].as_str().unwrap())
    });
    for object in &mut objects {
        *object = with(object.clone(), yaml("metadata: {finalizers: null}"));
    }
    let mut rng = seeded(1);
    make(&b, &objects, &mut rng);
    let before = Vec::from_iter(objects.iter().map(|object| b.get(object)));

    let mut changed = Vec::from_iter(
        objects
            .iter()
            .map(|object| annotated(object.clone(), "example.com/seen", "changed")),
    );
    // A Pod takes no change that would drop what the LimitRange has put into it.
    changed.retain(|object| object["kind"] != "Pod");
    let rest = [b.config_map("rest", "{}")];
    let consent = "--delete-contents --delete-instances";
    let mut commands = [
        (&changed[..], "--force-conflicts".to_owned()),
        (&rest[..], format!("--prune --max-prune 99 {consent}")),
        (&objects[..], format!("delete {consent}")),
    ];
    rng.shuffle(&mut commands);
    for (number, (input, command)) in commands.into_iter().enumerate() {
        let command = format!("{command} --backup saved{number}");
        if command.starts_with("delete") {
            b.apply(input, &command)
        } else {
            b.in_set(input, &command)
        }
        .ok();
        assert_ne!(b.get(&objects[1])["metadata"], before[1]["metadata"]);
        b.run(&format!(
            "-f saved{number} --force-conflicts --applyset app --applyset-namespace {}",
            b.ns
        ))
        .ok();
        for (object, before) in objects.iter().zip(&before) {
            let after = b.get(object);
            assert_eq!(
                owners(&after),
                owners(before),
                "{command}: {}",
                object["kind"]
            );
            assert_eq!(lasting(after), lasting(before.clone()), "{command}");
        }
    }
}
