//! The two forms of `inspect`'s output.

use serde_json::json;

use super::Row;
use crate::render::diff::one_line;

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
    let cells = [
        row.crd.name.clone(),
        Vec::from_iter(row.crd.served()).join(","),
        row.crd.storage().into(),
        row.crd.stored_versions.join(","),
        row.objects.map_or("?".into(), |count| count.to_string()),
        row.managers.join(",") + &release,
        row.needs().join(","),
    ];
    cells.map(|cell| {
        if cell.is_empty() {
            "-".into()
        } else {
            one_line(&cell)
        }
    })
}

/// Prints the rows as a table. Below it, each finding is a shell comment above its command.
pub fn as_table(rows: &[Row]) -> String {
    let mut text = table(rows);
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

/// The heading and a line for each row, in aligned columns.
fn table(rows: &[Row]) -> String {
    let heading = [
        "NAME", "SERVED", "STORAGE", "STORED", "OBJECTS", "MANAGERS", "NEEDS",
    ];
    let mut lines = vec![heading.map(String::from)];
    lines.extend(rows.iter().map(cells));
    let mut widths = [0; 7];
    for line in &lines {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut text = String::new();
    for line in &lines {
        let mut padded = String::new();
        for (cell, width) in line.iter().zip(widths) {
            padded += &format!("{cell:width$}   ", width = width.min(300));
        }
        text += padded.trim_end();
        text += "\n";
    }
    text
}
