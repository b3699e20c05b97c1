//! `list`: a cluster's sets.

use std::collections::BTreeSet;

use serde_json::json;

use super::table::table;
use crate::input::applyset::ApplySet;
use crate::observed::members::Member;
use crate::observed::set_record::Parent;

/// One set.
pub struct Row {
    /// The set's name and namespace.
    pub set: ApplySet,
    /// Its parent.
    pub parent: Parent,
    /// Its members, or `None` if they could not be listed.
    pub members: Option<Vec<Member>>,
}

impl Row {
    fn versions(&self) -> Option<Vec<&str>> {
        let versions = self.members.as_ref()?.iter().filter_map(Member::version);
        Some(BTreeSet::from_iter(versions).into_iter().collect())
    }
}

/// Prints the sets for `-o json`.
pub fn as_json(rows: &[Row]) -> String {
    let entry = |row: &Row| {
        let last_run = &row.parent.record.last_run;
        json!({
            "name": row.set.name(),
            "namespace": row.set.namespace(),
            "members": row.members.as_ref().map(Vec::len),
            "versions": row.versions(),
            "inputSha256": last_run.input_sha256,
            "changedAt": last_run.changed_at,
            "complete": last_run.is_complete,
        })
    };
    format!(
        "{:#}\n",
        json!({"sets": Vec::from_iter(rows.iter().map(entry))})
    )
}

/// Prints the sets as a table, in which what is not known is `?`.
pub fn as_table(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        let last_run = &row.parent.record.last_run;
        [
            Some(row.set.namespace().into()),
            Some(row.set.name()),
            row.members
                .as_ref()
                .map(|members| members.len().to_string()),
            row.versions().map(|versions| versions.join(",")),
            last_run.changed_at.clone(),
            last_run
                .is_complete
                .map(|is_complete| is_complete.to_string()),
        ]
        .map(|cell| cell.unwrap_or("?".into()))
    };
    let heading = [
        "NAMESPACE",
        "NAME",
        "MEMBERS",
        "VERSIONS",
        "CHANGED",
        "COMPLETE",
    ];
    table(heading, rows.iter().map(cells))
}
