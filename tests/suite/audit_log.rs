//! `--audit-log` and `-v`.

use crate::support::*;

pub fn lines(b: &Bench) -> Vec<Value> {
    b.json_lines("audit.jsonl")
}

#[test]
fn records_every_request_and_denial_and_no_secret() {
    let b = Bench::new();
    let secret = b.object("v1", "Secret", "s", "stringData: {password: hunter2}");
    let done = b.apply(
        &[b.crd(), b.widget("a", "{}"), secret.clone()],
        "--audit-log audit.jsonl -v=9",
    );
    let hidden = ["hunter2", &base64("hunter2"), &b.plane().token(&b.user)];
    done.ok()
        .says(&["PATCH https://127.0.0.1", " 201 in "])
        .omits(&hidden);
    assert!(
        hidden
            .iter()
            .all(|text| !b.read("audit.jsonl").contains(text))
    );

    let (requests, responses): (Vec<_>, Vec<_>) = lines(&b)
        .into_iter()
        .partition(|line| line["event"] == "request");
    assert_eq!([requests.len(), responses.len()], [b.requests().len(); 2]);
    let write = requests
        .iter()
        .find(|line| line["verb"] == "patch" && line["resource"] == "secrets")
        .unwrap();
    let expected = json!({
        "version": 1, "event": "request", "id": write["id"], "time": write["time"], "server": format!("https://127.0.0.1:{}", b.plane().ports[0]),
        "verb": "patch", "apiGroup": "", "resource": "secrets", "subresource": "", "namespace": b.ns, "name": "s", "dryRun": false, "decision": "allow",
        "user": "test",
    });
    assert_eq!(write, &expected);
    assert_eq!(
        responses
            .iter()
            .find(|line| line["id"] == write["id"])
            .unwrap()["status"],
        201
    );

    b.apply(
        &[secret],
        &format!(
            "--audit-log audit.jsonl --policy {}",
            b.write("p.yaml", "{version: 1, allow: []}")
        ),
    )
    .exits(3);
    let all = lines(&b);
    assert!(
        all.starts_with(&requests[..1])
            && all
                .iter()
                .any(|line| line["decision"] == "deny" && line["name"] == "s")
    );
}

#[test]
fn a_write_is_logged_before_it_is_sent() {
    let b = Bench::new().through(|b, request| match request.method.as_str() {
        "PATCH" if !b.read("audit.jsonl").contains("\"patch\"") => {
            Some(Response::failure(400, "not logged"))
        }
        _ => b.forward(request),
    });
    b.apply(&[b.config_map("c", "{}")], "--audit-log audit.jsonl")
        .reports("created");
}

#[test]
fn what_cannot_be_logged_is_not_sent() {
    let b = Bench::new();
    b.apply(&[b.config_map("c", "{}")], "--audit-log absent/audit.jsonl")
        .exits(2);
    #[cfg(target_os = "linux")]
    b.apply(&[b.config_map("c", "{}")], "--audit-log /dev/full")
        .exits(3)
        .says(&["audit log"]);
    assert_eq!(b.requests().len(), 0);
}

#[test]
fn a_servers_complaint_does_not_repeat_a_secret() {
    let b = Bench::new();
    b.apply(
        &[b.object("v1", "Secret", "s", "stringData: {pin: 98761234}")],
        "",
    )
    .exits(1)
    .says(&["stringData.pin"])
    .omits(&["98761234"]);
}

#[test]
fn a_torn_line_does_not_take_the_next_record_with_it() {
    let b = Bench::new();
    b.write("audit.jsonl", "{\"version\":1,\"ev");
    b.apply(&[b.config_map("c", "{}")], "--audit-log audit.jsonl")
        .ok();
    let log = b.read("audit.jsonl");
    let whole = log
        .lines()
        .filter(|line| line.parse::<Value>().is_ok())
        .count();
    assert_eq!(
        (whole, log.lines().count()),
        (2 * b.requests().len(), whole + 1)
    );
}

#[test]
fn each_line_says_who_acted() {
    let b = Bench::new();
    b.apply(
        &[b.config_map("c", "{}")],
        "--audit-log audit.jsonl --as someone --as-group system:masters",
    )
    .ok();
    let impersonated = json!({"user": "someone", "groups": ["system:masters"], "uid": ""});
    assert!(
        lines(&b)
            .iter()
            .all(|line| line["user"] == "test" && line["impersonate"] == impersonated)
    );

    b.write("audit.jsonl", "");
    b.apply(
        &[b.config_map("c", "{}")],
        &format!(
            "--audit-log audit.jsonl --token {}",
            b.plane().token(&b.user)
        ),
    )
    .ok();
    assert_eq!(lines(&b)[0]["user"], "");
}
