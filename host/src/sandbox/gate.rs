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
use super::contents::{DryRunVerdict, WriteLocks};
use crate::backup::Backup;
use crate::boundary::{Access, Pace, Problem, Severity, Verb};
use crate::cli::flags::Connection;
use crate::cluster::{Cluster, SendError};
use crate::policy::request::ApiRequest;
use crate::policy::{Denial, Policy};
use crate::report::Report;

/// The largest body that the guest may send. It is above the server's limit of 3 MiB, so that the
/// server is the one to refuse a large object.
const MAX_REQUEST_BODY: usize = 8 << 20;
/// The longest wait for one answer. The server gives up on admission after 34 seconds, so a later
/// answer is not coming.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(35);
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(2);
/// The longest wait for the first answer, which costs the server nothing.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

const DENIED: &str = "a request was denied";

/// What came of sending a request.
pub type Answer = Result<Response<Bytes>, SendError>;

/// Checks, logs and sends every request of a run, and can stop the run.
pub struct Gate {
    /// Decides what may be sent.
    pub policy: Policy,
    /// Shows denials and the server's warnings to the user.
    pub report: Arc<Report>,
    /// The backup whose journal records each write, if `--backup` is in effect.
    pub backup: Option<Backup>,
    audit: Audit,
    write_locks: WriteLocks,
    cluster: Option<Cluster>,
    attempt_timeout: Duration,
    first_attempt_timeout: Duration,
    verbose: bool,
    /// Limits how many of the guest's request bodies the host holds at a time.
    body_slots: Semaphore,
    /// Limits the requests in flight, including the host's own first one.
    in_flight: Semaphore,
    requests: AtomicU64,
    contact: OnceCell<Result<(), Problem>>,
    closed: AtomicBool,
    /// Each write in flight holds this for reading, so that `close` can wait for them all.
    writing: RwLock<()>,
    /// The problem that ends the run, once there is one.
    stop: SetOnce<Problem>,
}

impl Gate {
    /// Makes the gate and starts to connect. Fails if policy forbids the cluster.
    pub fn open(
        policy: Policy,
        audit: Audit,
        backup: Option<Backup>,
        cluster: Option<Cluster>,
        report: Arc<Report>,
        pace: Pace,
        flags: &Connection,
    ) -> Result<Arc<Self>, Problem> {
        let request_timeout = flags.request_timeout.filter(|timeout| !timeout.is_zero());
        let attempt_timeout =
            Duration::from_millis(pace.timeout_ms).clamp(SHORTEST_ATTEMPT, LONGEST_ATTEMPT);
        let gate = Arc::new(Self {
            policy,
            report,
            backup,
            audit,
            write_locks: WriteLocks::default(),
            cluster,
            attempt_timeout: request_timeout.unwrap_or(attempt_timeout),
            first_attempt_timeout: request_timeout.unwrap_or(attempt_timeout.min(FIRST_CONTACT)),
            verbose: flags.v > Some(0),
            body_slots: Semaphore::new(pace.concurrency as usize),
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
            // Connect while the guest parses, unless a credential plugin could ask for a login that
            // bad input makes needless.
            if !cluster.runs_a_plugin() {
                let gate = gate.clone();
                tokio::spawn(async move { gate.contact().await.ok() });
            }
        }
        Ok(gate)
    }

    /// The API server's address, which is empty for an offline command.
    pub fn server(&self) -> &str {
        self.cluster.as_ref().map_or("", Cluster::address)
    }

    fn cluster(&self) -> &Cluster {
        self.cluster
            .as_ref()
            .expect("policy denies every request of an offline command")
    }

    /// Handles one request of the guest. A denial or a broken connection is returned as an error. A
    /// fault that retrying cannot mend stops the run, and then this never returns.
    pub async fn pass(
        self: Arc<Self>,
        request: http::Request<WasiBody>,
    ) -> Result<Response<Bytes>, Error> {
        let _slot = self.body_slots.acquire().await;
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST_BODY)
            .boxed_unsync()
            .collect()
            .await
            .map_err(|_| Error::HttpRequestBodySize(None))?;
        let request = match self.admit(&head, body.to_bytes()) {
            Ok(request) => request,
            Err(problem) => {
                self.count_request().await;
                self.report.problem(&problem);
                return Err(Error::HttpRequestDenied);
            }
        };
        let answer = match tokio::try_join!(self.contact(), self.judge_and_send(&request)) {
            Ok(((), Some(answer))) => answer,
            Ok(((), None)) => return Err(Error::HttpRequestDenied),
            Err(problem) => return self.halt(problem).await,
        };
        match answer {
            Ok(response) => {
                self.show_warnings(&request, &response);
                Ok(filter_headers(response))
            }
            Err(error @ (SendError::Link(_) | SendError::Silent(..))) => {
                Err(Error::InternalError(Some(error.to_string())))
            }
            Err(error) => self.halt(self.explain(error)).await,
        }
    }

