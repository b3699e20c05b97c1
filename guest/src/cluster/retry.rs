//! Sends a request until it gets an answer that will not change, or time is up.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use http::{Method, header};

use super::time::{jittered, sleep};
use super::{Call, Cluster, Exchange, Reply, transport};
use crate::report::{self, Waiting};
use applycrd_core::api_error::{ApiError, Reason};

const FIRST_DELAY: Duration = Duration::from_millis(40);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

/// What all requests know together, so that a thousand objects behind one fault do not each wait out `--timeout`.
#[derive(Default)]
pub struct Outages {
    /// Since when each sort of call has been failing.
    since: RefCell<HashMap<String, Instant>>,
    /// The sorts of call whose retries have been announced.
    announced: RefCell<HashSet<String>>,
    /// After a 429 every request holds back.
    paused_until: Cell<Option<Instant>>,
    /// The server stayed away for a whole `--timeout`.
    gone: RefCell<Option<ApiError>>,
}

impl Cluster {
    pub(super) async fn send(&self, call: Result<Call<'_>, ApiError>) -> Exchange {
        let call = &match call {
            Ok(call) => call,
            Err(error) => return Exchange { result: Err(error), repeated: false },
        };
        let outages = &self.shared.outages;
        let mut first_failure = None;
        let (mut delay, mut repeated, mut renewed, mut waiting) = (FIRST_DELAY, false, false, None);
        loop {
            if let Some(error) = outages.gone.borrow().clone() {
                return Exchange { result: Err(error), repeated };
            }
            if let Some(pause) =
                outages.paused_until.get().and_then(|until| until.checked_duration_since(Instant::now()))
            {
                sleep(pause + jittered(FIRST_DELAY)).await;
            }
            let sent = Instant::now();
            let (result, retry_after) = self.attempt(call).await;
            let writes = ![Method::GET, Method::DELETE].contains(call.request.method());
            let error = match result {
                // The host renews an expired credential when it sees this.
                Err(error) if error.reason == Reason::Unauthorized && !std::mem::replace(&mut renewed, true) => {
                    continue;
                }
                Err(error) if error.can_pass() || writes && error.reason == Reason::KindNotServed => error,
                result => {
                    outages.since.borrow_mut().remove(&call.activity);
                    return Exchange { result, repeated };
                }
            };
            repeated |= error.may_have_acted();
            let shared = *outages.since.borrow_mut().entry(call.activity.clone()).or_insert(sent);
            let left = self.timeout.saturating_sub(shared.min(*first_failure.get_or_insert(sent)).elapsed());
            if left.is_zero() {
                self.check_whether_gone(&error).await;
                return Exchange { result: Err(error), repeated };
            }
            let pause = retry_after.unwrap_or_default().max(jittered(delay)).min(left);
            if error.reason == Reason::TooManyRequests {
                outages.paused_until.set(Some(Instant::now() + pause).max(outages.paused_until.get()));
            }
            // A kind that is served a moment late is routine.
            let routine = error.reason == Reason::KindNotServed && delay < Duration::from_millis(500);
            if !routine && outages.announced.borrow_mut().insert(format!("{} {:?}", call.activity, error.reason)) {
                report::note(format!("retrying {}: {error}", call.activity));
            }
            waiting.get_or_insert_with(|| Waiting::on(format!("a retry of {}", call.activity)));
            sleep(pause).await;
            delay = (delay * 2).min(LONGEST_DELAY);
        }
    }

    /// Tells a server that is gone from a link that loses just one request.
    async fn check_whether_gone(&self, error: &ApiError) {
        if error.reason == Reason::NoAnswer
            && let Ok(version) = Call::discovery("/version")
            && let (Err(ApiError { reason: Reason::NoAnswer, .. }), _) = self.attempt(&version).await
        {
            self.shared.outages.gone.replace(Some(error.clone()));
        }
    }

    /// One try, and the server's `Retry-After`.
    async fn attempt(&self, call: &Call<'_>) -> (Result<Reply, ApiError>, Option<Duration>) {
        let answer = async {
            let mut request = call.request.clone().map(kube::client::Body::from);
            *request.uri_mut() = transport::address(request.uri())?;
            let (head, body) = self.shared.client.send(request).await.map_err(transport::cause)?.into_parts();
            Ok((head, body.collect_bytes().await.map_err(transport::cause)?))
        };
        let (head, body) = match answer.await {
            Ok(answer) => answer,
            Err(error) => return (Err(error), None),
        };
        let retry_after =
            head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let result = match head.status.as_u16() {
            code @ 200..=299 => Ok(Reply { created: code == 201, body }),
            code => Err(ApiError::from_answer(code, &body, call.target)),
        };
        (result, retry_after.map(|seconds| Duration::from_secs(seconds.into())))
    }
}
