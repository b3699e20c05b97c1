//! The plan that a reviewer approves: what `diff --save-plan` writes, and what a digest is the hash of.
//!
//! It holds every object as it would be sent and every live value that this may destroy, each as a
//! hash. Nothing in it needs more than reads, and nothing that it allows rests on a prediction.

mod flags;
mod hashes;
pub mod reviewed;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::hashes::{Hashes, Salt, Scope, sha256};
use self::reviewed::LiveView;
use crate::input::manifest::Object;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::options::ApplyOptions;
use crate::model::problem::{Problem, Severity};
use crate::model::resource::Target;
use crate::snapshot::Entry;

/// All that an apply may do.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedPlan {
    /// The release of the plugin that made it, and the only one that reads it.
    plugin_version: String,
    /// A hash of the server's address.
    cluster: String,
    /// The flags that bear on what a run does.
    flags: BTreeMap<String, Value>,
    /// Every object of the input, by its name.
    objects: BTreeMap<String, PlannedWrite>,
    /// What a prune deletes or takes along, by its name.
    deletes: BTreeMap<String, Hashes>,
    /// The members that stay and leave their set.
    leavers: BTreeSet<String>,
    /// For each CRD under `--allow-unsafe`, the objects that lose each field.
    losses: BTreeMap<String, BTreeMap<String, Losers>>,
    /// The only writes and deletes that the host's gate lets through.
    gate: BTreeSet<Allowed>,
    #[serde(skip)]
    salt: Salt,
}

/// The write of one object.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PlannedWrite {
    sent: Hashes,
    /// A hash of each live value that the write may replace, with its place. `None` for a new object.
    replaces: Option<BTreeSet<String>>,
    /// What `--recreate` would destroy, if it may.
    #[serde(skip_serializing_if = "Option::is_none")]
    recreates: Option<Hashes>,
    /// Set if the review read the object at an old version that a webhook converts. The names of its
    /// fields then differ by the time of its write, so its generation is compared instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
}

/// The objects that lose one field: how many, and the few that the review has named.
#[derive(Debug, Serialize, Deserialize)]
struct Losers {
    count: usize,
    named: Vec<String>,
}

impl Losers {
    fn include(&self, actual: &Self) -> bool {
        let are_all_named = self.named.len() == self.count;
        let has_stranger = actual.named.iter().any(|name| !self.named.contains(name));
        actual.count <= self.count && !(are_all_named && has_stranger)
    }
}

/// Requests for the gate. A resource or a name that is `None` stands for any.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Allowed {
    group: String,
    resource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    /// Whether these are deletes. Otherwise they are creates, updates and patches.
    deletes: bool,
}

/// How the plan names an object, such as `Deployment.apps shop/web`.
fn name_of(id: &Identity) -> String {
    format!("{} {}", id.group_kind(), id.namespaced_name())
}

impl SavedPlan {
    /// Starts a plan with no objects. `cluster` stands for the server's address.
    pub fn new(cluster: &str, options: &ApplyOptions) -> Self {
        Self {
            plugin_version: env!("CARGO_PKG_VERSION").into(),
            cluster: sha256(&format!("cluster {cluster}")),
            flags: flags::of(options),
            objects: BTreeMap::new(),
            deletes: BTreeMap::new(),
            leavers: BTreeSet::new(),
            losses: BTreeMap::new(),
            gate: BTreeSet::new(),
            salt: Salt::of(cluster),
        }
    }

    /// Parses a plan's file, for use against this cluster.
    pub fn parse(text: &str, cluster: &str) -> Result<Self, Problem> {
        match serde_json::from_str::<Self>(text) {
            Ok(plan) => Ok(Self {
                salt: Salt::of(cluster),
                ..plan
            }),
            Err(error) => Err(Problem::new(Severity::BadInput, "cannot read the plan")
                .cause(error)
                .hint("give --expect-plan the file as diff --save-plan wrote it")),
        }
    }

    /// The plan's file.
    pub fn text(&self) -> String {
        serde_json::to_string_pretty(self).expect("a plan has only string keys") + "\n"
    }

