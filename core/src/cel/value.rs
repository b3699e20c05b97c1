//! The values of an evaluation. All are cheap to clone, and those from the object are read in place.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Deref;
use std::rc::Rc;

use chrono::{DateTime, FixedOffset};

use super::functions::{Cidr, NameFormat, Quantity, Url};
use super::shape::Shape;
use super::{Budget, Outcome, Unevaluable};

/// Comparing and dropping a value recurse. Rules build values two or three levels deep.
const MAX_BUILT_DEPTH: usize = 32;

/// Even a map of one entry allocates room for about a dozen.
const STEPS_PER_MAP: usize = 16;

/// An entry holds three values, in a tree that may be half empty.
const STEPS_PER_ENTRY: usize = 3;

pub const TOO_DEEP: Unevaluable = Unevaluable::Failed("a value is nested too deeply");

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text<'a>),
    Bytes(Rc<[u8]>),
    List(List<'a>),
    Map(Map<'a>),
    Optional(Option<Rc<Value<'a>>>),
    Type(&'a str),
    /// In nanoseconds.
    Duration(i64),
    Timestamp(DateTime<FixedOffset>),
    Quantity(Rc<Quantity>),
    Ip(IpAddr),
    Cidr(Cidr),
    Url(Rc<Url>),
    Semver(Rc<semver::Version>),
    Format(NameFormat),
}

#[derive(Clone)]
pub enum Text<'a> {
    Stored(&'a str),
    Built(Rc<str>),
}

#[derive(Clone)]
pub enum List<'a> {
    Stored(&'a [serde_json::Value], &'a Shape),
    Built {
        items: Rc<[Value<'a>]>,
        depth: usize,
    },
}

#[derive(Clone)]
pub enum Map<'a> {
    Stored(&'a serde_json::Map<String, serde_json::Value>, &'a Shape),
    Built {
        entries: Rc<BTreeMap<Key, (Value<'a>, Value<'a>)>>,
        depth: usize,
    },
}

/// What a map is searched by: `1` and `1u` find the same entry.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Bool(bool),
    Integer(i128),
    String(String),
}

impl<'a> Value<'a> {
    pub fn string(text: &str) -> Self {
        Self::String(Text::Built(text.into()))
    }

    pub fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub fn optional(value: Option<Self>) -> Outcome<Self> {
        depth_around(&value)?;
        Ok(Self::Optional(value.map(Rc::new)))
    }

    /// The caller has paid for the items.
    pub fn list(items: Vec<Self>) -> Outcome<Self> {
        Ok(Self::List(List::Built {
            depth: depth_around(&items)?,
            items: items.into(),
        }))
    }

    pub fn map(pairs: Vec<(Self, Self)>, budget: &mut Budget) -> Outcome<Self> {
        budget.spend(STEPS_PER_MAP + STEPS_PER_ENTRY * pairs.len())?;
        let depth = depth_around(pairs.iter().map(|(_, value)| value))?;
        let mut entries = BTreeMap::new();
        for pair in pairs {
            if entries.insert(Key::of(&pair.0, budget)?, pair).is_some() {
                return Err(Unevaluable::Failed("a map repeats a key"));
            }
        }
        Ok(Self::Map(Map::Built {
            entries: Rc::new(entries),
            depth,
        }))
    }

    pub fn as_bool(&self) -> Outcome<bool> {
        match self {
            Self::Bool(value) => Ok(*value),
            _ => Err(Unevaluable::Failed("a condition is neither true nor false")),
        }
    }

    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Int(value) => Some(value.into()),
            Self::Uint(value) => Some(value.into()),
            _ => None,
        }
    }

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

fn depth_around<'v, 'a: 'v>(values: impl IntoIterator<Item = &'v Value<'a>>) -> Outcome<usize> {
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
    pub fn len(&self) -> usize {
        match self {
            Self::Stored(items, _) => items.len(),
            Self::Built { items, .. } => items.len(),
        }
    }

    /// Whether the schema makes it a set or a keyed list.
    pub fn is_unordered(&self) -> bool {
        matches!(self, Self::Stored(_, shape) if shape.is_unordered)
    }

    pub fn get(&self, index: usize, budget: &mut Budget) -> Outcome<Value<'a>> {
        const OUT_OF_RANGE: Unevaluable = Unevaluable::Failed("an index is out of range");
        budget.spend(1)?;
        match self {
            Self::Stored(items, shape) => shape
                .element()
                .read(items.get(index).ok_or(OUT_OF_RANGE)?, budget),
            Self::Built { items, .. } => items.get(index).cloned().ok_or(OUT_OF_RANGE),
        }
    }

    pub fn items(&self, budget: &mut Budget) -> Outcome<Vec<Value<'a>>> {
        (0..self.len())
            .map(|index| self.get(index, budget))
            .collect()
    }
}

impl<'a> Map<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Stored(fields, _) => fields.len(),
            Self::Built { entries, .. } => entries.len(),
        }
    }

    /// Fails for an object with declared fields, which the server does not treat as a collection.
    pub fn as_collection(&self) -> Outcome<&Self> {
        match self {
            Self::Stored(_, shape) if shape.is_struct() => {
                Err(Unevaluable::Failed("an object is used as a map"))
            }
            _ => Ok(self),
        }
    }

    pub fn get(&self, key: &Value<'_>, budget: &mut Budget) -> Outcome<Option<Value<'a>>> {
        match (self, key) {
            (Self::Stored(fields, shape), Value::String(name)) => {
                shape.read_field(fields, name, budget)
            }
            (Self::Stored(..), _) => Err(Unevaluable::Failed("a key is not a string")),
            (Self::Built { entries, .. }, _) => Ok(entries
                .get(&Key::of(key, budget)?)
                .map(|pair| pair.1.clone())),
        }
    }

    pub fn entries(&self, budget: &mut Budget) -> Outcome<Vec<(Value<'a>, Value<'a>)>> {
        budget.spend(2 * self.len())?;
        match self {
            Self::Stored(fields, shape) => fields
                .iter()
                .map(|(name, json)| {
                    budget.spend_bytes(name.len())?;
                    Ok((
                        Value::String(Text::Stored(name)),
                        shape.field(name).read(json, budget)?,
                    ))
                })
                .collect(),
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
