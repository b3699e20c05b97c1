//! Splits a YAML stream into documents and builds each one's value.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value};

use super::libyaml::{Event, Parser};
use super::scalar::Scalar;
use super::{
    Document, Fault, Lines, MAX_ALIAS_BYTES, MAX_NESTING, MAX_OBJECT_BYTES, lookalike, scalar,
};

/// Cuts at `---` lines before parsing, as kubectl does, so one broken document does not hide the faults of the next.
pub fn documents(text: &str, first_line: usize) -> impl Iterator<Item = Document> {
    let (mut rest, mut next_line) = (text, first_line);
    std::iter::from_fn(move || {
        let is_separator = rest.starts_with("---");
        let end =
            memchr::memmem::find(rest.as_bytes(), if is_separator { b"\n" } else { b"\n---" });
        let (chunk, number);
        (chunk, rest) = rest.split_at(end.map_or(rest.len(), |end| end + 1));
        (number, next_line) = (
            next_line,
            next_line + memchr::memchr_iter(b'\n', chunk.as_bytes()).count(),
        );
        if let Some(trailer) = chunk.strip_prefix("---").map(str::trim) {
            return Some(if trailer.is_empty() || trailer.starts_with('#') {
                Ok((Value::Null, Lines::default()))
            } else {
                Err(Fault::new(
                    number,
                    "text follows the `---` separator",
                    "move it to the next line",
                ))
            });
        }
        // kubectl ends every line, which shows in a block scalar at the very end of a file.
        let ended = if chunk.ends_with('\n') {
            Cow::from(chunk)
        } else {
            Cow::from(format!("{chunk}\n"))
        };
        (!chunk.is_empty()).then(|| document(&ended, number))
    })
}

fn document(chunk: &str, first_line: usize) -> Document {
    let document =
        parse(chunk, first_line, false).or_else(|fault| match mask_colons(chunk, &fault) {
            Some(masked) => parse(&masked, first_line, true),
            None => Err(fault),
        });
    document.map_err(|fault| lookalike::explain(fault, chunk, first_line))
}

/// Stands for a colon. Unicode keeps it for a program's internal use.
const MASK: &str = "\u{fdd0}";

/// In `[a:, b:]` kubectl reads each colon as text, and newer libyaml refuses it. So it is hidden from the parser.
fn mask_colons(chunk: &str, fault: &Fault) -> Option<String> {
    let has_mask = || chunk.contains(MASK) || chunk.to_ascii_lowercase().contains("fdd0");
    let mask = |text: String, end: char| text.replace(&format!(":{end}"), &format!("{MASK}{end}"));
    (fault.cause.starts_with("found unexpected ':'") && !has_mask())
        .then(|| ",]}".chars().fold(chunk.into(), mask))
}

fn parse(chunk: &str, first_line: usize, masked: bool) -> Document {
    let mut builder = Builder {
        parser: Parser::new(chunk),
        first_line,
        masked,
        anchors: HashMap::new(),
        copied: 0,
        object_bytes: 0,
    };
    let (event, line) = builder.next_node()?;
    let mut lines = Lines {
        line,
        items: Vec::new(),
    };
    if matches!(event, Event::StreamEnd) {
        return Ok((Value::Null, lines));
    }
    let value = builder
        .node(event, line, 0, Role::Object(&mut lines))?
        .into_value(line)?;
    match builder.next_node()? {
        (Event::StreamEnd, _) => Ok((value, lines)),
        (_, line) => Err(Fault::new(
            line,
            "a second document starts without a separator",
            "put `---` on a line of its own",
        )),
    }
}

