//! Conversions between the basic types.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};

use super::Answer;
use crate::cel::operators::OVERFLOW;
use crate::cel::value::Value;
use crate::cel::value::Value::{Bool, Bytes, Double, Int, Uint};
use crate::cel::{Budget, Outcome, Unevaluable};

const MALFORMED: Unevaluable = Unevaluable::Failed("a value cannot be converted");

/// Outside this range, servers differ on whether a double is written with an exponent.
const PLAIN_DOUBLES: std::ops::Range<f64> = 1e-4..1e6;

/// Calls `type`, `dyn` or a conversion such as `int`, if one matches.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], _: &mut Budget) -> Answer<'a> {
    let [value] = arguments else { return Ok(None) };
    Ok(Some(match (name, value) {
        ("dyn", _) | ("bool", Bool(_)) | ("bytes", Bytes(_)) | ("string", Value::String(_)) => {
            value.clone()
        }
        ("type", _) => Value::Type(type_name(value)?),
        ("int", Int(_) | Uint(_) | Double(_) | Value::String(_)) => Int(integer(value)?),
        ("uint", Int(_) | Uint(_) | Double(_) | Value::String(_)) => Uint(integer(value)?),
        ("double", Value::String(text)) => match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Double(number),
            _ => return Err(MALFORMED),
        },
        ("double", _) => Double(value.as_double().ok_or(MALFORMED)?),
        ("bool", Value::String(text)) => match &**text {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Bool(true),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Bool(false),
            _ => return Err(MALFORMED),
        },
        ("bytes", Value::String(text)) => Bytes(text.as_bytes().into()),
        ("base64.encode", Bytes(bytes)) => Value::string(&BASE64_STANDARD.encode(bytes)),
        ("base64.decode", Value::String(text)) => {
            let bytes = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('='));
            Bytes(bytes.or(Err(MALFORMED))?.into())
        }
        ("string", Bytes(bytes)) => Value::string(str::from_utf8(bytes).or(Err(MALFORMED))?),
        ("string", Bool(_) | Int(_) | Uint(_) | Double(_)) => {
            Value::string(&scalar_text(value).ok_or(MALFORMED)?)
        }
        _ => return Ok(None),
    }))
}

/// Writes a bool or a number as the server does. Returns `None` for other types, and for a double
/// on which servers differ.
pub fn scalar_text(value: &Value<'_>) -> Option<String> {
    match value {
        Bool(value) => Some(value.to_string()),
        Double(number) if *number == 0.0 || PLAIN_DOUBLES.contains(&number.abs()) => {
            Some(number.to_string())
        }
        _ => value.as_integer().map(|number| number.to_string()),
    }
}

fn integer<T: TryFrom<i128>>(value: &Value<'_>) -> Outcome<T> {
    let wide = match value {
        Value::String(text) => text.parse().ok(),
        Double(number) if number.is_finite() => Some(*number as i128),
        _ => value.as_integer(),
    };
    T::try_from(wide.ok_or(MALFORMED)?).or(Err(OVERFLOW))
}

fn type_name(value: &Value<'_>) -> Outcome<&'static str> {
    Ok(match value {
        Value::Null => "null_type",
        Bool(_) => "bool",
        Int(_) => "int",
        Uint(_) => "uint",
        Double(_) => "double",
        Value::String(_) => "string",
        Bytes(_) => "bytes",
        Value::List(_) => "list",
        Value::Map(map) if map.as_collection().is_ok() => "map",
        Value::Type(_) => "type",
        _ => return Err(Unevaluable::no_overload("type")),
    })
}
