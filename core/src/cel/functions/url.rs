//! Functions on URLs. Go's parser follows no standard exactly, so these answer only for ordinary
//! URLs and for text that is clearly not a URL.

use std::rc::Rc;

use super::Answer;
use crate::cel::lexer::{take, take_while};
use crate::cel::value::Value;
use crate::cel::value::Value::{Bool, String as Str};
use crate::cel::{Budget, Outcome, Unevaluable};

const UNSUPPORTED: Unevaluable = Unevaluable::Failed("a URL is malformed or unusual");

/// The parts of a URL that a rule can ask for.
#[derive(Default)]
pub struct Url {
    scheme: String,
    /// The host, with the port if there is one.
    host: String,
    path: String,
}

/// Calls `url`, `isURL` or a method of a URL, if one matches.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Answer<'a> {
    let url = match (name, arguments) {
        ("isURL", [Str(text)]) => return Ok(Some(Bool(parse(text, budget)?.is_some()))),
        ("url", [Str(text)]) => {
            let url = parse(text, budget)?.ok_or(UNSUPPORTED)?;
            return Ok(Some(Value::Url(Rc::new(url))));
        }
        (_, [Value::Url(url)]) => url,
        _ => return Ok(None),
    };
    budget.spend_bytes(url.scheme.len() + url.host.len() + url.path.len())?;
    let (hostname, port) = url.host.split_once(':').unwrap_or((&url.host, ""));
    Ok(Some(Value::string(match name {
        "getScheme" => &url.scheme,
        "getHost" => &url.host,
        "getHostname" => hostname,
        "getPort" => port,
        "getEscapedPath" => &url.path,
        _ => return Ok(None),
    })))
}

/// Parses a URL. Returns `None` if the server refuses the text too, and fails if it might not.
fn parse(text: &str, budget: &mut Budget) -> Outcome<Option<Url>> {
    budget.spend(2 + text.len() / 4)?;
    let mut rest = text;
    let mut url = Url::default();
    if !text.starts_with('/') {
        url.scheme = take_alphanumeric_or(&mut rest, "+-.").to_ascii_lowercase();
        let has_scheme = url.scheme.starts_with(char::is_alphabetic) && take(&mut rest, ":");
        if !has_scheme && text != "*" {
            return Ok(None);
        }
        if !take(&mut rest, "//") {
            return Err(UNSUPPORTED);
        }
        url.host = take_alphanumeric_or(&mut rest, "-._").to_owned();
        if take(&mut rest, ":") {
            let port = take_while(&mut rest, |c| c.is_ascii_digit());
            url.host.push(':');
            url.host.push_str(port);
        }
    }
    if rest.starts_with('/') && !text.starts_with("//") {
        url.path = take_alphanumeric_or(&mut rest, "/-._~$&+,:;=@").to_owned();
    }
    if take(&mut rest, "?") {
        take_while(&mut rest, |c| c.is_ascii_graphic() && c != '#');
    }
    if rest.is_empty() {
        Ok(Some(url))
    } else {
        Err(UNSUPPORTED)
    }
}

/// Removes the ASCII letters, digits and `punctuation` at the start of `rest`, and returns them.
fn take_alphanumeric_or<'t>(rest: &mut &'t str, punctuation: &str) -> &'t str {
    take_while(rest, |c| {
        c.is_ascii_alphanumeric() || punctuation.contains(c)
    })
}
