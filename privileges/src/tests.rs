use super::*;

fn of(head: &str, rest: &str) -> Privileges {
    let (api_version, kind) = head.split_once(' ').unwrap();
    let text = format!("{{apiVersion: {api_version}, kind: {kind}, {rest}}}");
    Privileges::of(&serde_yaml::from_str(&text).unwrap()).unwrap()
}

/// Each row is an object before, the object after, and whether that is a gain.
#[track_caller]
fn assert_gains(head: &str, rows: &[(&str, &str, bool)]) {
    for (before, after, is_gain) in rows {
        let gained = of(head, after).beyond(&of(head, before));
        assert_eq!(
            !gained.0.is_empty(),
            *is_gain,
            "{before} to {after}: {gained:?}"
        );
    }
}

#[test]
fn rules_compare_by_meaning() {
    let rules = |resources: &str, verbs: &str| {
        format!("rules: [{{apiGroups: [''], resources: [{resources}], verbs: [{verbs}]}}]")
    };
    let named = "rules: [{apiGroups: [''], resources: [pods], resourceNames: [a], verbs: [get]}]";
    let urls = |url: &str| format!("rules: [{{nonResourceURLs: ['{url}'], verbs: [get]}}]");
    assert_gains(
        "rbac.authorization.k8s.io/v1 ClusterRole",
        &[
            (
                &rules("pods, nodes", "get, list"),
                &rules("nodes, pods", "list"),
                false,
            ),
            (&rules("'*'", "'*'"), &rules("pods/exec", "create"), false),
            (
                &rules("'*/scale'", "get"),
                &rules("pods/scale", "get"),
                false,
            ),
            (&rules("'pods/*'", "get"), &rules("pods/log", "get"), true),
            (&rules("pods", "get"), &rules("pods", "'*'"), true),
            (&rules("pods", "get"), named, false),
            (named, &rules("pods", "get"), true),
            (&urls("/a/*"), &urls("/a/b"), false),
            (&urls("/a"), &urls("/a/b"), true),
            (
                "metadata: {labels: {version: a}}",
                "metadata: {labels: {version: b}}",
                false,
            ),
            ("", "metadata: {labels: {x/aggregate-to-view: yes}}", true),
            (
                "",
                "metadata: {annotations: {helm.sh/resource-policy: keep}}",
                true,
            ),
            ("", "metadata: {finalizers: [a/b]}", true),
            (
                "aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}",
                "aggregationRule: {clusterRoleSelectors: [{}]}",
                true,
            ),
        ],
    );
}

#[test]
fn a_role_of_too_many_permissions_is_not_broken_down() {
    let many = Vec::from_iter((0..1000).map(|number| number.to_string()));
    let rule = serde_json::json!({"verbs": many, "apiGroups": many, "resources": many});
    assert_eq!(permissions::of_rules(&[rule]), Err(TooMany));
}

#[test]
fn a_name_is_never_a_wildcard() {
    let user = |name: &str| {
        format!("roleRef: {{kind: Role, name: r}}, subjects: [{{kind: User, name: '{name}'}}]")
    };
    assert_gains(
        "rbac.authorization.k8s.io/v1 RoleBinding",
        &[
            (&user("*"), &user("mallory"), true),
            (&user("a"), &user("a; b"), true),
            (&user("a"), &user("a"), false),
        ],
    );
}

#[test]
fn a_webhook_gains_by_what_it_takes_and_where_it_sends_it() {
    let hook = |resources: &str, service: &str, more: &str| {
        format!(
            "webhooks: [{{clientConfig: {{service: {{namespace: n, name: {service}}}}}, \
             rules: [{{operations: [CREATE], apiGroups: [''], resources: ['{resources}']}}], {more}}}]"
        )
    };
    let selected = hook("pods", "a", "namespaceSelector: {matchLabels: {a: b}}");
    let pods = hook("pods", "a", "");
    assert_gains(
        "admissionregistration.k8s.io/v1 MutatingWebhookConfiguration",
        &[
            (&pods, &hook("secrets", "a", ""), true),
            (&pods, &hook("pods", "b", ""), true),
            (&pods, &selected, false),
            (&selected, &pods, true),
            (&hook("*", "a", ""), &pods, false),
            (&hook("*", "a", ""), &hook("pods/exec", "a", ""), true),
            (&hook("*/*", "a", ""), &hook("pods/exec", "a", ""), false),
        ],
    );
}

#[test]
fn a_namespace_gains_by_a_looser_level() {
    let level = |level: &str| {
        format!("metadata: {{labels: {{pod-security.kubernetes.io/enforce: {level}}}}}")
    };
    assert_gains(
        "v1 Namespace",
        &[
            (&level("restricted"), "", true),
            (&level("restricted"), &level("baseline"), true),
            ("", &level("privileged"), true),
            ("", &level("baseline"), false),
            (&level("privileged"), "", false),
        ],
    );
}

#[test]
fn an_image_pattern_matches_part_by_part() {
    for (pattern, image, matches) in [
        ("redis", "docker.io/library/redis:7", true),
        ("docker.io/*", "redis", true),
        ("*", "localhost:5000/a/b@sha256:00", true),
        ("example.com/*", "example.com/a/b:1", true),
        ("example.com/*", "example.com.example.org/a", false),
        ("example.com/*", "example.com:5000/a", false),
        ("*.example.com/*", "example.org/a.example.com/b", false),
        (
            "example.com/*-operator",
            "example.com/miner:x-operator",
            false,
        ),
        ("example.com/a:1.*", "example.com/a:2.0", false),
        ("example.com/*@sha256:*", "example.com/a:1@sha256:00", true),
        ("example.com/*@sha256:*", "example.com/a:1", false),
    ] {
        assert_eq!(
            Image::parse(pattern).matches(&Image::parse(image)),
            matches,
            "{pattern} on {image}"
        );
    }
}

#[test]
fn routes_to_admin_are_found_by_meaning() {
    for (group, resource, verb, is_route) in [
        ("*", "*", "*", true),
        ("", "*", "list", true),
        ("", "*/exec", "create", true),
        ("batch", "jobs", "create", true),
        ("batch", "jobs", "get", false),
        ("example.com", "*", "*", false),
    ] {
        let rule =
            serde_json::json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]});
        assert_eq!(
            permissions::of_rules(&[rule]).unwrap()[0].is_route_to_admin(),
            is_route
        );
    }
}

#[test]
fn a_wildcard_stays_in_its_part_and_a_folder_holds_its_files() {
    for (held, wanted, covers) in [
        (
            "*; sent to https://*.example.com/*",
            "a; sent to https://b.example.com/c",
            true,
        ),
        (
            "*; sent to https://*.example.com/*",
            "a; sent to https://example.org/.example.com/c",
            false,
        ),
        (
            "hostPath /var/log",
            "hostPath /var/log/app; read-only",
            true,
        ),
        (
            "hostPath /var/log; read-only",
            "hostPath /var/log/app",
            false,
        ),
        ("hostPath /var/log", "hostPath /var/logs", false),
    ] {
        assert_eq!(
            phrases::covers(held, wanted),
            covers,
            "{held} over {wanted}"
        );
    }
}
