//! Splits a YAML stream into documents, and has each one parsed.

use std::borrow::Cow;

use serde_json::Value;

use super::yaml_document::{COLON_MASK, parse};
use super::{Document, Fault, Lines, lookalike};

/// Parses the documents of `text`, which starts at `first_line` of its source, one at a time.
///
/// The text is cut at `---` lines before it is parsed, as kubectl does, so that one broken document
/// does not hide the faults of the next.
pub fn documents(text: &str, first_line: usize) -> impl Iterator<Item = Document> {
    let mut rest = text;
    let mut next_line = first_line;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (chunk, after) = split_chunk(rest);
        let line = next_line;
        rest = after;
        next_line += memchr::memchr_iter(b'\n', chunk.as_bytes()).count();
        match chunk.strip_prefix("---") {
            Some(trailer) => Some(separator(trailer.trim(), line)),
            None => Some(document(chunk, line)),
        }
    })
}

/// Splits off the first chunk: a separator line, or all that comes before the next one.
fn split_chunk(text: &str) -> (&str, &str) {
    let end_mark = if text.starts_with("---") {
        "\n"
    } else {
        "\n---"
    };
    match memchr::memmem::find(text.as_bytes(), end_mark.as_bytes()) {
        Some(newline) => text.split_at(newline + 1),
        None => (text, ""),
    }
}

/// Reads a separator line as an empty document. Only a comment may follow its `---`.
fn separator(trailer: &str, line: usize) -> Document {
    if trailer.is_empty() || trailer.starts_with('#') {
        return Ok((Value::Null, Lines::default()));
    }
    let cause = "text follows the `---` separator";
    Err(Fault::new(line, cause, "move it to the next line"))
}

fn document(chunk: &str, first_line: usize) -> Document {
    // kubectl ends every line, which shows in a block scalar at the very end of a file.
    let mut chunk = Cow::from(chunk);
    if !chunk.ends_with('\n') {
        chunk = Cow::from(format!("{chunk}\n"));
    }
    let mut document = parse(&chunk, first_line, false);
    if let Err(fault) = &document
        && let Some(masked) = mask_colons(&chunk, fault)
    {
        document = parse(&masked, first_line, true);
    }
    document.map_err(|fault| lookalike::explain(fault, &chunk, first_line))
}

/// Hides the colons that caused `fault` from the parser, or returns `None` if that cannot help.
///
/// In `[a:, b:]` kubectl reads each colon as text, and newer libyaml refuses it.
fn mask_colons(chunk: &str, fault: &Fault) -> Option<String> {
    if !fault.cause.starts_with("found unexpected ':'") {
        return None;
    }
    // A mask that the text has already, even as an escape, would come back as a colon.
    if chunk.contains(COLON_MASK) || chunk.to_ascii_lowercase().contains("fdd0") {
        return None;
    }
    let mut masked = chunk.to_owned();
    for end in [',', ']', '}'] {
        masked = masked.replace(&format!(":{end}"), &format!("{COLON_MASK}{end}"));
    }
    Some(masked)
}
