//! Enforces a policy's `contents` on what the server would store.
//!
//! The gate does not work out what a request means. It sends the same request as a dry run and judges
//! the answer, so no patch and no odd spelling can mean one thing here and another there.

use std::hash::{BuildHasher, RandomState};

use applycrd_privileges::Kind;
use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use super::gate::{Answer, Gate};
use crate::boundary::{Access, Problem, Severity};
use crate::policy::Denial;
use crate::policy::request::ApiRequest;

/// How many locks all objects share. Two that share one only take turns.
const LOCKS: usize = 1024;

/// Keeps the writes of one object apart. Two that each pass alone could together store what neither may.
pub struct WriteLocks {
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl Default for WriteLocks {
    fn default() -> Self {
        Self {
            locks: (0..LOCKS).map(|_| Mutex::new(())).collect(),
            hasher: RandomState::new(),
        }
    }
}

impl WriteLocks {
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
pub enum DryRunVerdict {
    /// The write may be sent.
    Allowed,
    /// The write may be sent, since it changes only who owns the object's fields or which set it is in.
    OnlyBookkeeping,
    /// The dry run failed, and its error is returned as the write's answer.
    Failed(Answer),
    /// The write would store a privilege that policy does not allow.
    Denied(Denial),
}

impl Gate {
    /// Sends a write as a dry run, and judges the object that comes back.
    pub(super) async fn dry_run_and_judge(&self, write: &ApiRequest) -> DryRunVerdict {
        let object = match self.send_own(&write.as_dry_run()).await {
            Ok(answer) if answer.status().is_success() => object_in(&answer),
            other => return DryRunVerdict::Failed(other),
        };
        if Kind::of(&object).is_none() {
            return DryRunVerdict::Denied(Denial {
                cause: "the server's answer is not an object that contents can judge".into(),
                hint: "check any proxy in front of the server".into(),
            });
        }
        if self.policy.check_contents(&object, &Value::Null).is_ok() {
            return DryRunVerdict::Allowed;
        }
        // Some of it may be there already, and only be left in place.
        let live = self.read_live(write).await;
        match self.policy.check_contents(&object, &live) {
            Ok(()) => DryRunVerdict::Allowed,
            Err(_) if without_bookkeeping(object) == without_bookkeeping(live) => {
                DryRunVerdict::OnlyBookkeeping
            }
            Err(denial) => DryRunVerdict::Denied(denial),
        }
    }

    /// Judges what a write has stored. That differs from its dry run only if something else changed the
    /// object in between, or if admission treats the two differently.
    pub(super) async fn confirm_contents(
        &self,
        write: &ApiRequest,
        answer: &Response<Bytes>,
    ) -> Result<(), Problem> {
        let object = object_in(answer);
        if self.policy.check_contents(&object, &Value::Null).is_ok() {
            return Ok(());
        }
        let live = self.read_live(write).await;
        self.policy
            .check_contents(&object, &live)
            .map_err(|denial| Problem {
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

    /// The object that a request writes, or null if there is none or it cannot be read.
    async fn read_live(&self, write: &ApiRequest) -> Value {
        let answer = self.send_own(&write.as_read()).await;
        answer.map_or(Value::Null, |answer| object_in(&answer))
    }
}

/// The object in a successful answer, and otherwise null.
fn object_in(answer: &Response<Bytes>) -> Value {
    if !answer.status().is_success() {
        return Value::Null;
    }
    serde_json::from_slice(answer.body()).unwrap_or_default()
}

/// An object without the parts that give no privilege, and that a run patches apart from the rest.
fn without_bookkeeping(mut object: Value) -> Value {
    for (parent, key) in [
        ("", "status"),
        ("/metadata", "managedFields"),
        ("/metadata", "resourceVersion"),
        ("/metadata", "generation"),
        ("/metadata/labels", "applyset.kubernetes.io/part-of"),
    ] {
        if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
            fields.remove(key);
        }
    }
    if object["metadata"]["labels"] == json!({})
        && let Some(Value::Object(metadata)) = object.get_mut("metadata")
    {
        metadata.remove("labels");
    }
    object
}
