//! What a YAML scalar means to kubectl: YAML 1.1, with Go's number syntax, passed through JSON.

use base64::Engine;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Int(i64),
    /// An integer above the signed range.
    Unsigned(u64),
    Float(f64),
    Text(String),
}

pub fn resolve(text: String, tag: Option<&str>, plain: bool) -> Result<Scalar, String> {
    let Some(tag) = tag else {
        return Ok(plain
            .then(|| typed(&text))
            .flatten()
            .unwrap_or(Scalar::Text(text)));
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

fn integer(text: &str) -> Option<Scalar> {
    // kubectl also takes a sign after this one prefix.
    if let Some(signed) = text
        .strip_prefix("0b")
        .filter(|rest| rest.starts_with(['+', '-']))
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
    let magnitude = u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'))?;
    let value = if text.starts_with('-') {
        -i128::from(magnitude)
    } else {
        i128::from(magnitude)
    };
    i64::try_from(value)
        .ok()
        .map(Scalar::Int)
        .or((unsigned == text).then_some(Scalar::Unsigned(magnitude)))
}

fn float(text: &str) -> Option<Scalar> {
    // Rust also reads "+inf" and "-nan", and overflows to infinity. To kubectl those are strings.
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .map(Scalar::Float)
}

/// A float that prints as a 64-bit integer becomes one on its way through kubectl.
pub fn json_number(number: f64) -> Value {
    let whole = (number.fract() == 0.0 && number.abs() < 1e19)
        .then(|| number.to_string().parse::<i64>().ok());
    whole.flatten().map_or(number.into(), Value::from)
}

impl Scalar {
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

/// Go's `%g` for 32 bits.
fn float_key(number: f32) -> String {
    if number.is_nan() {
        return ".nan".into();
    }
    if number.is_infinite() {
        return if number > 0.0 { ".inf" } else { "-.inf" }.into();
    }
    let scientific = format!("{number:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}
