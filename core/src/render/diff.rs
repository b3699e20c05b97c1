//! `diff`: a change as a unified diff, as a short summary, and as JSON.

use serde_json::{Value, json};

use crate::crd::upgrade::{changes, compatibility};
use crate::fields::content;
use crate::model::action::Action;
use crate::model::identity::Identity;
use crate::model::paths;
use crate::model::paths::Change;
use crate::model::problem::{Problem, Severity};

/// What happens to one object.
pub struct Difference {
    id: Identity,
    action: &'static str,
    changes: Vec<Change>,
    /// For a CRD that exists, most harmful first.
    notes: Vec<String>,
}

impl Difference {
    /// None if nothing does. `before` and `after` are contents, or null.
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
        })
    }

    pub fn summary(&self) -> String {
        let Self { id, action, .. } = self;
        let namespace = id
            .namespace
            .as_ref()
            .map(|name| format!(" in {name}"))
            .unwrap_or_default();
        let is_told = |path: &&str| {
            !matches!(*action, "created" | "pruned")
                && !(id.is_crd()
                    && (path.starts_with("spec.validation")
                        || path.starts_with("spec.versions")
                            && (path.contains(".schema") || path.ends_with(']'))))
        };
        let paths = Vec::from_iter(
            self.changes
                .iter()
                .map(|change| change.path.as_str())
                .filter(is_told),
        )
        .join(", ");
        let paths = if paths.is_empty() {
            paths
        } else {
            format!(": {paths}")
        };
        let notes: String = self
            .notes
            .iter()
            .map(|note| format!("  {}\n", one_line(note)))
            .collect();
        format!(
            "{}\n{notes}",
            one_line(&format!(
                "{}/{}{namespace} {action}{paths}",
                id.group_kind().to_lowercase(),
                id.name
            ))
        )
    }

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
        json!({"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "action": self.action, "changes": changes, "notes": self.notes})
    }
}

/// A key or a pattern must not pass for a line of its own.
pub fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}

/// What a check found, for a summary or for JSON.
pub fn finding(problem: &Problem) -> (String, Value) {
    let severity = match problem.severity {
        Severity::Warning => "warning",
        Severity::Refusal => "refused",
        Severity::Failure | Severity::BadInput => "failed",
    };
    let cause = problem
        .cause
        .as_ref()
        .map(|cause| format!(": {}", cause.replace('\n', "; ")))
        .unwrap_or_default();
    let json = json!({"severity": severity, "message": problem.title, "cause": problem.cause, "hint": problem.hint});
    (
        format!("{severity}: {}{cause}\n", one_line(&problem.title)),
        json,
    )
}

/// What `diff` prints for one object, if anything.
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
