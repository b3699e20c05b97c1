//! The functions that the API server offers to a rule, as far as they can be given the same results
//! here. Flux's health rules also have `base64`, and `reverse` on a string.

mod convert;
mod go_regex;
pub mod lists;
mod names;
mod network;
pub mod quantity;
pub mod regex;
mod strings;
pub mod time;
mod url;
mod version;

pub use names::NameFormat;
pub use network::Cidr;
pub use quantity::Quantity;
pub use url::Url;

use super::operators::OVERFLOW;
use super::value::Value;
use super::{Budget, Outcome, Unevaluable};

/// The result of a call, or `None` if a family of functions has no such overload.
type Answer<'a> = Outcome<Option<Value<'a>>>;

/// A group of functions, which takes the name and the arguments of a call.
type Family = for<'a> fn(&str, &[Value<'a>], &mut Budget) -> Answer<'a>;

const FAMILIES: [Family; 11] = [
    basic,
    strings::call,
    regex::call,
    lists::call,
    convert::call,
    time::call,
    quantity::call,
    network::call,
    url::call,
    version::call,
    names::call,
];

/// Whether `namespace.name(...)` is a function, and not a method of a variable.
pub fn is_namespaced(namespace: &str, name: &str) -> bool {
    match namespace {
        "optional" => matches!(name, "of" | "ofNonZeroValue" | "none" | "unwrap"),
        "sets" => matches!(name, "contains" | "equivalent" | "intersects"),
        "base64" => matches!(name, "encode" | "decode"),
        "lists" => name == "range",
        "strings" => name == "quote",
        "ip" => name == "isCanonical",
        "format" => name == "named" || NameFormat::named(name).is_some(),
        _ => false,
    }
}

/// Calls the function `name`. The receiver of a method is its first argument. This charges for one
/// quick pass over the text of each argument, and the function charges for anything more.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Outcome<Value<'a>> {
    for argument in arguments {
        budget.spend_bytes(argument.text_bytes())?;
    }
    for family in FAMILIES {
        if let Some(result) = family(name, arguments, budget)? {
            return Ok(result);
        }
    }
    Err(Unevaluable::no_overload(name))
}

/// Calls a unary operator, `size`, or a function on optionals.
fn basic<'a>(name: &str, arguments: &[Value<'a>], _: &mut Budget) -> Answer<'a> {
    use Value::{Bool, Bytes, Double, Duration, Int, List, Map, Optional, String};
    Ok(Some(match (name, arguments) {
        ("!", [Bool(value)]) => Bool(!value),
        ("-", [Int(value)]) => Int(value.checked_neg().ok_or(OVERFLOW)?),
        ("-", [Double(value)]) => Double(-value),
        ("-", [Duration(nanos)]) => Duration(nanos.checked_neg().ok_or(OVERFLOW)?),
        ("size", [String(text)]) => Value::count(text.chars().count()),
        ("size", [Bytes(bytes)]) => Value::count(bytes.len()),
        ("size", [List(list)]) => Value::count(list.len()),
        ("size", [Map(map)]) => Value::count(map.as_collection()?.len()),
        ("optional.none", []) => Optional(None),
        ("optional.of", [value]) => Value::optional(Some(value.clone()))?,
        ("optional.ofNonZeroValue", [value]) => {
            if is_zero(value)? {
                Optional(None)
            } else {
                Value::optional(Some(value.clone()))?
            }
        }
        ("hasValue", [Optional(inner)]) => Bool(inner.is_some()),
        ("value", [Optional(inner)]) => inner
            .as_deref()
            .cloned()
            .ok_or(Unevaluable::Failed("an optional is empty"))?,
        ("or", [Optional(None), fallback @ Optional(_)])
        | ("orValue", [Optional(None), fallback]) => fallback.clone(),
        _ => return Ok(None),
    }))
}

fn is_zero(value: &Value<'_>) -> Outcome<bool> {
    match value {
        Value::Null => Ok(true),
        Value::Bool(value) => Ok(!value),
        Value::String(_) | Value::Bytes(_) => Ok(value.text_bytes() == 0),
        Value::Int(_) | Value::Uint(_) | Value::Double(_) => Ok(value.as_double() == Some(0.0)),
        // The server's answer for a list or map depends on where it comes from.
        _ => Err(Unevaluable::no_overload("optional.ofNonZeroValue")),
    }
}

/// Answers one of the three methods by which quantities and versions are compared.
fn comparison<'a>(name: &str, order: std::cmp::Ordering) -> Option<Value<'a>> {
    match name {
        "isLessThan" => Some(Value::Bool(order.is_lt())),
        "isGreaterThan" => Some(Value::Bool(order.is_gt())),
        "compareTo" => Some(Value::Int(order as i64)),
        _ => None,
    }
}
