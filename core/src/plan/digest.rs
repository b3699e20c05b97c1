//! The digest that names a plan, for `--expect-plan`. It is always taken from the local prediction,
//! so that it needs no more than reads.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::{Operation, Plan};
use crate::fields::content;
use crate::input::manifest::Object;
use crate::model::identity::Identity;
use crate::model::json::Json;
use crate::model::metadata::Metadata;
use crate::model::options::{ApplyOptions, Consent, PruneOptions, UpgradeOptions, WriteOptions};
use crate::model::paths;
use crate::model::paths::Change;
use crate::model::problem::{Problem, Severity};
use crate::snapshot::Entry;

type Hash = [u8; 32];

fn hash(value: &Value) -> Hash {
    Sha256::digest(value.to_string()).into()
}

/// What the write of one object was seen to destroy when the digest was taken.
#[derive(Debug)]
pub struct Reviewed {
    entry: Rc<Entry>,
    /// Each live value that an update replaces, with its path.
    replaced: HashSet<Hash>,
    /// All of the live object, which is what `--recreate` destroys.
    content: Hash,
    /// The live object's `metadata.generation`.
    generation: Option<i64>,
}

impl Reviewed {
    /// Records what a write of the entry would destroy in `live`, which is null for a new object.
    pub fn of(entry: &Rc<Entry>, live: &Value, writing: &WriteOptions) -> Self {
        let replaced = replaced_values(entry, live, None, writing);
        Self {
            entry: entry.clone(),
            replaced: replaced.iter().map(hash).collect(),
            content: hash(&content::without_bookkeeping(live.clone())),
            generation: Metadata::of(live).generation(),
        }
    }

    /// Why an update may not go over `live`, which is newer than the check.
    pub fn objection_to_update(&self, live: &Value, writing: &WriteOptions) -> Option<Problem> {
        // The run's write of a CRD changes what the server shows of an object, such as its defaults.
        // While the generation stays, nobody has written anything but metadata.
        let is_only_shown_anew = self.entry.crd.is_some()
            && self.generation.is_some()
            && self.generation == Metadata::of(live).generation();
        for Change { path, from, .. } in changes(&self.entry, live, None, writing) {
            let was_reviewed = from.is_null()
                || self.replaced.contains(&hash(&json!([path, from])))
                || is_only_shown_anew && !path.starts_with("metadata");
            if !was_reviewed {
                return Some(changed_since_review(&path));
            }
        }
        None
    }

    /// Why `live` may not be deleted, to be created again.
    pub fn objection_to_delete(&self, live: &Value) -> Option<Problem> {
        if hash(&content::without_bookkeeping(live.clone())) == self.content {
            return None;
        }
        Some(changed_since_review(
            "the object, which is to be recreated,",
        ))
    }
}

/// The refusal for a write over something that has changed since the plan was checked.
pub fn changed_since_review(what: &str) -> Problem {
    Problem::new(Severity::Refusal, "the plan has changed")
        .cause(format!("{what} changed after the plan was checked"))
        .hint("review the change again with kubectl applycrd diff")
}

/// The live values that a write would replace, each as a pair of its path and the value.
fn replaced_values(
    entry: &Entry,
    live: &Value,
    schema: Option<&Value>,
    writing: &WriteOptions,
) -> Vec<Value> {
    changes(entry, live, schema, writing)
        .into_iter()
        .map(|change| json!([change.path, change.from]))
        .collect()
}

fn changes(
    entry: &Entry,
    live: &Value,
    schema: Option<&Value>,
    writing: &WriteOptions,
) -> Vec<Change> {
    let after = entry.predict(live, schema, writing).after;
    paths::between(
        &entry.content(live.clone(), writing),
        &entry.content(after, writing),
    )
}

/// A hash for each object that changes, so that their order does not count.
#[derive(Default)]
pub struct Digest(BTreeSet<Hash>);

