//! Privileges that are written as phrases, such as `hostPath /proc; read-only`.
//!
//! The part before the first `; ` says what is allowed. Each further part is a condition that narrows it.
//! In a phrase that is held or allowed, `*` stands for any characters.

use serde_json::Value;
use wildmatch::WildMatchPattern;

use crate::json::{entries, list, text, texts};

/// What stands between the parts of a phrase.
pub const AND: &str = "; ";

/// Whether the text matches a pattern in which `*` stands for any characters.
pub fn glob(pattern: &str, text: &str) -> bool {
    // The library's wildcard for one character is set to NUL, which no pattern holds.
    WildMatchPattern::<'*', '\0'>::new(pattern).matches(text)
}

/// Whether `held` allows what `wanted` does, and asks for no condition that `wanted` lacks.
pub fn covers(held: &str, wanted: &str) -> bool {
    let mut held = held.split(AND);
    let mut wanted = wanted.split(AND);
    let [allowed, asked] = [held.next(), wanted.next()].map(Option::unwrap_or_default);
    (glob(allowed, asked) || is_inside_folder(allowed, asked))
        && held.all(|condition| wanted.clone().any(|given| meets(condition, given)))
}

/// Whether both end in a path on a node, and the second is below the first.
fn is_inside_folder(folder: &str, path: &str) -> bool {
    let is_folder = folder.starts_with('/') || folder.starts_with("hostPath /");
    is_folder && glob(&format!("{}/*", folder.trim_end_matches('/')), path)
}

/// Whether a condition that is given meets one that is asked for. A `*` in the host of a URL does not
/// reach into its path.
fn meets(condition: &str, given: &str) -> bool {
    let [asked, given_url] = [condition, given].map(|text| text.strip_prefix("sent to https://"));
    match asked.zip(given_url) {
        Some((asked, url)) => {
            let [(host, path), (given_host, given_path)] =
                [asked, url].map(|url| url.split_once('/').unwrap_or((url, "")));
            glob(host, given_host) && glob(path, given_path)
        }
        None => glob(condition, given),
    }
}

/// Makes text from a manifest literal, so that it cannot be a wildcard, a condition or a line of its own
/// in a generated policy.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if matches!(character, '*' | ';' | '%') || character.is_control() {
            escaped += &format!("%{:02X}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A path on a node, without the `.` and `..` by which it could pass for one below an allowed folder.
pub fn path(written: &str) -> String {
    let mut segments = Vec::new();
    for segment in written.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    escape(&format!("/{}", segments.join("/")))
}

/// Each requirement of a label selector, in kubectl's syntax.
pub fn requirements(selector: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (key, value) in entries(&selector["matchLabels"]) {
        found.push(format!("{key}={}", text(value)));
    }
    for expression in list(&selector["matchExpressions"]) {
        let key = text(&expression["key"]);
        let mut values = Vec::from_iter(texts(&expression["values"]));
        values.sort_unstable();
        found.push(match text(&expression["operator"]) {
            "Exists" => key.into(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        });
    }
    found.iter().map(|found| escape(found)).collect()
}