    /// Sends a request once there is a connection. Returns `None` if a policy's `contents` denies it.
    /// An error ends the run.
    async fn judge_and_send(&self, request: &ApiRequest) -> Result<Option<Answer>, Problem> {
        self.cluster().connected().await;
        let _lock = match &request.access {
            Some(object)
                if request.is_real_write() && self.policy.restricts_contents_of(object) =>
            {
                Some(self.write_locks.take(object).await)
            }
            _ => None,
        };
        if !self.policy.must_judge(request) {
            return self.send_and_journal(request).await.map(Some);
        }
        match self.dry_run_and_judge(request).await {
            DryRunVerdict::Allowed => {}
            DryRunVerdict::OnlyBookkeeping => {
                return self.send_and_journal(request).await.map(Some);
            }
            DryRunVerdict::Failed(answer) => return Ok(Some(answer)),
            DryRunVerdict::Denied(denial) => {
                self.report
                    .problem(&self.deny(&self.subject(request), denial).problem(DENIED));
                return Ok(None);
            }
        }
        let answer = self.send_and_journal(&request.wanting_object()).await?;
        if let Ok(response) = &answer {
            self.confirm_contents(request, response).await?;
        }
        Ok(Some(answer))
    }

    /// Sends a request that the gate itself has made.
    pub(super) async fn send_own(&self, request: &ApiRequest) -> Answer {
        self.send(request, self.attempt_timeout).await
    }

    /// Parses a request and asks policy about it. A denial is logged.
    fn admit(&self, head: &http::request::Parts, body: Bytes) -> Result<ApiRequest, Problem> {
        let request = match ApiRequest::parse(&head.method, &head.uri, &head.headers, body) {
            Ok(request) => request,
            Err(why) => {
                let denial = Denial {
                    cause: format!("the gate cannot parse the request: {why}"),
                    hint: "no policy file can allow that".into(),
                };
                let path = format!("{:.200}", head.uri.path());
                let subject = Subject::other(self.server(), "unknown", path);
                return Err(self.deny(&subject, denial).problem(DENIED));
            }
        };
        if let Some(access) = &request.access {
            self.demand(access)?;
        } else if let Err(denial) = self.policy.check_server() {
            return Err(self.deny(&self.subject(&request), denial).problem(DENIED));
        }
        Ok(request)
    }

    /// Sends a request, and records a write in the backup's journal. The error is the journal's.
    async fn send_and_journal(&self, request: &ApiRequest) -> Result<Answer, Problem> {
        let journaled = match (&self.backup, &request.access) {
            (Some(backup), Some(object)) if request.is_real_write() => Some((backup, object)),
            _ => None,
        };
        if let Some((backup, object)) = journaled {
            backup.note_write(object, false)?;
        }
        let answer = self.send(request, self.attempt_timeout).await;
        if let Some((backup, object)) = journaled
            && let Ok(response) = &answer
            && response.status().is_client_error()
        {
            backup.note_write(object, true)?;
        }
        Ok(answer)
    }

    /// Checks an access against policy, and logs it if it is denied.
    pub fn demand(&self, access: &Access) -> Result<(), Problem> {
        self.policy
            .check(access)
            .map_err(|denial| self.deny_access(access, denial))
    }

    /// Logs that policy denied this access, and returns the problem to report.
    pub fn deny_access(&self, access: &Access, (verb, denial): (Verb, Denial)) -> Problem {
        self.deny(&Subject::of(self.server(), verb, access), denial)
            .problem(DENIED)
    }

