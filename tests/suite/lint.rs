//! The offline check of CRDs agrees with the real server.

use fastrand::Rng;

use crate::support::mutation::mutate;
use crate::support::*;

/// Gives one schema node a keyword that it may not be allowed.
fn graft(node: &mut Value, rng: &mut Rng) {
    const KEYWORDS: &str = "type: strng|type: array|type: object|type: null|default: x|default: 1|default: {}|default: {odd: 1}|default: []|\
        nullable: true|uniqueItems: true|additionalProperties: false|additionalProperties: true|additionalProperties: {type: string}|\
        x-kubernetes-list-type: map|x-kubernetes-list-type: set|x-kubernetes-list-map-keys: [name]|x-kubernetes-map-type: atomic|\
        x-kubernetes-preserve-unknown-fields: true|x-kubernetes-preserve-unknown-fields: false|x-kubernetes-embedded-resource: true|\
        x-kubernetes-int-or-string: true|x-kubernetes-validations: [{rule: 'true &&'}]|x-kubernetes-validations: [{rule: 'true'}]|\
        pattern: '(a'|pattern: '(?=a)'|pattern: '[(]'|$ref: x|descripton: d|anyOf: [{type: string}]|anyOf: [{required: [a]}]|items: {type: string}|description: d";
    let fields = node["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| format!("/properties/{key}"));
    let children = Vec::from_iter(fields.chain(node.get("items").map(|_| "/items".into())));
    match rng
        .choice(children)
        .filter(|_| rng.u8(..6) > 0)
        .and_then(|pointer| node.pointer_mut(&pointer))
    {
        Some(child) => graft(child, rng),
        None => {
            *node = with(
                node.take(),
                yaml(rng.choice(Vec::from_iter(KEYWORDS.split('|'))).unwrap()),
            )
        }
    }
}

/// Returns how many mutants the server rejects, and its words for those that the plugin accepts.
fn compare(b: &Bench, crds: &[Value], count: usize) -> (usize, Vec<String>) {
    let mut rng = Rng::with_seed(std::env::var("SEED").map_or(4, |seed| seed.parse().unwrap()));
    let (mut rejected, mut missed) = (0, Vec::new());
    for batch in 0..count / 50 {
        let mutants = Vec::from_iter((0..50).map(|number| {
            let mut crd = crds[(batch * 50 + number) % crds.len()].clone();
            crd["spec"]["group"] = format!("m{number}.example.org").into();
            crd["metadata"] =
                json!({"name": format!("{}.m{number}.example.org", crd["spec"]["names"]["plural"].as_str().unwrap())});
            if rng.bool() {
                mutate(&mut crd, &mut rng)
            } else {
                graft(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &mut rng)
            }
            crd
        }));
        let file = b.file(&mutants);
        let errors = Vec::from_iter(
            b.run(&format!("--dry-run=client -o events -f {file}"))
                .values()
                .into_iter()
                .filter(|one| one["event"] == "error"),
        );
        for (index, mutant) in mutants.iter().enumerate() {
            let ours = errors
                .iter()
                .find(|one| one["place"] == format!("{file}:{}", 2 * index + 2));
            let theirs =
                b.server_side_apply(mutant, "fieldManager=m&dryRun=All&fieldValidation=Ignore");
            assert!(
                ours.is_none() || theirs.status >= 400,
                "only the plugin rejects: {}",
                ours.unwrap()
            );
            rejected += usize::from(theirs.status >= 400);
            missed.extend(
                (ours.is_none() && theirs.status >= 400)
                    .then(|| format!("{:.400}\n", theirs.json()["message"].to_string())),
            );
        }
    }
    println!(
        "{count} mutants, {rejected} rejected by the server, {} of those accepted here\n{}",
        missed.len(),
        missed.concat()
    );
    (rejected, missed)
}

#[test]
fn on_mutations_of_the_example() {
    let b = Bench::new();
    let (rejected, missed) = compare(&b, &[b.shop().pop().unwrap()], 800);
    assert!(rejected > 300 && missed.len() * 10 <= rejected);
}

/// `APPLYCRD_BUNDLE=FOLDER cargo test -p applycrd-tests lint:: -- --ignored --nocapture`
#[test]
#[ignore = "needs a bundle from outside the project"]
fn on_mutations_of_any_bundle() {
    let b = Bench::new();
    let crds = b
        .run(&format!(
            "--dry-run=client --only-crds -o json -R -f {}",
            std::env::var("APPLYCRD_BUNDLE").unwrap()
        ))
        .items();
    let (rejected, missed) = compare(&b, &crds, 400);
    assert!(missed.len() * 5 <= rejected);
}

#[test]
fn a_near_miss_of_a_built_in_kind_is_pointed_out() {
    let b = Bench::offline();
    for (api_version, kind) in [
        ("apps/v1", "Deploymnet"),
        ("v1", "Deployment"),
        ("apps/v1", "deployment"),
    ] {
        b.apply(
            &[b.object(api_version, kind, "d", "{}")],
            "--dry-run=client",
        )
        .ok()
        .says(&["did you mean Deployment"]);
    }
    b.apply(
        &[b.object("example.org/v1", "Deploymnet", "d", "{}")],
        "--dry-run=client",
    )
    .ok()
    .omits(&["did you mean"]);
}

#[test]
fn a_number_that_only_older_servers_take_gives_a_warning() {
    let b = Bench::offline();
    let fields = [
        ("size", "{type: integer, format: int32}"),
        ("ratio", "{type: number, format: float}"),
    ];
    let lint = |spec| {
        b.apply(
            &[b.crd_of(&[version("v1", &fields)]), b.widget("a", spec)],
            "--dry-run=client",
        )
    };
    lint("{size: 2147483647, ratio: 3.0e+38}")
        .ok()
        .omits(&["warning"]);
    lint("{size: 2147483648, ratio: 3.5e+38}").ok().says(&[
        "spec.size does not fit",
        "spec.ratio does not fit",
        "1.36",
    ]);
}
