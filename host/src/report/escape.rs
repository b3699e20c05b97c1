//! Keeps text from a manifest, a server or the guest from acting on a terminal.

use std::borrow::Cow;

/// Escapes the unsafe characters as JSON does. YAML has the same escapes, so a quoted string keeps
/// its meaning.
fn escape(text: &str, is_unsafe: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_unsafe(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Escapes one line of a message: control characters, and the marks that reorder text and so could
/// disguise a name.
pub fn line(text: &str) -> Cow<'_, str> {
    escape(text, |c| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    })
}

/// Escapes the control characters in YAML, JSON or a diff, other than newlines and tabs.
pub fn document(text: &str) -> Cow<'_, str> {
    escape(text, |c| c.is_control() && !matches!(c, '\n' | '\t'))
}