    /// Logs a denial and hands it back. If the log cannot be written, the run stops.
    pub fn deny(&self, subject: &Subject, denial: Denial) -> Denial {
        if let Err(error) = self.audit.request(subject, Some(&denial.cause)) {
            self.stop.set(cannot_log(&error)).ok();
        }
        denial
    }

    fn subject(&self, request: &ApiRequest) -> Subject {
        match &request.access {
            Some(access) => Subject::of(self.server(), access.verbs[0], access),
            None => Subject::other(self.server(), "get", request.path()),
        }
    }

    /// Sends one request ahead of all others. It finds out promptly that a server is down, and
    /// opens the connection that the others then share. They need not wait for its answer.
    async fn contact(&self) -> Result<(), Problem> {
        let first = async {
            let started = Instant::now();
            loop {
                match self
                    .send(&ApiRequest::version(), self.first_attempt_timeout)
                    .await
                {
                    Err(SendError::Link(_) | SendError::Silent(..))
                        if started.elapsed() < Duration::from_secs(1) => {}
                    Err(error) => return Err(self.explain(error)),
                    Ok(_) => return Ok(()),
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
            let status = result
                .as_ref()
                .map_or(0, |response| response.status().as_u16());
            if request.is_real_write() && (400..500).contains(&status) {
                self.report.write_refused();
            }
            (status, result)
        };
        let shown = format!(
            "{} {}{}",
            request.method,
            self.server(),
            request.path_and_query()
        );
        self.logged(&self.subject(request), &shown, send).await
    }

    /// Runs `action` between two lines of the audit log. It runs only if the gate is open, the
    /// limit allows one more request, and the first line was written. It yields the status to log
    /// beside its result. `shown` is how `-v` names it.
    pub async fn logged<T>(
        &self,
        subject: &Subject,
        shown: &str,
        action: impl Future<Output = (u16, T)>,
    ) -> T {
        self.count_request().await;
        let id = match self.audit.request(subject, None) {
            Ok(id) => id,
            Err(error) => return self.halt(cannot_log(&error)).await,
        };
        let started = Instant::now();
        let (status, result) = action.await;
        if let Err(error) = self.audit.response(&id, subject, status) {
            self.stop.set(cannot_log(&error)).ok();
        }
        if self.verbose {
            self.report.note(&format!(
                "{shown} {status} in {} ms",
                started.elapsed().as_millis()
            ));
        }
        result
    }

    /// Counts a request against the limit. Never returns if the run is ending or the limit is
    /// passed.
    async fn count_request(&self) {
        if self.closed.load(Ordering::Relaxed) || self.stop.initialized() {
            std::future::pending().await
        }
        if self.requests.fetch_add(1, Ordering::Relaxed) >= self.policy.limits.requests {
            self.halt(Problem::limit("requests", self.policy.limits.requests))
                .await
        }
    }

    /// Shows the server's warnings to the user. A list is a search, as for dependents or for a backup, and
    /// whether the kinds that it passes are deprecated says nothing about the input. Nor does a look at a
    /// Service's Endpoints.
    fn show_warnings(&self, request: &ApiRequest, response: &Response<Bytes>) {
        if let Some(access) = &request.access
            && let [verb] = access.verbs[..]
            && (verb == Verb::List || verb == Verb::Get && access.is_core("endpoints"))
        {
            return;
        }
        for warning in response.headers().get_all(header::WARNING) {
            match &request.access {
                Some(access) if access.is_core("secrets") => {
                    self.report
                        .server_warning_about_secret(access, warning.as_bytes());
                }
                _ => self.report.server_warning(warning.as_bytes()),
            }
        }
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

    /// Waits until the gate stops the run, and returns the reason.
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

/// Drops all headers but the two that the guest needs.
fn filter_headers(response: Response<Bytes>) -> Response<Bytes> {
    let (head, body) = response.into_parts();
    let mut filtered = Response::new(body);
    *filtered.status_mut() = head.status;
    for name in [header::CONTENT_TYPE, header::RETRY_AFTER] {
        if let Some(value) = head.headers.get(&name) {
            filtered.headers_mut().insert(name, value.clone());
        }
    }
    filtered
}

fn cannot_log(error: &std::io::Error) -> Problem {
    Problem::new(
        Severity::Refusal,
        format!("cannot write the audit log, so nothing more is sent: {error}"),
    )
}
