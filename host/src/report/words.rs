//! How output names objects, and what happened to them.

use crate::boundary::{Action, State};

/// Names an object as kubectl does, such as `widget.example.com/blue`.
pub fn label(api_version: &str, kind: &str, name: &str) -> String {
    let group = api_version
        .split_once('/')
        .map(|(group, _)| format!(".{group}"))
        .unwrap_or_default();
    format!("{}{group}/{name}", kind.to_lowercase())
}

impl Action {
    /// The word for this action in result lines, events and the summary.
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Recreated => "recreated",
            Self::Unchanged => "unchanged",
            Self::Deleted => "deleted",
            Self::Pruned => "pruned",
            Self::Absent => "absent",
            Self::Skipped => "skipped",
            Self::Established => "established",
            Self::Ready => "ready",
            Self::Migrated => "migrated",
            Self::Blocked => "blocked",
            Self::Failed => "failed",
        }
    }
}

impl State {
    /// The word for this state in status lines, events and the summary.
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Progressing => "progressing",
            Self::Failed => "failed",
            Self::Absent => "absent",
        }
    }
}

/// Adds `--context` to each command of a hint, so that following it cannot reach another cluster.
pub fn with_context(hint: &str, context: &str) -> String {
    let is_plain = context
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "-_./:@".contains(letter));
    let word = if is_plain {
        context.into()
    } else {
        format!("'{}'", context.replace('\'', r"'\''"))
    };
    let mut lines = Vec::from_iter(hint.lines().map(str::to_owned));
    for line in &mut lines {
        if line.contains("run: kubectl ") {
            *line += &format!(" --context={word}");
        }
    }
    lines.join("\n")
}
