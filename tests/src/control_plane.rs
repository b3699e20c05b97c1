//! etcd and kube-apiserver, and kube-controller-manager if asked for. No pod ever runs.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::daemon::Daemon;
use crate::pki::Authority;
use crate::programs::{self, CURRENT};
use crate::web::Response;

/// There are users `admin-N`, who may do anything, and `nobody-N`, who have no rights, for each N below this.
pub const USERS: usize = 500;

#[derive(Clone, Copy)]
pub struct Options {
    pub version: &'static str,
    /// Finishes namespace deletes and collects garbage.
    pub controllers: bool,
    /// Also rolls out workloads, for [`crate::kubelet`] to report on.
    pub workloads: bool,
    /// How many API servers share the etcd.
    pub servers: usize,
    /// Whether the servers log what those users ask.
    pub audit: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            version: CURRENT,
            controllers: false,
            workloads: false,
            servers: 1,
            audit: false,
        }
    }
}

pub struct ControlPlane {
    /// etcd, then each API server, then the controller manager.
    daemons: Mutex<Vec<Daemon>>,
    /// Of each API server.
    pub ports: Vec<u16>,
    pub etcd: String,
    pub authority: Authority,
    agent: ureq::Agent,
    secret: u128,
    folder: TempDir,
    _janitor: Daemon,
}

impl ControlPlane {
    pub fn start(options: Options) -> Result<Self> {
        // Something else can take a free port before its server does.
        Self::try_start(options).or_else(|_| Self::try_start(options))
    }

