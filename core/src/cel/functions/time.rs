//! Timestamps and durations.

use chrono::{DateTime, Datelike, FixedOffset, TimeDelta, Timelike};

use super::Answer;
use crate::cel::lexer::{take, take_while};
use crate::cel::value::Value;
use crate::cel::value::Value::{Duration, Int, String as Str, Timestamp};
use crate::cel::{Budget, Outcome, Unevaluable};

const MILLISECOND: i64 = 1_000_000;
const SECOND: i64 = 1000 * MILLISECOND;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// CEL's timestamps span the years 1 to 9999.
const UNIX_SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

const BAD_TIMESTAMP: Unevaluable = Unevaluable::Failed("a timestamp is malformed or out of range");
const BAD_DURATION: Unevaluable = Unevaluable::Failed("a duration is malformed or out of range");

/// Calls a function that creates, converts or examines a timestamp or a duration, if one matches.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Answer<'a> {
    Ok(Some(match (name, arguments) {
        ("duration", [same @ Duration(_)]) | ("timestamp", [same @ Timestamp(_)]) => same.clone(),
        ("duration", [Str(text)]) => {
            budget.spend(text.len())?;
            parse_duration(text)?
        }
        ("timestamp", [Str(text)]) => parse_timestamp(text)?,
        ("timestamp", [Int(seconds)]) => {
            timestamp(DateTime::from_timestamp(*seconds, 0).map(Into::into))?
        }
        ("int", [Timestamp(time)]) => Int(time.timestamp()),
        ("string", [Duration(nanos)]) if nanos % SECOND == 0 => {
            Value::string(&format!("{}s", nanos / SECOND))
        }
        ("string", [Timestamp(time)]) if time.nanosecond() == 0 => {
            Value::string(&time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true))
        }
        ("getHours", [Duration(nanos)]) => Int(nanos / HOUR),
        ("getMinutes", [Duration(nanos)]) => Int(nanos / MINUTE),
        ("getSeconds", [Duration(nanos)]) => Int(nanos / SECOND),
        ("getMilliseconds", [Duration(nanos)]) => Int(nanos / MILLISECOND),
        (_, [Timestamp(time)]) => return Ok(component(name, &time.to_utc().into())),
        (_, [Timestamp(time), Str(zone)]) => {
            let Some(offset) = parse_zone(zone) else {
                return Ok(None);
            };
            return Ok(component(name, &time.with_timezone(&offset)));
        }
        _ => return Ok(None),
    }))
}

/// Parses `UTC` or an offset such as `+01:00`. There is no database of named zones here.
fn parse_zone(zone: &str) -> Option<FixedOffset> {
    match zone {
        "UTC" => FixedOffset::east_opt(0),
        _ if zone.len() == "+01:00".len() && !zone.starts_with("-00") => zone.parse().ok(),
        _ => None,
    }
}

/// Calls a method such as `getHours`, which reads one component of a timestamp.
fn component<'a>(name: &str, time: &DateTime<FixedOffset>) -> Option<Value<'a>> {
    Some(Int(match name {
        "getFullYear" => time.year().into(),
        "getMonth" => time.month0().into(),
        "getDayOfYear" => time.ordinal0().into(),
        "getDayOfMonth" => time.day0().into(),
        "getDate" => time.day().into(),
        "getDayOfWeek" => time.weekday().num_days_from_sunday().into(),
        "getHours" => time.hour().into(),
        "getMinutes" => time.minute().into(),
        "getSeconds" => time.second().into(),
        "getMilliseconds" => time.timestamp_subsec_millis().into(),
        _ => return None,
    }))
}

/// Makes a CEL timestamp of `time`. Fails if there is none, or if CEL cannot represent it.
fn timestamp<'a>(time: Option<DateTime<FixedOffset>>) -> Outcome<Value<'a>> {
    let time = time.ok_or(BAD_TIMESTAMP)?;
    // Go knows no leap second, which chrono keeps as extra nanoseconds.
    let is_leap_second = i64::from(time.nanosecond()) >= SECOND;
    if is_leap_second || !UNIX_SECONDS.contains(&time.timestamp()) {
        return Err(BAD_TIMESTAMP);
    }
    Ok(Timestamp(time))
}

/// Adds a duration, which may be negative, to a timestamp.
pub fn shift<'a>(time: &DateTime<FixedOffset>, nanos: i64) -> Outcome<Value<'a>> {
    timestamp(time.checked_add_signed(TimeDelta::nanoseconds(nanos)))
}

/// Parses a timestamp in the notation of RFC 3339.
pub fn parse_timestamp<'a>(text: &str) -> Outcome<Value<'a>> {
    timestamp(DateTime::parse_from_rfc3339(text).ok())
}

/// Parses a duration in Go's notation, such as `-1h2.5m`.
pub fn parse_duration<'a>(mut text: &str) -> Outcome<Value<'a>> {
    let is_negative = take(&mut text, "-");
    if !is_negative {
        take(&mut text, "+");
    }
    if text == "0" {
        return Ok(Duration(0));
    }
    let mut total: i64 = 0;
    loop {
        let term = duration_term(&mut text).ok_or(BAD_DURATION)?;
        total = total.checked_add(term).ok_or(BAD_DURATION)?;
        if text.is_empty() {
            return Ok(Duration(if is_negative { -total } else { total }));
        }
    }
}

/// Removes one number and its unit from `rest`, and returns them in nanoseconds.
fn duration_term(rest: &mut &str) -> Option<i64> {
    let whole = take_while(rest, |c| c.is_ascii_digit());
    let fraction = if take(rest, ".") {
        take_while(rest, |c| c.is_ascii_digit())
    } else {
        ""
    };
    let unit = match take_while(rest, char::is_alphabetic) {
        "ns" => 1,
        "us" | "µs" | "μs" => 1000,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    };
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_i128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(unit.into())? / divisor).try_into().ok()
}
