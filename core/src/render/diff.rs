//! `diff`: a change as a unified diff, as a short summary, and as JSON.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::images;
use crate::crd::upgrade::{changes, compatibility};
use crate::fields::content;
use crate::model::action::Action;
use crate::model::identity::{Identity, ObjectKey};
use crate::model::paths;
use crate::model::paths::Change;
use crate::model::problem::{Problem, Severity};

/// What happens to one object.
pub struct Difference {
    pub(super) id: Identity,
    pub(super) action: &'static str,
    pub(super) changes: Vec<Change>,
    /// What the change means for the users of a CRD that exists, most harmful first.
    pub(super) notes: Vec<String>,
    /// The images before and after, where they differ. An empty one means that the other is added or removed.
    pub(super) images: BTreeSet<[String; 2]>,
    /// Whether the object exists, and this run is the first to manage it or to have it in its set.
    pub is_adopted: bool,
    /// The name of its bundle, in a project.
    pub bundle: Option<String>,
}

impl Difference {
    /// Compares an object's content before and after `action`, or returns `None` if nothing happens
    /// to it. Where the object does not exist, its content is null.
    pub fn of(id: &Identity, action: Action, mut before: Value, mut after: Value) -> Option<Self> {
        let action = match action {
            Action::Recreated => "recreated",
            _ if before == after => return None,
            Action::Created => "created",
            Action::Pruned => "pruned",
            _ => "configured",
        };
        content::hide_secret(id, &mut before, &mut after);
        let is_upgrade = id.is_crd() && !before.is_null() && !after.is_null();
        let notes = if is_upgrade {
            compatibility::summary(&before, &after)
        } else {
            Vec::new()
        };
        Some(Self {
            id: id.clone(),
            action,
            changes: paths::between(&before, &after),
            notes,
            images: if id.is_crd() {
                BTreeSet::new()
            } else {
                images::changed(&before, &after)
            },
            is_adopted: false,
            bundle: None,
        })
    }

    /// Notes that these fields change, though they are immutable.
    pub fn note_immutable(&mut self, fields: &[String]) {
        self.notes
            .extend(fields.iter().map(|field| format!("immutable: {field}")));
    }

    /// The object that it is about.
    pub fn key(&self) -> ObjectKey {
        self.id.key()
    }

    /// Notes that the objects of this CRD are stored anew.
    pub fn note_migration(&mut self) {
        self.notes
            .insert(0, "warning: --migrate rewrites every stored object".into());
    }

    /// Drops the changes that only the JSON form shows, which for a CRD may be megabytes.
    pub fn abridged(mut self) -> Self {
        if matches!(self.action, "created" | "pruned") {
            self.changes.clear();
        } else if self.id.is_crd() {
            self.changes
                .retain(|change| !is_schema_or_version(&change.path));
        }
        self
    }

    /// Prints a line with the object, its action and the changed paths, and below it each note.
    pub fn summary(&self) -> String {
        let Self { id, action, .. } = self;
        let mut heading = format!("{}/{}", id.group_kind().to_lowercase(), id.name);
        if let Some(namespace) = &id.namespace {
            heading += &format!(" in {namespace}");
        }
        heading += &format!(" {action}");
        let paths =
            Vec::from_iter(self.changes.iter().map(|change| change.path.as_str())).join(", ");
        if !paths.is_empty() {
            heading += &format!(": {paths}");
        }
        let mut text = one_line(&heading) + "\n";
        for note in &self.notes {
            text += &format!("  {}\n", one_line(note));
        }
        text
    }

    /// The object's entry in the JSON output.
    pub fn json(&self) -> Value {
        let Identity {
            api_version,
            kind,
            namespace,
            name,
        } = &self.id;
        let changes = Vec::from_iter(
            self.changes
                .iter()
                .map(|Change { path, from, to }| json!({"path": path, "from": from, "to": to})),
        );
        let namespace = namespace.as_deref().unwrap_or_default();
        let mut entry = json!({
            "apiVersion": api_version,
            "kind": kind,
            "namespace": namespace,
            "name": name,
            "action": self.action,
            "changes": changes,
            "notes": self.notes,
        });
        if let Some(bundle) = &self.bundle {
            entry["bundle"] = bundle.clone().into();
        }
        entry
    }
}

/// Whether a path in a CRD leads into a schema, or to a whole entry of `spec.versions`.
fn is_schema_or_version(path: &str) -> bool {
    if path.starts_with("spec.versions") {
        return path.contains(".schema") || path.ends_with(']');
    }
    path.starts_with("spec.validation")
}

/// Escapes line breaks, so that a key or a pattern cannot pass for a line of output of its own.
pub fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}

/// Prints a problem that a check found in both forms: as a line of a summary, and as JSON.
pub fn finding(problem: &Problem) -> (String, Value) {
    let severity = match problem.severity {
        Severity::Warning => "warning",
        Severity::Refusal => "refused",
        Severity::Failure | Severity::BadInput => "failed",
    };
    let cause = match &problem.cause {
        Some(cause) => format!(": {}", cause.replace('\n', "; ")),
        None => String::new(),
    };
    let line = format!("{severity}: {}{cause}\n", one_line(&problem.title));
    let mut json = json!({
        "severity": severity,
        "message": problem.title,
        "cause": problem.cause,
        "hint": problem.hint,
    });
    if let Some(bundle) = problem.bundle() {
        json["bundle"] = bundle.into();
    }
    (line, json)
}

/// The unified diff of one object, under a comment if the object is deleted.
pub fn unified_with_heading(
    id: &Identity,
    action: Action,
    before: Value,
    after: Value,
) -> Option<String> {
    let diff = unified(id, before, after);
    match action {
        Action::Recreated => Some(format!(
            "# {id}: recreated, without what others added to it\n{}",
            diff.unwrap_or_default()
        )),
        Action::Pruned => Some(format!("# {id}: pruned\n{}", diff?)),
        _ => diff,
    }
}

/// The unified diff of one object, or `None` if it does not change. Comments above that of a CRD
/// sum up its changes.
pub fn unified(id: &Identity, before: Value, after: Value) -> Option<String> {
    if before == after {
        return None;
    }
    let summary = if id.is_crd() && !before.is_null() {
        changes::summary(&before, &after)
    } else {
        Vec::new()
    };
    let heading: String = summary
        .iter()
        .map(|line| format!("# {}: {line}\n", id.name))
        .collect();
    Some(heading + &content::unified_diff(id, before, after))
}
