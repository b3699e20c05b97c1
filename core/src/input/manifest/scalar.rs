//! What a YAML scalar means to kubectl: YAML 1.1, with Go's number syntax, passed through JSON.

use base64::Engine;
use serde_json::Value;

/// A YAML scalar whose type is settled.
#[derive(Debug, Clone, PartialEq)]
pub enum Scalar {
    /// `null`, `~`, or nothing at all.
    Null,
    /// `true` or `false`, which YAML 1.1 also spells `yes`, `off` and the like.
    Bool(bool),
    /// An integer in the signed 64-bit range.
    Int(i64),
    /// An integer above the signed range.
    Unsigned(u64),
    /// Any other number, including infinity and NaN.
    Float(f64),
    /// A string.
    Text(String),
}

/// Settles a scalar's type from its tag or, if it is `plain` (neither quoted nor a block), from its
/// text. Fails if the text does not fit the tag.
pub fn resolve(text: String, tag: Option<&str>, plain: bool) -> Result<Scalar, String> {
    let Some(tag) = tag else {
        if plain && let Some(scalar) = typed(&text) {
            return Ok(scalar);
        }
        return Ok(Scalar::Text(text));
    };
    let tag = tag.strip_prefix("tag:yaml.org,2002:").unwrap_or_default();
    match (tag, typed(&text)) {
        ("null", Some(scalar @ Scalar::Null))
        | ("bool", Some(scalar @ Scalar::Bool(_)))
        | ("int", Some(scalar @ (Scalar::Int(_) | Scalar::Unsigned(_))))
        | ("float", Some(scalar @ Scalar::Float(_))) => Ok(scalar),
        ("float", Some(Scalar::Int(int))) => Ok(Scalar::Float(int as f64)),
        ("null" | "bool" | "int" | "float", _) => Err(format!("the value is not a valid !!{tag}")),
        ("binary", _) => base64::prelude::BASE64_STANDARD
            .decode(text.replace(['\r', '\n'], ""))
            .map(|bytes| Scalar::Text(String::from_utf8_lossy(&bytes).into_owned()))
            .map_err(|_| "the !!binary value is not base64".to_owned()),
        _ => Ok(Scalar::Text(text)),
    }
}

/// The meaning of a plain scalar, or none if it is a string.
pub fn typed(text: &str) -> Option<Scalar> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Scalar::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Scalar::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Scalar::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Scalar::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Scalar::Float(f64::NEG_INFINITY),
        _ if text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-')) => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits))?
        }
        _ if text.starts_with('.') && underscores_separate_digits(text) => {
            float(&text.replace('_', ""))?
        }
        _ => return None,
    })
}

fn underscores_separate_digits(text: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    text.match_indices('_')
        .all(|(at, _)| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit))
}

/// Parses an integer in Go's syntax, where a prefix or a leading zero gives the base.
fn integer(text: &str) -> Option<Scalar> {
    // kubectl also takes a sign after this one prefix.
    if let Some(signed) = text.strip_prefix("0b")
        && signed.starts_with(['+', '-'])
    {
        return i64::from_str_radix(signed, 2).ok().map(Scalar::Int);
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    // `from_str_radix` would take a sign here.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') {
        -i128::from(magnitude)
    } else {
        i128::from(magnitude)
    };
    let has_sign = unsigned != text;
    match i64::try_from(value) {
        Ok(int) => Some(Scalar::Int(int)),
        Err(_) if has_sign => None,
        Err(_) => Some(Scalar::Unsigned(magnitude)),
    }
}

fn float(text: &str) -> Option<Scalar> {
    // Rust also reads "+inf" and "-nan", and overflows to infinity. To kubectl those are strings.
    let number: f64 = text.parse().ok()?;
    if number.is_finite() {
        Some(Scalar::Float(number))
    } else {
        None
    }
}

/// Converts a float to JSON as kubectl does: one that prints as a 64-bit integer becomes one.
pub fn json_number(number: f64) -> Value {
    if number.fract() == 0.0
        && number.abs() < 1e19
        && let Ok(int) = number.to_string().parse::<i64>()
    {
        return int.into();
    }
    number.into()
}

impl Scalar {
    /// Converts the scalar to a JSON value, or says why it has none.
    pub fn into_value(self) -> Result<Value, &'static str> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => truth.into(),
            Self::Int(int) => int.into(),
            Self::Unsigned(int) => (int as f64).into(),
            Self::Float(number) if number.is_finite() => json_number(number),
            Self::Float(_) => return Err("infinity and NaN have no JSON form"),
            Self::Text(text) => text.into(),
        })
    }

    /// Converts the scalar to the key of a JSON object, or says why it cannot be one.
    pub fn into_key(self) -> Result<String, &'static str> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Bool(truth) => Ok(truth.to_string()),
            Self::Int(int) => Ok(int.to_string()),
            Self::Float(number) => Ok(float_key(number as f32)),
            Self::Null => Err("a key is null"),
            Self::Unsigned(_) => Err("a key is a number above the 64-bit range"),
        }
    }
}

/// Prints a float that is used as a key, as Go's `%g` does for 32 bits.
fn float_key(number: f32) -> String {
    if number.is_nan() {
        return ".nan".into();
    }
    if number.is_infinite() {
        return if number > 0.0 { ".inf" } else { "-.inf" }.into();
    }
    let scientific = format!("{number:e}");
    if let Some((digits, power)) = scientific.split_once('e')
        && let Ok(power) = power.parse::<i32>()
        && !(-4..6).contains(&power)
    {
        return format!("{digits}e{power:+03}");
    }
    number.to_string()
}
