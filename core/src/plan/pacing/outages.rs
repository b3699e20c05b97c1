//! Tracks the faults that many requests share, so that a thousand objects behind one fault cost
//! about one `--timeout`.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::model::api_error::{ApiError, Reason};

/// A request that takes this long to fail is too dear to repeat for every object.
const SLOW: Duration = Duration::from_secs(1);
/// How long after one such failure the requests behind it may be given up unsent.
const FRESH: Duration = Duration::from_secs(1);

/// The requests that one fault is likely to hit alike.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Scope {
    /// What the requests do, such as "writing configmaps".
    pub activity: String,
    /// The namespace that they go to, if any.
    pub namespace: Option<String>,
}

/// Whether a request may be sent, given the recent faults.
#[derive(Debug, PartialEq)]
pub enum SendDecision {
    /// It may go at once.
    Send,
    /// It may well hang, so only a few of its activity go at a time.
    Probe,
    /// Others like it have hung for the whole timeout.
    GiveUp(ApiError),
}

/// The faults that are thought to last, and since when.
#[derive(Default)]
pub struct Outages {
    /// Since when each webhook has been down, whatever it guards.
    webhooks: HashMap<String, Instant>,
    /// Since when each activity has been failing for any other reason.
    activities: HashMap<String, Instant>,
    /// The slow failures of each activity.
    hangs: HashMap<String, Hang>,
    /// When the last request that got an answer was sent.
    answered: HashMap<Scope, Instant>,
}

/// The slow failures of one activity.
struct Hang {
    since: Instant,
    last: Instant,
    error: ApiError,
    /// Where they happened, with no answer since.
    namespaces: HashSet<Option<String>>,
    /// Whether the activity has worked anywhere meanwhile.
    is_partial: bool,
}

impl Outages {
    /// Decides whether a request in this scope is sent, sent with care, or given up.
    pub fn admit(&self, scope: &Scope, timeout: Duration, now: Instant) -> SendDecision {
        let Some(since) = self.hangs.values().map(|hang| hang.since).min() else {
            return SendDecision::Send;
        };
        if let Some(hang) = self.hangs.get(&scope.activity) {
            let has_hung_here = hang.namespaces.contains(&scope.namespace);
            // Another namespace may be out of the fault's reach, and gets as long again.
            let patience = if has_hung_here {
                Some(timeout)
            } else if hang.is_partial {
                None
            } else {
                Some(timeout * 2)
            };
            if let Some(patience) = patience
                && now >= hang.since + patience
                && now < hang.last + FRESH
            {
                let message = format!(
                    "not sent again, since others of its kind keep failing: {}",
                    hang.error
                );
                return SendDecision::GiveUp(ApiError::new(hang.error.reason.clone(), message));
            }
            if has_hung_here {
                return SendDecision::Probe;
            }
        }
        if self.answered.get(scope).is_some_and(|sent| *sent >= since) {
            SendDecision::Send
        } else {
            SendDecision::Probe
        }
    }

    /// Whether requests of this activity have failed slowly in this namespace, or wherever they
    /// were tried.
    pub fn has_hung(&self, scope: &Scope) -> bool {
        self.hangs
            .get(&scope.activity)
            .is_some_and(|hang| !hang.is_partial || hang.namespaces.contains(&scope.namespace))
    }

    /// Whether the fault that a request has met is still thought to last.
    pub fn lasts(&self, scope: &Scope, reason: &Reason) -> bool {
        match reason {
            Reason::WebhookDown(name) => self.webhooks.contains_key(name),
            _ => self.activities.contains_key(&scope.activity),
        }
    }

    /// Records the failure of a request that went out at `sent`. Returns since when this fault has
    /// lasted.
    pub fn failed(
        &mut self,
        scope: &Scope,
        error: &ApiError,
        sent: Instant,
        now: Instant,
    ) -> Instant {
        let was_answered_since = self
            .answered
            .get(scope)
            .is_some_and(|answered| *answered > sent);
        if now >= sent + SLOW && !was_answered_since {
            let first = Hang {
                since: sent,
                last: now,
                error: error.clone(),
                namespaces: HashSet::new(),
                is_partial: false,
            };
            let hang = self.hangs.entry(scope.activity.clone()).or_insert(first);
            hang.last = now;
            hang.namespaces.insert(scope.namespace.clone());
        }
        let since = match &error.reason {
            Reason::WebhookDown(name) => self.webhooks.entry(name.clone()),
            _ => self.activities.entry(scope.activity.clone()),
        };
        *since.or_insert(sent)
    }

