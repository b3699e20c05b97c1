//! Semantic versions.

use std::rc::Rc;

use semver::Version;

use super::{Answer, comparison};
use crate::cel::operators::OVERFLOW;
use crate::cel::value::Value;
use crate::cel::value::Value::{Bool, Int, Semver, String as Str};
use crate::cel::{Budget, Outcome, Unevaluable};

/// The length of the longest version. Comparing two is a single step, so they must be short.
const MAX_VERSION_BYTES: usize = 128;

const UNSUPPORTED: Unevaluable = Unevaluable::Failed("a version is malformed or unusual");

/// Calls `semver`, `isSemver` or a method of a version, if one matches.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], _: &mut Budget) -> Answer<'a> {
    let number = |number: u64| i64::try_from(number).map(Int).or(Err(OVERFLOW));
    Ok(Some(match (name, arguments) {
        ("isSemver" | "semver", [Str(text), rest @ ..]) => {
            let version = match rest {
                [] | [Bool(false)] => parse(text)?,
                [Bool(true)] => Some(parse_loosely(text)?),
                _ => return Ok(None),
            };
            if name == "isSemver" {
                Bool(version.is_some())
            } else {
                Semver(Rc::new(version.ok_or(UNSUPPORTED)?))
            }
        }
        ("major", [Semver(version)]) => number(version.major)?,
        ("minor", [Semver(version)]) => number(version.minor)?,
        ("patch", [Semver(version)]) => number(version.patch)?,
        (_, [Semver(a), Semver(b)]) => return Ok(comparison(name, a.cmp_precedence(b))),
        _ => return Ok(None),
    }))
}

fn parse(text: &str) -> Outcome<Option<Version>> {
    if text.len() > MAX_VERSION_BYTES {
        Err(UNSUPPORTED)
    } else {
        Ok(Version::parse(text).ok())
    }
}

/// Parses a version that may have a leading `v` and missing numbers. The server allows more, so a
/// failure here proves nothing.
fn parse_loosely(text: &str) -> Outcome<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    for padding in ["", ".0", ".0.0"] {
        if let Some(version) = parse(&format!("{text}{padding}"))? {
            return Ok(version);
        }
    }
    Err(UNSUPPORTED)
}
