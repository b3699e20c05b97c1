//! Sends a request until it gets an answer that will not change, or time is up.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::plan::pacing::{Outages, SendDecision};
use http::{Method, header};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::throttle::{Permit, Throttle};
use super::time::{jittered, sleep};
use super::{Call, Cluster, Exchange, Reply, transport};
use crate::report;
use crate::report::Waiting;

const FIRST_DELAY: Duration = Duration::from_millis(40);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// How long a failed retry keeps its probe permit, which bounds the load that a lasting fault puts
/// on the server.
const PROBE_PAUSE: Duration = Duration::from_millis(200);
/// A webhook that fails for less than this is not down.
const WEBHOOK_GRACE: Duration = Duration::from_secs(2);

/// The state of throttling and of outages, which all requests share.
pub struct Retries {
    /// The run's `--timeout`, even where a handle has a shorter one.
    timeout: Duration,
    reads: Throttle,
    writes: Throttle,
    outages: RefCell<Outages>,
    /// Probe permits, by activity. Only a few requests at once may test whether a fault is over,
    /// which leaves room for the request that would mend it.
    probes: RefCell<HashMap<String, Arc<Semaphore>>>,
    /// The activities and reasons whose retries the user has been told of.
    announced: RefCell<HashSet<(String, Reason)>>,
    /// The error for all further requests, once the server has not answered for a whole
    /// `--timeout`.
    gone: RefCell<Option<ApiError>>,
}

impl Retries {
    /// Starts with no known outage, and with separate throttles for reads and for writes.
    pub fn new(timeout: Duration, concurrency: usize) -> Self {
        Self {
            timeout,
            reads: Throttle::new(concurrency),
            writes: Throttle::new(concurrency),
            outages: RefCell::default(),
            probes: RefCell::default(),
            announced: RefCell::default(),
            gone: RefCell::default(),
        }
    }
}

/// The last try of a request, and since when its fault has lasted.
struct Failure {
    error: ApiError,
    since: Instant,
}

/// Permission to send one try.
struct Turn<'a> {
    permit: Permit<'a>,
    /// Held only by a try that tests whether a fault is over.
    probe: Option<OwnedSemaphorePermit>,
}

impl Cluster {
    /// Sends the request, and retries transient failures until this handle's timeout.
    pub(super) async fn send(&self, call: Result<Call<'_>, ApiError>) -> Exchange {
        let mut repeated = false;
        let result = match call {
            Ok(call) => self.send_until_answered(&call, &mut repeated).await,
            Err(error) => Err(error),
        };
        Exchange { result, repeated }
    }

    async fn send_until_answered(
        &self,
        call: &Call<'_>,
        repeated: &mut bool,
    ) -> Result<Reply, ApiError> {
        let outages = &self.shared.retries.outages;
        let is_write = ![Method::GET, Method::DELETE].contains(call.request.method());
        let mut delay = FIRST_DELAY;
        let mut has_renewed = false;
        let mut waiting = None;
        let mut failure: Option<Failure> = None;
        loop {
            let Turn { permit, probe } = self.turn(call, failure.as_ref()).await?;
            let sent = Instant::now();
            let (result, retry_after) = self.attempt(call).await;
            let error = match result {
                // The host renews an expired credential when it sees this.
                Err(error) if error.reason == Reason::Unauthorized && !has_renewed => {
                    has_renewed = true;
                    continue;
                }
                Err(error)
                    if error.is_transient()
                        || (is_write && error.reason == Reason::KindNotServed) =>
                {
                    error
                }
                result => {
                    permit.accepted();
                    outages.borrow_mut().answered(
                        &call.scope,
                        failure.as_ref().map(|last| &last.error.reason),
                        sent,
                    );
                    return result;
                }
            };
            *repeated |= error.may_have_acted();
            let is_busy = error.reason == Reason::TooManyRequests;
            // While the server takes nothing at all, its pause holds for every request.
            let holds_all_back = is_busy && permit.is_saturated();
            let since = if is_busy {
                permit.refused()
            } else {
                let since = outages
                    .borrow_mut()
                    .failed(&call.scope, &error, sent, Instant::now());
                failure.as_ref().map_or(since, |last| last.since.min(since))
            };
            let left = self.timeout.saturating_sub(since.elapsed());
            let _held = if holds_all_back && !left.is_zero() {
                Some(permit)
            } else {
                drop(permit);
                None
            };
            if left.is_zero() {
                self.check_whether_gone(&error, since).await;
                return Err(error);
            }
            // A kind that is served a moment late is routine.
            if error.reason != Reason::KindNotServed || delay >= Duration::from_millis(500) {
                self.announce(call, &error, since);
            }
            if waiting.is_none() {
                waiting = Some(Waiting::on(format!("a retry of {}", call.scope.activity)));
            }
            let pause = retry_after
                .unwrap_or_default()
                .max(jittered(delay))
                .min(left);
            sleep(pause.min(PROBE_PAUSE)).await;
            drop(probe);
            sleep(pause.saturating_sub(PROBE_PAUSE)).await;
            delay = (delay * 2).min(LONGEST_DELAY);
            failure = Some(Failure { error, since });
        }
    }

