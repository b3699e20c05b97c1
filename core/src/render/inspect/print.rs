//! The two forms of `inspect`'s output.

use serde_json::json;

use super::Row;
use crate::render::diff::one_line;

pub fn as_json(rows: &[Row]) -> String {
    let entry = |row: &Row| {
        json!({
            "name": row.crd.name, "served": Vec::from_iter(row.crd.served()), "storage": row.crd.storage(),
            "stored": row.crd.stored_versions, "objects": row.objects, "managers": row.managers,
            "release": row.release.as_ref().map(ToString::to_string), "needs": row.needs(), "findings": row.findings,
        })
    };
    format!(
        "{:#}\n",
        json!({"crds": Vec::from_iter(rows.iter().map(entry))})
    )
}

fn cells(row: &Row) -> [String; 7] {
    let release = row
        .release
        .as_ref()
        .map(|release| format!(" ({release})"))
        .unwrap_or_default();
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

/// Below it, each finding is a shell comment above its command.
pub fn as_table(rows: &[Row]) -> String {
    let head = [
        "NAME", "SERVED", "STORAGE", "STORED", "OBJECTS", "MANAGERS", "NEEDS",
    ]
    .map(String::from);
    let lines = Vec::from_iter([head].into_iter().chain(rows.iter().map(cells)));
    let widths: [usize; 7] = std::array::from_fn(|column| {
        lines
            .iter()
            .map(|line| line[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let mut text = String::new();
    for line in &lines {
        let padded = line
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}   ", width = width.min(300)));
        text += String::from_iter(padded).trim_end();
        text += "\n";
    }
    for row in rows {
        for finding in &row.findings {
            text += &format!(
                "\n# {}: {}\n{}\n",
                row.crd.name,
                one_line(&finding.message),
                finding.command
            );
        }
    }
    if rows
        .iter()
        .filter(|row| row.needs().contains(&"migration"))
        .count()
        > 1
    {
        text += "\n# All of the migrations\nkubectl applycrd migrate --all\n";
    }
    text
}
