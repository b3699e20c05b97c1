//! Bytes to objects, each knowing its file and line, read as kubectl reads them.

mod json_stream;
mod libyaml;
mod lookalike;
mod object;
pub mod print;
mod scalar;
pub mod selector;
#[cfg(test)]
mod tests;
mod yaml;

use std::borrow::Cow;
use std::rc::Rc;

use serde_json::Value;

pub use self::object::Object;
use crate::model::identity::Place;
use crate::model::json::Json;
use crate::model::problem::{Problem, Severity};

/// The largest request body that the API server takes.
pub const MAX_OBJECT_BYTES: usize = 3 << 20;
/// About twice the depth of the deepest real CRD.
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

/// Why a document cannot be read.
#[derive(Debug)]
struct Fault {
    line: usize,
    cause: String,
    hint: &'static str,
}

impl Fault {
    fn new(line: usize, cause: impl Into<String>, hint: &'static str) -> Self {
        Self {
            line,
            cause: cause.into(),
            hint,
        }
    }

    fn too_deep(line: usize) -> Self {
        Self::new(
            line,
            format!("nesting passes the limit of {MAX_NESTING} levels"),
            "flatten the document",
        )
    }

    fn too_large(line: usize) -> Self {
        let cause = format!(
            "the object passes the size limit of {MAX_OBJECT_BYTES} bytes, which is the API server's"
        );
        Self::new(
            line,
            cause,
            "split it, or keep the large value outside the cluster",
        )
    }

    fn too_many_aliases(line: usize) -> Self {
        let cause = format!(
            "alias expansion passes the limit of {} MiB",
            MAX_ALIAS_BYTES >> 20
        );
        Self::new(
            line,
            cause,
            "use fewer aliases, above all inside other anchors",
        )
    }
}

type Document = Result<(Value, Lines), Fault>;

/// The text of one source.
pub struct Text<'a> {
    text: Cow<'a, str>,
    /// Bytes that are not text were replaced. That is harmless in a comment, and a loss in a value.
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

/// Splits one source, handing each object to `found` beside its labels. Returns every fault.
pub async fn read(
    name: &str,
    source: &Text<'_>,
    mut found: impl AsyncFnMut(Object, Value),
) -> Vec<Problem> {
    let text = lookalike::without_pull_lines(source.as_str());
    let (room, malformed) = (2 * text.len() + MAX_GROWTH_BYTES, source.is_malformed);
    let mut splitter = Splitter {
        file: name.into(),
        malformed,
        room,
        faults: Vec::new(),
        objects: Vec::new(),
    };
    splitter.faults.extend(lookalike::whole_file(&text));
    let rest = splitter
        .faults
        .is_empty()
        .then(|| json_stream::split(&text, |document| splitter.document(document)));
    let mut documents = rest.flatten().into_iter().flat_map(|rest| rest.documents());
    loop {
        for (object, labels) in std::mem::take(&mut splitter.objects) {
            found(object, labels).await;
        }
        match (splitter.room > 0).then(|| documents.next()).flatten() {
            Some(document) => splitter.document(document),
            None => break,
        }
    }
    if !splitter.faults.is_empty()
        && let Some(fault) = lookalike::helm_output(&text)
    {
        splitter.faults = vec![fault];
    }
    let problem = |fault: Fault| {
        let place = Place {
            file: name.into(),
            line: fault.line,
        };
        Problem::new(Severity::BadInput, "cannot read this manifest")
            .at(place)
            .cause(fault.cause)
            .hint(fault.hint)
    };
    splitter.faults.into_iter().map(problem).collect()
}

/// The documents of a file that holds no manifests, each with its line. A fault is a line and a cause.
pub fn values(bytes: &[u8]) -> Vec<Result<(Value, usize), (usize, String)>> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let mut documents = Vec::new();
    let rest = json_stream::split(&text, |document| documents.push(document));
    documents.extend(rest.into_iter().flat_map(|rest| rest.documents()));
    let plain = |document: Document| {
        document
            .map(|(value, lines)| (value, lines.line))
            .map_err(|fault| (fault.line, fault.cause))
    };
    documents.into_iter().map(plain).collect()
}

struct Splitter {
    file: Rc<str>,
    malformed: bool,
    room: usize,
    faults: Vec<Fault>,
    /// With their labels, until they are handed on.
    objects: Vec<(Object, Value)>,
}

impl Splitter {
    fn document(&mut self, document: Document) {
        match document {
            Ok((Value::Null, _)) => {}
            Ok((value, lines)) => self.flatten(value, &lines),
            Err(fault) => self.faults.push(fault),
        }
    }

    fn flatten(&mut self, mut value: Value, lines: &Lines) {
        let items = match value.unset(&["items"]) {
            None => return self.object(value, lines.line),
            Some(Value::Null) => Vec::new(),
            Some(Value::Array(items)) => items,
            Some(_) => {
                let cause = "a top-level `items` makes this a list, but it is not an array";
                return self
                    .faults
                    .push(Fault::new(lines.line, cause, "move or rename the field"));
            }
        };
        let item_kind = value["kind"]
            .text()
            .strip_suffix("List")
            .unwrap_or(value["kind"].text());
        let unplaced = Lines {
            line: lines.line,
            items: Vec::new(),
        };
        for (index, mut item) in items.into_iter().enumerate() {
            // The items of a typed list may leave their type to the list.
            if item.is_object()
                && item["kind"].text().is_empty()
                && item["apiVersion"].text().is_empty()
            {
                item.set(&["kind"], item_kind.into());
                item.set(&["apiVersion"], value["apiVersion"].clone());
            }
            self.flatten(item, lines.items.get(index).unwrap_or(&unplaced));
        }
    }

    fn object(&mut self, mut value: Value, line: usize) {
        if let Some(fault) = lookalike::document(&self.file, &value, line) {
            return self.faults.push(fault);
        }
        let object = match Object::new(
            &mut value,
            Place {
                file: self.file.clone(),
                line,
            },
        ) {
            Ok(object) => object,
            Err(faults) => return self.faults.extend(faults),
        };
        self.room = self.room.saturating_sub(object.json().len());
        if self.room == 0 {
            self.faults.push(Fault::too_many_aliases(line));
        } else if self.malformed && object.mentions("\u{fffd}") {
            let cause = "the object holds bytes that are not valid UTF-8";
            self.faults.push(Fault::new(
                line,
                cause,
                "save the file with the UTF-8 encoding",
            ));
        } else {
            self.objects.push((
                object,
                value.unset(&["metadata", "labels"]).unwrap_or_default(),
            ));
        }
    }
}
