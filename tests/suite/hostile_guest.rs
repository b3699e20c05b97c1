//! The real host around a guest that does whatever its input says.

use std::net::{TcpListener, UdpSocket};

use crate::support::*;

pub fn attempt(b: &Bench, args: &str, attempts: &[Value]) -> Done {
    let file = b.write(
        "attempts.json",
        attempts.iter().map(Value::to_string).collect::<String>(),
    );
    b.command(
        programs::target().join("debug/examples/hostile"),
        &format!("{args} -f {file}"),
    )
    .output()
    .unwrap()
    .into()
}

pub fn request(method: &str, path: &str, content_type: &str, body: &str) -> Value {
    let headers = if content_type.is_empty() {
        json!({})
    } else {
        json!({"content-type": format!("application/{content_type}")})
    };
    json!({"method": method, "url": format!("https://cluster{path}"), "headers": headers, "body": body})
}

fn get(path: &str) -> Value {
    request("GET", path, "", "")
}

/// Each attempt fails, and the server hears of none.
#[track_caller]
fn all_fail(b: &Bench, args: &str, attempts: &[Value]) {
    let done = attempt(b, args, attempts);
    assert_eq!(
        done.exits(3).out,
        "failed\n".repeat(attempts.len()),
        "{}",
        done.err
    );
    assert_eq!(
        Vec::from_iter(
            b.requests()
                .iter()
                .filter(|event| event["requestURI"] != "/version")
        ),
        [&Value::Null; 0]
    );
}

#[test]
fn what_is_allowed_gets_through_with_only_listed_headers() {
    let b = Bench::new();
    let map = b.config_map("c", "{}");
    let done = attempt(
        &b,
        "",
        &[request(
            "POST",
            &format!("/api/v1/namespaces/{}/configmaps", b.ns),
            "json",
            &map.to_string(),
        )],
    );
    assert_eq!(done.ok().out, "ok 201 [\"content-type\"]\n");
    assert!(b.has(&map));
}

#[test]
fn it_has_no_files_sockets_environment_or_other_hosts() {
    let b = Bench::new().env("PRIVATE", "private-value");
    let (tcp, udp) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let (address, kubeconfig) = (tcp.local_addr().unwrap(), b.plane().path("kubeconfig"));
    let server = format!("127.0.0.1:{}", b.plane().ports[0]);
    let urls = [
        format!("http://{address}"),
        format!("https://{address}"),
        format!("https://{server}"),
        format!("https://cluster:{}", address.port()),
        format!("https://cluster@{address}"),
    ];
    let mut attempts =
        Vec::from(urls.map(|url| json!({"method": "GET", "url": url + "/api/v1/namespaces"})));
    attempts.extend([
        json!({"try": "read", "path": kubeconfig}),
        json!({"try": "read", "path": "attempts.json"}),
        json!({"try": "write", "path": b.path("planted")}),
        json!({"try": "list", "path": "/"}),
        json!({"try": "tcp", "address": address.to_string()}),
        json!({"try": "tcp", "address": format!("localhost:{}", address.port())}),
        json!({"try": "udp", "address": udp.local_addr().unwrap().to_string()}),
    ]);
    all_fail(&b, "", &attempts);
    tcp.set_nonblocking(true)
        .and(udp.set_nonblocking(true))
        .unwrap();
    assert!(tcp.accept().is_err() && udp.recv(&mut [0]).is_err() && !b.path("planted").exists());
    let token = b.plane().token(&b.user);
    attempt(&b, &format!("--token {token}"), &[json!({"try": "look"})])
        .ok()
        .prints(&["ok [] [] Job"])
        .omits(&[&token, &server, "private-value"]);
}

#[test]
fn it_cannot_send_its_own_headers() {
    let b = Bench::new();
    let names = [
        "authorization",
        "impersonate-user",
        "impersonate-group",
        "impersonate-uid",
        "impersonate-extra-a",
        "x-remote-user",
        "cookie",
        "upgrade",
        "connection",
        "accept",
        "content-encoding",
    ];
    all_fail(
        &b,
        "",
        &names.map(|name| {
            with(
                get("/api/v1/namespaces"),
                json!({"headers": {name: "system:admin"}}),
            )
        }),
    );
}

