//! Sends a request until it gets an answer that will not change, or time is up.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use applycrd_core::model::api_error::{ApiError, Reason};
use applycrd_core::plan::pacing::{Admission, Outages};
use http::{Method, header};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::throttle::{Place, Throttle};
use super::time::{jittered, sleep};
use super::{Call, Cluster, Exchange, Reply, transport};
use crate::report;
use crate::report::Waiting;

const FIRST_DELAY: Duration = Duration::from_millis(40);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// How long a failed retry keeps its seat empty, which bounds the load that a lasting fault puts on the server.
const SEAT_PAUSE: Duration = Duration::from_millis(200);
/// A webhook that fails for less than this is not down.
const WEBHOOK_GRACE: Duration = Duration::from_secs(2);

/// What all requests share.
pub struct Retries {
    /// The run's own, whatever patience one handle has.
    timeout: Duration,
    reads: Throttle,
    writes: Throttle,
    outages: RefCell<Outages>,
    /// By activity: for the few requests that may test a fault at once, so that there is room for its cure.
    seats: RefCell<HashMap<String, Arc<Semaphore>>>,
    announced: RefCell<HashSet<(String, Reason)>>,
    /// The server stayed away for a whole `--timeout`.
    gone: RefCell<Option<ApiError>>,
}

impl Retries {
    pub fn new(timeout: Duration, concurrency: usize) -> Self {
        let (outages, seats, announced, gone) = Default::default();
        let (reads, writes) = (Throttle::new(concurrency), Throttle::new(concurrency));
        Self {
            timeout,
            reads,
            writes,
            outages,
            seats,
            announced,
            gone,
        }
    }
}

/// The last try of a request, and since when its fault has lasted.
struct Failure {
    error: ApiError,
    since: Instant,
}

/// Leave to send one try.
struct Turn<'a> {
    place: Place<'a>,
    seat: Option<OwnedSemaphorePermit>,
}

impl Cluster {
    pub(super) async fn send(&self, call: Result<Call<'_>, ApiError>) -> Exchange {
        let mut repeated = false;
        let result = async { self.send_until_answered(&call?, &mut repeated).await }.await;
        Exchange { result, repeated }
    }

