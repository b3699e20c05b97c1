//! Tables in the form that kubectl prints.

use super::diff::one_line;

/// The widest that a column is padded to.
const MOST_PADDING: usize = 300;

/// The heading and the rows, in aligned columns. An empty cell shows as `-`.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let shown = |cell: String| {
        if cell.is_empty() {
            "-".into()
        } else {
            one_line(&cell)
        }
    };
    let mut lines = vec![heading.map(String::from)];
    lines.extend(rows.map(|row| row.map(shown)));
    let mut widths = [0; N];
    for line in &lines {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut text = String::new();
    for line in &lines {
        let mut padded = String::new();
        for (cell, width) in line.iter().zip(widths) {
            padded += &format!("{cell:width$}   ", width = width.min(MOST_PADDING));
        }
        text += padded.trim_end();
        text += "\n";
    }
    text
}
