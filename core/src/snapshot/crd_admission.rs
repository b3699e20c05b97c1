//! The input's admission objects that judge the writes of CRDs. A live one may deny the new CRDs,
//! and its new release be the cure, so the plan must not hold it back behind them.

use std::collections::HashSet;

use serde_json::Value;

use super::{Entry, Live};
use crate::model::json::Json;
use crate::model::kinds::{CRD_GROUP, CRD_PLURAL};
use crate::model::options::WriteOptions;

const GROUP: &str = "admissionregistration.k8s.io";

/// How an admission object judges CRDs.
#[derive(Debug, Clone, PartialEq)]
pub enum CrdAdmission {
    /// It is the policy of this name, or a binding of it. It needs no pod, so it is written first.
    Policy(String),
    /// It configures webhooks. It follows the pods that serve them, even if a CRD has failed.
    Webhooks,
}

/// Whether the entry is an admission policy or a binding of one, which [`mark`] needs to have read.
pub fn is_policy_or_binding(entry: &Entry) -> bool {
    entry.object.id.group() == GROUP
        && entry
            .object
            .id
            .kind
            .starts_with("ValidatingAdmissionPolicy")
}

/// Sets `crd_admission` on each entry that exists, judges CRDs, and is predicted to change.
pub fn mark(entries: &mut [Entry], writing: &WriteOptions) {
    let mut policies = HashSet::new();
    for entry in entries
        .iter()
        .filter(|entry| entry.object.id.is(GROUP, "ValidatingAdmissionPolicy"))
    {
        let policy = live_object(entry).unwrap_or_else(|| entry.object.value());
        if covers_crds(&policy["spec"]["matchConstraints"]["resourceRules"]) {
            policies.insert(entry.object.id.name.clone());
        }
    }
    for entry in entries
        .iter_mut()
        .filter(|entry| entry.object.id.group() == GROUP)
    {
        let Some(live) = live_object(entry) else {
            continue;
        };
        let policy = live["spec"]["policyName"]
            .as_str()
            .unwrap_or(&entry.object.id.name);
        let admission = if is_policy_or_binding(entry) && policies.contains(policy) {
            CrdAdmission::Policy(policy.into())
        } else if live["webhooks"]
            .list()
            .iter()
            .any(|webhook| covers_crds(&webhook["rules"]))
        {
            CrdAdmission::Webhooks
        } else {
            continue;
        };
        if entry.may_change(writing) {
            entry.crd_admission = Some(admission);
        }
    }
}

fn live_object(entry: &Entry) -> Option<Value> {
    let Live::Present(json) = &entry.live else {
        return None;
    };
    serde_json::from_slice(json).ok()
}

fn covers_crds(rules: &Value) -> bool {
    let has_any =
        |list: &Value, names: &[&str]| list.list().iter().any(|name| names.contains(&name.text()));
    rules.list().iter().any(|rule| {
        has_any(&rule["apiGroups"], &[CRD_GROUP, "*"])
            && has_any(&rule["resources"], &[CRD_PLURAL, "*", "*/*"])
    })
}
