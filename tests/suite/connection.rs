//! Which cluster is chosen, and how it is reached.

use std::io::{BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::*;

pub fn connects(b: &Bench, flags: &str) -> Done {
    b.apply(&[b.config_map("c", "{}")], flags)
}

#[test]
fn kubeconfigs_merge_and_the_first_value_wins() {
    let b = Bench::new();
    let mut whole = b.plane().kubeconfig(&b.user);
    let users = json!({"current-context": "", "users": whole["users"].take()});
    whole["contexts"][0]["context"]["namespace"] = b.ns.clone().into();
    let loser = json!({"current-context": "other", "users": [{"name": "test", "user": {"token": "wrong"}}]});
    let list = format!(
        "absent::{}:{}:{}:{}",
        b.write("empty", ""),
        b.file(&[users]),
        b.file(&[whole]),
        b.file(&[loser])
    );
    let map = b.config_map("c", "{}");
    b.env("KUBECONFIG", list)
        .apply(
            &[with(map.clone(), json!({"metadata": {"namespace": null}}))],
            "",
        )
        .ok();
    assert!(b.has(&map));
}

#[test]
fn a_wrong_name_or_file_never_falls_back() {
    let b = Bench::new();
    b.write(".kube/config", b.plane().kubeconfig(&b.user).to_string());
    for flag in [
        "--kubeconfig",
        "--context",
        "--user",
        "--cluster",
        "--certificate-authority",
    ] {
        connects(&b, &format!("{flag} absent"))
            .exits(2)
            .says(&["absent"]);
    }
    connects(&b.env("KUBECONFIG", "absent"), "")
        .exits(2)
        .says(&["absent"]);
    let broken = b.write(
        "broken",
        "users:\n- name: a\n  user: {token: private-value\nkind: [",
    );
    connects(&b.env("KUBECONFIG", broken), "")
        .exits(2)
        .says(&["broken"])
        .omits(&["private-value"]);
    assert_eq!(b.requests().len(), 0);
    connects(&b.env("KUBECONFIG", ""), "").ok();
}

#[test]
fn flags_alone_are_enough() {
    let b = Bench::new().env("KUBECONFIG", "");
    let flags = format!(
        "-s 127.0.0.1:{} --token {}",
        b.plane().ports[0],
        b.plane().token(&b.user)
    );
    connects(&b, "").exits(2).says(&["no cluster is chosen"]);
    connects(&b, &format!("{flags} --insecure-skip-tls-verify")).ok();
    connects(
        &b,
        &format!(
            "{flags} --certificate-authority {}",
            b.plane().path("ca.crt").display()
        ),
    )
    .ok();
    assert!(b.requests().iter().all(|request| {
        request["userAgent"]
            .as_str()
            .unwrap()
            .starts_with("kubectl-applycrd/")
    }));
}

#[test]
#[cfg(target_os = "linux")]
fn a_pod_uses_its_service_account() {
    let b = Bench::new();
    let pod = b
        .env("KUBECONFIG", "")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", b.plane().ports[0].to_string());
    let map = b.config_map("c", "{}");
    let script = format!(
        "mount -t tmpfs none /var/run; d=/var/run/secrets/kubernetes.io/serviceaccount; mkdir -p $d
         echo {} >$d/token; printf {} >$d/namespace; cp {} $d; $0 -f {}",
        b.plane().token(&b.user),
        b.ns,
        b.plane().path("ca.crt").display(),
        b.file(&[with(map.clone(), json!({"metadata": {"namespace": null}}))]),
    );
    pod.env("KUBECONFIG", "absent")
        .in_private_mounts(&script)
        .exits(2);
    pod.in_private_mounts(&script).reports("created");
    assert!(b.has(&map));
}

#[test]
fn the_servers_certificate_is_checked_as_kubectl_checks_it() {
    let b = Bench::new();
    let trusting = |pem: String| {
        b.kubeconfig(|cluster, _| {
            *cluster =
                json!({"server": cluster["server"], "certificate-authority-data": base64(pem)})
        })
    };
    let pinned = trusting(std::fs::read_to_string(b.plane().path("server.crt")).unwrap());
    for b in [&b, &pinned] {
        connects(b, "--tls-server-name kubernetes.default").ok();
        connects(b, "--tls-server-name wrong.invalid")
            .exits(1)
            .says(&["certificate"]);
    }
    let other = applycrd_tests::pki::Authority::new().unwrap();
    connects(&trusting(other.identity().certificate), "")
        .exits(1)
        .says(&["cannot trust"]);
    connects(
        &trusting(
            b.plane()
                .authority
                .issue("kube-apiserver")
                .unwrap()
                .certificate,
        ),
        "",
    )
    .exits(1)
    .says(&["cannot trust"]);
}

#[test]
fn a_server_may_be_under_a_path_prefix() {
    let b = Bench::new();
    let direct = b.clone();
    let url = web::http(move |request| {
        let mut inner = request.clone();
        inner.path = request.path.strip_prefix("/k8s/c-1")?.into();
        direct.forward(&inner)
    });
    connects(&b, &format!("--server {url}/k8s/c-1/")).reports("created");
}

/// A proxy that takes every client to the cluster, and notes what `greet` learned from each.
fn proxy(b: &Bench, greet: fn(&std::net::TcpStream) -> String) -> (u16, Arc<Mutex<Vec<String>>>) {
    let (seen, cluster) = (Arc::new(Mutex::new(Vec::new())), b.plane().ports[0]);
    let log = seen.clone();
    let port = web::listen(move |client| {
        log.lock().unwrap().push(greet(&client));
        web::splice(&client, cluster).ok();
    });
    (port, seen)
}

#[test]
fn http_proxies() {
    let b = Bench::new();
    let (port, seen) = proxy(&b, |mut client| {
        let request = Request::read(&mut BufReader::new(client)).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        format!(
            "{} {}",
            request.path,
            request.header("proxy-authorization").unwrap_or_default()
        )
    });
    let b = b.env("HTTPS_PROXY", format!("me:p%40ss@127.0.0.1:{port}"));
    connects(&b, "").ok();
    assert_eq!(seen.lock().unwrap().len(), 0, "loopback is never proxied");
    // Only the proxy ever sees this name.
    connects(&b, "--server https://kubernetes.default").ok();
    connects(
        &b.kubeconfig(|cluster, _| {
            cluster["proxy-url"] = format!("http://127.0.0.1:{port}").into()
        }),
        "",
    )
    .ok();
    let expected = [
        format!("kubernetes.default:443 Basic {}", base64("me:p@ss")),
        format!("127.0.0.1:{} ", b.plane().ports[0]),
    ];
    assert_eq!(*seen.lock().unwrap(), expected);

    let manifest = b.config_map("c", "{}").to_string();
    let forwarder = web::http(move |request| {
        (request.path == "http://site.invalid/a.yaml").then(|| Response::new(200, &*manifest))
    });
    b.env("http_proxy", forwarder)
        .run("--dry-run=client -f http://site.invalid/a.yaml")
        .reports("created");
}

#[test]
fn no_credential_goes_through_a_proxy_in_clear() {
    let (b, seen) = (Bench::new(), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let relay = web::http(move |request| {
        log.lock()
            .unwrap()
            .push(request.header("authorization").map(str::to_owned));
        Some(Response::failure(401, "Unauthorized"))
    });
    let server = format!("http://localhost:{}", web::listen(drop));
    connects(
        &b.kubeconfig(|cluster, _| *cluster = json!({"server": server, "proxy-url": relay})),
        "",
    )
    .exits(1);
    let seen = seen.lock().unwrap();
    assert!(
        !seen.is_empty() && seen.iter().all(Option::is_none),
        "{seen:?}"
    );
}

#[test]
fn a_socks_proxy_and_compressed_answers() {
    let b = Bench::new();
    let (port, seen) = proxy(&b, |mut client| {
        client.read_exact(&mut [0; 3]).unwrap();
        client.write_all(&[5, 0]).unwrap();
        let mut request = [0; 25];
        client.read_exact(&mut request).unwrap();
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        String::from_utf8_lossy(&request[5..23]).into()
    });
    let b = b.kubeconfig(|cluster, _| {
        *cluster = with(
            cluster.take(),
            json!({"server": "https://kubernetes.default", "proxy-url": format!("socks5://127.0.0.1:{port}")}),
        )
    });
    // The server packs an answer of this size, for a client that is not on loopback.
    let large = [b.config_map("c", &format!("{{a: {}}}", "x".repeat(300_000)))];
    b.apply(&large, "").reports("created");
    b.apply(&large, "").reports("unchanged");
    assert_eq!(*seen.lock().unwrap(), ["kubernetes.default"; 2]);
}

#[test]
fn a_server_that_is_down_or_silent_is_named_without_waiting_for_the_timeout() {
    let b = Bench::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hangs_up = format!("127.0.0.1:{}", web::listen(drop));
    for address in [hangs_up, silent.local_addr().unwrap().to_string()] {
        connects(
            &b,
            &format!("--server https://{address} --timeout 1h --request-timeout 1s"),
        )
        .exits(1)
        .says(&["cannot reach", &address]);
    }
}

#[test]
fn only_the_entries_in_use_must_be_sound() {
    let b = Bench::new();
    let mut config = b.plane().kubeconfig(&b.user);
    config["users"][0]["user"] = with(
        config["users"][0]["user"].take(),
        yaml("{client-certificate: '', client-key: '', extensions: [{name: e}]}"),
    );
    let authority = base64(b.plane().authority.identity().certificate);
    let cluster = json!({"certificate-authority": "", "certificate-authority-data": authority});
    config["clusters"][0] = with(config["clusters"][0].take(), json!({"cluster": cluster}));
    config["extensions"] = yaml("[{name: bare}]");
    for (list, odd) in [
        ("contexts", "{name: 7, context: {}}"),
        ("users", "{user: {exec: {interactiveMode: ''}}}"),
    ] {
        config[list].as_array_mut().unwrap().push(yaml(odd));
    }
    connects(&b.env("KUBECONFIG", b.write("odd", config.to_string())), "").ok();

    let wrong =
        b.kubeconfig(|_, user| *user = json!({"token": "hunter2", "as-groups": {"hunter2": 1}}));
    connects(&wrong, "")
        .exits(2)
        .says(&["the user \"test\" has a field of the wrong type"])
        .omits(&["hunter2"]);
}

#[test]
fn a_server_may_have_any_certificate_that_kubectl_takes() {
    let b = Bench::on(&Bench::start(Options::default()));
    let openssl = |args: String| {
        Done::from(b.command("openssl", &args).output().unwrap())
            .ok()
            .out
            .clone()
    };
    let new_key =
        |curve| format!("req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:{curve}");
    for (authority, hash, curve, is_ca) in [
        ("P-521", 512, "P-521", "FALSE"),
        ("P-521", 256, "P-256", "FALSE"),
        ("P-256", 512, "P-384", "TRUE"),
        ("P-384", 512, "P-256", "FALSE"),
    ] {
        for name in ["ca", "other"] {
            openssl(format!(
                "{} -subj /CN=ca -keyout {name}.key -out {name}.crt",
                new_key(authority)
            ));
        }
        let extensions = format!(
            "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:{is_ca}"
        );
        openssl(format!(
            "{} -subj /CN=s -CA ca.crt -CAkey ca.key -sha{hash} {extensions} -keyout key -out crt",
            new_key(curve)
        ));
        // The server watches these files.
        for part in ["key", "crt"] {
            std::fs::write(b.plane().path(&format!("server.{part}")), b.read(part)).unwrap();
        }
        eventually(|| {
            b.kubectl("--certificate-authority ca.crt get --raw /version")
                .status
                == Some(0)
        });
        connects(&b, "--certificate-authority ca.crt").ok();
        connects(&b, "--certificate-authority other.crt")
            .exits(1)
            .says(&["cannot trust"]);
    }
}