    /// Waits until the request may be sent, or fails if there is no point.
    async fn turn(&self, call: &Call<'_>, failure: Option<&Failure>) -> Result<Turn<'_>, ApiError> {
        let retries = &self.shared.retries;
        let scope = &call.scope;
        let throttle = if call.request.method() == Method::GET {
            &retries.reads
        } else {
            &retries.writes
        };
        let lasting =
            || failure.filter(|last| retries.outages.borrow().lasts(scope, &last.error.reason));
        let needs_probe = || {
            if let Some(error) = retries.gone.borrow().clone() {
                return Err(error);
            }
            match retries
                .outages
                .borrow()
                .admit(scope, self.timeout, Instant::now())
            {
                SendDecision::Send => Ok(lasting().is_some()),
                SendDecision::Probe => Ok(true),
                SendDecision::GiveUp(error) => Err(error),
            }
        };
        loop {
            let mut probe = None;
            if needs_probe()? {
                let new = || Arc::new(Semaphore::new((self.concurrency / 8).max(1)));
                let probes = retries
                    .probes
                    .borrow_mut()
                    .entry(scope.activity.clone())
                    .or_insert_with(new)
                    .clone();
                let is_queued = probes.available_permits() == 0;
                if is_queued && retries.outages.borrow().has_hung(scope) {
                    self.notify_retry(None);
                }
                probe = probes.acquire_owned().await.ok();
                if let Some(last) = lasting()
                    && is_queued
                    && last.since.elapsed() >= self.timeout
                {
                    return Err(last.error.clone());
                }
                if !needs_probe()? {
                    probe = None;
                }
            }
            let permit = throttle.enter().await;
            // A fault may have come to light while it waited.
            if !needs_probe()? || probe.is_some() {
                return Ok(Turn { permit, probe });
            }
        }
    }

    /// Tells the user of a retry, once for each activity and reason, and tells the listener.
    fn announce(&self, call: &Call<'_>, error: &ApiError, since: Instant) {
        let activity = &call.scope.activity;
        let is_early = since.elapsed() < self.timeout / 2;
        // A first install meets these two as a matter of course, so they must not read like faults.
        // A webhook is named once, whatever is being written, so its key has no activity.
        let (key, note) = match &error.reason {
            Reason::WebhookDown(name) if is_early => (
                String::new(),
                format!("waiting for the webhook {name} to answer"),
            ),
            Reason::TooManyRequests if is_early => (
                format!("busy while {activity}"),
                format!("retrying {activity}, since the server is busy"),
            ),
            _ => (activity.clone(), format!("retrying {activity}: {error}")),
        };
        let announced = &self.shared.retries.announced;
        if announced.borrow_mut().insert((key, error.reason.clone())) {
            report::note(note);
        }
        match &error.reason {
            // A busy server is no reason to let later writes go first.
            Reason::TooManyRequests => {}
            Reason::WebhookDown(name) if since.elapsed() >= WEBHOOK_GRACE.min(self.timeout / 4) => {
                self.notify_retry(Some(name));
            }
            _ => self.notify_retry(None),
        }
    }

    fn notify_retry(&self, webhook: Option<&str>) {
        if let Some(listener) = &self.on_retry {
            listener(webhook);
        }
    }

    /// Asks for `/version`, to tell a server that is gone from a link that loses just one request.
    async fn check_whether_gone(&self, error: &ApiError, since: Instant) {
        if error.reason != Reason::NoAnswer || since.elapsed() < self.shared.retries.timeout {
            return;
        }
        let Ok(version) = Call::discovery("/version") else {
            return;
        };
        let (result, _) = self.attempt(&version).await;
        if result.is_err_and(|error| error.reason == Reason::NoAnswer) {
            self.shared.retries.gone.replace(Some(error.clone()));
        }
    }

    /// Sends the request once. Returns the result, and the server's `Retry-After`.
    async fn attempt(&self, call: &Call<'_>) -> (Result<Reply, ApiError>, Option<Duration>) {
        let answer = async {
            let mut request = call.request.clone().map(kube::client::Body::from);
            *request.uri_mut() = transport::address(request.uri())?;
            let (head, body) = self
                .shared
                .client
                .send(request)
                .await
                .map_err(transport::cause)?
                .into_parts();
            Ok((head, body.collect_bytes().await.map_err(transport::cause)?))
        };
        let (head, body) = match answer.await {
            Ok(answer) => answer,
            Err(error) => return (Err(error), None),
        };
        let retry_after = head
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let result = match head.status.as_u16() {
            code @ 200..=299 => Ok(Reply {
                created: code == 201,
                body,
            }),
            code => Err(ApiError::from_response(code, &body, call.target)),
        };
        (
            result,
            retry_after.map(|seconds| Duration::from_secs(seconds.into())),
        )
    }
}
