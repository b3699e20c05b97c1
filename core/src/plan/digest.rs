//! Names a plan. It is always taken from the local prediction, so that it needs no more than reads.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::input::manifest::Object;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::options::Writing;
use crate::model::paths;
use crate::model::paths::Change;
use crate::model::problem::{Problem, Severity};
use crate::snapshot::{Entry, Reviewed};

type Hash = [u8; 32];

fn hash(value: &Value) -> Hash {
    Sha256::digest(value.to_string()).into()
}

impl Reviewed {
    /// Why the write may not go over `live`, which is newer than the check.
    pub fn objection(&self, entry: &Entry, live: &Value, writing: &Writing) -> Option<Problem> {
        let changes = changes(entry, live, None, writing);
        let unseen = changes.iter().find(|change| {
            !change.from.is_null() && !self.replaced.contains(&hash(&json!([change.path, change.from])))
        })?;
        let refusal = Problem::new(Severity::Refusal, "the plan has changed")
            .cause(format!("{} changed after the plan was checked", unseen.path));
        Some(refusal.hint("review the change again with kubectl applycrd diff"))
    }
}

fn changes(entry: &Entry, live: &Value, schema: Option<&Value>, writing: &Writing) -> Vec<Change> {
    let after = entry.predict(live, schema, writing).after;
    paths::between(&entry.content(live.clone(), writing), &entry.content(after, writing))
}

/// A hash for each object that changes, so that their order does not count.
#[derive(Default)]
pub struct Digest(BTreeSet<Hash>);

impl Digest {
    /// `schema` is from the input's own CRD, since the cluster's may be hidden from one of the two users.
    pub fn add(&mut self, entry: &Entry, live: &Value, schema: Option<&Value>, writing: &Writing) -> Reviewed {
        let replaced = |schema| {
            Vec::from_iter(
                changes(entry, live, schema, writing).into_iter().map(|change| json!([change.path, change.from])),
            )
        };
        let seen = replaced(schema);
        if !seen.is_empty() {
            self.0.insert(hash(&json!([sent(&entry.object, entry.target.resource.has_status), seen])));
        }
        // What a webhook loses shows only in dry runs, which `--read-only` lacks.
        if let Some(upgrade) =
            entry.upgrade.as_ref().filter(|one| writing.allow_unsafe && !one.before.converts_by_webhook)
        {
            self.0.extend(upgrade.evidence.losses().map(|loss| hash(&json!(["lost", entry.object.id.name, loss]))));
        }
        Reviewed { replaced: if schema.is_some() { replaced(None) } else { seen }.iter().map(hash).collect() }
    }

    /// For an object whose kind is not served yet.
    pub fn add_new(&mut self, object: &Object, namespace: Option<&String>) {
        self.0.insert(hash(&json!([sent(object, false), namespace])));
    }

    /// `fate` tells a delete from a leaving of the set.
    pub fn add_leaving(&mut self, id: &Identity, fate: &str) {
        self.0.insert(hash(&json!([fate, id.group_kind(), id.short()])));
    }

    pub fn finish(self, cluster: &str, writing: &Writing) -> String {
        let names = |given: &[String]| BTreeSet::from_iter(given.iter().map(|name| name.trim().to_lowercase()));
        let flags = json!([
            writing.strategy as u8,
            writing.force as u8,
            writing.validation as u8,
            writing.field_manager,
            writing.migrate,
            writing.allow_unsafe,
            writing.set_id,
            writing.prune.map(|consent| [consent.delete_instances, consent.delete_contents]),
            writing.max_prune,
            names(&writing.recreate),
            names(&writing.take_over),
        ]);
        let digest = hash(&json!([cluster, flags, self.0]));
        format!("sha256:{}", String::from_iter(digest.map(|byte| format!("{byte:02x}"))))
    }
}

fn sent(object: &Object, has_status: bool) -> Value {
    let mut body = object.value();
    body.unset(&["metadata", "uid"]);
    body.unset(&["metadata", "resourceVersion"]);
    if has_status {
        body.unset(&["status"]);
    }
    body
}

pub fn mismatch(actual: &str) -> Problem {
    let cause = format!("its digest is {actual}: the input, the flags or the cluster differ from what was reviewed");
    Problem::new(Severity::Refusal, "this is not the expected plan")
        .cause(cause)
        .hint("review it again: kubectl applycrd diff, with the same flags")
}
