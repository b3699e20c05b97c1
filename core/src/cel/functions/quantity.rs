//! Kubernetes quantities, such as `1.5Gi`.

use std::rc::Rc;

use super::{Answer, comparison};
use crate::cel::lexer::{take, take_while};
use crate::cel::operators::OVERFLOW;
use crate::cel::value::Value;
use crate::cel::value::Value::{Bool, Int, String as Str};
use crate::cel::{Budget, Outcome, Unevaluable};

const NANOS_PER_UNIT: i128 = 1_000_000_000;

/// Below this, the server holds a quantity that was written without a fraction as an integer,
/// whatever its suffix.
const MAX_INTEGER_NANOS: i128 = 100_000_000_000 * NANOS_PER_UNIT;

const UNSUPPORTED: Unevaluable = Unevaluable::Failed("a quantity is malformed or out of range");

/// A parsed quantity.
pub struct Quantity {
    /// The amount, in billionths of a unit.
    pub nanos: i128,
    /// Whether the server is sure to call it an integer. That depends on how it was written:
    /// `1000m` is not one.
    is_integer: bool,
}

/// Calls `quantity`, `isQuantity` or a method of a quantity, if one matches.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], _: &mut Budget) -> Answer<'a> {
    let (quantity, rest) = match (name, arguments) {
        ("isQuantity", [Str(text)]) => return Ok(Some(Bool(parse(text)?.is_some()))),
        ("quantity", [Str(text)]) => {
            let quantity = parse(text)?.ok_or(UNSUPPORTED)?;
            return Ok(Some(Value::Quantity(Rc::new(quantity))));
        }
        (_, [Value::Quantity(quantity), rest @ ..]) => (quantity, rest),
        _ => return Ok(None),
    };
    Ok(Some(match (name, rest) {
        ("sign", []) => Int(quantity.nanos.signum() as i64),
        ("isInteger", []) if quantity.is_integer || quantity.nanos % NANOS_PER_UNIT != 0 => {
            Bool(quantity.is_integer)
        }
        ("asInteger", []) if quantity.is_integer => Int((quantity.nanos / NANOS_PER_UNIT) as i64),
        ("asApproximateFloat", []) => Value::Double(quantity.nanos as f64 / NANOS_PER_UNIT as f64),
        // The server gets the sign wrong when it negates this number.
        ("sub", [Int(i64::MIN)]) => return Err(OVERFLOW),
        ("add" | "sub", [Value::Quantity(other)]) => quantity.add_or_sub(name, other)?,
        ("add" | "sub", [Int(other)]) => {
            let other = Quantity::new(i128::from(*other) * NANOS_PER_UNIT, true);
            quantity.add_or_sub(name, &other)?
        }
        (_, [Value::Quantity(other)]) => {
            return Ok(comparison(name, quantity.nanos.cmp(&other.nanos)));
        }
        _ => return Ok(None),
    }))
}

impl Quantity {
    fn new(nanos: i128, is_written_whole: bool) -> Self {
        Self {
            nanos,
            is_integer: is_written_whole
                && (-MAX_INTEGER_NANOS..MAX_INTEGER_NANOS).contains(&nanos),
        }
    }

    fn add_or_sub<'a>(&self, name: &str, other: &Self) -> Outcome<Value<'a>> {
        let nanos = if name == "add" {
            self.nanos.checked_add(other.nanos)
        } else {
            self.nanos.checked_sub(other.nanos)
        };
        let result = Self::new(nanos.ok_or(OVERFLOW)?, self.is_integer && other.is_integer);
        Ok(Value::Quantity(Rc::new(result)))
    }
}

/// Whether both texts are quantities of the same amount, such as `1Gi` and `1024Mi`.
pub fn same_quantity(a: &str, b: &str) -> bool {
    matches!((parse(a), parse(b)), (Ok(Some(a)), Ok(Some(b))) if a.nanos == b.nanos)
}

/// Parses a quantity. Returns `None` if the server refuses the text too, and fails if it might not.
fn parse(text: &str) -> Outcome<Option<Quantity>> {
    if text.is_empty() {
        return Ok(None);
    }
    let mut rest = text;
    let is_negative = take(&mut rest, "-");
    if !is_negative {
        take(&mut rest, "+");
    }
    let whole = take_while(&mut rest, |c| c.is_ascii_digit());
    let fraction = if take(&mut rest, ".") {
        take_while(&mut rest, |c| c.is_ascii_digit())
    } else {
        ""
    };
    let Some((twos, tens)) = powers(rest) else {
        return Ok(None);
    };
    let nanos = nanos(whole, fraction, twos, tens).ok_or(UNSUPPORTED)?;
    let nanos = if is_negative { -nanos } else { nanos };
    let is_written_whole = fraction.is_empty() && tens >= 0;
    Ok(Some(Quantity::new(nanos, is_written_whole)))
}

/// The powers of two and of ten that a suffix stands for.
fn powers(suffix: &str) -> Option<(u32, i64)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        return Some((10 * (index as u32 + 1), 0));
    }
    if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((0, 3 * index as i64 - 9));
    }
    let exponent = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((0, exponent))
}

/// Computes `whole.fraction * 2^twos * 10^tens` in billionths, if that is in range.
fn nanos(whole: &str, fraction: &str, twos: u32, tens: i64) -> Option<i128> {
    let digits = format!("{whole}{fraction}")
        .parse::<u128>()
        .ok()?
        .checked_mul(1 << twos)?;
    let exponent = tens.checked_add(9 - fraction.len() as i64)?;
    let power = 10_u128.checked_pow(exponent.unsigned_abs().try_into().ok()?)?;
    // The server rounds up to a whole nano.
    let nanos = if exponent < 0 {
        digits.div_ceil(power)
    } else {
        digits.checked_mul(power)?
    };
    let nanos = i128::try_from(nanos).ok()?;
    // It also caps what has a binary suffix.
    if twos != 0 && nanos / NANOS_PER_UNIT >= i128::from(i64::MAX) {
        return None;
    }
    Some(nanos)
}
