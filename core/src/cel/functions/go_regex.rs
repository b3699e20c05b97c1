//! Translates a regular expression from Go's dialect to that of the `regex-syntax` crate.

use crate::cel::lexer::{take, take_char, take_while};

/// Rewrites what the two dialects read differently: Go's `\d`, `\s`, `\w` and `\b` know only ASCII,
/// its classes have no operators and do not nest, and a brace that starts no count is a literal.
/// Returns `None` if the pattern is not supported.
pub fn translate(mut rest: &str) -> Option<String> {
    let mut out = String::new();
    let mut in_class = false;
    while let Some(c) = take_char(&mut rest) {
        match c {
            '\\' => out.push_str(&translate_escape(&mut rest)?),
            '[' if !in_class => {
                in_class = true;
                out.push_str(if take(&mut rest, "^") { "[^" } else { "[" });
                if take(&mut rest, "]") {
                    out.push_str("\\]");
                }
            }
            '[' if rest.starts_with(':') => {
                let (name, after) = rest.split_once(":]")?;
                if !name
                    .chars()
                    .all(|c| c.is_ascii_lowercase() || c == ':' || c == '^')
                {
                    return None;
                }
                out.extend(["[", name, ":]"]);
                rest = after;
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', c]),
            '-' if in_class && rest.starts_with('-') => return None,
            '{' if !starts_with_count(rest) => out.push_str("\\{"),
            _ => {
                if c == ']' {
                    in_class = false;
                }
                out.push(c);
            }
        }
    }
    Some(out)
}

/// Whether the text after a `{` makes it a counted repetition in Go, such as `{2,5}`.
fn starts_with_count(mut rest: &str) -> bool {
    let count = take_while(&mut rest, |c| c.is_ascii_digit() || c == ',');
    let is_padded = count
        .split(',')
        .any(|number| number.len() > 1 && number.starts_with('0'));
    count.starts_with(|c: char| c.is_ascii_digit()) && !is_padded && rest.starts_with('}')
}

/// Removes the escape that follows a backslash, and rewrites it. Returns `None` if it is not
/// supported.
fn translate_escape(rest: &mut &str) -> Option<String> {
    Some(match take_char(rest)? {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        'w' => "[0-9A-Za-z_]".into(),
        'W' => "[^0-9A-Za-z_]".into(),
        's' => r"[\t\n\f\r ]".into(),
        'S' => r"[^\t\n\f\r ]".into(),
        'b' => r"(?-u:\b)".into(),
        c @ ('p' | 'P' | 'x') if rest.starts_with('{') => {
            format!("\\{c}{}", take_while(rest, |c| c != '}'))
        }
        c @ ('p' | 'P' | 'x' | 'A' | 'z' | 'a' | 'f' | 'n' | 'r' | 't' | 'v') => format!("\\{c}"),
        c if c.is_ascii() && !c.is_ascii_alphanumeric() => format!("\\x{:02x}", u32::from(c)),
        _ => return None,
    })
}
