//! The one way to the cluster: parse, ask policy, log, rebuild, add credentials, send.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Response, header};
use http_body_util::{BodyExt, Limited};
use tokio::sync::{OnceCell, RwLock, Semaphore, SetOnce};
use wasmtime_wasi_http::{Error, WasiBody};

use super::audit::{Audit, Subject};
use crate::backup::Backup;
use crate::boundary::{Access, Pace, Problem, Severity, Verb};
use crate::cli::flags::Connection;
use crate::cluster::{Cluster, SendError};
use crate::policy::request::ApiRequest;
use crate::policy::{Denial, Policy};
use crate::report::Report;

/// Above the 3 MiB that the server takes, so that it is the one to say so.
const MAX_REQUEST_BODY: usize = 8 << 20;
/// The server gives up on admission after 34 seconds, so a later answer is not coming.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(35);
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(2);
/// For the first answer, which costs the server nothing.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

pub struct Gate {
    pub policy: Policy,
    pub report: Arc<Report>,
    pub backup: Option<Backup>,
    audit: Audit,
    cluster: Option<Cluster>,
    attempt: Duration,
    first_attempt: Duration,
    verbose: bool,
    /// Bounds the guest's bodies that the host holds.
    slots: Semaphore,
    /// Counts the host's own first request too.
    in_flight: Semaphore,
    requests: AtomicU64,
    contact: OnceCell<Result<(), Problem>>,
    closed: AtomicBool,
    /// Held shared by each write in flight.
    writing: RwLock<()>,
    stop: SetOnce<Problem>,
}

impl Gate {
    pub fn open(
        policy: Policy,
        audit: Audit,
        backup: Option<Backup>,
        cluster: Option<Cluster>,
        report: Arc<Report>,
        pace: Pace,
        flags: &Connection,
    ) -> Result<Arc<Self>, Problem> {
        let asked = flags.request_timeout.filter(|timeout| !timeout.is_zero());
        let attempt =
            Duration::from_millis(pace.timeout_ms).clamp(SHORTEST_ATTEMPT, LONGEST_ATTEMPT);
        let gate = Arc::new(Self {
            policy,
            report,
            backup,
            audit,
            cluster,
            attempt: asked.unwrap_or(attempt),
            first_attempt: asked.unwrap_or(attempt.min(FIRST_CONTACT)),
            verbose: flags.v > Some(0),
            slots: Semaphore::new(pace.concurrency as usize),
            in_flight: Semaphore::new(pace.concurrency as usize),
            requests: AtomicU64::new(0),
            contact: OnceCell::new(),
            closed: AtomicBool::new(false),
            writing: RwLock::new(()),
            stop: SetOnce::new(),
        });
        if let Some(cluster) = &gate.cluster {
            let subject = Subject::other(gate.server(), "get", "/".into());
            gate.policy.check_server().map_err(|denial| {
                gate.deny(&subject, denial)
                    .problem("policy forbids this cluster")
            })?;
            // Connects while the guest parses, unless that could ask for a login that bad input makes needless.
            if !cluster.runs_a_plugin() {
                let gate = gate.clone();
                tokio::spawn(async move { drop(gate.contact().await) });
            }
        }
        Ok(gate)
    }

    pub fn server(&self) -> &str {
        self.cluster.as_ref().map_or("", Cluster::address)
    }

    fn cluster(&self) -> &Cluster {
        self.cluster
            .as_ref()
            .expect("policy denies every request of an offline command")
    }

