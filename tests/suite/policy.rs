//! Policy files, `policy`, and limits.

use crate::support::*;

fn under(b: &Bench, policy: &str) -> String {
    format!(
        "--policy {}",
        b.file(&[with(json!({"version": 1}), yaml(policy))])
    )
}

fn example(name: &str) -> String {
    format!(
        "--policy {}",
        programs::project()
            .join(format!("examples/policies/{name}.yaml"))
            .display()
    )
}

#[test]
fn one_forbidden_object_stops_the_run_and_the_hint_allows_it() {
    let b = Bench::new();
    let rules = format!("{{apiGroups: [apiextensions.k8s.io, {}]}}", b.group);
    let flag = under(&b, &format!("allow: [{rules}]"));
    let done = b.without_writes(|| b.apply(&b.small_bundle(), &flag));
    done.exits(3).says(&[
        "ConfigMap \"c\"",
        &flag["--policy ".len()..],
        "no allow rule",
    ]);
    let hint = done
        .err
        .lines()
        .find_map(|line| line.strip_prefix("  hint: add to allow: "))
        .unwrap();
    b.apply(
        &b.small_bundle(),
        &under(&b, &format!("allow: [{rules}, {hint}]")),
    )
    .ok();
    b.apply(
        &b.small_bundle(),
        &format!(
            "delete {}",
            under(
                &b,
                "{allow: [{}], deny: [{verbs: [watch]}, {verbs: [delete]}]}"
            )
        ),
    )
    .exits(3)
    .says(&["deny[1]"]);
}

#[test]
fn each_file_only_narrows() {
    let b = Bench::new();
    let (map, open, closed) = (
        [b.config_map("c", "{}")],
        under(&b, "allow: [{}]"),
        under(&b, "allow: []"),
    );
    let in_environment = |flag: &str| b.env("APPLYCRD_POLICY", &flag["--policy ".len()..]);
    b.without_writes(|| {
        in_environment(&closed).apply(&map, &open).exits(3);
        in_environment(&open).apply(&map, &closed).exits(3);
        b.apply(&map, &format!("{closed} {open}")).exits(3);
        b.apply(
            &map,
            &under(&b, "{allow: [{}], servers: ['https://*.example.com:6443']}"),
        )
        .exits(3)
        .says(&["servers"]);
    });
    in_environment(&open)
        .apply(
            &map,
            &under(&b, "{allow: [{}], servers: ['https://127.0.0.1:*']}"),
        )
        .ok();
}

#[test]
#[cfg(target_os = "linux")]
fn the_systems_file_applies_too() {
    let b = Bench::new();
    let install = "mount -t tmpfs none /etc; mkdir /etc/applycrd; echo '{version: 1, allow: []}' >/etc/applycrd/policy.yaml";
    let done = b.in_private_mounts(&format!(
        "{install}; $0 -f {} {}",
        b.file(&[b.config_map("c", "{}")]),
        under(&b, "allow: [{}]")
    ));
    done.exits(3)
        .says(&["/etc/applycrd/policy.yaml: no allow rule"]);
}

#[test]
fn a_faulty_policy_stops_the_run() {
    let b = Bench::new();
    let map = [b.config_map("c", "{}")];
    b.without_writes(|| {
        b.apply(&map, "--policy absent.yaml")
            .exits(2)
            .says(&["absent.yaml"]);
        b.apply(&map, &under(&b, "allow: [{namespace: [a]}]"))
            .exits(2)
            .says(&["unknown field `namespace`", "line 2"]);
        b.apply(&map, &under(&b, "{version: 2, allow: []}"))
            .exits(2)
            .says(&["version 2"]);
    });
}

