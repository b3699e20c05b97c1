//! Equality, order and sets of values.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::value::{List, Map, TOO_DEEP, Value};
use super::{Budget, Outcome, Unevaluable};

/// How many levels a comparison may descend. It recurses, on top of the evaluation that asks for
/// it. Real objects are far shallower.
const MAX_DEPTH: usize = 64;

/// Hashing a value and finding its place takes several times as long as evaluating a node.
const STEPS_PER_HASH: usize = 4;

/// Whether `a == b` in CEL. Numbers of different types can be equal.
pub fn equal<'a>(a: &Value<'a>, b: &Value<'a>, budget: &mut Budget) -> Outcome<bool> {
    equal_at(a, b, 0, budget)
}

fn equal_at<'a>(a: &Value<'a>, b: &Value<'a>, depth: usize, budget: &mut Budget) -> Outcome<bool> {
    if depth > MAX_DEPTH {
        return Err(TOO_DEEP);
    }
    budget.spend(1)?;
    budget.spend_bytes(a.text_bytes().min(b.text_bytes()))?;
    Ok(match (a, b) {
        (Value::List(a), Value::List(b)) => equal_lists(a, b, depth + 1, budget)?,
        (Value::Map(a), Value::Map(b)) => equal_maps(a, b, depth + 1, budget)?,
        (Value::Optional(Some(a)), Value::Optional(Some(b))) => equal_at(a, b, depth + 1, budget)?,
        (Value::Null, Value::Null) | (Value::Optional(None), Value::Optional(None)) => true,
        (Value::Type(a), Value::Type(b)) => a == b,
        (Value::Ip(a), Value::Ip(b)) => a == b,
        (Value::Cidr(a), Value::Cidr(b)) => a == b,
        (Value::Quantity(a), Value::Quantity(b)) => a.nanos == b.nanos,
        (Value::Semver(a), Value::Semver(b)) => a.cmp_precedence(b).is_eq(),
        // Only the sum of an empty list gives this, whose type the server knows from the schema.
        (Value::Int(0), Value::Duration(other)) | (Value::Duration(other), Value::Int(0)) => {
            *other == 0
        }
        (Value::Url(_) | Value::Format(_), _) => return Err(Unevaluable::no_overload("==")),
        _ => scalar_order(a, b) == Some(Ordering::Equal),
    })
}

