//! v1beta1 CRDs on a current server, and `convert`.

use crate::support::*;

/// Not structural in every way that v1beta1 allowed.
pub fn beta_crd(b: &Bench) -> Value {
    let spec = "
        version: v1
        versions: null
        subresources: {status: {}}
        additionalPrinterColumns: [{name: Size, type: integer, JSONPath: .spec.size}]
        validation:
          openAPIV3Schema:
            properties:
              metadata: {properties: {labels: {type: object}}}
              spec:
                required: [size]
                oneOf: [{required: [size]}, {properties: {other: {minimum: 1}}, required: [other]}]
                properties:
                  size: {type: integer}
                  port: {anyOf: [{type: string}, {type: integer}]}
                  either: {anyOf: [{type: string}, {type: array}]}
                  list: {type: array}
                  rows: {type: array, items: {type: object, properties: {known: {type: string}}}}
                  labels: {type: object, additionalProperties: {type: object}}";
    with(
        b.crd(),
        json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "spec": yaml(spec)}),
    )
}

pub const FREE_FORM: &str = "{size: 1, port: 80, either: [x], list: [{a: 1}, 2], rows: [{unknown: 1}], labels: {a: {b: c}}, extra: {free: form}}";

#[test]
fn a_v1beta1_crd_is_converted_and_accepts_and_keeps_the_same_data() {
    let b = Bench::new();
    let bundle = [beta_crd(&b), b.widget("a", FREE_FORM)];
    b.apply(&bundle, "").reports("created created").says(&[
        "converted to v1",
        "anyOf at spec.either",
        "rules on metadata",
    ]);
    assert_eq!(b.get(&bundle[1])["spec"], yaml(FREE_FORM));
    let live = &b.get(&b.crd())["spec"]["versions"][0];
    assert_eq!(
        (
            &live["additionalPrinterColumns"][0]["jsonPath"],
            &live["subresources"]
        ),
        (&json!(".spec.size"), &json!({"status": {}}))
    );
    b.apply(&[b.widget("b", "{size: big}")], "").exits(1);
    b.without_writes(|| b.apply(&bundle, ""))
        .reports("unchanged unchanged");
    b.apply(&bundle, "delete").reports("deleted deleted");
}

#[test]
fn another_removed_api_names_the_version_that_is_served() {
    let b = Bench::new();
    let bundle = [
        b.object("rbac.authorization.k8s.io/v1beta1", "Role", "r", "{}"),
        b.object("extensions/v1beta1", "Deployment", "d", "{}"),
    ];
    b.apply(&bundle, "").exits(2).says(&[
        "Role in rbac.authorization.k8s.io/v1;",
        "Deployment in apps/v1;",
    ]);
}

#[test]
fn convert_works_offline_both_ways_and_passes_the_rest_through() {
    let b = Bench::offline();
    let bundle = b.small_bundle();
    let beta = b.write(
        "beta.yaml",
        &b.apply(&bundle, "convert --to v1beta1")
            .ok()
            .prints(&["apiextensions.k8s.io/v1beta1", "validation:"])
            .out,
    );
    let back = b.run(&format!("convert --to v1 -f {beta}"));
    assert_eq!(
        Vec::from_iter(back.ok().out.split("---\n").map(yaml)),
        bundle
    );
}
