//! Converts the JSON of an object to CEL values, of the types that its schema declares.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as JsonValue;

use super::functions::time;
use super::lexer::take_char;
use super::value::{List, Map, Text, Value};
use super::{Budget, Outcome, Unevaluable};
use crate::model::json::Json;

/// The field names that a rule writes as `__name__`. Newer servers also accept most of them as they
/// are.
const RESERVED_WORDS: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

/// How a rule writes the characters of a field name that CEL does not allow in a name.
const ESCAPES: [(&str, &str); 4] = [
    ("__underscores__", "__"),
    ("__dot__", "."),
    ("__dash__", "-"),
    ("__slash__", "/"),
];

/// The shape of JSON that no schema describes.
pub static UNTYPED: Shape = Shape {
    scalar: Scalar::Untyped,
    properties: BTreeMap::new(),
    element: None,
    is_resource: false,
    is_unordered: false,
};

/// The parts of a schema that decide which CEL value a piece of JSON becomes.
pub struct Shape {
    scalar: Scalar,
    properties: BTreeMap<String, Shape>,
    /// The shape of a list's items, or of a map's values.
    element: Option<Box<Shape>>,
    /// Whether it has `apiVersion`, `kind` and `metadata` without declaring them.
    is_resource: bool,
    /// Whether it is a list whose `x-kubernetes-list-type` is `set` or `map`.
    pub is_unordered: bool,
}

/// The CEL type that a JSON string or number is converted to.
#[derive(Clone, Copy, PartialEq)]
enum Scalar {
    Untyped,
    /// Typed, and read as the JSON is written.
    Plain,
    Integer,
    Number,
    Bytes,
    Date,
    DateTime,
    Duration,
}

impl Shape {
    /// Reads the shape from an OpenAPI schema. `is_root` says that it describes a whole object.
    pub fn of(schema: &JsonValue, is_root: bool) -> Self {
        let scalar = match (schema["type"].text(), schema["format"].text()) {
            _ if schema["x-kubernetes-int-or-string"] == true => Scalar::Integer,
            ("integer", _) => Scalar::Integer,
            ("number", _) => Scalar::Number,
            ("string", "byte") => Scalar::Bytes,
            ("string", "date") => Scalar::Date,
            ("string", "date-time") => Scalar::DateTime,
            ("string", "duration") => Scalar::Duration,
            _ => Scalar::Plain,
        };
        let properties = schema["properties"]
            .entries()
            .map(|(name, field)| (name.clone(), Self::of(field, false)));
        Self {
            scalar,
            properties: properties.collect(),
            element: element_schema(schema).map(|element| Box::new(Self::of(element, false))),
            is_resource: is_root || schema["x-kubernetes-embedded-resource"] == true,
            is_unordered: matches!(schema["x-kubernetes-list-type"].text(), "set" | "map"),
        }
    }

    /// The shape of a list's items or a map's values, which is untyped if the schema has none.
    pub fn element(&self) -> &Self {
        self.element.as_deref().unwrap_or(&UNTYPED)
    }

    /// The shape of the field or map entry that is stored under `name`.
    pub fn field(&self, name: &str) -> &Self {
        self.properties.get(name).unwrap_or(self.element())
    }

    /// Whether an object of this shape has a fixed set of fields, unlike a map.
    pub fn is_struct(&self) -> bool {
        self.scalar != Scalar::Untyped && self.element.is_none()
    }

    /// Converts `json` to a CEL value. Lists and maps are borrowed, and converted as they are read.
    pub fn read<'a>(&'a self, json: &'a JsonValue, budget: &mut Budget) -> Outcome<Value<'a>> {
        match json {
            JsonValue::Null => Ok(Value::Null),
            JsonValue::Bool(value) => Ok(Value::Bool(*value)),
            JsonValue::Number(number) => self
                .read_number(number)
                .ok_or(Unevaluable::Failed("a number is out of range")),
            JsonValue::String(text) => self.read_string(text, budget),
            JsonValue::Array(items) => Ok(Value::List(List::Stored(items, self))),
            JsonValue::Object(fields) => Ok(Value::Map(Map::Stored(fields, self))),
        }
    }

    /// Reads the field that a rule calls `name`, which may be escaped. Returns `None` if the field
    /// is absent.
    pub fn read_field<'a>(
        &'a self,
        fields: &'a serde_json::Map<String, JsonValue>,
        name: &str,
        budget: &mut Budget,
    ) -> Outcome<Option<Value<'a>>> {
        budget.spend_bytes(name.len())?;
        if !self.is_struct() {
            return fields
                .get(name)
                .map(|json| self.element().read(json, budget))
                .transpose();
        }
        let unescaped;
        let name = if name.contains("__") {
            budget.spend(name.len())?;
            unescaped = unescape(name);
            &unescaped
        } else {
            name
        };
        let shape = match self.properties.get(name) {
            _ if self.is_resource && matches!(name, "apiVersion" | "kind" | "metadata") => &UNTYPED,
            Some(shape) => shape,
            // The server hides an undeclared field even when it preserves it.
            None => return Err(Unevaluable::missing(name)),
        };
        match fields.get(name) {
            // A field that is null counts as absent.
            None | Some(JsonValue::Null) => Ok(None),
            Some(json) => shape.read(json, budget).map(Some),
        }
    }

    fn read_number<'a>(&self, number: &serde_json::Number) -> Option<Value<'a>> {
        let double = number.as_f64()?;
        match (self.scalar, number.as_i64()) {
            (Scalar::Number, _) => Some(Value::Double(double)),
            (_, Some(integer)) => Some(Value::Int(integer)),
            (Scalar::Integer, None) if double.fract() == 0.0 => {
                i64::try_from(double as i128).ok().map(Value::Int)
            }
            (_, None) => Some(Value::Double(double)),
        }
    }

    fn read_string<'a>(&self, text: &'a str, budget: &mut Budget) -> Outcome<Value<'a>> {
        let parse: fn(&str) -> Outcome<Value<'a>> = match self.scalar {
            Scalar::Date => |text| time::parse_timestamp(&format!("{text}T00:00:00Z")),
            Scalar::DateTime => time::parse_timestamp,
            Scalar::Duration => time::parse_duration,
            Scalar::Bytes => |text| match BASE64_STANDARD.decode(text) {
                Ok(bytes) => Ok(Value::Bytes(bytes.into())),
                Err(_) => Err(Unevaluable::Failed("bytes are not in base64")),
            },
            _ => return Ok(Value::String(Text::Stored(text))),
        };
        budget.spend(text.len() / 4)?;
        parse(text)
    }
}

/// The schema of a list's items, or of a map's values.
pub fn element_schema(schema: &JsonValue) -> Option<&JsonValue> {
    [&schema["items"], &schema["additionalProperties"]]
        .into_iter()
        .find(|element| element.is_object())
}

/// Turns a field name as a rule writes it, such as `a__dash__b`, into the name in the object.
fn unescape(name: &str) -> String {
    if let Some(rest) = name.strip_prefix("__")
        && let Some(word) = rest.strip_suffix("__")
        && RESERVED_WORDS.contains(&word)
    {
        return word.to_owned();
    }
    let mut rest = name;
    let mut unescaped = String::new();
    while !rest.is_empty() {
        if let Some((escape, meaning)) = ESCAPES.iter().find(|(escape, _)| rest.starts_with(escape))
        {
            unescaped.push_str(meaning);
            rest = &rest[escape.len()..];
        } else if let Some(c) = take_char(&mut rest) {
            unescaped.push(c);
        }
    }
    unescaped
}
