//! The order that annotations ask for under `--wait`: sync waves, and `depends-on`.

use std::collections::{HashMap, HashSet};

use super::{Entry, Snapshot};
use crate::model::annotations;
use crate::model::annotations::{DEPENDS_ON, SYNC_WAVE};
use crate::model::identity::{Identity, ObjectKey};
use crate::model::kinds::Stage;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Severity};
use crate::model::resource::Target;

#[derive(Default)]
pub struct Order {
    /// Where it is not 0.
    waves: HashMap<ObjectKey, i64>,
    dependencies: HashMap<ObjectKey, Vec<Identity>>,
    /// The dependencies that only the cluster has.
    pub outside: Vec<Target>,
}

impl Order {
    pub fn of(snapshot: &Snapshot, selection: &Selection) -> (Self, Vec<Problem>) {
        let (mut order, mut problems) = (Self::default(), Vec::new());
        let keys: HashSet<_> = snapshot
            .entries
            .iter()
            .map(|entry| entry.object.id.key())
            .collect();
        for entry in &snapshot.entries {
            let (object, key) = (&entry.object, entry.object.id.key());
            let mut fault = |cause: String, hint| {
                problems.push(
                    object
                        .cannot(Severity::BadInput, "order")
                        .cause(cause)
                        .hint(hint),
                )
            };
            // Objects of any wave may need these.
            if let Some(wave) = object
                .annotation(SYNC_WAVE)
                .filter(|_| entry.stage > Stage::Crd)
            {
                match wave.trim().parse() {
                    Ok(wave) => drop(order.waves.insert(key.clone(), wave)),
                    Err(_) => fault(format!("{SYNC_WAVE} is \"{wave}\""), "give a whole number"),
                }
            }
            for text in object
                .annotation(DEPENDS_ON)
                .unwrap_or_default()
                .split(',')
                .map(str::trim)
                .filter(|text| !text.is_empty())
            {
                let Some(id) = annotations::dependency(text) else {
                    fault(
                        format!("{DEPENDS_ON} has \"{text}\""),
                        "write GROUP/namespaces/NAMESPACE/KIND/NAME, or GROUP/KIND/NAME",
                    );
                    continue;
                };
                let moved = Identity {
                    namespace: id
                        .namespace
                        .as_ref()
                        .and(selection.override_namespace.clone()),
                    ..id.clone()
                };
                order.dependencies.entry(key.clone()).or_default().push(
                    if keys.contains(&moved.key()) {
                        moved
                    } else {
                        id
                    },
                );
            }
        }
        (order, problems)
    }

    pub fn wave(&self, entry: &Entry) -> i64 {
        self.waves.get(&entry.object.id.key()).copied().unwrap_or(0)
    }

    /// Their versions are not known.
    pub fn dependencies(&self, entry: &Entry) -> &[Identity] {
        self.dependencies
            .get(&entry.object.id.key())
            .map_or(&[], Vec::as_slice)
    }

    /// Whether it may wait long, so that no stage should wait for it.
    pub fn is_held(&self, entry: &Entry) -> bool {
        !self.dependencies(entry).is_empty() || entry.needs().any(|need| self.is_held(need))
    }

    /// The dependencies that are not among the snapshot's entries, each once and with its first dependent.
    pub fn foreign<'a>(&'a self, snapshot: &'a Snapshot) -> Vec<(&'a Identity, &'a Entry)> {
        let mut seen: HashSet<_> = snapshot
            .entries
            .iter()
            .map(|entry| entry.object.id.key())
            .collect();
        let all = snapshot.entries.iter().flat_map(|entry| {
            self.dependencies(entry)
                .iter()
                .map(move |id| (id, &**entry))
        });
        all.filter(|(id, _)| seen.insert(id.key())).collect()
    }
}

pub fn unfound(dependency: &Identity, dependent: &Entry) -> Problem {
    let cause = format!(
        "it depends on {dependency}, which is neither in the cluster nor among what this run applies first"
    );
    dependent
        .object
        .cannot(Severity::BadInput, "order")
        .cause(cause)
        .hint(format!("add it to the input, or correct {DEPENDS_ON}"))
}
