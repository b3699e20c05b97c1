//! The values of an evaluation. All are cheap to clone, and those from the object are read in
//! place.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Deref;
use std::rc::Rc;

use chrono::{DateTime, FixedOffset};

use super::functions::{Cidr, NameFormat, Quantity, Url};
use super::shape::Shape;
use super::{Budget, Outcome, Unevaluable};

/// The depth of the deepest value that a rule may build, because comparing and dropping a value
/// recurse. Real rules build values two or three levels deep.
const MAX_BUILT_DEPTH: usize = 32;

/// The fixed cost of building a map. Even a map of one entry allocates room for about a dozen.
const STEPS_PER_MAP: usize = 16;

/// The cost of each entry of a map. It holds three values, in a tree that may be half empty.
const STEPS_PER_ENTRY: usize = 3;

/// The error for a value that is nested too deeply to be built or compared.
pub const TOO_DEEP: Unevaluable = Unevaluable::Failed("a value is nested too deeply");

/// A CEL value. It may borrow from the object, the schema and the expression.
#[derive(Clone)]
pub enum Value<'a> {
    /// The value `null`.
    Null,
    /// A `bool`.
    Bool(bool),
    /// An `int`, which is also what the integers of an object are read as.
    Int(i64),
    /// A `uint`, such as `1u`.
    Uint(u64),
    /// A `double`.
    Double(f64),
    /// A `string`.
    String(Text<'a>),
    /// A `bytes`, such as a field with `format: byte`.
    Bytes(Rc<[u8]>),
    /// A `list`.
    List(List<'a>),
    /// A `map`, or an object with declared fields.
    Map(Map<'a>),
    /// `optional.of(value)`, or `optional.none()`.
    Optional(Option<Rc<Value<'a>>>),
    /// A type, by its name, as `type(value)` returns it.
    Type(&'a str),
    /// A duration, in nanoseconds.
    Duration(i64),
    /// A point in time, with the offset that it was written in.
    Timestamp(DateTime<FixedOffset>),
    /// The result of `quantity()`.
    Quantity(Rc<Quantity>),
    /// The result of `ip()`.
    Ip(IpAddr),
    /// The result of `cidr()`.
    Cidr(Cidr),
    /// The result of `url()`.
    Url(Rc<Url>),
    /// The result of `semver()`.
    Semver(Rc<semver::Version>),
    /// A named format, such as `format.dns1123Label()`.
    Format(NameFormat),
}

/// The content of a CEL string.
#[derive(Clone)]
pub enum Text<'a> {
    /// Text that is borrowed from the object or the expression.
    Stored(&'a str),
    /// Text that the evaluation has computed.
    Built(Rc<str>),
}

/// The content of a CEL list.
#[derive(Clone)]
pub enum List<'a> {
    /// An array of the object, with its shape. Its items are converted when they are read.
    Stored(&'a [serde_json::Value], &'a Shape),
    /// A list that the evaluation has computed. `depth` counts the levels of computed values.
    Built {
        items: Rc<[Value<'a>]>,
        depth: usize,
    },
}

/// The content of a CEL map, or of an object with declared fields.
#[derive(Clone)]
pub enum Map<'a> {
    /// A part of the object, with its shape. Its fields are converted when they are read.
    Stored(&'a serde_json::Map<String, serde_json::Value>, &'a Shape),
    /// A map that the evaluation has computed. Each entry holds its key as written, and its value.
    Built {
        entries: Rc<BTreeMap<Key, (Value<'a>, Value<'a>)>>,
        depth: usize,
    },
}

/// The key that a computed map is searched by.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// A `bool` key.
    Bool(bool),
    /// An `int` or `uint` key, so that `1` and `1u` find the same entry.
    Integer(i128),
    /// A `string` key.
    String(String),
}

impl<'a> Value<'a> {
    /// Creates a string from a copy of `text`.
    pub fn string(text: &str) -> Self {
        Self::String(Text::Built(text.into()))
    }

    /// Creates an `int` from a size or an index.
    pub fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    /// Creates an optional, unless it would be nested too deeply.
    pub fn optional(value: Option<Self>) -> Outcome<Self> {
        container_depth(&value)?;
        Ok(Self::Optional(value.map(Rc::new)))
    }

    /// Creates a list, unless it would be nested too deeply. The caller must already have charged
    /// the items to the budget.
    pub fn list(items: Vec<Self>) -> Outcome<Self> {
        Ok(Self::List(List::Built {
            depth: container_depth(&items)?,
            items: items.into(),
        }))
    }

    /// Creates a map from keys and their values, and charges for it. A repeated key is an error.
    pub fn map(pairs: Vec<(Self, Self)>, budget: &mut Budget) -> Outcome<Self> {
        budget.spend(STEPS_PER_MAP + STEPS_PER_ENTRY * pairs.len())?;
        let depth = container_depth(pairs.iter().map(|(_, value)| value))?;
        let mut entries = BTreeMap::new();
        for (key, value) in pairs {
            let search_key = Key::of(&key, budget)?;
            if entries.insert(search_key, (key, value)).is_some() {
                return Err(Unevaluable::Failed("a map repeats a key"));
            }
        }
        Ok(Self::Map(Map::Built {
            entries: Rc::new(entries),
            depth,
        }))
    }

    /// Reads the value as a condition. Anything but a `bool` is an error.
    pub fn as_bool(&self) -> Outcome<bool> {
        match self {
            Self::Bool(value) => Ok(*value),
            _ => Err(Unevaluable::Failed("a condition is neither true nor false")),
        }
    }

    /// The number in an `int` or a `uint`.
    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Int(value) => Some(value.into()),
            Self::Uint(value) => Some(value.into()),
            _ => None,
        }
    }

    /// The number in a `double`, an `int` or a `uint`, rounded if need be.
    pub fn as_double(&self) -> Option<f64> {
        match *self {
            Self::Double(value) => Some(value),
            _ => self.as_integer().map(|value| value as f64),
        }
    }

    /// The size of a string or of bytes, which is what reading them costs.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }

    fn depth(&self) -> usize {
        match self {
            Self::List(List::Built { depth, .. }) | Self::Map(Map::Built { depth, .. }) => *depth,
            Self::Optional(Some(inner)) => 1 + inner.depth(),
            _ => 0,
        }
    }
}