    pub async fn pass(
        self: Arc<Self>,
        request: http::Request<WasiBody>,
    ) -> Result<Response<Bytes>, Error> {
        let _slot = self.slots.acquire().await;
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST_BODY)
            .boxed_unsync()
            .collect()
            .await
            .map_err(|_| Error::HttpRequestBodySize(None))?;
        let decision =
            match ApiRequest::parse(&head.method, &head.uri, &head.headers, body.to_bytes()) {
                Ok(request) => self.decide(&request).map(|()| request),
                Err(why) => {
                    let (cause, hint) = (
                        format!("the gate cannot parse the request: {why}"),
                        "no policy file can allow that".into(),
                    );
                    let subject = Subject::other(
                        self.server(),
                        "unknown",
                        format!("{:.200}", head.uri.path()),
                    );
                    Err(self
                        .deny(&subject, Denial { cause, hint })
                        .problem("a request was denied"))
                }
            };
        let request = match decision {
            Ok(request) => request,
            Err(problem) => {
                self.count().await;
                self.report.problem(&problem);
                return Err(Error::HttpRequestDenied);
            }
        };
        let answer = async {
            self.cluster().connected().await;
            let noted = self
                .backup
                .as_ref()
                .zip(request.access.as_ref())
                .filter(|_| request.is_real_write());
            noted.map_or(Ok(()), |(backup, object)| backup.note_write(object, false))?;
            let answer = self.send(&request, self.attempt).await;
            let was_refused = answer
                .as_ref()
                .is_ok_and(|response| response.status().is_client_error());
            noted
                .filter(|_| was_refused)
                .map_or(Ok(()), |(backup, object)| backup.note_write(object, true))?;
            Ok(answer)
        };
        match tokio::try_join!(self.contact(), answer) {
            Ok(((), Ok(response))) => Ok(self.filter(response)),
            Ok(((), Err(error @ (SendError::Link(_) | SendError::Silent(..))))) => {
                Err(Error::InternalError(Some(error.to_string())))
            }
            Ok(((), Err(error))) => self.halt(self.explain(error)).await,
            Err(problem) => self.halt(problem).await,
        }
    }

    fn decide(&self, request: &ApiRequest) -> Result<(), Problem> {
        match &request.access {
            Some(access) => self.demand(access),
            None => self.policy.check_server().map_err(|denial| {
                self.deny(&self.subject(request), denial)
                    .problem("a request was denied")
            }),
        }
    }

    /// Asks policy, and logs a denial.
    pub fn demand(&self, access: &Access) -> Result<(), Problem> {
        self.policy
            .check(access)
            .map_err(|denial| self.deny_access(access, denial))
    }

    pub fn deny_access(&self, access: &Access, (verb, denial): (Verb, Denial)) -> Problem {
        self.deny(&Subject::of(self.server(), verb, access), denial)
            .problem("a request was denied")
    }

    pub fn deny(&self, subject: &Subject, denial: Denial) -> Denial {
        if let Err(error) = self.audit.request(subject, Some(&denial.cause)) {
            self.stop.set(unlogged(&error)).ok();
        }
        denial
    }

    fn subject(&self, request: &ApiRequest) -> Subject {
        match &request.access {
            Some(access) => Subject::of(self.server(), access.verbs[0], access),
            None => Subject::other(self.server(), "get", request.path()),
        }
    }

    /// One request ahead of all others. It finds out promptly that a server is down, and opens the connection that
    /// they then share. They need not wait for its answer.
    async fn contact(&self) -> Result<(), Problem> {
        let first = async {
            let started = Instant::now();
            loop {
                match self.send(&ApiRequest::version(), self.first_attempt).await {
                    Err(SendError::Link(_) | SendError::Silent(..))
                        if started.elapsed() < Duration::from_secs(1) => {}
                    result => return result.map(drop).map_err(|error| self.explain(error)),
                }
                tokio::time::sleep(started.elapsed() + Duration::from_millis(50)).await;
            }
        };
        self.contact.get_or_init(|| first).await.clone()
    }

    async fn send(
        &self,
        request: &ApiRequest,
        timeout: Duration,
    ) -> Result<Response<Bytes>, SendError> {
        let _turn = self.in_flight.acquire().await;
        let cluster = self.cluster();
        let session = cluster.session().await?;
        let send = async {
            let _writing = if request.is_real_write() {
                Some(self.writing.read().await)
            } else {
                None
            };
            self.report.sending(request.is_real_write());
            let result = cluster
                .send(&session, request, timeout, self.policy.limits.response_size)
                .await;
            (
                result
                    .as_ref()
                    .map_or(0, |response| response.status().as_u16()),
                result,
            )
        };
        self.logged(
            &self.subject(request),
            &format!(
                "{} {}{}",
                request.method,
                self.server(),
                request.path_and_query()
            ),
            send,
        )
        .await
    }

    /// Runs `action` only if the gate is open, the limit allows one more request, and the log has taken it.
    pub async fn logged<T>(
        &self,
        subject: &Subject,
        shown: &str,
        action: impl Future<Output = (u16, T)>,
    ) -> T {
        self.count().await;
        let id = match self.audit.request(subject, None) {
            Ok(id) => id,
            Err(error) => return self.halt(unlogged(&error)).await,
        };
        let started = Instant::now();
        let (status, result) = action.await;
        if let Err(error) = self.audit.response(&id, subject, status) {
            self.stop.set(unlogged(&error)).ok();
        }
        if self.verbose {
            self.report.note(&format!(
                "{shown} {status} in {} ms",
                started.elapsed().as_millis()
            ));
        }
        result
    }

    async fn count(&self) {
        if self.closed.load(Ordering::Relaxed) || self.stop.initialized() {
            std::future::pending().await
        }
        if self.requests.fetch_add(1, Ordering::Relaxed) >= self.policy.limits.requests {
            self.halt(Problem::limit("requests", self.policy.limits.requests))
                .await
        }
    }

    /// Only these headers reach the guest. Warnings go straight to the user.
    fn filter(&self, response: Response<Bytes>) -> Response<Bytes> {
        let (head, body) = response.into_parts();
        head.headers
            .get_all(header::WARNING)
            .iter()
            .for_each(|value| self.report.server_warning(value.as_bytes()));
        let mut filtered = Response::new(body);
        *filtered.status_mut() = head.status;
        for name in [header::CONTENT_TYPE, header::RETRY_AFTER] {
            filtered
                .headers_mut()
                .extend(head.headers.get(&name).map(|value| (name, value.clone())));
        }
        filtered
    }

    fn explain(&self, error: SendError) -> Problem {
        let (severity, title, hint) = match &error {
            SendError::TooLarge => {
                return Problem::limit(
                    "responseSize",
                    indicatif::BinaryBytes(self.policy.limits.response_size),
                );
            }
            SendError::Credentials(error) => {
                return Problem::from_error(Severity::BadInput, "cannot get credentials", error);
            }
            SendError::Untrusted(_) => (
                Severity::Failure,
                "cannot trust the server",
                "check certificate-authority and tls-server-name in the kubeconfig",
            ),
            SendError::Link(_) | SendError::Silent(..) => (
                Severity::Failure,
                "cannot reach the server",
                "check that the cluster is up, and --context, the network and any proxy",
            ),
        };
        Problem {
            cause: Some(error.to_string()),
            hint: Some(hint.into()),
            ..Problem::new(severity, title)
        }
    }

    /// Ends the run. The caller never continues.
    async fn halt<T>(&self, problem: Problem) -> T {
        self.stop.set(problem).ok();
        std::future::pending().await
    }

    pub async fn stopped(&self) -> Problem {
        self.stop.wait().await.clone()
    }

    /// Sends nothing more, and gives the writes under way a moment to be answered and reported.
    pub async fn close(&self, grace: Duration) {
        self.closed.store(true, Ordering::Relaxed);
        if tokio::time::timeout(grace, self.writing.write())
            .await
            .is_ok()
        {
            tokio::time::sleep(grace / 10).await;
        } else {
            self.report
                .note("some writes were sent and not answered; they may have taken effect");
        }
    }
}

fn unlogged(error: &std::io::Error) -> Problem {
    Problem::new(
        Severity::Refusal,
        format!("cannot write the audit log, so nothing more is sent: {error}"),
    )
}
