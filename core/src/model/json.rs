//! Lenient access to JSON whose shape nobody has checked yet. Unlike `value[key] = x`, none of it
//! panics.

use serde_json::{Map, Value};

/// Accessors for a [`Value`] that treat a value of the wrong type as an empty one.
pub trait Json {
    /// The string, or "" for anything else.
    fn text(&self) -> &str;
    /// The elements, or none for anything but an array.
    fn list(&self) -> &[Value];
    /// Like [`Self::list`], for changing the elements.
    fn list_mut(&mut self) -> &mut [Value];
    /// The entries, or none for anything but an object.
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// Sets a nested field, making objects of whatever lies on the way.
    fn set(&mut self, path: &[&str], value: Value);
    /// Removes a nested field and returns it.
    fn unset(&mut self, path: &[&str]) -> Option<Value>;
    /// A nested field, or null.
    fn at(&self, path: &[&str]) -> &Value;
    /// Whether the value is null, or an array or object with nothing in it.
    fn is_null_or_empty(&self) -> bool;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn list_mut(&mut self) -> &mut [Value] {
        self.as_array_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn set(&mut self, path: &[&str], value: Value) {
        let Some((key, rest)) = path.split_first() else {
            *self = value;
            return;
        };
        if !self.is_object() {
            *self = Value::Object(Map::new());
        }
        self[*key].set(rest, value);
    }

    fn unset(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        let mut parent = self;
        for key in parents {
            parent = parent.get_mut(key)?;
        }
        parent.as_object_mut()?.remove(*last)
    }

    fn at(&self, path: &[&str]) -> &Value {
        path.iter().fold(self, |node, key| &node[key])
    }

    fn is_null_or_empty(&self) -> bool {
        self.is_null()
            || self.as_array().is_some_and(Vec::is_empty)
            || self.as_object().is_some_and(Map::is_empty)
    }
}

/// Extends a dotted path such as `spec.size`.
pub fn join(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}

/// Whether two values are equal as Go sees it, where a number that is no 64-bit integer is a float.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if !(a.is_i64() && b.is_i64()) => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            let mut entries = a.iter().zip(b);
            a.len() == b.len()
                && entries.all(|((a_key, a), (b_key, b))| a_key == b_key && same(a, b))
        }
        _ => a == b,
    }
}