/// What a node is to the stream. Objects and list items have their lines recorded.
enum Role<'a> {
    Object(&'a mut Lines),
    Items(&'a mut Vec<Lines>),
    Field,
}

/// A scalar stays unconverted until it is known to be a key or a value.
#[derive(Clone)]
enum Node {
    Scalar(Scalar),
    Collection(Value),
}

impl Node {
    fn into_value(self, line: usize) -> Result<Value, Fault> {
        match self {
            Self::Collection(value) => Ok(value),
            Self::Scalar(scalar) => scalar
                .into_value()
                .map_err(|cause| Fault::new(line, cause, "put it in quotes")),
        }
    }

    fn into_key(self, line: usize) -> Result<String, Fault> {
        match self {
            Self::Collection(_) => Err("a mapping or a list cannot be a key"),
            Self::Scalar(scalar) => scalar.into_key(),
        }
        .map_err(|cause| Fault::new(line, cause, "put the key in quotes"))
    }

    /// Roughly the memory that a copy takes, and how deep it is.
    fn measure(&self) -> (usize, usize) {
        fn measure(value: &Value) -> (usize, usize) {
            let add =
                |sum: (usize, usize), part: (usize, usize)| (sum.0 + part.0, sum.1.max(part.1 + 1));
            match value {
                Value::Array(items) => items.iter().map(measure).fold((48, 1), add),
                Value::Object(map) => map
                    .values()
                    .map(measure)
                    .fold((512 + map.keys().map(String::len).sum::<usize>(), 1), add),
                other => (32 + other.as_str().map_or(0, str::len), 0),
            }
        }
        match self {
            Self::Collection(value) => measure(value),
            Self::Scalar(Scalar::Text(text)) => (32 + text.len(), 0),
            Self::Scalar(_) => (32, 0),
        }
    }
}

struct Builder<'a> {
    parser: Parser<'a>,
    first_line: usize,
    /// Whether the text has been through [`mask_colons`].
    masked: bool,
    anchors: HashMap<String, Node>,
    /// Memory spent on anchors and aliases.
    copied: usize,
    /// A lower bound on the size of the object being read, to refuse a huge one before all of it is built.
    object_bytes: usize,
}

