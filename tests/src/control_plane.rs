//! etcd and kube-apiserver, and kube-controller-manager if asked for. No pod ever runs.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::audit::AuditLog;
use crate::daemon::Daemon;
use crate::pki::Authority;
use crate::programs::{self, CURRENT};
use crate::relay;
use crate::web::Response;

/// How many users of each sort there are. For each N below this, `admin-N` may do anything and
/// `nobody-N` has no rights.
pub const USERS: usize = 800;

/// What a control plane is started with.
#[derive(Clone, Copy)]
pub struct Options {
    /// The Kubernetes version, as one of the constants in [`crate::programs`].
    pub version: &'static str,
    /// Whether controllers finish namespace deletes and collect garbage.
    pub controllers: bool,
    /// Whether those controllers also roll out workloads, for [`crate::kubelet`] to report on.
    pub workloads: bool,
    /// How many API servers share the etcd.
    pub servers: usize,
    /// Whether the servers log the users' requests to `audit.log`. Those of `admin-0` are left out.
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

/// A running control plane on loopback. Dropping it kills its processes and removes its files.
pub struct ControlPlane {
    /// etcd, then each API server, then the controller manager.
    daemons: Mutex<Vec<Daemon>>,
    /// The port of each API server.
    pub ports: Vec<u16>,
    /// The URL at which etcd serves clients.
    pub etcd: String,
    /// The authority that signed the servers' certificate, and that they trust for clients.
    pub authority: Authority,
    /// While this is set, the API servers but the first hear of no change to a CRD.
    pub holds_back_crds: Arc<AtomicBool>,
    agent: ureq::Agent,
    secret: u128,
    audit_log: Mutex<AuditLog>,
    folder: TempDir,
    _janitor: Option<Daemon>,
}

impl ControlPlane {
    /// Starts the processes, and waits until every API server is ready.
    pub fn start(options: Options) -> Result<Self> {
        // Something else can take a free port before its server does.
        Self::try_start(options).or_else(|_| Self::try_start(options))
    }

    fn try_start(options: Options) -> Result<Self> {
        let mut ports = free_ports(options.servers + 2)?;
        let etcd = format!("http://127.0.0.1:{}", ports.remove(0));
        let etcd_peer = format!("http://127.0.0.1:{}", ports.remove(0));
        let authority = Authority::new()?;
        let folder = tempfile::Builder::new().prefix("applycrd-").tempdir()?;
        let agent = agent_trusting(&authority)?;
        let mut _janitor = None;
        if cfg!(unix) {
            _janitor = Some(Daemon::janitor(folder.path())?);
        }
        let plane = Self {
            daemons: Mutex::default(),
            ports,
            etcd,
            authority,
            holds_back_crds: Arc::default(),
            agent,
            secret: fastrand::u128(..),
            audit_log: Mutex::default(),
            folder,
            _janitor,
        };
        plane.write_files()?;
        plane.launch_etcd(&etcd_peer)?;
        for &port in &plane.ports {
            plane.launch_server(options, port)?;
            plane.await_ready(port)?;
        }
        if options.controllers {
            plane.launch_controllers(options)?;
        }
        Ok(plane)
    }

    fn launch_etcd(&self, peer: &str) -> Result<()> {
        let etcd = &self.etcd;
        let flags = format!(
            "--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer} \
             --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        self.launch(CURRENT, "etcd", &flags, &[("data-dir", self.path("etcd"))])
    }

    fn launch_controllers(&self, options: Options) -> Result<()> {
        let more = if options.workloads {
            ",deployment,replicaset,statefulset,daemonset,job,ttl-after-finished,resourcequota"
        } else {
            ""
        };
        let flags = format!(
            "--controllers=namespace,garbagecollector,clusterrole-aggregation{more} \
             --leader-elect=false --secure-port=0 --kube-api-qps=500"
        );
        let files = [("kubeconfig", self.path("kubeconfig"))];
        self.launch(options.version, "kube-controller-manager", &flags, &files)
    }

    fn write_files(&self) -> Result<()> {
        let authority = self.authority.identity();
        let serving = self.authority.issue("kube-apiserver")?;
        let mut tokens = String::new();
        for number in 0..USERS {
            for (sort, group) in [("admin", ",system:masters"), ("nobody", "")] {
                let user = format!("{sort}-{number}");
                tokens += &format!("{},{user},{user}{group}\n", self.token(&user));
            }
        }
        let audit_policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
            "rules": [
                {"level": "None", "users": ["system:apiserver", "admin-0"]},
                {"level": "Metadata"},
            ],
        });
        let files = [
            ("ca.crt", authority.certificate),
            ("ca.key", authority.key),
            ("server.crt", serving.certificate),
            ("server.key", serving.key),
            ("tokens.csv", tokens),
            ("audit.json", audit_policy.to_string()),
            ("audit.log", String::new()),
            ("kubeconfig", self.kubeconfig("admin-0").to_string()),
        ];
        for (name, content) in files {
            fs::write(self.path(name), content)?;
        }
        Ok(())
    }