    /// Records that a request got its final answer, after it had last failed for `reason`.
    pub fn answered(&mut self, scope: &Scope, reason: Option<&Reason>, sent: Instant) {
        self.activities.remove(&scope.activity);
        if let Some(Reason::WebhookDown(name)) = reason {
            self.webhooks.remove(name);
        }
        self.answered.insert(scope.clone(), sent);
        if let Some(hang) = self.hangs.get_mut(&scope.activity) {
            hang.is_partial = true;
            hang.namespaces.remove(&scope.namespace);
            if hang.namespaces.is_empty() {
                self.hangs.remove(&scope.activity);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(10);

    fn scope(activity: &str, namespace: &str) -> Scope {
        Scope {
            activity: activity.into(),
            namespace: Some(namespace.into()),
        }
    }

    fn clock() -> impl Fn(u64) -> Instant {
        let start = Instant::now();
        move |seconds| start + Duration::from_secs(seconds)
    }

    fn down() -> ApiError {
        ApiError::new(Reason::WebhookDown("w".into()), "down")
    }

    #[test]
    fn one_webhook_has_one_clock_and_a_quick_failure_stops_no_first_try() {
        let (mut outages, at) = (Outages::default(), clock());
        assert_eq!(
            outages.failed(&scope("maps", "a"), &down(), at(0), at(0)),
            at(0)
        );
        outages.answered(&scope("maps", "b"), None, at(1));
        assert_eq!(
            outages.failed(&scope("secrets", "a"), &down(), at(20), at(20)),
            at(0)
        );
        assert_eq!(
            outages.admit(&scope("maps", "a"), TIMEOUT, at(20)),
            SendDecision::Send
        );
        outages.answered(&scope("maps", "a"), Some(&down().reason), at(21));
        assert_eq!(
            outages.failed(&scope("secrets", "a"), &down(), at(22), at(22)),
            at(22)
        );
    }

    #[test]
    fn a_webhook_that_hangs_costs_one_timeout_however_many_objects_it_guards() {
        const AT_ONCE: usize = 32;
        for (objects, hang) in [(100, 1), (400, 2), (100_000, 2), (100_000, 30)] {
            let (mut outages, at, maps) = (Outages::default(), clock(), scope("maps", "a"));
            let (mut left, mut sent, mut now) = (objects, 0, 0);
            // In each round, as many first tries as may go out hang together.
            while left > 0
                && !matches!(
                    outages.admit(&maps, TIMEOUT, at(now)),
                    SendDecision::GiveUp(_)
                )
            {
                let round = AT_ONCE.min(left);
                outages.failed(&maps, &down(), at(now), at(now + hang));
                (left, sent, now) = (left - round, sent + round, now + hang);
            }
            assert!(
                now < TIMEOUT.as_secs() + hang,
                "{objects} objects took {now} s"
            );
            assert!(
                sent <= AT_ONCE * TIMEOUT.as_secs().div_ceil(hang) as usize,
                "{sent} of {objects} were sent"
            );
        }
    }

    #[test]
    fn only_requests_like_those_that_hang_go_untried() {
        let (mut outages, at) = (Outages::default(), clock());
        let gives_up = |outages: &Outages, activity, namespace, now| {
            matches!(
                outages.admit(&scope(activity, namespace), TIMEOUT, at(now)),
                SendDecision::GiveUp(_)
            )
        };
        outages.failed(&scope("maps", "a"), &down(), at(0), at(5));
        assert_eq!(
            outages.admit(&scope("maps", "a"), TIMEOUT, at(5)),
            SendDecision::Probe
        );
        outages.failed(&scope("maps", "a"), &down(), at(5), at(10));
        assert!(gives_up(&outages, "maps", "a", 10));
        assert!(
            !gives_up(&outages, "maps", "b", 10) && !gives_up(&outages, "deployments", "a", 10)
        );
        assert!(
            !gives_up(&outages, "maps", "a", 12),
            "a later request tries for itself"
        );

        outages.failed(&scope("maps", "b"), &down(), at(15), at(20));
        assert!(gives_up(&outages, "maps", "c", 20));
        outages.answered(&scope("maps", "d"), None, at(20));
        assert!(!gives_up(&outages, "maps", "c", 20));
        assert_eq!(
            outages.admit(&scope("maps", "d"), TIMEOUT, at(20)),
            SendDecision::Send
        );
    }
}
