//! The operators that evaluate both of their operands.

use super::compare::{equal, order};
use super::functions::time;
use super::value::Value;
use super::{Budget, Outcome, Unevaluable};

/// The error for a calculation whose result does not exist, or does not fit its type.
pub const OVERFLOW: Unevaluable =
    Unevaluable::Failed("a number is out of range, or is divided by zero");

/// Applies a comparison, `in` or an arithmetic operator.
pub fn binary<'a>(
    operator: &str,
    left: &Value<'a>,
    right: &Value<'a>,
    budget: &mut Budget,
) -> Outcome<Value<'a>> {
    Ok(Value::Bool(match operator {
        "==" => equal(left, right, budget)?,
        "!=" => !equal(left, right, budget)?,
        "<" => order(left, right, budget)?.is_lt(),
        "<=" => order(left, right, budget)?.is_le(),
        ">" => order(left, right, budget)?.is_gt(),
        ">=" => order(left, right, budget)?.is_ge(),
        "in" => is_in(left, right, budget)?,
        _ => return arithmetic(operator, left, right, budget),
    }))
}

fn is_in<'a>(wanted: &Value<'a>, collection: &Value<'a>, budget: &mut Budget) -> Outcome<bool> {
    match collection {
        Value::Map(map) => Ok(map.as_collection()?.get(wanted, budget)?.is_some()),
        Value::List(list) => {
            for index in 0..list.len() {
                if equal(wanted, &list.get(index, budget)?, budget)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        _ => Err(Unevaluable::no_overload("in")),
    }
}

/// Applies `+`, `-`, `*`, `/` or `%`. `+` also concatenates strings, bytes and lists.
pub fn arithmetic<'a>(
    operator: &str,
    left: &Value<'a>,
    right: &Value<'a>,
    budget: &mut Budget,
) -> Outcome<Value<'a>> {
    use Value::{Bytes, Double, Duration, Int, List, String, Timestamp, Uint};
    budget.spend_bytes(left.text_bytes() + right.text_bytes())?;
    match (left, operator, right) {
        (Int(a), _, Int(b)) => integer_arithmetic(operator, *a, *b).map(Int),
        (Uint(a), _, Uint(b)) => integer_arithmetic(operator, *a, *b).map(Uint),
        (Double(a), "+", Double(b)) => Ok(Double(a + b)),
        (Double(a), "-", Double(b)) => Ok(Double(a - b)),
        (Double(a), "*", Double(b)) => Ok(Double(a * b)),
        (Double(a), "/", Double(b)) => Ok(Double(a / b)),
        (Duration(a), "+" | "-", Duration(b)) => integer_arithmetic(operator, *a, *b).map(Duration),
        (Timestamp(at), "+", Duration(by)) | (Duration(by), "+", Timestamp(at)) => {
            time::shift(at, *by)
        }
        (Timestamp(at), "-", Duration(by)) => time::shift(at, by.checked_neg().ok_or(OVERFLOW)?),
        (Timestamp(a), "-", Timestamp(b)) => a
            .signed_duration_since(b)
            .num_nanoseconds()
            .map(Duration)
            .ok_or(OVERFLOW),
        (String(a), "+", String(b)) => Ok(Value::string(&[&**a, &**b].concat())),
        (Bytes(a), "+", Bytes(b)) => Ok(Bytes([&**a, &**b].concat().into())),
        // The server merges into a set or a keyed list, instead of appending.
        (List(a), "+", List(b)) if !a.is_unordered() => {
            let mut items = a.items(budget)?;
            items.extend(b.items(budget)?);
            Value::list(items)
        }
        _ => Err(Unevaluable::no_overload(operator)),
    }
}

fn integer_arithmetic<T: Into<i128> + TryFrom<i128>>(operator: &str, a: T, b: T) -> Outcome<T> {
    let (a, b): (i128, i128) = (a.into(), b.into());
    let result = match operator {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "/" => a.checked_div(b),
        _ => a.checked_rem(b),
    };
    T::try_from(result.ok_or(OVERFLOW)?).or(Err(OVERFLOW))
}

/// Reads `operand[key]` or `operand.key`, or returns `None` if there is no such entry. If the
/// operand is an optional, this reads from the value inside it.
pub fn lookup<'a>(
    operand: &Value<'a>,
    key: &Value<'_>,
    budget: &mut Budget,
) -> Outcome<Option<Value<'a>>> {
    match (operand, key.as_integer()) {
        (Value::Optional(None), _) => Ok(None),
        (Value::Optional(Some(inner)), _) if !matches!(**inner, Value::Optional(_)) => {
            lookup(inner, key, budget)
        }
        (Value::Map(map), _) => map.get(key, budget),
        (Value::List(list), Some(index)) => match usize::try_from(index) {
            Ok(index) if index < list.len() => list.get(index, budget).map(Some),
            _ => Ok(None),
        },
        _ => Err(Unevaluable::Failed("a value has no such field or index")),
    }
}