    /// The digest of a plan's file, as `sha256:HEX`.
    pub fn digest(text: &str) -> String {
        format!("sha256:{}", sha256(text))
    }

    fn allow(&mut self, target: &Target, deletes: bool) {
        let api = &target.resource.api;
        self.gate.insert(Allowed {
            group: api.group.clone(),
            resource: Some(api.plural.clone()),
            namespace: target.namespace.clone(),
            name: target.name.clone(),
            deletes,
        });
    }

    /// Adds the write of one object, whether or not it is thought to change. `live` is null for a new
    /// one. `schema` is from the input's own CRD, since the cluster's may be hidden from the reviewer.
    pub fn add(
        &mut self,
        entry: &Entry,
        live: &Value,
        schema: Option<&Value>,
        options: &ApplyOptions,
    ) {
        let id = &entry.object.id;
        let writing = &options.writing;
        let salt = self.salt.for_object(id);
        let mut planned = PlannedWrite {
            sent: salt.hashes(id, &sent(&entry.object, entry.target.resource.has_status)),
            ..PlannedWrite::default()
        };
        self.allow(&entry.target, false);
        if !live.is_null() {
            let at_stake = LiveView::new(entry, live, schema, writing).at_stake(live);
            planned.replaces = Some(
                at_stake
                    .iter()
                    .map(|value| salt.hash_at_stake(value))
                    .collect(),
            );
            let old_crd = entry.crd.as_ref().and_then(|crd| crd.upgrade.as_ref());
            if old_crd.is_some_and(|upgrade| upgrade.after.converts_by_webhook)
                && live["apiVersion"] != *id.api_version
            {
                planned.generation = Metadata::of(live).generation();
            }
            // A wrong prediction is safe: the plan omits the recreation, and the apply refuses it.
            let changes = || {
                entry.content(entry.predict(live, schema, writing).after, writing)
                    != entry.content(live.clone(), writing)
            };
            if writing.may_recreate(id) && changes() {
                planned.recreates = Some(match schema {
                    Some(schema) => salt.contents_under_new_crd(id, live, schema),
                    None => salt.contents(id, live, Scope::WithMetadata),
                });
                self.allow(&entry.target, true);
            }
        }
        self.objects.insert(name_of(id), planned);
        self.add_upgrade(entry, options);
    }

    /// Adds what the write of a CRD does to its objects.
    fn add_upgrade(&mut self, entry: &Entry, options: &ApplyOptions) {
        let Some(crd) = &entry.object.defines else {
            return;
        };
        if options.upgrade.migrate {
            self.allow(&crd.resource(crd.storage()).all(), false);
        }
        // What a webhook loses shows only in dry runs, which `--read-only` lacks.
        if let Some(upgrade) = &entry.upgrade
            && options.upgrade.allow_unsafe.covers(&crd.name)
            && !upgrade.before.converts_by_webhook
        {
            for (field, holders) in upgrade.evidence.losses() {
                let losers = Losers {
                    count: holders.count,
                    named: holders.names().to_vec(),
                };
                self.losses
                    .entry(crd.name.clone())
                    .or_default()
                    .insert(field.clone(), losers);
            }
        }
    }

    /// Adds an object whose kind is not served yet. Its scope is not known, so it is planned both with
    /// the `namespace` that it would get and with none.
    pub fn add_unserved(&mut self, object: &Object, namespace: Option<&String>) {
        for namespace in [namespace.cloned(), None] {
            let id = Identity {
                namespace: namespace.clone(),
                ..object.id.clone()
            };
            let sent = self.salt.for_object(&id).hashes(&id, &sent(object, true));
            self.objects.insert(
                name_of(&id),
                PlannedWrite {
                    sent,
                    ..PlannedWrite::default()
                },
            );
            let (group, name) = (id.group().to_owned(), Some(id.name));
            self.gate.insert(Allowed {
                group,
                resource: None,
                namespace,
                name,
                deletes: false,
            });
        }
    }