/// The depth of a container that holds these values. Fails if that is over the limit.
fn container_depth<'v, 'a: 'v>(values: impl IntoIterator<Item = &'v Value<'a>>) -> Outcome<usize> {
    let depth = 1 + values.into_iter().map(Value::depth).max().unwrap_or(0);
    if depth > MAX_BUILT_DEPTH {
        Err(TOO_DEEP)
    } else {
        Ok(depth)
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Stored(text) => text,
            Self::Built(text) => text,
        }
    }
}

impl<'a> List<'a> {
    /// The number of items.
    pub fn len(&self) -> usize {
        match self {
            Self::Stored(items, _) => items.len(),
            Self::Built { items, .. } => items.len(),
        }
    }

    /// Whether its `x-kubernetes-list-type` is `set` or `map`, so that order does not matter.
    pub fn is_unordered(&self) -> bool {
        matches!(self, Self::Stored(_, shape) if shape.is_unordered)
    }

    /// Reads one item, and charges for it. An index that is out of range is an error.
    pub fn get(&self, index: usize, budget: &mut Budget) -> Outcome<Value<'a>> {
        const OUT_OF_RANGE: Unevaluable = Unevaluable::Failed("an index is out of range");
        budget.spend(1)?;
        match self {
            Self::Stored(items, shape) => {
                let item = items.get(index).ok_or(OUT_OF_RANGE)?;
                shape.element().read(item, budget)
            }
            Self::Built { items, .. } => items.get(index).cloned().ok_or(OUT_OF_RANGE),
        }
    }

    /// Reads all items, and charges for each.
    pub fn items(&self, budget: &mut Budget) -> Outcome<Vec<Value<'a>>> {
        (0..self.len())
            .map(|index| self.get(index, budget))
            .collect()
    }
}

impl<'a> Map<'a> {
    /// The number of entries or fields.
    pub fn len(&self) -> usize {
        match self {
            Self::Stored(fields, _) => fields.len(),
            Self::Built { entries, .. } => entries.len(),
        }
    }

    /// Checks that this can be measured, searched or looped over. An object with declared fields
    /// cannot, because the server does not treat it as a collection.
    pub fn as_collection(&self) -> Outcome<&Self> {
        match self {
            Self::Stored(_, shape) if shape.is_struct() => {
                Err(Unevaluable::Failed("an object is used as a map"))
            }
            _ => Ok(self),
        }
    }

    /// Reads the value of `key`, or returns `None` if there is no such entry.
    pub fn get(&self, key: &Value<'_>, budget: &mut Budget) -> Outcome<Option<Value<'a>>> {
        match (self, key) {
            (Self::Stored(fields, shape), Value::String(name)) => {
                shape.read_field(fields, name, budget)
            }
            (Self::Stored(..), _) => Err(Unevaluable::Failed("a key is not a string")),
            (Self::Built { entries, .. }, _) => {
                let entry = entries.get(&Key::of(key, budget)?);
                Ok(entry.map(|(_, value)| value.clone()))
            }
        }
    }

    /// Reads all keys with their values, and charges for each.
    pub fn entries(&self, budget: &mut Budget) -> Outcome<Vec<(Value<'a>, Value<'a>)>> {
        budget.spend(2 * self.len())?;
        match self {
            Self::Stored(fields, shape) => {
                let mut entries = Vec::new();
                for (name, json) in *fields {
                    budget.spend_bytes(name.len())?;
                    let value = shape.field(name).read(json, budget)?;
                    entries.push((Value::String(Text::Stored(name)), value));
                }
                Ok(entries)
            }
            Self::Built { entries, .. } => Ok(entries.values().cloned().collect()),
        }
    }
}

impl Key {
    fn of(value: &Value<'_>, budget: &mut Budget) -> Outcome<Self> {
        budget.spend_bytes(value.text_bytes())?;
        match value {
            Value::Bool(value) => Ok(Self::Bool(*value)),
            Value::String(text) => Ok(Self::String(text.to_string())),
            _ => value
                .as_integer()
                .map(Self::Integer)
                .ok_or(Unevaluable::Failed("a key has an unsupported type")),
        }
    }
}
