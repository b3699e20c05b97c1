//! Builds the value of one YAML document, with its anchors and merges, within the size limits.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::libyaml::{Event, Parser};
use super::scalar::Scalar;
use super::{Document, Fault, Lines, MAX_ALIAS_BYTES, MAX_NESTING, MAX_OBJECT_BYTES, scalar};

/// Stands for a colon. Unicode keeps it for a program's internal use.
pub const COLON_MASK: &str = "\u{fdd0}";

/// Parses one document. `masked` says whether each [`COLON_MASK`] in it stands for a colon.
pub fn parse(chunk: &str, first_line: usize, masked: bool) -> Document {
    let mut builder = Builder {
        parser: Parser::new(chunk),
        first_line,
        masked,
        anchors: HashMap::new(),
        copied_bytes: 0,
        object_bytes: 0,
    };
    let (event, line) = builder.next_node()?;
    let mut lines = Lines::starting_at(line);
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
    /// A whole document, or one item of a list.
    Object(&'a mut Lines),
    /// The `items` of a list.
    Items(&'a mut Vec<Lines>),
    /// Anything else.
    Field,
}

/// A parsed node. A scalar stays unconverted until it is known to be a key or a value.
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
        let key = match self {
            Self::Collection(_) => Err("a mapping or a list cannot be a key"),
            Self::Scalar(scalar) => scalar.into_key(),
        };
        key.map_err(|cause| Fault::new(line, cause, "put the key in quotes"))
    }

    fn size(&self) -> Size {
        match self {
            Self::Collection(value) => Size::of(value),
            Self::Scalar(Scalar::Text(text)) => Size::of_scalar(text),
            Self::Scalar(_) => Size::of_scalar(""),
        }
    }
}

/// What it costs to copy a node.
struct Size {
    /// Roughly the memory that the copy takes.
    bytes: usize,
    /// How many collections deep it is.
    depth: usize,
}

impl Size {
    fn of(value: &Value) -> Self {
        match value {
            Value::Array(items) => Self::of_collection(48, items.iter()),
            Value::Object(map) => {
                let key_bytes: usize = map.keys().map(String::len).sum();
                Self::of_collection(512 + key_bytes, map.values())
            }
            other => Self::of_scalar(other.as_str().unwrap_or_default()),
        }
    }

    fn of_scalar(text: &str) -> Self {
        Self {
            bytes: 32 + text.len(),
            depth: 0,
        }
    }

    fn of_collection<'a>(own_bytes: usize, children: impl Iterator<Item = &'a Value>) -> Self {
        let mut size = Self {
            bytes: own_bytes,
            depth: 1,
        };
        for child in children.map(Self::of) {
            size.bytes += child.bytes;
            size.depth = size.depth.max(child.depth + 1);
        }
        size
    }
}

/// Builds one document's value from the parser's events.
struct Builder<'a> {
    parser: Parser<'a>,
    first_line: usize,
    /// Whether each [`COLON_MASK`] in the text stands for a colon.
    masked: bool,
    anchors: HashMap<String, Node>,
    /// Memory spent on anchors and aliases.
    copied_bytes: usize,
    /// A lower bound on the size of the object being read, to refuse a huge one before all of it is
    /// built.
    object_bytes: usize,
}