    /// Adds the parent of the run's set.
    pub fn add_parent(&mut self, parent: &Target) {
        self.allow(parent, false);
    }

    /// Adds an object that a prune deletes, or that goes with one that it deletes. `schema` is from the
    /// input's own CRD.
    pub fn add_delete(&mut self, target: &Target, live: &Value, schema: Option<&Value>) {
        let id = target.id();
        let salt = self.salt.for_object(&id);
        let contents = match schema {
            Some(schema) => salt.contents_under_new_crd(&id, live, schema),
            None => salt.contents(&id, live, Scope::SpecAndData),
        };
        self.deletes.insert(name_of(&id), contents);
        self.allow(target, true);
    }

    /// Adds a member that stays, and leaves its set.
    pub fn add_leaver(&mut self, target: &Target) {
        self.leavers.insert(name_of(&target.id()));
        self.allow(target, false);
    }

    /// A refusal for each thing in the `actual` plan that this one does not have. Live values are left
    /// to [`reviewed::Reviewed`], since the run's own earlier writes may have changed them.
    pub fn objections(&self, actual: &Self) -> Vec<Problem> {
        if self.cluster != actual.cluster {
            return vec![not_planned("it was made for another server's address")];
        }
        let mut causes = Vec::new();
        for (flag, value) in &actual.flags {
            if self.flags.get(flag) != Some(value) {
                causes.push(format!("{flag} differs"));
            }
        }
        for (name, write) in &actual.objects {
            match self.objects.get(name) {
                None => causes.push(format!("{name} is not in it")),
                Some(planned) => {
                    if let Some(fields) = planned.sent.difference(&write.sent) {
                        causes.push(format!("the manifest of {name} differs in {fields}"));
                    }
                }
            }
        }
        for (name, contents) in &actual.deletes {
            match self.deletes.get(name) {
                None => causes.push(format!("it does not delete {name}")),
                Some(planned) => {
                    if let Some(fields) = planned.difference(contents) {
                        causes.push(format!(
                            "{name}, which is to be deleted, has changed in {fields}"
                        ));
                    }
                }
            }
        }
        for name in actual.leavers.difference(&self.leavers) {
            causes.push(format!("it does not take {name} out of its set"));
        }
        for (crd, fields) in &actual.losses {
            for (field, losers) in fields {
                let planned = self.losses.get(crd).and_then(|fields| fields.get(field));
                if !planned.is_some_and(|planned| planned.include(losers)) {
                    causes.push(format!("other objects of {crd} would lose {field}"));
                }
            }
        }
        causes.into_iter().map(not_planned).collect()
    }
}

/// The manifest, without what a write does not store, and without the namespace, which the plan has in
/// the object's name.
fn sent(object: &Object, has_status: bool) -> Value {
    let mut body = object.value();
    for field in ["uid", "resourceVersion", "namespace"] {
        body.unset(&["metadata", field]);
    }
    if has_status {
        body.unset(&["status"]);
    }
    body
}

const REVIEW_AGAIN: &str = "review the change anew with kubectl applycrd diff, with the same flags";

fn not_planned(cause: impl std::fmt::Display) -> Problem {
    Problem::new(Severity::Refusal, "this is more than the plan allows")
        .cause(cause)
        .hint(REVIEW_AGAIN)
}

/// The refusal for a plan whose digest, `actual`, is not the one given to `--expect-plan`.
pub fn mismatch(actual: &str) -> Problem {
    let cause = format!(
        "its digest is {actual}: the input, the flags or the cluster differ from what was reviewed"
    );
    Problem::new(Severity::Refusal, "this is not the expected plan")
        .cause(cause)
        .hint(REVIEW_AGAIN)
}

/// The refusal for a write over something that has changed since the plan was made.
pub fn changed_since_review(cause: &str) -> Problem {
    Problem::new(Severity::Refusal, "the cluster has changed")
        .cause(format!("since the plan was made, {cause}"))
        .hint(REVIEW_AGAIN)
}