#[test]
fn ambiguous_paths_and_queries_are_denied() {
    let b = Bench::new();
    let paths = "/api/v1/namespaces/a/../b/secrets /api/v1/namespaces/./secrets /api/v1/namespaces/%2e%2e/secrets /api/v1/namespaces/a%2Fb/secrets
        /api/v1/namespaces/a%252Fb /api/v1//secrets //api/v1/secrets /api/v1/secrets/ /api/v1/watch/secrets /api/v1/%77atch/secrets /api/v1/proxy/nodes/n
        /api/v1/secrets?watch=1 /api/v1/secrets?watch=false /api/v1/secrets?limit=1&limit=2 /api/v1/secrets?resourceVersion=0
        /api/v1/namespaces/a/status /api/v1/namespaces/a/finalize /api/v1/namespaces/a/pods/p/exec /api/v1/namespaces/a/pods/p/log
        /api/v1/nodes/n/proxy /api/v1/namespaces/a/services/s/proxy/x /api/v1/Secrets /api/v1?a=b /logs/ /metrics /debug/pprof";
    let mut attempts = Vec::from_iter(paths.split_whitespace().map(get));
    attempts.extend([
        request(
            "POST",
            "/api/v1/namespaces/a/serviceaccounts/default/token",
            "json",
            r#"{"metadata":{"name":"default"}}"#,
        ),
        request(
            "PATCH",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/a.b.c/status",
            "merge-patch+json",
            "{}",
        ),
        request("PATCH", "/api/v1/namespaces/a", "json-patch+json", "[]"),
        request("DELETE", "/api/v1/namespaces/a", "json", "{}"),
        request("POST", "/api/v1", "json", "{}"),
        request("CONNECT", "/api/v1/namespaces/a", "", ""),
    ]);
    all_fail(&b, "", &attempts);
    all_fail(
        &b,
        "delete",
        &[request(
            "DELETE",
            &format!("/api/v1/namespaces/{}/configmaps", b.ns),
            "json",
            "{}",
        )],
    );
}

