//! URLs. Go's parser follows no standard exactly, so only ordinary URLs and plain non-URLs get an answer.

use std::rc::Rc;

use super::Answer;
use crate::cel::lexer::{take, take_while};
use crate::cel::value::Value;
use crate::cel::value::Value::{Bool, String as Str};
use crate::cel::{Budget, Outcome, Unevaluable};

const UNSUPPORTED: Unevaluable = Unevaluable::Failed("a URL is malformed or unusual");

#[derive(Default)]
pub struct Url {
    scheme: String,
    /// With the port, if there is one.
    host: String,
    path: String,
}

pub fn call<'a>(name: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Answer<'a> {
    let url = match (name, arguments) {
        ("isURL", [Str(text)]) => return Ok(Some(Bool(parse(text, budget)?.is_some()))),
        ("url", [Str(text)]) => {
            return Ok(Some(Value::Url(Rc::new(
                parse(text, budget)?.ok_or(UNSUPPORTED)?,
            ))));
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

/// None if the server refuses the text too.
fn parse(text: &str, budget: &mut Budget) -> Outcome<Option<Url>> {
    budget.spend(2 + text.len() / 4)?;
    let (mut rest, mut url) = (text, Url::default());
    if !text.starts_with('/') {
        url.scheme = take_while(&mut rest, |c| {
            c.is_ascii_alphanumeric() || "+-.".contains(c)
        })
        .to_ascii_lowercase();
        let has_scheme = url.scheme.starts_with(char::is_alphabetic) && take(&mut rest, ":");
        if !has_scheme && text != "*" {
            return Ok(None);
        }
        if !take(&mut rest, "//") {
            return Err(UNSUPPORTED);
        }
        url.host = take_while(&mut rest, |c| {
            c.is_ascii_alphanumeric() || "-._".contains(c)
        })
        .to_owned();
        if take(&mut rest, ":") {
            url.host
                .extend([":", take_while(&mut rest, |c| c.is_ascii_digit())]);
        }
    }
    if rest.starts_with('/') && !text.starts_with("//") {
        url.path = take_while(&mut rest, |c| {
            c.is_ascii_alphanumeric() || "/-._~$&+,:;=@".contains(c)
        })
        .to_owned();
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