    fn try_start(options: Options) -> Result<Self> {
        let holders = (0..options.servers + 2)
            .map(|_| TcpListener::bind("127.0.0.1:0"))
            .collect::<Result<Vec<_>, _>>()?;
        let mut ports = holders
            .into_iter()
            .map(|holder| Ok(holder.local_addr()?.port()))
            .collect::<Result<Vec<_>>>()?;
        let [etcd, peer] =
            [ports.remove(0), ports.remove(0)].map(|port| format!("http://127.0.0.1:{port}"));
        let (authority, folder) = (
            Authority::new()?,
            tempfile::Builder::new().prefix("applycrd-").tempdir()?,
        );
        crate::web::choose_tls_provider();
        let roots = RootCerts::new_with_certs(&[Certificate::from_pem(
            authority.identity().certificate.as_bytes(),
        )?]);
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(90)));
        let agent = agent
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .build()
            .new_agent();
        let (_janitor, secret) = (Daemon::janitor(folder.path())?, fastrand::u128(..));
        let plane = Self {
            daemons: Mutex::default(),
            ports,
            etcd,
            authority,
            agent,
            secret,
            folder,
            _janitor,
        };
        plane.write_files()?;

        let (etcd, data) = (&plane.etcd, plane.path("etcd"));
        let addresses = format!(
            "--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer} \
             --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        plane.launch(CURRENT, "etcd", &addresses, &[("data-dir", data)])?;
        for &port in &plane.ports {
            plane.launch_server(options, port)?;
            plane.await_ready(port)?;
        }
        if options.controllers {
            let more = if options.workloads {
                ",deployment,replicaset,statefulset,daemonset,job,ttl-after-finished,resourcequota"
            } else {
                ""
            };
            let flags = &format!(
                "--controllers=namespace,garbagecollector,clusterrole-aggregation{more} \
                 --leader-elect=false --secure-port=0 --kube-api-qps=500"
            );
            plane.launch(
                options.version,
                "kube-controller-manager",
                flags,
                &[("kubeconfig", plane.path("kubeconfig"))],
            )?;
        }
        Ok(plane)
    }

    fn write_files(&self) -> Result<()> {
        let (authority, serving) = (
            self.authority.identity(),
            self.authority.issue("kube-apiserver")?,
        );
        let users = (0..USERS).flat_map(|number| {
            [
                (format!("admin-{number}"), ",system:masters"),
                (format!("nobody-{number}"), ""),
            ]
        });
        let rules = json!([{"level": "None", "users": ["system:apiserver", "admin-0"]}, {"level": "Metadata"}]);
        let files = [
            ("ca.crt", authority.certificate),
            ("ca.key", authority.key),
            ("server.crt", serving.certificate),
            ("server.key", serving.key),
            (
                "tokens.csv",
                users
                    .map(|(user, group)| format!("{},{user},{user}{group}\n", self.token(&user)))
                    .collect(),
            ),
            (
                "audit.json",
                json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules})
                    .to_string(),
            ),
            ("kubeconfig", self.kubeconfig("admin-0").to_string()),
        ];
        Ok(files
            .into_iter()
            .try_for_each(|(name, content)| fs::write(self.path(name), content))?)
    }

    fn launch_server(&self, options: Options, port: u16) -> Result<()> {
        // The last two keep the server's own calls to a bundle's webhooks on this machine.
        let flags = format!(
            "--etcd-servers={} --secure-port={port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --authorization-mode=RBAC --allow-privileged=true \
             --disable-admission-plugins=ServiceAccount --service-account-issuer=https://localhost \
             --service-cluster-ip-range=127.77.0.0/16 --enable-aggregator-routing=true",
            self.etcd
        );
        let mut files = vec![
            ("tls-cert-file", "server.crt"),
            ("tls-private-key-file", "server.key"),
            ("client-ca-file", "ca.crt"),
            ("token-auth-file", "tokens.csv"),
            ("service-account-key-file", "server.crt"),
            ("service-account-signing-key-file", "server.key"),
        ];
        files.extend(
            [
                ("audit-policy-file", "audit.json"),
                ("audit-log-path", "audit.log"),
            ]
            .into_iter()
            .filter(|_| options.audit),
        );
        let files: Vec<_> = files
            .into_iter()
            .map(|(flag, name)| (flag, self.path(name)))
            .collect();
        self.launch(options.version, "kube-apiserver", &flags, &files)
    }

    fn launch(
        &self,
        version: &str,
        program: &str,
        flags: &str,
        files: &[(&str, PathBuf)],
    ) -> Result<()> {
        let files = files
            .iter()
            .map(|(flag, path)| format!("--{flag}={}", path.display()));
        let flags: Vec<_> = flags
            .split_whitespace()
            .map(str::to_owned)
            .chain(files)
            .collect();
        let mut daemons = self.daemons.lock().unwrap();
        let log = self.path(&format!("{program}-{}.log", daemons.len()));
        daemons.push(Daemon::start(
            &programs::find(version, program)?,
            &flags,
            log,
        )?);
        Ok(())
    }

    fn await_ready(&self, port: u16) -> Result<()> {
        let started = Instant::now();
        let answers = |path| {
            self.call_at(port, "admin-0", "GET", path, &[], &[])
                .is_ok_and(|response| response.status == 200)
        };
        while !(answers("/readyz") && answers("/api/v1/namespaces/default")) {
            let mut daemons = self.daemons.lock().unwrap();
            let ended = daemons.iter_mut().position(Daemon::has_ended);
            if ended.is_some() || started.elapsed() > Duration::from_secs(120) {
                bail!(
                    "the control plane did not start:\n{}",
                    daemons[ended.unwrap_or(daemons.len() - 1)].last_words()
                );
            }
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    /// One of `ca.crt`, `ca.key`, `server.crt`, `audit.log` and `kubeconfig`, or a new file that goes with the cluster.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn token(&self, user: &str) -> String {
        format!("{:x}-{user}", self.secret)
    }

    pub fn kubeconfig(&self, user: &str) -> Value {
        let cluster = json!({"server": format!("https://127.0.0.1:{}", self.ports[0]), "certificate-authority": self.path("ca.crt")});
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token(user)}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        })
    }

    pub fn call(
        &self,
        user: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response> {
        self.call_at(self.ports[0], user, method, path, headers, body)
    }

    pub fn call_at(
        &self,
        port: u16,
        user: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response> {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("https://127.0.0.1:{port}{path}"));
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let mut response = self.agent.run(
            request
                .header("Authorization", format!("Bearer {}", self.token(user)))
                .body(body)?,
        )?;
        let body = response
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_vec()?;
        Ok(Response::new(response.status().as_u16(), body))
    }

    pub fn kill_server(&self, index: usize) {
        self.daemons.lock().unwrap()[1 + index].kill();
    }
}
