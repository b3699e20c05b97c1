//! Which faults of a dry run another write of the same run may mend. Those are no reason to refuse
//! it.

use std::collections::{HashMap, HashSet};

use crate::check::dry_run::Prerequisites;
use crate::model::api_error::{ApiError, Reason};
use crate::model::identity::ObjectKey;
use crate::model::kinds::Stage;
use crate::plan::references;
use crate::snapshot::trial::Trial;
use crate::snapshot::{Entry, Snapshot};

/// The writes that will change something.
pub struct Pending<'a> {
    prerequisites: Prerequisites,
    /// The entries that change, by their names.
    by_name: HashMap<&'a str, Vec<&'a Entry>>,
    changing: HashSet<ObjectKey>,
    /// The Namespaces that change.
    namespaces: HashSet<&'a str>,
    /// The namespaces whose quotas or limit ranges change.
    limited: HashSet<&'a str>,
    /// Whether something that may serve or configure a webhook changes, and can be written.
    may_cure_webhook: bool,
}

impl<'a> Pending<'a> {
    /// Collects the changing writes from the snapshot's dry runs.
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut pending = Self {
            prerequisites: Prerequisites::of(snapshot.entries.iter()),
            by_name: HashMap::new(),
            changing: HashSet::new(),
            namespaces: HashSet::new(),
            limited: HashSet::new(),
            may_cure_webhook: false,
        };
        for entry in &snapshot.entries {
            let id = &entry.object.id;
            let trial = match snapshot.trials.get(&id.key()) {
                None | Some(Trial::Passed { changes: false, .. }) => continue,
                Some(trial) => trial,
            };
            pending.by_name.entry(&id.name).or_default().push(entry);
            pending.changing.insert(id.key());
            if id.is_namespace() {
                pending.namespaces.insert(&id.name);
            } else if id.is("", "ResourceQuota") || id.is("", "LimitRange") {
                pending.limited.extend(id.namespace.as_deref());
            }
            let is_behind_webhook =
                matches!(entry.stage, Stage::Workload | Stage::Admission | Stage::Crd)
                    || ["Service", "Secret", "Endpoints"]
                        .iter()
                        .any(|kind| id.is("", kind));
            pending.may_cure_webhook |= is_behind_webhook && trial.error().is_none();
        }
        pending
    }

    /// Whether another write of the run may remove the cause of the error that the entry's dry run
    /// got.
    pub fn may_fix(&self, entry: &Entry, error: &ApiError) -> bool {
        let is_in = |names: &HashSet<&str>| {
            entry
                .object
                .id
                .namespace
                .as_deref()
                .is_some_and(|name| names.contains(name))
        };
        let names_earlier = || {
            let mut named = error
                .words()
                .filter_map(|word| self.by_name.get(word))
                .flatten();
            named.any(|other| {
                other.stage <= entry.stage
                    && !std::ptr::eq(*other, entry)
                    && error.may_name(&other.object.id)
            })
        };
        match error.reason {
            Reason::Missing { .. } => {
                self.prerequisites.explain(entry, error)
                    || entry.stage >= Stage::Custom && names_earlier()
            }
            // The real write is retried until the cluster's controllers have caught up.
            Reason::NotReady => true,
            Reason::WebhookDown(_) | Reason::ConversionFailed => self.may_cure_webhook,
            Reason::Constrained => is_in(&self.namespaces) || is_in(&self.limited),
            Reason::Denied => is_in(&self.namespaces) || names_earlier(),
            // The access reviews judge a binding by its role as the input has it.
            Reason::Forbidden if error.is_escalation() => references::of(&entry.object)
                .iter()
                .any(|role| self.changing.contains(role)),
            _ => false,
        }
    }
}
