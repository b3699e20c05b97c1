use super::*;

/// `VERB GROUP RESOURCE NAMESPACE NAME [dry]`, with `-` for none.
fn access(text: &str) -> Access {
    let words: Vec<_> = text
        .split(' ')
        .map(|word| Some(word.to_owned()).filter(|word| word != "-"))
        .collect();
    let verb = [Verb::Get, Verb::List, Verb::Patch, Verb::Delete]
        .into_iter()
        .find(|verb| text.starts_with(verb.word()))
        .unwrap();
    let resource = words[2].clone().unwrap();
    let (resource, subresource) = resource
        .split_once('/')
        .map_or((&*resource, None), |(resource, part)| {
            (resource, Some(part.into()))
        });
    let (group, namespace, name) = (
        words[1].clone().unwrap_or_default(),
        words[3].clone(),
        words[4].clone(),
    );
    Access {
        verbs: vec![verb],
        group,
        resource: resource.into(),
        subresource,
        namespace,
        name,
        dry_run: words.len() > 5,
    }
}

fn policy(fields: &str) -> Policy {
    let grant = Grant {
        verbs: vec![Verb::Get, Verb::List, Verb::Patch, Verb::Delete],
        crd_status: true,
        ..Grant::default()
    };
    let files = vec![(
        "p".into(),
        file::parse(&format!("{{version: 1, {fields}}}")).unwrap(),
    )];
    Policy::within(grant, "https://a.example".parse().ok(), files)
}

#[test]
fn an_allow_rule_must_cover_all_that_a_request_reaches() {
    for (rule, request, allowed) in [
        ("{}", "get - secrets a s", true),
        ("{}", "get - pods/exec a p", false),
        ("{verbs: []}", "get - secrets a s", false),
        ("{verbs: ['*'], apiGroups: ['']}", "get - secrets a s", true),
        (
            "{apiGroups: ['*.example.com']}",
            "get example.com ws a w",
            false,
        ),
        ("{resourceNames: ['w?']}", "get g ws a wx", false),
        ("{resourceNames: ['w*']}", "get g ws a wx", true),
        ("{resourceNames: ['w*']}", "list g ws a -", false),
        ("{resourceNames: ['*']}", "list g ws a -", true),
        ("{namespaces: ['team-*']}", "list g ws team-a -", true),
        ("{namespaces: ['*']}", "list g ws - -", false),
        ("{namespaces: [a]}", "get - namespaces - a", false),
        (
            "{resources: [customresourcedefinitions]}",
            "patch apiextensions.k8s.io customresourcedefinitions/status - c",
            false,
        ),
        (
            "{resources: ['*/status']}",
            "patch apiextensions.k8s.io customresourcedefinitions/status - c",
            true,
        ),
        ("{dryRun: true}", "patch g ws a w dry", true),
        ("{dryRun: true}", "patch g ws a w", false),
        ("{dryRun: true}", "get g ws a w dry", false),
    ] {
        assert_eq!(
            policy(&format!("allow: [{rule}]"))
                .check(&access(request))
                .is_ok(),
            allowed,
            "{rule} {request}"
        );
    }
}

#[test]
fn a_deny_rule_need_only_touch_it() {
    for (rule, request, denied) in [
        ("{resourceNames: [s]}", "list - secrets a -", true),
        ("{resourceNames: []}", "list - secrets a -", false),
        ("{namespaces: [a]}", "list - secrets - -", true),
        ("{namespaces: [a]}", "list - secrets b -", false),
        ("{namespaces: [a]}", "delete - namespaces - a", true),
        ("{namespaces: [a]}", "delete - namespaces - b", false),
        ("{namespaces: [a]}", "patch - namespaces - a", false),
        (
            "{namespaces: [a]}",
            "delete apiextensions.k8s.io customresourcedefinitions - ws.g.io",
            true,
        ),
        (
            "{namespaces: [a]}",
            "patch apiextensions.k8s.io customresourcedefinitions - ws.g.io",
            false,
        ),
        (
            "{apiGroups: [g.io], resources: [ws]}",
            "delete apiextensions.k8s.io customresourcedefinitions - ws.g.io",
            true,
        ),
        (
            "{namespaces: [a], resources: [secrets]}",
            "delete apiextensions.k8s.io customresourcedefinitions - ws.g.io",
            false,
        ),
        (
            "{verbs: [delete], dryRun: false}",
            "delete g ws a w dry",
            false,
        ),
    ] {
        assert_eq!(
            policy(&format!("allow: [{{}}], deny: [{rule}]"))
                .check(&access(request))
                .is_err(),
            denied,
            "{rule} {request}"
        );
    }
}

