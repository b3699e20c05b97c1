//! Enforces a policy's `contents` on what the server would store.
//!
//! The gate does not work out what a request means. It sends the same request as a dry run and judges
//! the answer, so no patch and no odd spelling can mean one thing here and another there.

use std::hash::{BuildHasher, RandomState};

use bytes::Bytes;
use http::Response;
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard};

use super::gate::{Answer, Gate};
use crate::boundary::{Access, Problem, Severity};
use crate::policy::Denial;
use crate::policy::request::ApiRequest;

/// How many locks all objects share. Two that share one only take turns.
const LOCKS: usize = 1024;

/// Keeps the writes of one object apart. Two that each pass alone could together store what neither may.
pub struct Turns {
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            locks: (0..LOCKS).map(|_| Mutex::new(())).collect(),
            hasher: RandomState::new(),
        }
    }
}

impl Turns {
    /// Waits until no other write of this object is under way. The API group is left out, since an old
    /// server has one Deployment in two groups.
    pub async fn take(&self, object: &Access) -> MutexGuard<'_, ()> {
        let hash = self
            .hasher
            .hash_one((&object.resource, &object.namespace, &object.name));
        self.locks[hash as usize % LOCKS].lock().await
    }
}

/// What the dry run of a write has shown.
pub enum Trial {
    /// The write may be sent.
    Allowed,
    /// The dry run failed, and this stands for the answer to the write.
    Failed(Answer),
    /// The write would store a privilege that policy does not allow.
    Denied(Denial),
}

impl Gate {
    /// Sends a write as a dry run, and judges the object that comes back.
    pub(super) async fn try_contents(&self, write: &ApiRequest) -> Trial {
        match self.send_own(&write.as_dry_run()).await {
            Ok(answer) if answer.status().is_success() => match self.judge(write, &answer).await {
                Ok(()) => Trial::Allowed,
                Err(denial) => Trial::Denied(denial),
            },
            other => Trial::Failed(other),
        }
    }

    /// Judges what a write has stored. That differs from its dry run only if something else changed the
    /// object in between, or if admission treats the two differently.
    pub(super) async fn confirm_contents(
        &self,
        write: &ApiRequest,
        answer: &Response<Bytes>,
    ) -> Result<(), Problem> {
        if !answer.status().is_success() {
            return Ok(());
        }
        self.judge(write, answer).await.map_err(|denial| Problem {
            cause: Some(denial.cause),
            hint: Some(
                "correct or delete that object now, and find out what else changes it".into(),
            ),
            ..Problem::new(
                Severity::Refusal,
                "the server has stored more than its dry run showed",
            )
        })
    }

    async fn judge(&self, write: &ApiRequest, answer: &Response<Bytes>) -> Result<(), Denial> {
        let object: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        if applycrd_privileges::Kind::of(&object).is_none() {
            return Err(Denial {
                cause: "the server's answer is not an object that contents can judge".into(),
                hint: "check any proxy in front of the server".into(),
            });
        }
        if self.policy.check_contents(&object, &Value::Null).is_ok() {
            return Ok(());
        }
        // Some of it may be another's doing, which this write only leaves in place.
        let live = match self.send_own(&write.as_read()).await {
            Ok(live) if live.status().is_success() => {
                serde_json::from_slice(live.body()).unwrap_or_default()
            }
            _ => Value::Null,
        };
        self.policy.check_contents(&object, &live)
    }
}