impl Builder<'_> {
    fn next_node(&mut self) -> Result<(Event, usize), Fault> {
        loop {
            match self.parser.next() {
                Ok((Event::Boundary, _)) => {}
                Ok((event, line)) => return Ok((event, self.first_line + line)),
                Err(error) => {
                    let hint =
                        "check the indentation and the quotes on this line and those above it";
                    return Err(Fault::new(
                        self.first_line + error.line,
                        error.message,
                        hint,
                    ));
                }
            }
        }
    }

    fn next_child(&mut self) -> Result<Option<(Event, usize)>, Fault> {
        Ok(Some(self.next_node()?).filter(|(event, _)| !matches!(event, Event::CollectionEnd)))
    }

    fn node(&mut self, event: Event, line: usize, depth: usize, role: Role) -> Result<Node, Fault> {
        if matches!(role, Role::Object(_)) {
            self.object_bytes = 0;
        }
        self.object_bytes += 1;
        if self.object_bytes > MAX_OBJECT_BYTES {
            return Err(Fault::too_large(line));
        }
        let (anchor, node) = match event {
            Event::Scalar {
                anchor,
                tag,
                plain,
                text,
            } => {
                self.object_bytes += text.len() / 2;
                let text = if self.masked {
                    text.replace(MASK, ":")
                } else {
                    text
                };
                let scalar = scalar::resolve(text, tag.as_deref(), plain);
                (
                    anchor,
                    Node::Scalar(scalar.map_err(|cause| {
                        Fault::new(line, cause, "correct the value or drop the tag")
                    })?),
                )
            }
            Event::Alias(name) => return self.alias(&name, line, depth),
            _ if depth >= MAX_NESTING => return Err(Fault::too_deep(line)),
            Event::SequenceStart(anchor) => {
                (anchor, Node::Collection(self.sequence(depth + 1, role)?))
            }
            Event::MappingStart(anchor) => {
                (anchor, Node::Collection(self.mapping(depth + 1, role)?))
            }
            _ => {
                return Err(Fault::new(
                    line,
                    "the document ends early",
                    "check that the file is complete",
                ));
            }
        };
        if let Some(anchor) = anchor {
            self.charge(node.measure().0, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, name: &str, line: usize, depth: usize) -> Result<Node, Fault> {
        let Some((bytes, height)) = self.anchors.get(name).map(Node::measure) else {
            let hint = "define the anchor earlier in the same document, or put a value that starts with * in quotes";
            return Err(Fault::new(
                line,
                format!("the alias *{name:.60} has no anchor"),
                hint,
            ));
        };
        if depth + height > MAX_NESTING {
            return Err(Fault::too_deep(line));
        }
        self.charge(bytes, line)?;
        Ok(self.anchors[name].clone())
    }

    fn charge(&mut self, bytes: usize, line: usize) -> Result<(), Fault> {
        self.copied += bytes;
        if self.copied > MAX_ALIAS_BYTES {
            Err(Fault::too_many_aliases(line))
        } else {
            Ok(())
        }
    }

    fn sequence(&mut self, depth: usize, mut role: Role) -> Result<Value, Fault> {
        let mut items = Vec::new();
        while let Some((event, line)) = self.next_child()? {
            let role = match &mut role {
                Role::Items(lines) => Role::Object(lines.push_mut(Lines {
                    line,
                    items: Vec::new(),
                })),
                _ => Role::Field,
            };
            items.push(self.node(event, line, depth, role)?.into_value(line)?);
        }
        Ok(Value::Array(items))
    }

    fn mapping(&mut self, depth: usize, mut role: Role) -> Result<Value, Fault> {
        let (mut map, mut heads) = (Map::new(), Heads::default());
        while let Some((event, key_line)) = self.next_child()? {
            let merges = matches!(&event, Event::Scalar { text, tag, plain, .. }
                if text == "<<" && tag.as_deref().map_or(*plain, |tag| matches!(tag, "!" | "tag:yaml.org,2002:merge")));
            let key = self
                .node(event, key_line, depth, Role::Field)?
                .into_key(key_line)?;
            let inner = match &mut role {
                Role::Object(lines) if key == "items" => {
                    lines.items.clear();
                    Role::Items(&mut lines.items)
                }
                _ => Role::Field,
            };
            let (event, line) = self.next_node()?;
            let value = self.node(event, line, depth, inner)?.into_value(line)?;
            if matches!(role, Role::Object(_)) {
                heads.note(&map, &key, &value, key_line)?;
            }
            if merges {
                merge(&mut map, value, line)?;
            } else {
                map.insert(key, value);
            }
        }
        Ok(Value::Object(map))
    }
}

/// The keys by which a mapping says which object or list it is. kubectl reads two that run together as the last.
#[derive(Default)]
struct Heads {
    counts: [u8; 4],
    is_contradicted: bool,
}

impl Heads {
    const KEYS: [&str; 4] = ["apiVersion", "kind", "metadata", "items"];

    /// `map` has the keys that came before.
    fn note(
        &mut self,
        map: &Map<String, Value>,
        key: &str,
        value: &Value,
        line: usize,
    ) -> Result<(), Fault> {
        let Some(index) = Self::KEYS.iter().position(|head| *head == key) else {
            return Ok(());
        };
        self.counts[index] = self.counts[index].saturating_add(1);
        let Some(earlier) = map.get(key).filter(|_| self.counts[index] > 1) else {
            return Ok(());
        };
        self.is_contradicted |= match key {
            "metadata" => ["name", "namespace"]
                .iter()
                .any(|field| earlier[field] != value[field]),
            _ => earlier != value,
        };
        // One repeated key may be a slip in one object.
        let repeats = self.counts.iter().filter(|count| **count > 1).count();
        if self.is_contradicted && (repeats > 1 || key == "items") {
            let cause = format!("`{key}` comes a second time, so two objects have run together");
            return Err(Fault::new(
                line,
                cause,
                "put `---` between them, or in a list `-` before the second",
            ));
        }
        Ok(())
    }
}

/// In kubectl a merge overwrites the keys above it, and of several mappings the first wins.
fn merge(map: &mut Map<String, Value>, value: Value, line: usize) -> Result<(), Fault> {
    let sources = if let Value::Array(sources) = value {
        sources
    } else {
        vec![value]
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err(Fault::new(
                line,
                "`<<` merges only mappings",
                "give it a mapping, or put the key in quotes",
            ));
        };
        map.extend(source);
    }
    Ok(())
}
