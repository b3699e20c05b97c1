//! Splits an expression into tokens.

use super::syntax::Literal;
use super::{Outcome, Unevaluable};

/// The length of the longest expression. The API server's parser stops at as many code points.
const MAX_TEXT_BYTES: usize = 100_000;

/// The length of the longest name. Looking up a variable or a function is a single step, so a name
/// must be quick to compare.
const MAX_NAME_BYTES: usize = 256;

/// The operators and punctuation. The first match wins, so `<=` must come before `<`.
const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "(", ")", "[", "]", "{", "}", ".", ",", "?", ":",
    "+", "-", "*", "/", "%", "!",
];

const BAD_STRING: Unevaluable = Unevaluable::Syntax("a string in it is malformed");
/// The error for an expression or a name that exceeds our limit on its length.
pub const TOO_LONG: Unevaluable = Unevaluable::Syntax("it, or a name in it, is too long");
/// The error for a numeric literal that cannot be read, or does not fit its type.
pub const BAD_NUMBER: Unevaluable =
    Unevaluable::Syntax("a number in it is malformed or out of range");

/// One word, symbol or literal of an expression.
#[derive(Clone, PartialEq)]
pub enum Token<'t> {
    /// The name of a variable, a field or a function.
    Name(&'t str),
    /// An operator, including `in`, or punctuation.
    Symbol(&'static str),
    /// The digits of an `int`. Whether they fit depends on a sign before them.
    Digits(u64),
    /// Any literal other than an `int`.
    Literal(Literal),
}

/// Splits `text` into tokens, skipping whitespace and comments.
pub fn tokens(text: &str) -> Outcome<Vec<Token<'_>>> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(TOO_LONG);
    }
    let mut tokens = Vec::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        if rest.starts_with("//") {
            take_while(&mut rest, |c| c != '\n');
        } else {
            tokens.push(token(&mut rest)?);
        }
        rest = rest.trim_ascii_start();
    }
    Ok(tokens)
}

/// Removes the longest prefix of `rest` whose characters are all wanted, and returns it.
pub fn take_while<'t>(rest: &mut &'t str, wanted: impl Fn(char) -> bool) -> &'t str {
    let (taken, after) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

/// Removes `prefix` from `rest`, if it is there.
pub fn take(rest: &mut &str, prefix: &str) -> bool {
    let Some(after) = rest.strip_prefix(prefix) else {
        return false;
    };
    *rest = after;
    true
}

/// Removes the first of `prefixes` that `rest` starts with, and returns it.
fn take_any(rest: &mut &str, prefixes: &[&'static str]) -> Option<&'static str> {
    let prefix = *prefixes.iter().find(|prefix| rest.starts_with(**prefix))?;
    *rest = &rest[prefix.len()..];
    Some(prefix)
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

/// Removes the next token from `rest`, and returns it.
fn token<'t>(rest: &mut &'t str) -> Outcome<Token<'t>> {
    if starts_with_digit(rest.strip_prefix('.').unwrap_or(rest)) {
        return number(rest).ok_or(BAD_NUMBER);
    }
    let word = take_while(rest, |c| c.is_ascii_alphanumeric() || c == '_');
    if rest.starts_with(['"', '\'']) && word != "in" {
        return quoted(&word.to_ascii_lowercase(), rest)
            .map(Token::Literal)
            .ok_or(BAD_STRING);
    }
    match word {
        "" => match take_any(rest, &SYMBOLS) {
            Some(symbol) => Ok(Token::Symbol(symbol)),
            None => Err(Unevaluable::Syntax("it has an unexpected character")),
        },
        "in" => Ok(Token::Symbol("in")),
        "null" => Ok(Token::Literal(Literal::Null)),
        "true" | "false" => Ok(Token::Literal(Literal::Bool(word == "true"))),
        _ if word.len() > MAX_NAME_BYTES => Err(TOO_LONG),
        _ => Ok(Token::Name(word)),
    }
}

/// Removes a numeric literal from `rest`. Returns `None` if it is malformed or out of range.
fn number<'t>(rest: &mut &'t str) -> Option<Token<'t>> {
    let start = *rest;
    let radix = if take(rest, "0x") { 16 } else { 10 };
    let digits = take_while(rest, |c| c.is_digit(radix));
    let has_fraction = radix == 10 && rest.strip_prefix('.').is_some_and(starts_with_digit);
    if has_fraction {
        take(rest, ".");
        take_while(rest, |c| c.is_ascii_digit());
    }
    let has_exponent = take(rest, "e") || take(rest, "E");
    if has_exponent {
        take_while(rest, |c| c == '+' || c == '-');
        take_while(rest, |c| c.is_ascii_digit());
    }
    if has_fraction || has_exponent {
        let double: f64 = start[..start.len() - rest.len()].parse().ok()?;
        if !double.is_finite() {
            return None;
        }
        return Some(Token::Literal(Literal::Double(double)));
    }
    let value = u64::from_str_radix(digits, radix).ok()?;
    if take(rest, "u") || take(rest, "U") {
        return Some(Token::Literal(Literal::Uint(value)));
    }
    Some(Token::Digits(value))
}

/// Removes a string or bytes literal from `rest`. `prefix` is the letters before its first quote.
fn quoted(prefix: &str, rest: &mut &str) -> Option<Literal> {
    let (is_bytes, is_raw) = match prefix {
        "" => (false, false),
        "r" => (false, true),
        "b" => (true, false),
        "br" => (true, true),
        _ => return None,
    };
    let quote = take_any(rest, &["\"\"\"", "'''", "\"", "'"])?;
    let mut content = Vec::new();
    while !take(rest, quote) {
        let mut c = take_char(rest)?;
        // The server rewrites a carriage return even between triple quotes.
        if c == '\r' || (c == '\n' && quote.len() == 1) {
            return None;
        }
        if c == '\\' && !is_raw {
            let is_unicode = rest.starts_with(['u', 'U']);
            c = escaped(rest)?;
            if is_bytes && !is_unicode {
                content.push(u8::try_from(c).ok()?);
                continue;
            }
        }
        content.extend(c.encode_utf8(&mut [0; 4]).bytes());
    }
    Some(if is_bytes {
        Literal::Bytes(content)
    } else {
        Literal::String(String::from_utf8(content).ok()?)
    })
}

/// Removes the first character from `rest`, and returns it.
pub fn take_char(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let first = chars.next();
    *rest = chars.as_str();
    first
}

/// Removes the escape sequence that follows a backslash, and returns the character it stands for.
fn escaped(rest: &mut &str) -> Option<char> {
    if rest.starts_with(['0', '1', '2', '3']) {
        return code_point(rest, 3, 8);
    }
    match take_char(rest)? {
        'a' => Some('\x07'),
        'b' => Some('\x08'),
        'f' => Some('\x0c'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'v' => Some('\x0b'),
        'x' | 'X' => code_point(rest, 2, 16),
        'u' => code_point(rest, 4, 16),
        'U' => code_point(rest, 8, 16),
        c @ ('\\' | '\'' | '"' | '`' | '?') => Some(c),
        _ => None,
    }
}

fn code_point(rest: &mut &str, digits: usize, radix: u32) -> Option<char> {
    let mut code = 0;
    for _ in 0..digits {
        code = code * radix + take_char(rest)?.to_digit(radix)?;
    }
    char::from_u32(code)
}