impl Builder<'_> {
    /// The next event that is not a document boundary, with its line in the source.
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

    /// The start of the next node in the open collection, or `None` at its end.
    fn next_child(&mut self) -> Result<Option<(Event, usize)>, Fault> {
        match self.next_node()? {
            (Event::CollectionEnd, _) => Ok(None),
            child => Ok(Some(child)),
        }
    }

    /// Reads the whole node that `event` starts, and remembers it if it has an anchor.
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
            } => (anchor, self.scalar(text, tag.as_deref(), plain, line)?),
            Event::Alias(name) => return self.alias(&name, line, depth),
            _ if depth >= MAX_NESTING => return Err(Fault::too_deep(line)),
            Event::SequenceStart(anchor) => {
                (anchor, Node::Collection(self.sequence(depth + 1, role)?))
            }
            Event::MappingStart(anchor) => {
                (anchor, Node::Collection(self.mapping(depth + 1, role)?))
            }
            _ => {
                let hint = "check that the file is complete";
                return Err(Fault::new(line, "the document ends early", hint));
            }
        };
        if let Some(anchor) = anchor {
            self.count_copy(node.size().bytes, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn scalar(
        &mut self,
        mut text: String,
        tag: Option<&str>,
        plain: bool,
        line: usize,
    ) -> Result<Node, Fault> {
        self.object_bytes += text.len() / 2;
        if self.masked {
            text = text.replace(COLON_MASK, ":");
        }
        match scalar::resolve(text, tag, plain) {
            Ok(scalar) => Ok(Node::Scalar(scalar)),
            Err(cause) => Err(Fault::new(line, cause, "correct the value or drop the tag")),
        }
    }

    fn alias(&mut self, name: &str, line: usize, depth: usize) -> Result<Node, Fault> {
        let Some(size) = self.anchors.get(name).map(Node::size) else {
            let hint = "define the anchor earlier in the same document, or put a value that \
                starts with * in quotes";
            // The name may well be a password that starts with *, so it is not shown.
            let cause = "a value that starts with * is an alias, and this one has no anchor";
            return Err(Fault::new(line, cause, hint));
        };
        if depth + size.depth > MAX_NESTING {
            return Err(Fault::too_deep(line));
        }
        self.count_copy(size.bytes, line)?;
        Ok(self.anchors[name].clone())
    }

    /// Counts the memory of one more copy, and fails once the document has used up its share.
    fn count_copy(&mut self, bytes: usize, line: usize) -> Result<(), Fault> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_ALIAS_BYTES {
            Err(Fault::too_many_aliases(line))
        } else {
            Ok(())
        }
    }

    fn sequence(&mut self, depth: usize, mut role: Role) -> Result<Value, Fault> {
        let mut items = Vec::new();
        while let Some((event, line)) = self.next_child()? {
            let role = match &mut role {
                Role::Items(lines) => Role::Object(lines.push_mut(Lines::starting_at(line))),
                _ => Role::Field,
            };
            items.push(self.node(event, line, depth, role)?.into_value(line)?);
        }
        Ok(Value::Array(items))
    }

    fn mapping(&mut self, depth: usize, mut role: Role) -> Result<Value, Fault> {
        let mut map = Map::new();
        let mut identity_keys = IdentityKeys::default();
        while let Some((event, key_line)) = self.next_child()? {
            let merges = is_merge_key(&event);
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
                identity_keys.note(&map, &key, &value, key_line)?;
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

/// Notices two objects that have run together for lack of a `---`, which kubectl reads as the last
/// one alone. It watches the keys by which a mapping says which object or list it is.
#[derive(Default)]
struct IdentityKeys {
    /// How often each of [`Self::KEYS`] has come.
    counts: [u8; 4],
    /// Whether a repeated key has named something else than it did before.
    is_contradicted: bool,
}

impl IdentityKeys {
    const KEYS: [&str; 4] = ["apiVersion", "kind", "metadata", "items"];

    /// Notes one key of the mapping, and fails if it shows a second object. `map` has the keys that
    /// came before.
    fn note(
        &mut self,
        map: &Map<String, Value>,
        key: &str,
        value: &Value,
        line: usize,
    ) -> Result<(), Fault> {
        let Some(index) = Self::KEYS.iter().position(|known| *known == key) else {
            return Ok(());
        };
        self.counts[index] = self.counts[index].saturating_add(1);
        if self.counts[index] == 1 {
            return Ok(());
        }
        let Some(earlier) = map.get(key) else {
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

/// Whether the event is `<<` as YAML's merge key, and not as a string.
fn is_merge_key(event: &Event) -> bool {
    let Event::Scalar {
        text, tag, plain, ..
    } = event
    else {
        return false;
    };
    if text != "<<" {
        return false;
    }
    match tag.as_deref() {
        Some(tag) => matches!(tag, "!" | "tag:yaml.org,2002:merge"),
        None => *plain,
    }
}

/// Merges the value of a `<<` key into `map`. As in kubectl, it overwrites the keys above it, and
/// of several mappings the first wins.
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