#[test]
fn urls_match_part_by_part() {
    for (pattern, url, allowed) in [
        (
            "https://*.a.example/r/*",
            "https://x.a.example/r/v1/f.yaml?q",
            true,
        ),
        (
            "https://*.a.example/r/*",
            "https://evil.example/.a.example/r/f",
            false,
        ),
        (
            "https://*.a.example/r/*",
            "https://x.a.example.evil.example/r/f",
            false,
        ),
        (
            "https://*.a.example/r/*",
            "https://x.a.example@evil.example/r/f",
            false,
        ),
        ("https://*.a.example/r/*", "http://x.a.example/r/f", false),
        (
            "https://*.a.example/r/*",
            "https://x.a.example:8443/r/f",
            false,
        ),
        (
            "https://*.a.example/r/*",
            "https://x.a.example/r/../f",
            false,
        ),
        (
            "https://*.a.example/r/*",
            "https://x.a.example/r/..%2Ff",
            false,
        ),
        ("https://A.example:443", "https://a.example/", true),
        (
            "https://a.example",
            "https://a.example/clusters/other",
            false,
        ),
        ("https://[::1]:*", "https://[::1]:1", true),
        ("*", "http://a.example:1/f", true),
    ] {
        let policy = policy(&format!("allow: [], sources: {{urls: ['{pattern}']}}"));
        assert_eq!(
            policy.check_url(&url.parse().unwrap()).is_ok(),
            allowed,
            "{pattern} {url}"
        );
    }
}

#[test]
fn a_file_that_could_be_misread_is_refused() {
    for (text, cause) in [
        ("allow: []", "version: 1"),
        ("version: 1", "missing field `allow`"),
        ("version: 1\nallow:\n-\n", "allow[0] has no value"),
        (
            "version: 1\nallow:\n- namespaces:\n",
            "allow[0].namespaces has no value",
        ),
        (
            "version: 1\nallow: [{verbs: [apply]}]",
            "unknown variant `apply`",
        ),
        ("version: 1\nallow: []\nallow: [{}]", "duplicate"),
        (
            "version: 1\nallow: []\ndeny: [{resources: [Secrets]}]",
            "lower-case",
        ),
        ("version: 1\nallow: []\nservers: [a.example]", "no scheme"),
        ("version: 1\nallow: []\nlimits: {time: soon}", "90s"),
    ] {
        let error = file::parse(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn limits_can_only_be_lowered() {
    let file = file::parse(
        "{version: 1, allow: [], limits: {memory: 512Mi, responseSize: 1000, requests: 999999999, time: 10m}}",
    )
    .unwrap();
    let expected = Limits {
        memory: 512 << 20,
        response_size: 1000,
        time: Duration::from_secs(600),
        ..Limits::default()
    };
    assert_eq!(file.limits.narrow(Limits::default()), expected);
}

#[test]
fn recreate_grants_the_delete_of_the_named_kinds_only() {
    for (kind, request, allowed) in [
        ("Job", "delete batch jobs a j", true),
        ("job", "delete batch cronjobs a j", false),
        ("job", "delete - secrets a s", false),
        ("job.batch", "delete other.io jobs a j", false),
        (" deploy", "delete apps deployments a d", true),
        ("svc", "delete serving.knative.dev services a s", false),
        (
            "NetworkPolicy",
            "delete networking.k8s.io networkpolicies a n",
            true,
        ),
        (
            "storageclass",
            "delete storage.k8s.io storageclasses - s",
            true,
        ),
        (
            "indices.example.com",
            "delete example.com indices a i",
            true,
        ),
        ("pvc", "delete - persistentvolumeclaims a c", false),
    ] {
        let grant = Grant {
            recreate: vec![kind.into()],
            ..Grant::default()
        };
        assert_eq!(
            grant.check(&access(request), Verb::Delete).is_ok(),
            allowed,
            "{kind} {request}"
        );
    }
}

#[test]
fn a_name_is_its_text_whatever_else_yaml_could_make_of_it() {
    for name in [
        "123",
        "0644",
        "0x1f",
        "1e3",
        "1.10",
        "1_000",
        "on",
        "no",
        "y",
        "true",
        ".inf",
        "2026-01-01",
        "a:b",
    ] {
        let policy = policy(&format!("allow: [{{resourceNames: [{name}]}}]"));
        assert!(
            policy
                .check(&access(&format!("get - secrets a {name}")))
                .is_ok(),
            "{name}"
        );
    }
}

#[test]
fn a_file_is_read_as_editors_and_people_write_it() {
    for text in [
        "---\r\nversion: 1\r\nallow:\r\n- verbs: [get]\r\n...\r\n",
        "# comment\nversion: 1\nallow:\n- verbs: &reads [get]\n  resources: [pods]\n- verbs: *reads\n",
        "version: 1\nallow: [\n{verbs: [get]},\n]\n",
        "version: 1\nallow:\n  - verbs: [\n    get\n  ]\n",
        "{\n\t\"version\": 1,\n\t\"allow\": [{\"verbs\": [\"get\"]}]\n}",
    ] {
        let files = vec![("p".into(), file::parse(text).unwrap())];
        let grant = Grant {
            verbs: vec![Verb::Get, Verb::Delete],
            ..Grant::default()
        };
        let policy = Policy::within(grant, "https://a.example".parse().ok(), files);
        assert!(policy.check(&access("get - secrets a s")).is_ok(), "{text}");
        assert!(
            policy.check(&access("delete - secrets a s")).is_err(),
            "{text}"
        );
    }
}