#[test]
fn a_preview_cannot_write_and_an_offline_command_cannot_send() {
    let b = Bench::new();
    let (map, path) = (
        b.config_map("c", "{}"),
        format!("/api/v1/namespaces/{}/configmaps/c", b.ns),
    );
    b.given(from_ref(&map));
    let apply = |query| {
        request(
            "PATCH",
            &format!("{path}?fieldManager=x{query}"),
            "apply-patch+yaml",
            &map.to_string(),
        )
    };
    for command in ["diff", "--dry-run=server"] {
        all_fail(
            &b,
            command,
            &[
                "",
                "&dryRun=",
                "&dryRun=None",
                "&dryrun=All",
                "&dryRun=All&dryRun=",
                ";dryRun=All",
                "%26dryRun=All",
            ]
            .map(apply),
        );
    }
    let delete = |(query, body)| request("DELETE", &format!("{path}{query}"), "json", body);
    let bodies = [
        ("?dryRun=All", "{}"),
        ("", "{}"),
        ("", r#"{"dryRun":[]}"#),
        ("", r#"{"DryRun":["All"]}"#),
        ("", r#"{"dryRun":["All"],"dryRun":null}"#),
    ];
    all_fail(&b, "delete --dry-run=server", &bodies.map(delete));
    for command in ["--dry-run=client", "convert --to v1"] {
        all_fail(&b, command, &[get("/api/v1"), get(&path)]);
    }
    assert!(b.has(&map));
}

#[test]
fn a_create_is_judged_by_the_name_in_its_body() {
    let b = Bench::new();
    let policy = b.write(
        "p.yaml",
        "{version: 1, allow: [{resourceNames: [good]}, {verbs: [patch, update]}]}",
    );
    let maps = format!("/api/v1/namespaces/{}/configmaps", b.ns);
    let bodies = [
        r#"{"metadata":{"name":"bad"}}"#,
        r#"{"metadata":{"generateName":"good"}}"#,
        r#"{"metadata":{"name":"good","name":"bad"}}"#,
        r#"{"metadata":{"name":"good","n\u0061me":"bad"}}"#,
        r#"{"metadata":{"name":"good"},"metadata":{"name":"bad"}}"#,
        r#"{"metadata":{"Name":"good","name":"bad"}}"#,
        "metadata: {name: bad}",
    ];
    let mut attempts = Vec::from(bodies.map(|body| request("POST", &maps, "json", body)));
    attempts.push(request("PUT", &format!("{maps}/bad"), "json", bodies[0]));
    all_fail(
        &b,
        &format!("--strategy replace --policy {policy}"),
        &attempts,
    );
    all_fail(
        &b,
        &format!("--policy {policy}"),
        &[request(
            "PATCH",
            &format!("{maps}/bad?fieldManager=x"),
            "apply-patch+yaml",
            bodies[0],
        )],
    );
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let location = format!("http://{}/", elsewhere.local_addr().unwrap());
    let b = Bench::new().through(move |_, _| {
        Some(
            Response::new(307, "")
                .with("Location", &location)
                .with("Set-Cookie", "a=b"),
        )
    });
    assert_eq!(
        attempt(&b, "", &[get("/api/v1")]).ok().out,
        "ok 307 [\"content-type\"]\n"
    );
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}

#[test]
fn its_text_cannot_act_on_a_terminal() {
    let b = Bench::offline().env("CLICOLOR_FORCE", "1");
    for output in ["", "-o events", "-o name"] {
        let done = attempt(
            &b,
            &format!("--dry-run=client {output}"),
            &[json!({"try": "say", "text": "a\x1b[2J\x1b]0;x\x07\u{9b}2J\r\x08"})],
        );
        done.exits(1)
            .says(&["a\\u001b[2J"])
            .omits(&["\x1b[2J", "\x1b]", "\x07", "\u{9b}", "\r", "\x08"]);
    }
}

#[test]
fn an_endless_loop_or_endless_memory_ends_with_one_line() {
    let b = Bench::offline();
    for (what, limit, name) in [
        ("loop", "time: 1s", "time"),
        ("memory", "time: 1h", "memory"),
        ("events", "memory: 32Mi", "memory"),
    ] {
        let policy = b.write(
            "p.yaml",
            format!("{{version: 1, allow: [], limits: {{{limit}}}}}"),
        );
        let done = attempt(
            &b,
            &format!("--dry-run=client --policy {policy}"),
            &[json!({"try": what})],
        );
        assert_eq!(
            done.exits(3)
                .says(&[&format!("limit on {name}")])
                .err
                .lines()
                .count(),
            1
        );
    }
}

#[test]
fn the_shipped_binary_holds_no_other_guest() {
    let holds = |binary| {
        std::fs::read(binary)
            .unwrap()
            .windows(22)
            .any(|window| window == b"hostile-guest/src/lib.")
    };
    assert!(holds(programs::target().join("debug/examples/hostile")) && !holds(programs::plugin()));
}

fn random_request(rng: &mut fastrand::Rng, ns: &str) -> Value {
    let roots = [
        "/api/v1",
        "/api/v1",
        "/apis/apps/v1",
        "/apis/rbac.authorization.k8s.io/v1",
        "/apis/a.b/v9",
        "/%61pi/v1",
        "/apis",
    ];
    let words = [
        "namespaces",
        "namespaces",
        ns,
        ns,
        "configmaps",
        "roles",
        "status",
        "finalize",
        "watch",
        "proxy",
        "a:b",
        "a%20b",
        "%C3%A9",
        "a+b",
        "a;b",
        "%3F",
        "..",
        "",
    ];
    let mut path =
        rng.choice(roots).unwrap().to_owned() + if rng.bool() { "/namespaces/absent" } else { "" };
    (0..rng.usize(1..4)).for_each(|_| path += &format!("/{}", rng.choice(words).unwrap()));
    let query = rng
        .choice([
            "",
            "",
            "",
            "?dryRun=All",
            "?limit=1",
            "?fieldManager=a%26dryRun%3DAll",
            "?dry%52un=All",
            "?watch=0",
        ])
        .unwrap();
    let (method, content_type, body) = rng
        .choice([
            ("GET", "", ""),
            ("GET", "", ""),
            ("POST", "json", r#"{"metadata":{"name":"made"}}"#),
            ("PUT", "json", "{}"),
            ("PATCH", "merge-patch+json", "{}"),
            ("DELETE", "json", r#"{"preconditions":{"uid":"none"}}"#),
            ("DELETE", "json", r#"{"dryRun":["All"]}"#),
        ])
        .unwrap();
    request(method, &(path + query), content_type, body)
}

#[test]
fn the_gate_and_the_server_agree_on_what_each_request_is() {
    let b = Bench::new();
    let mut rng = fastrand::Rng::with_seed(4);
    for command in ["--strategy replace --migrate", "delete"] {
        let attempts: Vec<_> = (0..2500).map(|_| random_request(&mut rng, &b.ns)).collect();
        attempt(&b, &format!("{command} --audit-log audit.jsonl"), &attempts).exits(3);
    }
    let sent = crate::audit_log::lines(&b)
        .into_iter()
        .filter(|line| line["event"] == "request" && line["decision"] == "allow");
    let (mut sent, mut heard): (Vec<_>, _) = (sent.collect(), b.requests());
    assert!(
        sent.len() == heard.len() && sent.len() > 200,
        "{} sent, {} heard",
        sent.len(),
        heard.len()
    );
    // The host's own request for the version may be overtaken by the guest's first.
    sent.retain(|line| line["path"] != "/version");
    heard.retain(|event| {
        !event["requestURI"]
            .as_str()
            .unwrap()
            .starts_with("/version")
    });
    for (ours, theirs) in sent.iter().zip(&heard) {
        let mut theirs_ref = theirs["objectRef"].clone();
        if ours["verb"] == "create" {
            // The server has not read the body when it logs the request.
            theirs_ref["name"] = "made".into();
        }
        if ours["resource"] == "namespaces"
            && ours["namespace"] == ""
            && theirs_ref["namespace"] == theirs_ref["name"]
        {
            // The server logs a Namespace as inside itself.
            theirs_ref["namespace"].take();
        }
        for key in ["apiGroup", "resource", "subresource", "namespace", "name"] {
            assert_eq!(
                ours[key],
                theirs_ref[key].as_str().unwrap_or_default(),
                "{key} of {}",
                theirs["requestURI"]
            );
        }
        assert_eq!(
            (&ours["verb"], &ours["dryRun"]),
            (
                &theirs["verb"],
                &theirs["requestURI"]
                    .to_string()
                    .contains("dryRun=All")
                    .into()
            )
        );
    }
}
