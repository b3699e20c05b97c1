//! Functions on strings. Positions count code points.

use super::{Answer, convert};
use crate::cel::lexer::{take, take_char, take_while};
use crate::cel::value::Value::{Bool, Int, String as Str};
use crate::cel::value::{List, Value};
use crate::cel::{Budget, Outcome, Unevaluable, first_chars};

const OUT_OF_RANGE: Unevaluable = Unevaluable::Failed("a position is outside its string");

/// Calls `join` or a function whose first argument is a string, if one matches.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Answer<'a> {
    let (text, rest) = match (name, arguments) {
        ("join", [Value::List(list)]) => return join(list, "", budget).map(Some),
        ("join", [Value::List(list), Str(separator)]) => {
            return join(list, separator, budget).map(Some);
        }
        (_, [Str(text), rest @ ..]) => (&**text, rest),
        _ => return Ok(None),
    };
    Ok(Some(match (name, rest) {
        ("contains", [Str(part)]) => Bool(text.contains(&**part)),
        ("startsWith", [Str(part)]) => Bool(text.starts_with(&**part)),
        ("endsWith", [Str(part)]) => Bool(text.ends_with(&**part)),
        ("lowerAscii", []) => Value::string(&text.to_ascii_lowercase()),
        ("upperAscii", []) => Value::string(&text.to_ascii_uppercase()),
        ("reverse", []) => Value::string(&String::from_iter(text.chars().rev())),
        ("trim", []) => Value::string(text.trim()),
        ("charAt", [Int(at)]) => Value::string(first_chars(&text[offset(text, *at)?..], 1)),
        ("substring", [Int(start)]) => Value::string(&text[offset(text, *start)?..]),
        ("substring", [Int(start), Int(end)]) => {
            let range = offset(text, *start)?..offset(text, *end)?;
            Value::string(text.get(range).ok_or(OUT_OF_RANGE)?)
        }
        ("indexOf", [Str(part)]) => position(text, text.find(&**part)),
        ("lastIndexOf", [Str(part)]) => position(text, text.rfind(&**part)),
        ("indexOf", [Str(part), Int(from)]) => {
            let from = search_offset(text, *from)?;
            position(text, text[from..].find(&**part).map(|found| from + found))
        }
        ("lastIndexOf", [Str(part), Int(from)]) => {
            let end = text.floor_char_boundary(search_offset(text, *from)? + part.len());
            position(text, text[..end].rfind(&**part))
        }
        ("replace", [Str(old), Str(new)]) => replace(text, old, new, usize::MAX, budget)?,
        ("replace", [Str(old), Str(new), Int(max_count)]) => {
            replace(text, old, new, limit(*max_count), budget)?
        }
        ("split", [Str(separator)]) => split(text, separator, usize::MAX, budget)?,
        ("split", [Str(separator), Int(max_count)]) => {
            split(text, separator, limit(*max_count), budget)?
        }
        ("format", [Value::List(values)]) => format(text, values, budget)?,
        ("strings.quote", []) if !text.contains(char::is_control) => {
            budget.spend(text.len())?;
            let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
            Value::string(&format!("\"{escaped}\""))
        }
        _ => return Ok(None),
    }))
}

/// The byte offset of a position, which may be the end.
fn offset(text: &str, position: i64) -> Outcome<usize> {
    let position = usize::try_from(position).or(Err(OUT_OF_RANGE))?;
    text.char_indices()
        .map(|(offset, _)| offset)
        .chain([text.len()])
        .nth(position)
        .ok_or(OUT_OF_RANGE)
}

/// The byte offset at which a search starts. It may not be the end, because servers differ on that.
fn search_offset(text: &str, position: i64) -> Outcome<usize> {
    let offset = offset(text, position)?;
    if offset < text.len() {
        Ok(offset)
    } else {
        Err(OUT_OF_RANGE)
    }
}

/// The position of a match that was found at a byte offset, or -1 if none was found.
fn position<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    match offset {
        Some(offset) => Value::count(text[..offset].chars().count()),
        None => Int(-1),
    }
}

/// Converts the argument that limits a number of results. A negative one means no limit.
pub fn limit(max_count: i64) -> usize {
    usize::try_from(max_count).unwrap_or(usize::MAX)
}

fn replace<'a>(
    text: &str,
    old: &str,
    new: &str,
    max_count: usize,
    budget: &mut Budget,
) -> Outcome<Value<'a>> {
    for _ in text.matches(old).take(max_count) {
        budget.spend(1)?;
        budget.spend_bytes(new.len())?;
    }
    Ok(Value::string(&text.replacen(old, new, max_count)))
}

/// Splits `text` into at most `max_count` parts. An empty separator splits it into characters.
fn split<'a>(
    text: &str,
    separator: &str,
    max_count: usize,
    budget: &mut Budget,
) -> Outcome<Value<'a>> {
    let mut parts = Vec::new();
    if max_count == 0 || (text.is_empty() && separator.is_empty()) {
        return Value::list(parts);
    }
    let mut rest = text;
    loop {
        budget.spend(2)?;
        let is_last_allowed = parts.len() + 1 == max_count;
        if !is_last_allowed && let Some((part, after)) = split_first(rest, separator) {
            parts.push(Value::string(part));
            rest = after;
        } else {
            parts.push(Value::string(rest));
            return Value::list(parts);
        }
    }
}

/// The first part of `text` and what follows its separator, or `None` if there is only one part.
fn split_first<'t>(text: &'t str, separator: &str) -> Option<(&'t str, &'t str)> {
    if !separator.is_empty() {
        return text.split_once(separator);
    }
    let (second_char, _) = text.char_indices().nth(1)?;
    Some(text.split_at(second_char))
}

fn join<'a>(list: &List<'a>, separator: &str, budget: &mut Budget) -> Outcome<Value<'a>> {
    let mut joined = String::new();
    for index in 0..list.len() {
        let Str(part) = list.get(index, budget)? else {
            return Err(Unevaluable::no_overload("join"));
        };
        budget.spend_bytes(separator.len() + part.len())?;
        if index > 0 {
            joined.push_str(separator);
        }
        joined.push_str(&part);
    }
    Ok(Value::string(&joined))
}

/// Fills in a template. Only `%s` and `%d` of scalars are supported: what the other clauses print
/// depends on the server's version and locale.
fn format<'a>(mut template: &str, values: &List<'a>, budget: &mut Budget) -> Outcome<Value<'a>> {
    const UNSUPPORTED: Unevaluable = Unevaluable::Failed("a format clause is not supported");
    let mut formatted = String::new();
    let mut used = 0;
    loop {
        budget.spend(1)?;
        formatted.push_str(take_while(&mut template, |c| c != '%'));
        if take(&mut template, "%%") {
            formatted.push('%');
            continue;
        }
        if !take(&mut template, "%") {
            return Ok(Value::string(&formatted));
        }
        let value = values.get(used, budget)?;
        used += 1;
        budget.spend_bytes(value.text_bytes())?;
        match (take_char(&mut template), &value) {
            (Some('s'), Str(text)) => formatted.push_str(text),
            (Some('s'), _) | (Some('d'), Int(_) | Value::Uint(_)) => {
                formatted.push_str(&convert::scalar_text(&value).ok_or(UNSUPPORTED)?);
            }
            _ => return Err(UNSUPPORTED),
        }
    }
}
