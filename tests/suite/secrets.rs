//! No message shows a Secret's value, whoever quotes it and in whatever encoding.

use crate::support::*;

const VALUE: &str = "Zq7hunter22";
const FORMS: [&str; 8] = [
    "",
    "--strategy merge",
    "--preflight -o events",
    "--dry-run=client",
    "--dry-run=server",
    "diff",
    "diff --summary",
    "diff --read-only -o json",
];

#[test]
fn a_mistyped_secret_is_named_by_its_path() {
    let b = Bench::new();
    for (body, named) in [
        (
            "stringData:\n  key: {type: account, $: {private: $}}",
            "stringData.key",
        ),
        ("stringData:\n  key: [$]", "stringData.key"),
        ("stringData:\n  key:$", "stringData"),
        ("stringData:\n  key: *$", "alias"),
        ("stringData:\n  key=$: x", "only letters"),
        ("data:\n  key: $!", "data.key"),
        ("strinData:\n  key: $", "strinData"),
        (
            "type: kubernetes.io/dockerconfigjson\nstringData:\n  .dockerconfigjson: $",
            "not valid JSON",
        ),
    ] {
        let head = format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: s, namespace: {}}}\n",
            b.ns
        );
        let file = b.write("secret.yaml", head + &body.replace('$', VALUE));
        b.run(&format!("-f {file}")).says(&[named]);
        for form in FORMS {
            b.run(&format!("{form} -f {file}"))
                .omits(&[VALUE, &base64(VALUE)]);
        }
    }
    assert!(!b.has(&b.secret("{}")));
}

#[test]
fn what_a_webhook_says_about_a_secret_is_not_passed_on() {
    let b = Bench::new();
    b.given(&[b.admission("", "CREATE", |request| {
        let quote = format!(
            "weak: {} in {}",
            VALUE.to_uppercase(),
            request["object"]["data"]
        );
        let allowed = request["object"]["data"]["warned"].is_string();
        Some(json!({"allowed": allowed, "status": {"message": quote}, "warnings": [quote]}))
    })]);
    let denied = b.secret(&format!("stringData: {{denied: {VALUE}}}"));
    eventually(|| {
        b.server_side_apply(&denied, "fieldManager=probe&force=true&dryRun=All")
            .status
            == 400
    });
    let quotes = [&VALUE.to_uppercase(), &base64(VALUE), "weak"];
    for form in FORMS {
        b.apply(from_ref(&denied), form).omits(&quotes);
    }
    b.apply(&[denied], "")
        .exits(1)
        .says(&[&b.group, "denied the request"]);
    b.apply(&[b.secret(&format!("stringData: {{warned: {VALUE}}}"))], "")
        .ok()
        .says(&["warns about Secret"])
        .omits(&quotes);
}
