//! Parses YAML and JSON manifests as kubectl does, into objects that know their file and line.

mod fault;
mod json_stream;
mod libyaml;
mod lookalike;
mod object;
pub mod print;
mod scalar;
pub mod selector;
#[cfg(test)]
mod tests;
mod validate;
mod yaml;
mod yaml_document;

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::Value;

use self::fault::Fault;
pub use self::object::{ChartFolder, Object};
use crate::model::identity::Place;
use crate::model::json::Json;
use crate::model::problem::Problem;

/// The largest request body that the API server takes.
pub const MAX_OBJECT_BYTES: usize = 3 << 20;
/// How deeply a document may be nested: about twice the depth of the deepest real CRD.
const MAX_NESTING: usize = 100;
/// The memory that the aliases of one document may expand to.
const MAX_ALIAS_BYTES: usize = 64 << 20;
/// What the aliases of one source may add to it, as JSON.
const MAX_GROWTH_BYTES: usize = 64 << 20;

/// Where a document starts and, if it is a list, where each item does.
#[derive(Debug, Default)]
struct Lines {
    line: usize,
    items: Vec<Lines>,
}

impl Lines {
    /// The lines of a document that starts at `line`, before any of its items are known.
    fn starting_at(line: usize) -> Self {
        Self {
            line,
            items: Vec::new(),
        }
    }
}

/// One parsed document with its lines, or why it cannot be read. An empty document is null.
type Document = Result<(Value, Lines), Fault>;

/// The text of one source.
pub struct Text<'a> {
    text: Cow<'a, str>,
    /// Whether bytes that are not text were replaced. That is harmless in a comment, and a loss in
    /// a value.
    is_malformed: bool,
}

impl<'a> Text<'a> {
    /// Reads UTF-8, or UTF-16 with a byte-order mark.
    pub fn decode(bytes: &'a [u8]) -> Self {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        Self { text, is_malformed }
    }

    /// The text, with its comments.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// Parses the source of this name, and hands each object to `found` together with its labels.
/// Returns every fault.
pub async fn read(
    name: &str,
    source: &Text<'_>,
    mut found: impl AsyncFnMut(Object, Value),
) -> Vec<Problem> {
    let text = lookalike::without_pull_lines(source.as_str());
    let mut splitter = Splitter {
        file: name.into(),
        is_malformed: source.is_malformed,
        bytes_left: 2 * text.len() + MAX_GROWTH_BYTES,
        faults: Vec::new(),
        objects: Vec::new(),
    };
    if let Some(fault) = lookalike::whole_file(&text) {
        splitter.faults.push(fault);
    } else {
        let rest = json_stream::split(&text, |document| splitter.add_document(document));
        splitter.hand_over(&mut found).await;
        if let Some(rest) = rest {
            let mut documents = rest.documents();
            while splitter.bytes_left > 0
                && let Some(document) = documents.next()
            {
                splitter.add_document(document);
                splitter.hand_over(&mut found).await;
            }
        }
    }
    let mut faults = splitter.faults;
    if !faults.is_empty()
        && let Some(fault) = lookalike::helm_output(&text)
    {
        faults = vec![fault];
    }
    faults
        .into_iter()
        .map(|fault| fault.into_problem(name))
        .collect()
}

/// Parses a file that holds other things than manifests. Each document gives its value and its
/// line, or the line and the cause of its fault.
pub fn values(bytes: &[u8]) -> Vec<Result<(Value, usize), (usize, String)>> {
    let source = Text::decode(bytes);
    let mut documents = Vec::new();
    if let Some(rest) = json_stream::split(source.as_str(), |document| documents.push(document)) {
        documents.extend(rest.documents());
    }
    let simplify = |document: Document| match document {
        Ok((value, lines)) => Ok((value, lines.line)),
        Err(fault) => Err((fault.line, fault.cause)),
    };
    documents.into_iter().map(simplify).collect()
}

/// Turns the documents of one source into objects, and collects their faults.
struct Splitter {
    file: Rc<str>,
    /// Whether the source had bytes that are not text.
    is_malformed: bool,
    /// How much more JSON the source may yield. Only aliases can use this up.
    bytes_left: usize,
    faults: Vec<Fault>,
    /// The objects that have not been handed over yet, each with its labels.
    objects: Vec<(Object, Value)>,
}

impl Splitter {
    async fn hand_over(&mut self, found: &mut impl AsyncFnMut(Object, Value)) {
        for (object, labels) in std::mem::take(&mut self.objects) {
            found(object, labels).await;
        }
    }

    fn add_document(&mut self, document: Document) {
        match document {
            Ok((Value::Null, _)) => {}
            Ok((value, lines)) => self.add_object_or_list(value, &lines),
            Err(fault) => self.faults.push(fault),
        }
    }

    /// Anything with a top-level `items` is a list, and its items may be lists too.
    fn add_object_or_list(&mut self, mut value: Value, lines: &Lines) {
        match value.unset(&["items"]) {
            None => self.add_object(value, lines.line),
            Some(Value::Null) => {}
            Some(Value::Array(items)) => self.add_items(&value, items, lines),
            Some(_) => {
                let cause = "a top-level `items` makes this a list, but it is not an array";
                let fault = Fault::new(lines.line, cause, "move or rename the field");
                self.faults.push(fault);
            }
        }
    }

    fn add_items(&mut self, list: &Value, items: Vec<Value>, lines: &Lines) {
        let list_kind = list["kind"].text();
        let item_kind = list_kind.strip_suffix("List").unwrap_or(list_kind);
        let list_start = Lines::starting_at(lines.line);
        for (index, mut item) in items.into_iter().enumerate() {
            // The items of a typed list may leave their type to the list.
            if item.is_object()
                && item["kind"].text().is_empty()
                && item["apiVersion"].text().is_empty()
            {
                item.set(&["kind"], item_kind.into());
                item.set(&["apiVersion"], list["apiVersion"].clone());
            }
            self.add_object_or_list(item, lines.items.get(index).unwrap_or(&list_start));
        }
    }

    fn add_object(&mut self, mut value: Value, line: usize) {
        if let Some(fault) = lookalike::document(&self.file, &value, line) {
            self.faults.push(fault);
            return;
        }
        let place = Place {
            file: self.file.clone(),
            line,
            bundle: None,
        };
        let object = match Object::new(&mut value, place) {
            Ok(object) => object,
            Err(faults) => {
                self.faults.extend(faults);
                return;
            }
        };
        self.bytes_left = self.bytes_left.saturating_sub(object.json().len());
        if self.bytes_left == 0 {
            self.faults.push(Fault::too_many_aliases(line));
        } else if self.is_malformed && object.mentions("\u{fffd}") {
            let cause = "the object holds bytes that are not valid UTF-8";
            let hint = "save the file with the UTF-8 encoding";
            self.faults.push(Fault::new(line, cause, hint));
        } else {
            let labels = value.unset(&["metadata", "labels"]).unwrap_or_default();
            self.objects.push((object, labels));
        }
    }
}
