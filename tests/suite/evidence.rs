//! Pinned downloads, and `--receipt`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

#[test]
fn a_download_is_held_to_its_sum() {
    let b = Bench::new();
    let file = b.file(&[b.config_map("downloaded", "{}")]);
    let (text, right, wrong) = (b.read(&file), b.sha256(&file), "0".repeat(64));
    let url = web::http(move |_| Some(Response::new(200, text.clone()))) + "/a.yaml";
    let policy = b.write(
        "policy.yaml",
        &b.run(&format!("policy -f {url}#sha256={right}")).ok().out,
    );
    b.without_writes(|| {
        b.run(&format!("-f {url}#sha256={wrong}"))
            .exits(3)
            .says(&[&right, &wrong])
            .omits(&["downloaded"]);
        for fragment in ["", "md5=00", "sha256=00", &format!("sha256={right}&a")] {
            b.run(&format!("-f {url}#{fragment}"))
                .exits(2)
                .says(&["sha256="]);
        }
        b.run(&format!("diff -f {url} --policy {policy}"))
            .exits(3)
            .says(&["sources.pinned"])
            .omits(&["downloaded"]);
        b.run("-f oci://example.com/a:1")
            .exits(2)
            .says(&["cosign", "oras"]);
    });
    b.run(&format!(
        "-f {url}#sha256={} --policy {policy}",
        right.to_uppercase()
    ))
    .reports("created");
}

#[test]
fn each_run_leaves_a_receipt_with_no_credential() {
    let b = Bench::new();
    let file = b.file(&[b.secret("stringData: {password: hunter22}")]);
    let token = b.plane().token(&b.user);
    let flags = format!("-f {file} --receipt receipts");
    let closed = b.write("closed.yaml", "{version: 1, allow: []}");
    b.run(&format!("diff {flags} --save-plan plan")).exits(1);
    b.run(&format!("{flags} --policy {closed}")).exits(3);
    b.run(&format!("{flags} --expect-plan plan --token {token}"))
        .ok();
    b.run(&format!(
        "{flags} --kubeconfig absent -f http://ann:hunter22@127.0.0.1:1/a?b,hunter22"
    ))
    .exits(2);

    let [diff, refused, applied, failed] = &b.json_lines("receipts")[..] else {
        panic!("{}", b.read("receipts"))
    };
    let digest = json!(format!("sha256:{}", b.sha256("plan")));
    assert_eq!(
        [&diff["command"], &diff["digest"], &diff["user"]],
        [&json!("diff"), &digest, &json!("test")]
    );
    assert_eq!(
        refused["policies"],
        json!([{"name": closed, "sha256": b.sha256(&closed)}])
    );
    assert_eq!(
        applied["inputs"],
        json!([{"name": file, "sha256": b.sha256(&file)}])
    );
    assert_eq!(
        [&applied["digest"], &applied["counts"]],
        [&digest, &json!({"created": 1})]
    );
    assert!(
        applied["flags"]
            .as_array()
            .unwrap()
            .contains(&json!("--expect-plan=plan"))
    );
    assert_eq!(
        [
            &refused["exitStatus"],
            &applied["exitStatus"],
            &failed["exitStatus"]
        ],
        [3, 0, 2]
    );
    assert!(!b.read("receipts").contains(&token) && !b.read("receipts").contains("hunter22"));
}

#[test]
fn an_interrupted_run_leaves_a_receipt() {
    let b = Bench::new();
    let is_stuck = Arc::new(AtomicBool::new(false));
    let flag = is_stuck.clone();
    let stuck = b.through(move |b, request| {
        if !request.is_write() {
            return b.forward(request);
        }
        flag.store(true, Ordering::SeqCst);
        Some(Response::failure(503, "wait"))
    });
    let file = b.file(&[b.config_map("c", "{}")]);
    let mut running = stuck
        .plugin(&format!("--receipt receipts -f {file}"))
        .spawn()
        .unwrap();
    eventually(|| is_stuck.load(Ordering::SeqCst));
    kill(&running, "-TERM");
    running.wait().unwrap();
    assert_eq!(b.json_lines("receipts")[0]["exitStatus"], 130);
}

#[test]
fn nothing_is_sent_without_the_receipts_file() {
    let b = Bench::new();
    b.apply(&[b.config_map("c", "{}")], "--receipt absent/receipts")
        .exits(2)
        .says(&["--receipt"]);
    assert_eq!(b.requests(), [Value::Null; 0]);
    b.apply(&[b.config_map("c", "{}")], "--receipt /dev/full")
        .exits(1)
        .says(&["cannot write the receipt"]);
}
