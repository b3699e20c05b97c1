//! The two forms of `inspect`'s output.

use serde_json::json;

use super::Row;
use crate::render::diff::one_line;
use crate::render::table::table;

/// Prints the rows with their findings, for `-o json`.
pub fn as_json(rows: &[Row]) -> String {
    let entry = |row: &Row| {
        json!({
            "name": row.crd.name,
            "served": Vec::from_iter(row.crd.served()),
            "storage": row.crd.storage(),
            "stored": row.crd.stored_versions,
            "objects": row.objects,
            "managers": row.managers,
            "release": row.release.as_ref().map(ToString::to_string),
            "needs": row.needs(),
            "findings": row.findings,
        })
    };
    format!(
        "{:#}\n",
        json!({"crds": Vec::from_iter(rows.iter().map(entry))})
    )
}

fn cells(row: &Row) -> [String; 7] {
    let release = match &row.release {
        Some(release) => format!(" ({release})"),
        None => String::new(),
    };
    [
        row.crd.name.clone(),
        Vec::from_iter(row.crd.served()).join(","),
        row.crd.storage().into(),
        row.crd.stored_versions.join(","),
        row.objects.map_or("?".into(), |count| count.to_string()),
        row.managers.join(",") + &release,
        row.needs().join(","),
    ]
}

/// Prints the rows as a table. Below it, each finding is a shell comment above its command.
pub fn as_table(rows: &[Row]) -> String {
    let heading = [
        "NAME", "SERVED", "STORAGE", "STORED", "OBJECTS", "MANAGERS", "NEEDS",
    ];
    let mut text = table(heading, rows.iter().map(cells));
    for row in rows {
        for finding in &row.findings {
            let message = one_line(&finding.message);
            text += &format!("\n# {}: {message}\n{}\n", row.crd.name, finding.command);
        }
    }
    let migrations = rows.iter().filter(|row| row.needs().contains(&"migration"));
    if migrations.count() > 1 {
        text += "\n# All of the migrations\nkubectl applycrd migrate --all\n";
    }
    text
}