impl Digest {
    /// Adds the write of one object, if it changes anything. `schema` is from the input's own CRD,
    /// since the cluster's may be hidden from one of the two users.
    pub fn add(
        &mut self,
        entry: &Entry,
        live: &Value,
        schema: Option<&Value>,
        options: &ApplyOptions,
    ) {
        let replaced = replaced_values(entry, live, schema, &options.writing);
        if !replaced.is_empty() {
            let body = sent(&entry.object, entry.target.resource.has_status);
            self.0.insert(hash(&json!([body, replaced])));
            // Only a dry run can tell whether it will be recreated, which destroys all of it.
            if options.writing.may_recreate(&entry.object.id) {
                self.0
                    .insert(hash(&content::without_bookkeeping(live.clone())));
            }
        }
        // What a webhook loses shows only in dry runs, which `--read-only` lacks.
        if let Some(upgrade) = &entry.upgrade
            && options.upgrade.allow_unsafe.covers(&entry.object.id.name)
            && !upgrade.before.converts_by_webhook
        {
            for loss in upgrade.evidence.losses() {
                self.0
                    .insert(hash(&json!(["lost", entry.object.id.name, loss])));
            }
        }
    }

    /// Adds an object whose kind is not served yet.
    pub fn add_new(&mut self, object: &Object, namespace: Option<&String>) {
        self.0
            .insert(hash(&json!([sent(object, false), namespace])));
    }

    /// Adds all that a prune deletes, takes along or takes out of its set.
    pub fn add_prune(&mut self, prune: &Plan) {
        for node in &prune.nodes {
            match &node.operation {
                Operation::Prune(live, _) | Operation::Delete(live, _) => {
                    self.add_leaving(&live.target.id(), "deleted")
                }
                Operation::LeaveSet(live) => self.add_leaving(&live.target.id(), "released"),
                _ => {}
            }
        }
        for live in &prune.deletes.verdict.consented {
            self.add_leaving(&live.target.id(), "deleted");
        }
    }

    /// Adds an object that the prune removes. `fate` tells a delete from a leaving of the set.
    fn add_leaving(&mut self, id: &Identity, fate: &str) {
        self.0
            .insert(hash(&json!([fate, id.group_kind(), id.namespaced_name()])));
    }

    /// Returns the digest as `sha256:HEX`. It also covers the cluster and the flags.
    pub fn finish(self, cluster: &str, options: &ApplyOptions) -> String {
        let digest = hash(&json!([cluster, flags(options), self.0]));
        format!(
            "sha256:{}",
            String::from_iter(digest.map(|byte| format!("{byte:02x}")))
        )
    }
}

/// The options that bear on what a run does. Each field is named here, so that a new one must be
/// given its place.
fn flags(options: &ApplyOptions) -> Value {
    let ApplyOptions {
        writing,
        upgrade: UpgradeOptions {
            migrate,
            allow_unsafe,
        },
        prune,
        // The Namespaces that it adds are in the digest as objects.
        create_namespace: _,
        // These change only how and when a run does its work, and `diff` lacks most of them.
        wait: _,
        wait_for_kinds: _,
        always_write: _,
        preflight: _,
        expect_plan: _,
    } = options;
    let WriteOptions {
        strategy,
        field_manager,
        force,
        validation,
        take_over,
        recreate,
        set_id,
        // These show in the objects as they are sent.
        save_config: _,
        helm_release: _,
        restores: _,
        is_autoscaled: _,
    } = writing;
    let prune = prune.map(|prune| {
        let PruneOptions {
            consent,
            max_members,
        } = prune;
        let Consent {
            delete_instances,
            delete_contents,
        } = consent;
        json!([delete_instances, delete_contents, max_members])
    });
    let names =
        |given: &[String]| BTreeSet::from_iter(given.iter().map(|name| name.trim().to_lowercase()));
    let choices = [*strategy as u8, *force as u8, *validation as u8];
    json!([
        choices,
        field_manager,
        migrate,
        allow_unsafe.all,
        names(&allow_unsafe.crds),
        set_id,
        prune,
        names(recreate),
        names(take_over)
    ])
}

