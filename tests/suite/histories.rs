//! `diff --read-only` against the server's dry run, on seeded histories of two managers that are rich in
//! empty and null values.

use crate::support::*;

/// Objects in which each `{"$": […]}` stands for one of those choices, or for no field at all.
fn templates(b: &Bench) -> Vec<Value> {
    let strings = "{$: [{}, null, {a: x}, {a: ''}, {a: z, b: x}, {b: null}]}";
    let container = "{name: c, image: 'i:1', imagePullPolicy: {$: [null, '', Always, IfNotPresent]}, tty: {$: [true, false, null]},
          args: {$: [[], null, [a], [a, '']]},
          resources: {$: [{}, null, {requests: {$: [{}, {cpu: '1'}, {cpu: 1000m}, {cpu: 0.5}]}}]},
          securityContext: {$: [{}, null, {runAsUser: {$: [null, 0, 1]}, privileged: {$: [null, false]}}]},
          ports: {$: [[], [{containerPort: 80, name: {$: ['', web]}, protocol: {$: [TCP, UDP]}}]]},
          env: {$: [[], null, [{name: A, value: {$: ['', x, null]}}], [{name: B, value: x}]]}}";
    let pod = format!(
        "{{metadata: {{labels: {{a: b}}, annotations: {strings}}}, spec: {{nodeSelector: {strings}, hostNetwork: {{$: [false, null]}},
          automountServiceAccountToken: {{$: [false, true, null]}}, tolerations: {{$: [[], null, [{{key: k, operator: Exists}}]]}},
          containers: [{container}]}}}}"
    );
    let workload = format!(
        "selector: {{matchLabels: {{a: b}}}}, replicas: {{$: [null, 0, 1, 2]}}, minReadySeconds: {{$: [0, 5]}}, template: {pod}"
    );
    let claim = "{metadata: {name: d}, status: {$: [{}]}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let item = "{name: a, port: {$: [1, 2]}, v: {$: [x, '']}}";
    let widget = format!(
        "spec: {{map: {strings}, atomic: {strings}, names: {{$: [[], [a], [b, a]]}}, mode: {{$: [null, a, b]}},
          items: {{$: [[], [{item}], [{{name: b}}, {item}]]}}}}"
    );
    let template = |api_version: &str, kind: &str, rest: String| {
        // A merge patch would drop the nulls.
        let mut object = yaml(&rest);
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object["metadata"] = json!({"namespace": b.ns, "labels": yaml(strings)});
        object
    };
    vec![
        template("v1", "ConfigMap", format!("data: {strings}")),
        template(
            "apps/v1",
            "Deployment",
            format!("spec: {{{workload}, strategy: {{$: [{{}}, {{type: RollingUpdate}}]}}}}"),
        ),
        template(
            "apps/v1",
            "StatefulSet",
            format!("spec: {{{workload}, volumeClaimTemplates: [{claim}]}}"),
        ),
        template(
            "v1",
            "Service",
            format!(
                "spec: {{selector: {strings}, ports: [{{port: 80, protocol: {{$: [TCP]}}, targetPort: {{$: [80, 81, null]}}}}]}}"
            ),
        ),
        template(&format!("{}/v1", b.group), "Widget", widget),
    ]
}

fn widgets(b: &Bench) -> Value {
    let strings = "type: object, additionalProperties: {type: string}";
    let item = "{type: object, required: [name], properties: {name: {type: string}, port: {type: integer, default: 1}, v: {type: string}}}";
    b.crd_of(&[version("v1", &[
        ("map", &format!("{{{strings}}}")),
        ("atomic", &format!("{{{strings}, x-kubernetes-map-type: atomic}}")),
        ("names", "{type: array, items: {type: string}, x-kubernetes-list-type: set}"),
        ("mode", "{type: string, default: a}"),
        ("items", &format!("{{type: array, items: {item}, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name, port]}}")),
    ])])
}