    fn launch_server(&self, options: Options, port: u16) -> Result<()> {
        let etcd = if port == self.ports[0] {
            self.etcd.clone()
        } else {
            relay::start(&self.etcd, self.holds_back_crds.clone())?
        };
        // The last two keep the server's own calls to a bundle's webhooks on this machine.
        let flags = format!(
            "--etcd-servers={etcd} --secure-port={port} --bind-address=127.0.0.1 \
             --advertise-address=127.0.0.1 \
             --audit-log-maxsize=10000 \
             --endpoint-reconciler-type=none --authorization-mode=RBAC --allow-privileged=true \
             --disable-admission-plugins=ServiceAccount \
             --service-account-issuer=https://localhost \
             --service-cluster-ip-range=127.77.0.0/16 --enable-aggregator-routing=true"
        );
        let mut files = vec![
            ("tls-cert-file", "server.crt"),
            ("tls-private-key-file", "server.key"),
            ("client-ca-file", "ca.crt"),
            ("token-auth-file", "tokens.csv"),
            ("service-account-key-file", "server.crt"),
            ("service-account-signing-key-file", "server.key"),
        ];
        if options.audit {
            files.push(("audit-policy-file", "audit.json"));
            files.push(("audit-log-path", "audit.log"));
        }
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
                    daemons[ended.unwrap_or(daemons.len() - 1)].log_tail()
                );
            }
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    /// The path of a file in the cluster's folder: `ca.crt`, `ca.key`, `server.crt`, `audit.log`,
    /// `kubeconfig`, or a new one that is removed with the cluster.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The events that the API servers have logged for this user's requests. A server logs a
    /// request before it handles it, so nothing that has been answered is missing.
    pub fn audited(&self, user: &str) -> Result<Vec<Value>> {
        let mut log = self.audit_log.lock().unwrap();
        let mut events = Vec::new();
        for line in log.lines_of(&self.path("audit.log"), user)? {
            events.push(serde_json::from_str(line)?);
        }
        Ok(events)
    }

    /// The bearer token of a user, such as `admin-1`.
    pub fn token(&self, user: &str) -> String {
        format!("{:x}-{user}", self.secret)
    }

    /// A kubeconfig with which this user reaches the first API server.
    pub fn kubeconfig(&self, user: &str) -> Value {
        let cluster = json!({
            "server": format!("https://127.0.0.1:{}", self.ports[0]),
            "certificate-authority": self.path("ca.crt"),
        });
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token(user)}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        })
    }

    /// Sends a request to the first API server as this user. Any status counts as an answer.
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

    /// Sends a request as [`Self::call`] does, to the API server on this port.
    pub fn call_at(
        &self,
        port: u16,
        user: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response> {
        let mut request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("https://127.0.0.1:{port}{path}"));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        request = request.header("Authorization", format!("Bearer {}", self.token(user)));
        let mut response = self.agent.run(request.body(body)?)?;
        let body = response
            .body_mut()
            .with_config()
            .limit(u64::MAX)
            .read_to_vec()?;
        Ok(Response::new(response.status().as_u16(), body))
    }

    /// Kills all of its processes.
    pub fn stop(&self) {
        self.daemons.lock().unwrap().clear();
    }

    /// Kills the API server that has this position in `ports`.
    pub fn kill_server(&self, index: usize) {
        self.daemons.lock().unwrap()[1 + index].kill();
    }
}

/// Finds ports that are free now. All are bound at once, so that they differ.
fn free_ports(count: usize) -> Result<Vec<u16>> {
    let mut listeners = Vec::new();
    for _ in 0..count {
        listeners.push(TcpListener::bind("127.0.0.1:0")?);
    }
    listeners
        .iter()
        .map(|listener| Ok(listener.local_addr()?.port()))
        .collect()
}

/// Makes an HTTP client that trusts only this authority, and uses no proxy.
fn agent_trusting(authority: &Authority) -> Result<ureq::Agent> {
    crate::web::choose_tls_provider();
    let certificate = Certificate::from_pem(authority.identity().certificate.as_bytes())?;
    let roots = RootCerts::new_with_certs(&[certificate]);
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(Duration::from_secs(90)))
        .tls_config(TlsConfig::builder().root_certs(roots).build())
        .build();
    Ok(config.new_agent())
}