/// The manifest, without the fields that a write does not store.
fn sent(object: &Object, has_status: bool) -> Value {
    let mut body = object.value();
    body.unset(&["metadata", "uid"]);
    body.unset(&["metadata", "resourceVersion"]);
    if has_status {
        body.unset(&["status"]);
    }
    body
}

/// The refusal for a plan whose digest, `actual`, is not the one given to `--expect-plan`.
pub fn mismatch(actual: &str) -> Problem {
    let cause = format!(
        "its digest is {actual}: the input, the flags or the cluster differ from what was reviewed"
    );
    Problem::new(Severity::Refusal, "this is not the expected plan")
        .cause(cause)
        .hint("review it again: kubectl applycrd diff, with the same flags")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::options::Force;
    use crate::plan::tests::entries;
    use crate::testing::yaml;

    fn map(name: &str, data: &str) -> String {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: ns}}, data: {data}}}"
        )
    }

    /// Of ConfigMaps, each given by its name, its live data and its manifest's.
    fn digest(maps: &[(&str, &str, &str)], options: &ApplyOptions) -> String {
        let mut digest = Digest::default();
        for (name, live, new) in maps {
            digest.add(
                &entries(&[&map(name, new)])[0],
                &yaml(&map(name, live)),
                None,
                options,
            );
        }
        digest.finish("cluster", options)
    }

    #[test]
    fn a_digest_changes_with_what_is_sent_and_what_is_replaced() {
        let (a, b, options) = (
            ("a", "{k: old}", "{k: new}"),
            ("b", "{k: old}", "{k: new}"),
            ApplyOptions::default(),
        );
        for (maps, is_same) in [
            (&[b, a][..], true),
            (&[a, ("b", "{k: old, theirs: x}", "{k: new}")], true),
            (&[a, b, ("c", "{k: same}", "{k: same}")], true),
            (&[a], false),
            (&[a, ("b", "{k: old}", "{k: other}")], false),
            (&[a, ("b", "{k: hotfix}", "{k: new}")], false),
        ] {
            assert_eq!(
                digest(maps, &options) == digest(&[a, b], &options),
                is_same,
                "{maps:?}"
            );
        }
    }

    #[test]
    fn a_digest_changes_with_each_consent_and_not_with_pace() {
        type Edit = fn(&mut ApplyOptions);
        let edits: [(Edit, bool); 7] = [
            (|options| options.wait = true, true),
            (|options| options.writing.force = Force::Crds, false),
            (|options| options.writing.recreate.push("job".into()), false),
            (
                |options| options.writing.take_over.push("helm".into()),
                false,
            ),
            (|options| options.upgrade.migrate = true, false),
            (|options| options.upgrade.allow_unsafe.all = true, false),
            (
                |options| options.prune = Some(PruneOptions::default()),
                false,
            ),
        ];
        for (edit, is_same) in edits {
            let mut options = ApplyOptions::default();
            edit(&mut options);
            assert_eq!(
                digest(&[], &options) == digest(&[], &ApplyOptions::default()),
                is_same,
                "{options:?}"
            );
        }
    }

    #[test]
    fn an_update_may_pass_what_it_leaves_alone_and_a_recreation_may_not() {
        let (entry, writing) = (
            Rc::new(entries(&[&map("a", "{k: new}")]).remove(0)),
            WriteOptions::default(),
        );
        let reviewed = Reviewed::of(&entry, &yaml(&map("a", "{k: old}")), &writing);
        for (data, may_update, may_delete) in [
            ("{k: old}", true, true),
            ("{k: old, theirs: x}", true, false),
            ("{k: hotfix}", false, false),
        ] {
            let live = yaml(&map("a", data));
            assert_eq!(
                reviewed.objection_to_update(&live, &writing).is_none(),
                may_update,
                "{data}"
            );
            assert_eq!(
                reviewed.objection_to_delete(&live).is_none(),
                may_delete,
                "{data}"
            );
        }
    }
}