#[test]
fn the_least_policy_admits_its_bundle_now_and_later_and_nothing_else() {
    let b = Bench::new();
    let shop = b.shop();
    let least = format!(
        "--policy {}",
        b.write(
            "least.yaml",
            &b.without_writes(|| b.apply(&shop, "policy")).ok().out
        )
    );
    b.apply(&shop, &least).ok();
    b.apply(&shop, &least).ok();
    // The upgrade check can list, and so finds the harm instead of a denial.
    b.apply(&[b.crd()], &least)
        .exits(3)
        .says(&["would lose its value"]);
    b.apply(
        &[with(
            shop[0].clone(),
            json!({"metadata": {"name": "extra"}}),
        )],
        &least,
    )
    .exits(3);
    b.apply(&shop, &format!("delete {least}")).exits(3);
}

#[test]
fn the_example_policies_do_what_they_say() {
    let b = Bench::new();
    let bundle = b.small_bundle();
    b.apply(&bundle, &example("crds-only")).exits(3);
    b.apply(&bundle, &format!("--only-crds {}", example("crds-only")))
        .ok();
    b.apply(&bundle, &format!("diff {}", example("read-only-ci")))
        .exits(1);
    b.apply(&bundle, &example("read-only-ci")).exits(3);
    b.apply(&bundle[1..], &example("team-namespaces")).exits(3);
    let own = format!("shop-{}", b.ns);
    b.given(&[b.namespace(&own)]);
    b.apply(
        &bundle[1..],
        &format!("--override-namespace {own} {}", example("team-namespaces")),
    )
    .ok();
}

#[test]
fn sources_need_a_rule_for_each_redirect_and_for_kustomize() {
    let b = Bench::new();
    let manifest = b.config_map("c", "{}").to_string();
    let site = web::http(move |request| {
        Some(if request.path == "/a/x" {
            Response::new(302, "").with("Location", "/b/x")
        } else {
            Response::new(200, &*manifest)
        })
    });
    let run = |urls: &str| {
        b.run(&format!(
            "-f {site}/a/x {}",
            under(
                &b,
                &format!("{{allow: [{{}}], sources: {{urls: [{urls}]}}}}")
            )
        ))
    };
    run(&format!("'{site}/a/*'")).exits(3).says(&["/b/x"]);
    run(&format!("'{site}/*'")).ok();
    let least = b.write(
        "least.yaml",
        &b.run(&format!("policy -f {site}/a/x")).ok().out,
    );
    b.run(&format!("-f {site}/a/x --policy {least}")).ok();
    b.run(&format!("-k . --policy {least}"))
        .exits(3)
        .says(&["sources.kustomize"]);
}

#[test]
fn each_limit_ends_the_run_with_its_name() {
    let b = Bench::new();
    let maps: Vec<_> = (0..20)
        .map(|number| {
            b.config_map(
                &format!("c{number}"),
                &format!("{{a: {}}}", "x".repeat(100_000)),
            )
        })
        .collect();
    let limited = |limit: &str| under(&b, &format!("{{allow: [{{}}], limits: {{{limit}}}}}"));
    b.apply(&maps, &limited("requests: 5"))
        .exits(3)
        .says(&["limit on requests, which is 5"]);
    assert!(b.requests().len() <= 5);
    b.apply(&maps, &limited("memory: 2Mi"))
        .exits(3)
        .says(&["limit on memory"]);
    b.given(&maps[..1]);
    b.apply(&maps[..1], &limited("responseSize: 50Ki"))
        .exits(3)
        .says(&["limit on responseSize"]);
    b.run(&format!(
        "wait {} --timeout 1h {}",
        b.widgets,
        limited("time: 1s")
    ))
    .exits(3)
    .says(&["limit on time"]);
}

#[test]
fn a_rule_that_can_match_nothing_loads_with_a_warning() {
    let b = Bench::new();
    let flag = under(
        &b,
        "{allow: [{}], deny: [{apiGroups: [apps/v1]}, {resources: [deployment]}]}",
    );
    b.apply(&[b.deployment("i")], &flag)
        .reports("created")
        .says(&["deny[0]", "write \"apps\"", "deny[1]", "\"deployments\""]);
    for name in ["crds-only", "read-only-ci", "team-namespaces"] {
        b.apply(&[b.crd()], &format!("--dry-run=client {}", example(name)))
            .ok()
            .omits(&["allow[", "deny["]);
    }
}
