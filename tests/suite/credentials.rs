//! Who the plugin is to the server.

use std::os::unix::fs::PermissionsExt;

use crate::connection::connects;
use crate::support::*;

#[test]
fn a_token_file_wins_and_may_end_in_a_newline() {
    let b = Bench::new();
    let file = b.write("token", b.plane().token(&b.user) + "\n");
    let b = b.kubeconfig(|_, user| *user = json!({"token": "stale", "tokenFile": file}));
    connects(&b, "").ok();
    connects(&b, "--token wrong")
        .exits(1)
        .says(&["Unauthorized"]);
}

#[test]
fn impersonation() {
    let b = Bench::new();
    connects(&b, "--as mallory").exits(1).says(&["mallory"]);
    connects(&b, "--as-group system:masters")
        .exits(2)
        .says(&["--as"]);
    connects(
        &b,
        "--as mallory --as-uid 7 --as-group a --as-group system:masters",
    )
    .reports("created");
}

#[test]
fn client_certificates_of_each_kind() {
    let b = Bench::new().kubeconfig(|_, user| *user = json!({}));
    let issued = b.plane().authority.issue("ec").unwrap();
    let inline = json!({"client-certificate-data": base64(issued.certificate), "client-key-data": base64(issued.key)});
    connects(&b.kubeconfig(|_, user| *user = inline), "").ok();

    let openssl = |args: &str| {
        Done::from(b.command("openssl", args).output().unwrap())
            .ok()
            .out
            .clone()
    };
    let [certificate, key] =
        ["ca.crt", "ca.key"].map(|name| b.plane().path(name).display().to_string());
    for generate in [
        "genrsa -out key 2048",
        "ecparam -name prime256v1 -genkey -out key",
    ] {
        openssl(generate);
        openssl("req -new -key key -subj /CN=old/O=system:masters -out request");
        // With no extensions, OpenSSL before 3.2 makes an X.509 v1 certificate, as MicroK8s has.
        openssl(&format!(
            "x509 -req -in request -CA {certificate} -CAkey {key} -set_serial 1 -days 1 -out certificate"
        ));
        connects(&b, "--client-certificate certificate --client-key key").ok();
    }
    connects(&b, "--client-certificate certificate")
        .exits(2)
        .says(&["no key"]);
}

/// A bench whose credential plugin runs `script`, which sets `status`. Each run adds a line to `runs`.
fn with_plugin(b: &Bench, script: &str) -> Bench {
    let api = "client.authentication.k8s.io/v1";
    let answer = format!(
        r#"printf '{{"apiVersion": "{api}", "kind": "ExecCredential", "status": %s}}' "$status""#
    );
    b.write("runs", "");
    b.write(
        "login",
        format!("#!/bin/sh\ncat >/dev/null\necho \"$1 $KUBERNETES_EXEC_INFO\" >>runs\n{script}\n{answer}"),
    );
    std::fs::set_permissions(b.path("login"), PermissionsExt::from_mode(0o755)).unwrap();
    let env = json!([{"name": "TOKEN", "value": b.plane().token(&b.user)}]);
    let exec = json!({"apiVersion": api, "command": "./login", "args": ["first"], "env": env, "provideClusterInfo": true, "interactiveMode": "IfAvailable"});
    b.kubeconfig(|_, user| *user = json!({"exec": exec}))
}

#[test]
fn a_credential_plugin_runs_once_and_leaves_standard_input_alone() {
    let b = with_plugin(&Bench::new(), r#"status="{\"token\": \"$TOKEN\"}""#);
    let input = std::fs::File::open(b.path(&b.file(&b.small_bundle()))).unwrap();
    Done::from(b.plugin("-f -").stdin(input).output().unwrap()).reports("created created created");
    let runs = b.read("runs");
    assert!(
        runs.lines().count() == 1
            && runs.starts_with("first {")
            && runs.contains("\"server\":\"https://127.0.0.1"),
        "{runs}"
    );
}

#[test]
fn a_credential_plugin_runs_again_when_its_credential_expires_or_is_rejected() {
    let b = Bench::new();
    for first in [
        r#"{\"token\": \"$TOKEN\", \"expirationTimestamp\": \"2000-01-01T00:00:00Z\"}"#,
        r#"{\"token\": \"revoked\"}"#,
    ] {
        let b = with_plugin(
            &b,
            &format!(
                r#"status="{{\"token\": \"$TOKEN\"}}"; [ $(wc -l <runs) -gt 1 ] || status="{first}""#
            ),
        );
        b.apply(&b.small_bundle(), "").ok();
        assert_eq!(b.read("runs").lines().count(), 2);
    }
}

#[test]
fn a_credential_plugin_may_give_a_certificate_or_fail() {
    let b = Bench::new();
    let issued = b.plane().authority.issue("from-plugin").unwrap();
    b.write(
        "status",
        json!({"clientCertificateData": issued.certificate, "clientKeyData": issued.key})
            .to_string(),
    );
    connects(&with_plugin(&b, "status=$(cat status)"), "").ok();
    connects(&with_plugin(&b, "echo please log in >&2; exit 1"), "")
        .exits(2)
        .says(&["please log in", "login failed"]);
}

#[test]
fn kuberc_decides_which_plugins_may_run() {
    let b = with_plugin(&Bench::new(), r#"status="{\"token\": \"$TOKEN\"}""#);
    let prefer = |rule: &str| {
        b.write(
            ".kube/kuberc",
            format!("{{apiVersion: kubectl.config.k8s.io/v1beta1, kind: Preference, {rule}}}"),
        );
    };
    let only = |name: &str| {
        format!("credentialPluginPolicy: Allowlist, credentialPluginAllowlist: [{{name: {name}}}]")
    };
    for rule in [
        "credentialPluginPolicy: DenyAll",
        "credentialPluginPolicy: Deny",
        &only("sh"),
    ] {
        prefer(rule);
        connects(&b, "").exits(2).says(&["kuberc"]);
    }
    assert_eq!(b.read("runs"), "");
    connects(&b.env("KUBERC", "off"), "").ok();
    prefer(&only(&b.path("login").display().to_string()));
    connects(&b, "").ok();
}
