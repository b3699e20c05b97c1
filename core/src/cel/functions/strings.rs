//! Functions on strings. Positions count code points.

use super::{Answer, convert};
use crate::cel::lexer::{take, take_char, take_while};
use crate::cel::value::Value::{Bool, Int, String as Str};
use crate::cel::value::{List, Value};
use crate::cel::{Budget, Outcome, Unevaluable};

const OUT_OF_RANGE: Unevaluable = Unevaluable::Failed("a position is outside its string");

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
        ("trim", []) => Value::string(text.trim()),
        ("charAt", [Int(at)]) => Value::string(crate::cel::cut(&text[offset(text, *at)?..], 1)),
        ("substring", [Int(start)]) => Value::string(&text[offset(text, *start)?..]),
        ("substring", [Int(start), Int(end)]) => Value::string(
            text.get(offset(text, *start)?..offset(text, *end)?)
                .ok_or(OUT_OF_RANGE)?,
        ),
        ("indexOf", [Str(part)]) => position(text, text.find(&**part)),
        ("lastIndexOf", [Str(part)]) => position(text, text.rfind(&**part)),
        ("indexOf", [Str(part), Int(from)]) => {
            let from = inner_offset(text, *from)?;
            position(text, text[from..].find(&**part).map(|found| from + found))
        }
        ("lastIndexOf", [Str(part), Int(from)]) => {
            let end = text.floor_char_boundary(inner_offset(text, *from)? + part.len());
            position(text, text[..end].rfind(&**part))
        }
        ("replace", [Str(old), Str(new)]) => replace(text, old, new, usize::MAX, budget)?,
        ("replace", [Str(old), Str(new), Int(most)]) => {
            replace(text, old, new, limit(*most), budget)?
        }
        ("split", [Str(separator)]) => split(text, separator, usize::MAX, budget)?,
        ("split", [Str(separator), Int(most)]) => split(text, separator, limit(*most), budget)?,
        ("format", [Value::List(values)]) => format(text, values, budget)?,
        ("strings.quote", []) if !text.contains(char::is_control) => {
            budget.spend(text.len())?;
            Value::string(&format!(
                "\"{}\"",
                text.replace('\\', "\\\\").replace('"', "\\\"")
            ))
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

/// Servers differ on a search that starts at the end.
fn inner_offset(text: &str, position: i64) -> Outcome<usize> {
    let offset = offset(text, position)?;
    if offset < text.len() {
        Ok(offset)
    } else {
        Err(OUT_OF_RANGE)
    }
}

fn position<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    offset.map_or(Int(-1), |offset| {
        Value::count(text[..offset].chars().count())
    })
}

/// A negative count means no limit.
pub fn limit(most: i64) -> usize {
    usize::try_from(most).unwrap_or(usize::MAX)
}

fn replace<'a>(
    text: &str,
    old: &str,
    new: &str,
    most: usize,
    budget: &mut Budget,
) -> Outcome<Value<'a>> {
    for _ in text.matches(old).take(most) {
        budget.spend(1)?;
        budget.spend_bytes(new.len())?;
    }
    Ok(Value::string(&text.replacen(old, new, most)))
}

fn split<'a>(text: &str, separator: &str, most: usize, budget: &mut Budget) -> Outcome<Value<'a>> {
    let mut parts = Vec::new();
    let mut rest = Some(text).filter(|_| most > 0 && !(text.is_empty() && separator.is_empty()));
    while let Some(text) = rest {
        budget.spend(2)?;
        let halves = match separator {
            _ if parts.len() + 1 == most => None,
            "" => text
                .char_indices()
                .nth(1)
                .map(|(second, _)| text.split_at(second)),
            _ => text.split_once(separator),
        };
        parts.push(Value::string(halves.map_or(text, |(part, _)| part)));
        rest = halves.map(|(_, after)| after);
    }
    Value::list(parts)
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

/// Only `%s` and `%d` of scalars: what the other clauses print depends on the server's version and locale.
fn format<'a>(mut template: &str, values: &List<'a>, budget: &mut Budget) -> Outcome<Value<'a>> {
    const UNSUPPORTED: Unevaluable = Unevaluable::Failed("a format clause is not supported");
    let (mut formatted, mut used) = (String::new(), 0);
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
