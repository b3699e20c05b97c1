//! Writes YAML that reads back the same in kubectl.

use serde_json::Value;

use super::scalar;

/// Prints a value as YAML, with quotes around each string that YAML 1.1 would read as another type.
///
/// `serde_yaml` quotes by the rules of YAML 1.2, so it would leave `yes` and `1_000` bare, and it
/// has no way to ask for quotes. A control character forces them: such strings get a mark that
/// starts with one, and lose it afterwards.
pub fn yaml(value: &Value) -> String {
    let json = value.to_string();
    let mut word = String::from("quoted;");
    while json.contains(&word) {
        word = format!("quoted{};", fastrand::u64(..));
    }
    let text = serde_yaml::to_string(&marked(value, &format!("\u{1}{word}")))
        .expect("a JSON value is valid YAML");
    text.replace(&format!("\\x01{word}"), "")
}

/// Converts a value for `serde_yaml`, with `mark` before each string that needs quotes.
fn marked(value: &Value, mark: &str) -> serde_yaml::Value {
    let string = |text: &str| {
        if needs_quotes(text) {
            serde_yaml::Value::String(format!("{mark}{text}"))
        } else {
            serde_yaml::Value::String(text.to_owned())
        }
    };
    match value {
        Value::Null => serde_yaml::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => match number.as_i64() {
            Some(int) => int.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => string(text),
        Value::Array(items) => items.iter().map(|item| marked(item, mark)).collect(),
        Value::Object(map) => serde_yaml::Value::Mapping(
            map.iter()
                .map(|(key, field)| (string(key), marked(field, mark)))
                .collect(),
        ),
    }
}

fn needs_quotes(text: &str) -> bool {
    // kubectl reads dates, times and `=` as strings, but other YAML 1.1 readers do not.
    let date_or_time = text.starts_with(|c: char| c.is_ascii_digit())
        && text.contains([':', '-'])
        && text
            .chars()
            .all(|c| c.is_ascii_digit() || ":-+._ TtZ".contains(c));
    let odd_line_break = text.contains(['\u{85}', '\u{2028}', '\u{2029}']);
    scalar::typed(text).is_some() || matches!(text, "<<" | "=") || date_or_time || odd_line_break
}
