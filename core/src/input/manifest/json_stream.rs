//! Reads JSON objects that follow one another, and leaves to YAML whatever turns out not to be
//! JSON.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::{Document, Fault, Lines, MAX_NESTING, scalar, yaml};

/// The rest of a source, from the point at which it stops being JSON.
pub struct Rest<'a> {
    text: &'a str,
    line: usize,
    /// Why it is not JSON, if it began like JSON.
    fault: Option<Fault>,
}

impl Rest<'_> {
    /// Parses the rest as YAML, one document at a time.
    pub fn documents(self) -> impl Iterator<Item = Document> {
        let mut json_fault = self.fault;
        yaml::documents(self.text, self.line).map(move |document| {
            match (document, json_fault.take()) {
                // What looks like JSON and is not YAML either is best explained as JSON.
                (Err(_), Some(fault)) => Err(fault),
                (document, _) => document,
            }
        })
    }
}

/// Hands each JSON object at the start of `text` to `found`, and returns what is left for YAML.
pub fn split(text: &str, mut found: impl FnMut(Document)) -> Option<Rest<'_>> {
    let mut cursor = Cursor {
        text,
        offset: 0,
        line: 1,
    };
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        let rest = &text[stream.byte_offset()..];
        let mut fault = None;
        if let Some(after_brace) = rest.trim_start().strip_prefix('{') {
            match stream.next()? {
                Ok(raw) => {
                    found(document(raw, &mut cursor));
                    continue;
                }
                // Without a quoted key after the brace, it was meant as a YAML flow mapping.
                Err(error) => {
                    if after_brace.trim_start().starts_with('"') {
                        fault = Some(syntax_fault(&error, 1));
                    }
                }
            }
        }
        return Some(Rest {
            text: rest,
            line: cursor.line_of(rest),
            fault,
        });
    }
}

/// The fault for a JSON error in a text that starts at `first_line` of its source.
fn syntax_fault(error: &serde_json::Error, first_line: usize) -> Fault {
    let line = first_line + error.line().saturating_sub(1);
    let message = error.to_string();
    match message.split(" at line ").next().unwrap_or_default() {
        "recursion limit exceeded" => Fault::too_deep(line),
        cause => Fault::new(
            line,
            format!("invalid JSON: {cause}"),
            "check the commas, quotes and brackets here",
        ),
    }
}

fn document(raw: &RawValue, cursor: &mut Cursor) -> Document {
    let line = cursor.line_of(raw.get());
    let mut value = serde_json::from_str(raw.get()).map_err(|error| syntax_fault(&error, line))?;
    if !normalise(&mut value, 0) {
        return Err(Fault::too_deep(line));
    }
    let lines = locate(raw, &value, cursor);
    Ok((value, lines))
}

/// Gives numbers the form that kubectl sends. False if the value is nested too deeply.
fn normalise(value: &mut Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => {
            depth < MAX_NESTING && items.iter_mut().all(|item| normalise(item, depth + 1))
        }
        Value::Object(map) => {
            depth < MAX_NESTING && map.values_mut().all(|field| normalise(field, depth + 1))
        }
        Value::Number(number) if !number.is_i64() => {
            *value = number.as_f64().map_or(Value::Null, scalar::json_number);
            true
        }
        _ => true,
    }
}

/// Finds the line of a document and, if it is a list, of its items.
fn locate(raw: &RawValue, value: &Value, cursor: &mut Cursor) -> Lines {
    let mut lines = Lines::starting_at(cursor.line_of(raw.get()));
    if let Some(items) = value["items"].as_array()
        && let Some(raw_items) = raw_items(raw)
    {
        for (raw_item, item) in raw_items.into_iter().zip(items) {
            lines.items.push(locate(raw_item, item, cursor));
        }
    }
    lines
}

/// The text of each item of a list.
fn raw_items(list: &RawValue) -> Option<Vec<&RawValue>> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(list.get()).ok()?;
    serde_json::from_str(fields.get("items")?.get()).ok()
}

/// Counts lines in one pass over the text.
struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl Cursor<'_> {
    /// The line at which `part` starts. It must be a slice of the text that starts no earlier than
    /// the last one did.
    fn line_of(&mut self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}
