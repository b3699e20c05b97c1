//! Where input comes from, and what happens to input that is not a manifest.

use std::sync::{Arc, Mutex};

use crate::support::*;

fn names(b: &Bench, args: &str) -> String {
    b.run(&format!("--dry-run=client -o name {args}"))
        .ok()
        .out
        .replace("configmap/", "")
        .replace('\n', " ")
}

#[test]
fn files_folders_patterns_and_standard_input() {
    let b = Bench::offline();
    for (file, name) in [
        ("in/b.yml", "b"),
        ("in/a.json", "a"),
        ("in/deep/c.yaml", "c"),
        ("in/notes.txt", "d"),
    ] {
        b.write(file, b.config_map(name, "{}").to_string());
    }
    assert_eq!(names(&b, "-f in"), "a b ");
    assert_eq!(names(&b, "-Rf in"), "a b c ");
    assert_eq!(
        names(
            &b,
            "--filename=in --recursive=false -f in/notes.txt,in/*/*.yaml"
        ),
        "a b d c "
    );
    let piped = b
        .plugin("--dry-run=client -f -")
        .stdin(std::fs::File::open(b.path("in/a.json")).unwrap())
        .output()
        .unwrap();
    assert_eq!(
        Done::from(piped).ok().out,
        "configmap/a created (dry run)\n"
    );
    b.run("--dry-run=client -f .").exits(2).says(&["add -R"]);
    b.run("--dry-run=client -f -")
        .exits(2)
        .says(&["no objects"]);
}

#[test]
fn a_kustomization_is_built_by_kubectl() {
    let b = Bench::offline();
    b.write("k/map.yaml", b.config_map("c", "{}").to_string());
    b.write(
        "k/kustomization.yaml",
        "resources: [map.yaml]\nnamePrefix: x-\n",
    );
    assert_eq!(names(&b, "-k k"), "x-c ");
    b.run("--dry-run=client -f k")
        .exits(2)
        .says(&["kustomization.yaml:1", "-k"]);
    b.run("--dry-run=client -k absent")
        .exits(2)
        .says(&["kubectl kustomize failed"]);
}

#[test]
fn a_url_is_followed_without_any_cluster_credential() {
    let b = Bench::new();
    let (seen, manifest) = (
        Arc::new(Mutex::new(Vec::new())),
        b.config_map("c", "{}").to_string(),
    );
    let log = seen.clone();
    let site = web::https(
        &b.plane().authority.issue("site").unwrap(),
        move |request| {
            log.lock()
                .unwrap()
                .push(request.header("authorization").is_some());
            Some(match request.path.as_str() {
                "/latest?token=private" => Response::new(302, "").with("Location", "v2"),
                "/v2" => Response::new(200, &*manifest),
                "/page" => Response::new(200, "\n<!DOCTYPE html><html>"),
                "/loop" => Response::new(302, "").with("Location", "loop"),
                _ => Response::new(404, ""),
            })
        },
    );
    let site = site.unwrap();
    b.run(&format!("-f {site}/v2"))
        .exits(2)
        .says(&["certificate"]);
    let b = b.env("SSL_CERT_FILE", b.plane().path("ca.crt"));
    b.run(&format!(
        "-f {site}/latest?token=private -v --audit-log audit.jsonl"
    ))
    .reports("created")
    .omits(&["private"]);
    assert!(
        *seen.lock().unwrap() == [false, false]
            && b.read("audit.jsonl").contains("\"download\"")
            && !b.read("audit.jsonl").contains("private")
    );
    b.run(&format!("-f {site}/page -f {site}/loop -f {site}/absent"))
        .exits(2)
        .says(&["HTML page", "redirects more than", "404"]);
}

#[test]
fn past_a_limit_the_refusal_is_short_and_names_the_file() {
    let b = Bench::offline();
    let head = "apiVersion: a.b/v1\nkind: K\nmetadata: {name: a}\nspec: ";
    let aliases: String = (0..60)
        .map(|level| format!("\n  a{}: &a{0} [*a{level}, *a{level}]", level + 1))
        .collect();
    for (spec, limit) in [
        (format!("\n  a0: &a0 [x]{aliases}"), "alias expansion"),
        ("[".repeat(100_000), "nesting"),
        ("x".repeat(4 << 20), "size limit of 3145728"),
        (
            format!("[{}]", "0,".repeat(4 << 20)),
            "size limit of 3145728",
        ),
    ] {
        let done = b.run(&format!(
            "--dry-run=client -f {}",
            b.write("big.yaml", head.to_owned() + &spec)
        ));
        assert!(done.exits(2).says(&["big.yaml:", limit]).err.len() < 400);
    }
    b.run("--dry-run=client -f /dev/zero")
        .exits(2)
        .says(&["/dev/zero", "128 MiB"]);
}