/// Compares two lists. As on the server, the list on the left decides whether order matters.
fn equal_lists<'a>(a: &List<'a>, b: &List<'a>, depth: usize, budget: &mut Budget) -> Outcome<bool> {
    if a.len() != b.len() {
        return Ok(false);
    }
    if a.is_unordered() {
        let mut set = Set {
            depth,
            ..Set::default()
        };
        set.insert_all(a, budget)?;
        return Ok(set.count_in(b, budget)? == b.len());
    }
    for index in 0..a.len() {
        let left = a.get(index, budget)?;
        let right = b.get(index, budget)?;
        if !equal_at(&left, &right, depth, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn equal_maps<'a>(a: &Map<'a>, b: &Map<'a>, depth: usize, budget: &mut Budget) -> Outcome<bool> {
    if a.len() != b.len() {
        return Ok(false);
    }
    for (key, left) in a.entries(budget)? {
        let right = match (b, &key) {
            // These keys are field names as stored, not as a rule escapes them.
            (Map::Stored(fields, shape), Value::String(name)) => {
                budget.spend_bytes(name.len())?;
                fields
                    .get(&**name)
                    .map(|json| shape.field(name).read(json, budget))
                    .transpose()?
            }
            _ => b.get(&key, budget)?,
        };
        let Some(right) = right else {
            // Of two stored objects, the server compares only the keys that both have.
            if matches!((a, b), (Map::Stored(..), Map::Stored(..))) {
                return Err(Unevaluable::Failed(
                    "two objects with different keys are compared",
                ));
            }
            return Ok(false);
        };
        if !equal_at(&left, &right, depth, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Orders two values as `<` does, and charges for it. Fails if they have no order.
pub fn order(a: &Value<'_>, b: &Value<'_>, budget: &mut Budget) -> Outcome<Ordering> {
    budget.spend_bytes(a.text_bytes().min(b.text_bytes()))?;
    scalar_order(a, b).ok_or(Unevaluable::Failed("two values have no order"))
}

/// Orders two scalars, if they have an order. The caller must charge for the text that is compared.
pub fn scalar_order(a: &Value<'_>, b: &Value<'_>) -> Option<Ordering> {
    match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        (Value::String(a), Value::String(b)) => Some(str::cmp(a, b)),
        (Value::Bytes(a), Value::Bytes(b)) => Some(a.cmp(b)),
        (Value::Duration(a), Value::Duration(b)) => Some(a.cmp(b)),
        (Value::Timestamp(a), Value::Timestamp(b)) => Some(a.cmp(b)),
        (Value::Double(_), _) | (_, Value::Double(_)) => {
            a.as_double()?.partial_cmp(&b.as_double()?)
        }
        _ => Some(a.as_integer()?.cmp(&b.as_integer()?)),
    }
}

/// A set of distinct values. Those with the same hash are compared, and charged for, one by one.
#[derive(Default)]
pub struct Set<'a> {
    buckets: BTreeMap<u64, Vec<Value<'a>>>,
    /// How deep inside another comparison the values lie.
    depth: usize,
}

impl<'a> Set<'a> {
    /// Adds every item of `list`.
    pub fn insert_all(&mut self, list: &List<'a>, budget: &mut Budget) -> Outcome<()> {
        for item in list.items(budget)? {
            self.insert(item, budget)?;
        }
        Ok(())
    }

    /// Adds a value, and returns whether it is new.
    pub fn insert(&mut self, value: Value<'a>, budget: &mut Budget) -> Outcome<bool> {
        let hash = hash(&value, self.depth, budget)?;
        let is_new = !self.contains(hash, &value, budget)?;
        if is_new {
            self.buckets.entry(hash).or_default().push(value);
        }
        Ok(is_new)
    }

    /// How many items of `list` are in the set.
    pub fn count_in(&self, list: &List<'a>, budget: &mut Budget) -> Outcome<usize> {
        let mut count = 0;
        for item in list.items(budget)? {
            let hash = hash(&item, self.depth, budget)?;
            if self.contains(hash, &item, budget)? {
                count += 1;
            }
        }
        Ok(count)
    }

    fn contains(&self, hash: u64, value: &Value<'a>, budget: &mut Budget) -> Outcome<bool> {
        for candidate in self.buckets.get(&hash).into_iter().flatten() {
            if equal_at(candidate, value, self.depth, budget)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Hashes a value. Equal values must have the same hash, so this ignores the order of items and the
/// type of a number.
fn hash(value: &Value<'_>, depth: usize, budget: &mut Budget) -> Outcome<u64> {
    if depth > MAX_DEPTH {
        return Err(TOO_DEEP);
    }
    budget.spend(STEPS_PER_HASH)?;
    budget.spend_bytes(value.text_bytes())?;
    let mut hasher = DefaultHasher::new();
    let mut children = Vec::new();
    match value {
        Value::String(text) => text.hash(&mut hasher),
        Value::Bytes(bytes) => bytes.hash(&mut hasher),
        Value::Duration(nanos) => nanos.hash(&mut hasher),
        Value::Timestamp(time) => time.hash(&mut hasher),
        Value::List(list) => children = list.items(budget)?,
        Value::Map(map) => {
            let entries = map.entries(budget)?;
            children = entries.into_iter().map(|(_, value)| value).collect();
        }
        _ => {
            // Adding zero turns -0.0 into 0.0.
            let bits = value.as_double().map(|number| (number + 0.0).to_bits());
            bits.hash(&mut hasher);
        }
    }
    let mut sum = hasher.finish();
    for child in &children {
        sum = sum.wrapping_add(hash(child, depth + 1, budget)?);
    }
    Ok(sum)
}