    async fn send_until_answered(
        &self,
        call: &Call<'_>,
        repeated: &mut bool,
    ) -> Result<Reply, ApiError> {
        let outages = &self.shared.retries.outages;
        let writes = ![Method::GET, Method::DELETE].contains(call.request.method());
        let (mut delay, mut renewed, mut waiting, mut failure) =
            (FIRST_DELAY, false, None, None::<Failure>);
        loop {
            let Turn { place, seat } = self.turn(call, failure.as_ref()).await?;
            let sent = Instant::now();
            let (result, retry_after) = self.attempt(call).await;
            let error = match result {
                // The host renews an expired credential when it sees this.
                Err(error)
                    if error.reason == Reason::Unauthorized
                        && !std::mem::replace(&mut renewed, true) =>
                {
                    continue;
                }
                Err(error)
                    if error.is_transient() || writes && error.reason == Reason::KindNotServed =>
                {
                    error
                }
                result => {
                    place.taken();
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
            let holds_all_back = is_busy && place.is_shut();
            let since = if is_busy {
                place.refused()
            } else {
                let since = outages
                    .borrow_mut()
                    .failed(&call.scope, &error, sent, Instant::now());
                failure.as_ref().map_or(since, |last| last.since.min(since))
            };
            let left = self.timeout.saturating_sub(since.elapsed());
            let _held = (holds_all_back && !left.is_zero()).then_some(place);
            if left.is_zero() {
                self.check_whether_gone(&error, since).await;
                return Err(error);
            }
            // A kind that is served a moment late is routine.
            if error.reason != Reason::KindNotServed || delay >= Duration::from_millis(500) {
                self.announce(call, &error, since);
            }
            waiting
                .get_or_insert_with(|| Waiting::on(format!("a retry of {}", call.scope.activity)));
            let pause = retry_after
                .unwrap_or_default()
                .max(jittered(delay))
                .min(left);
            sleep(pause.min(SEAT_PAUSE)).await;
            drop(seat);
            sleep(pause.saturating_sub(SEAT_PAUSE)).await;
            (delay, failure) = (
                (delay * 2).min(LONGEST_DELAY),
                Some(Failure { error, since }),
            );
        }
    }

    /// Waits until the request may be sent, or fails if there is no point.
    async fn turn(&self, call: &Call<'_>, failure: Option<&Failure>) -> Result<Turn<'_>, ApiError> {
        let (retries, scope) = (&self.shared.retries, &call.scope);
        let throttle = if call.request.method() == Method::GET {
            &retries.reads
        } else {
            &retries.writes
        };
        let lasting =
            || failure.filter(|last| retries.outages.borrow().lasts(scope, &last.error.reason));
        let needs_seat = || {
            retries.gone.borrow().clone().map_or(Ok(()), Err)?;
            match retries
                .outages
                .borrow()
                .admit(scope, self.timeout, Instant::now())
            {
                Admission::Send => Ok(lasting().is_some()),
                Admission::Probe => Ok(true),
                Admission::GiveUp(error) => Err(error),
            }
        };
        loop {
            let mut seat = None;
            if needs_seat()? {
                let new = || Arc::new(Semaphore::new((self.concurrency / 8).max(1)));
                let seats = retries
                    .seats
                    .borrow_mut()
                    .entry(scope.activity.clone())
                    .or_insert_with(new)
                    .clone();
                let is_queued = seats.available_permits() == 0;
                if is_queued && retries.outages.borrow().has_hung(scope) {
                    self.tell_of_retry(None);
                }
                seat = seats.acquire_owned().await.ok();
                if let Some(last) =
                    lasting().filter(|last| is_queued && last.since.elapsed() >= self.timeout)
                {
                    return Err(last.error.clone());
                }
                if !needs_seat()? {
                    seat = None;
                }
            }
            let place = throttle.enter().await;
            // A fault may have come to light while it waited.
            if !needs_seat()? || seat.is_some() {
                return Ok(Turn { place, seat });
            }
        }
    }

    fn announce(&self, call: &Call<'_>, error: &ApiError, since: Instant) {
        let activity = &call.scope.activity;
        if self
            .shared
            .retries
            .announced
            .borrow_mut()
            .insert((activity.clone(), error.reason.clone()))
        {
            report::note(format!("retrying {activity}: {error}"));
        }
        match &error.reason {
            // A busy server is no reason to let later writes go first.
            Reason::TooManyRequests => {}
            Reason::WebhookDown(name) if since.elapsed() >= WEBHOOK_GRACE.min(self.timeout / 4) => {
                self.tell_of_retry(Some(name));
            }
            _ => self.tell_of_retry(None),
        }
    }

    fn tell_of_retry(&self, webhook: Option<&str>) {
        if let Some(listener) = &self.on_retry {
            listener(webhook);
        }
    }

    /// Tells a server that is gone from a link that loses just one request.
    async fn check_whether_gone(&self, error: &ApiError, since: Instant) {
        if error.reason == Reason::NoAnswer
            && since.elapsed() >= self.shared.retries.timeout
            && let Ok(version) = Call::discovery("/version")
            && let (
                Err(ApiError {
                    reason: Reason::NoAnswer,
                    ..
                }),
                _,
            ) = self.attempt(&version).await
        {
            self.shared.retries.gone.replace(Some(error.clone()));
        }
    }

    /// One try, and the server's `Retry-After`.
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
            code => Err(ApiError::from_answer(code, &body, call.target)),
        };
        (
            result,
            retry_after.map(|seconds| Duration::from_secs(seconds.into())),
        )
    }
}
