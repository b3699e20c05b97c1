//! Reads JSON objects that follow one another, and leaves to YAML whatever turns out not to be JSON.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::{Document, Fault, Lines, MAX_NESTING, scalar, yaml};

/// The end of a source that is not JSON.
pub struct Rest<'a> {
    text: &'a str,
    line: usize,
    /// Why it is not, if it began like JSON.
    fault: Option<Fault>,
}

impl Rest<'_> {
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

pub fn split(text: &str, mut found: impl FnMut(Document)) -> Option<Rest<'_>> {
    let mut cursor = Cursor {
        text,
        offset: 0,
        line: 1,
    };
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    loop {
        let rest = &text[stream.byte_offset()..];
        let mut leave = |fault| {
            Some(Rest {
                text: rest,
                line: cursor.line_of(rest),
                fault,
            })
        };
        let start = rest.trim_start();
        if !start.starts_with('{') {
            return leave(None);
        }
        match stream.next()? {
            Ok(raw) => found(document(raw, &mut cursor)),
            Err(error) => {
                let quoted = start[1..].trim_start().starts_with('"');
                return leave(quoted.then(|| syntax(&error, 1)));
            }
        }
    }
}

fn syntax(error: &serde_json::Error, first_line: usize) -> Fault {
    let (line, message) = (
        first_line + error.line().saturating_sub(1),
        error.to_string(),
    );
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
    let mut value = serde_json::from_str(raw.get()).map_err(|error| syntax(&error, line))?;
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

fn locate(raw: &RawValue, value: &Value, cursor: &mut Cursor) -> Lines {
    let line = cursor.line_of(raw.get());
    let items = value["items"].as_array().and_then(|values| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(raw.get()).ok()?;
        let items: Vec<&RawValue> = serde_json::from_str(fields.get("items")?.get()).ok()?;
        Some(
            items
                .iter()
                .zip(values)
                .map(|(raw, value)| locate(raw, value, cursor))
                .collect(),
        )
    });
    Lines {
        line,
        items: items.unwrap_or_default(),
    }
}

/// Counts lines in one pass over the text.
struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl Cursor<'_> {
    /// `part` is a slice of the text, and starts no earlier than the last one.
    fn line_of(&mut self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}
