//! The order that annotations ask for under `--wait`: sync waves, and `depends-on`.

use std::collections::{HashMap, HashSet};

use super::{Entry, Snapshot};
use crate::input::hooks::SyncPhase;
use crate::model::annotations;
use crate::model::annotations::{DEPENDS_ON, SYNC_WAVE};
use crate::model::identity::{Identity, ObjectKey};
use crate::model::kinds::Stage;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Severity};
use crate::model::resource::Target;

/// One step in Argo CD's order: a sync wave within a phase.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wave {
    phase: SyncPhase,
    number: i64,
}

/// The sync wave and the dependencies of each object.
#[derive(Default)]
pub struct Order {
    /// The wave of each object. Namespaces and CRDs count as in wave 0.
    waves: HashMap<ObjectKey, Wave>,
    /// What each object's `depends-on` names.
    dependencies: HashMap<ObjectKey, Vec<Identity>>,
    /// The dependencies that only the cluster has.
    pub outside: Vec<Target>,
}

impl Order {
    /// Reads the annotations of every entry. Also returns a problem for each that cannot be parsed.
    pub fn of(snapshot: &Snapshot, selection: &Selection) -> (Self, Vec<Problem>) {
        let mut order = Self::default();
        let mut problems = Vec::new();
        let input_keys = keys_of(snapshot);
        for entry in &snapshot.entries {
            let object = &entry.object;
            let key = object.id.key();
            let mut report = |cause: String, hint| {
                let problem = object.cannot(Severity::BadInput, "order");
                problems.push(problem.cause(cause).hint(hint));
            };
            // Namespaces and CRDs have no wave, since objects of any wave may need them.
            if entry.stage > Stage::Crd {
                let phase = SyncPhase::of(object);
                let text = object.annotation(SYNC_WAVE).unwrap_or("0".into());
                if let Ok(number) = text.trim().parse() {
                    order.waves.insert(key.clone(), Wave { phase, number });
                } else {
                    report(format!("{SYNC_WAVE} is \"{text}\""), "give a whole number");
                }
            }
            // What a copy once depended on may be gone, and must not stop its restore.
            if object.is_from_backup() {
                continue;
            }
            let depends_on = object.annotation(DEPENDS_ON).unwrap_or_default();
            for text in depends_on.split(',').map(str::trim) {
                if text.is_empty() {
                    continue;
                }
                let Some(id) = annotations::dependency(text) else {
                    report(
                        format!("{DEPENDS_ON} has \"{text}\""),
                        "write GROUP/namespaces/NAMESPACE/KIND/NAME, or GROUP/KIND/NAME",
                    );
                    continue;
                };
                // A dependency within the input moves with it to the overriding namespace.
                let mut moved = id.clone();
                if moved.namespace.is_some() {
                    moved.namespace = selection.override_namespace.clone();
                }
                let dependency = if input_keys.contains(&moved.key()) {
                    moved
                } else {
                    id
                };
                order
                    .dependencies
                    .entry(key.clone())
                    .or_default()
                    .push(dependency);
            }
        }
        (order, problems)
    }

    /// The entry's sync wave, which is 0 unless it names another.
    pub fn wave(&self, entry: &Entry) -> Wave {
        self.waves
            .get(&entry.object.id.key())
            .copied()
            .unwrap_or_default()
    }

    /// The objects that the entry's `depends-on` names. Their API versions are not known.
    pub fn dependencies(&self, entry: &Entry) -> &[Identity] {
        self.dependencies
            .get(&entry.object.id.key())
            .map_or(&[], Vec::as_slice)
    }

    /// Whether the entry, its Namespace or its CRD has dependencies. It may then wait long, so no
    /// stage should wait for it.
    pub fn is_held(&self, entry: &Entry) -> bool {
        !self.dependencies(entry).is_empty() || entry.needs().any(|need| self.is_held(need))
    }

    /// The dependencies that are not among the snapshot's entries, each once and with its first
    /// dependent.
    pub fn foreign<'a>(&'a self, snapshot: &'a Snapshot) -> Vec<(&'a Identity, &'a Entry)> {
        let mut seen = keys_of(snapshot);
        let mut foreign = Vec::new();
        for entry in &snapshot.entries {
            for id in self.dependencies(entry) {
                if seen.insert(id.key()) {
                    foreign.push((id, &**entry));
                }
            }
        }
        foreign
    }
}

fn keys_of(snapshot: &Snapshot) -> HashSet<ObjectKey> {
    snapshot
        .entries
        .iter()
        .map(|entry| entry.object.id.key())
        .collect()
}

/// The error for a dependency that neither the input nor the cluster has.
pub fn missing_dependency(dependency: &Identity, dependent: &Entry) -> Problem {
    let cause = format!(
        "it depends on {dependency}, which is neither in the cluster nor among what \
         this run applies first"
    );
    dependent
        .object
        .cannot(Severity::BadInput, "order")
        .cause(cause)
        .hint(format!("add it to the input, or correct {DEPENDS_ON}"))
}