/// Makes each choice of a template. With `like`, most are made as in that earlier object.
fn choose(template: &Value, like: Option<&Value>, rng: &mut fastrand::Rng) -> Option<Value> {
    match template {
        Value::Object(fields) if fields.contains_key("$") => {
            let choices = fields["$"].as_array().unwrap();
            choose(choices.get(rng.usize(..=choices.len()))?, None, rng)
        }
        Value::Object(fields) => {
            let mut object = json!({});
            for (name, field) in fields {
                let earlier = like.map(|like| like.get(name));
                let value = match earlier {
                    Some(earlier) if field.get("$").is_some() && rng.u8(..8) > 0 => {
                        earlier.cloned()
                    }
                    _ => choose(field, earlier.flatten(), rng),
                };
                object
                    .as_object_mut()
                    .unwrap()
                    .extend(value.map(|value| (name.clone(), value)));
            }
            Some(object)
        }
        Value::Array(items) => {
            let chosen = items
                .iter()
                .enumerate()
                .filter_map(|(at, item)| choose(item, like.map(|like| &like[at]), rng));
            Some(chosen.collect())
        }
        scalar => Some(scalar.clone()),
    }
}

/// What a diff says of each object, by its name: `failed`, `configured`, or nothing.
fn verdict(diff: &Value, object: &Value) -> String {
    let name = object["metadata"]["name"].as_str().unwrap();
    let about = |finding: &&Value| {
        finding["severity"] == "failed"
            && finding["message"]
                .as_str()
                .unwrap()
                .contains(&format!("\"{name}\""))
    };
    if let Some(failure) = diff["findings"].as_array().unwrap().iter().find(about) {
        let is_conflict = failure["cause"].as_str().unwrap().contains("conflict");
        return if is_conflict { "conflict" } else { "invalid" }.into();
    }
    let changed = diff["objects"]
        .as_array()
        .unwrap()
        .iter()
        .any(|one| one["name"] == name);
    if changed { "changed" } else { "unchanged" }.into()
}

#[test]
fn no_change_is_hidden_or_invented_and_no_conflict() {
    let b = Bench::new();
    b.given(&[widgets(&b)]);
    let mut rng = seeded(3);
    let mut next = Vec::new();
    for (number, template) in templates(&b).iter().cycle().take(400).enumerate() {
        let mut template = template.clone();
        template["metadata"]["name"] = format!("o{number}").into();
        let mut last = choose(&template, None, &mut rng).unwrap();
        let mut exists = false;
        for _ in 0..rng.usize(1..4) {
            last = choose(&template, Some(&last), &mut rng).unwrap();
            let manager = if rng.u8(..3) == 0 { "other" } else { "kubectl" };
            exists |= b
                .server_side_apply(&last, &format!("fieldManager={manager}&force=true"))
                .status
                < 300;
        }
        if exists {
            next.push(choose(&template, Some(&last), &mut rng).unwrap());
        }
    }
    let [exact, predicted] = ["", "--read-only"].map(|flags| {
        b.apply(&next, &format!("diff -o json {flags}"))
            .values()
            .remove(0)
    });
    assert_eq!(exact["digest"], predicted["digest"]);
    let (mut seen, mut wrong) = (std::collections::BTreeMap::<_, usize>::new(), Vec::new());
    for object in &next {
        let [truth, guess] = [&exact, &predicted].map(|diff| verdict(diff, object));
        if truth != guess && truth != "invalid" {
            let name = &object["metadata"]["name"];
            let shown = [&exact, &predicted].map(|diff| {
                diff["objects"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|one| one["name"] == *name)
                    .map(|one| one["changes"].to_string())
            });
            wrong.push(format!(
                "{truth}, predicted {guess}: {shown:?}\n  {object}\n  over {}",
                b.get(object)
            ));
        }
        *seen.entry(truth).or_default() += 1;
    }
    println!("{seen:?}");
    assert!(
        wrong.is_empty(),
        "{} of {}:\n{}",
        wrong.len(),
        next.len(),
        wrong.join("\n")
    );
    assert!(
        ["conflict", "changed", "unchanged"]
            .iter()
            .all(|verdict| seen[*verdict] > 10)
    );
}
