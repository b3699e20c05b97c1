//! Keeps text from a manifest, a server or the guest from acting on a terminal.

use std::borrow::Cow;

/// Writes the characters in JSON's way, which YAML shares, so a quoted string keeps its meaning.
fn escape(text: &str, is_unsafe: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if is_unsafe(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.into()
            }
        })
        .collect()
}

/// For one line of a message. Marks that reorder text could disguise a name.
pub fn line(text: &str) -> Cow<'_, str> {
    escape(text, |c| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    })
}

/// For YAML, JSON and diffs.
pub fn document(text: &str) -> Cow<'_, str> {
    escape(text, |c| c.is_control() && !matches!(c, '\n' | '\t'))
}
