//! The named formats that describe Kubernetes names, such as `format.dns1123Label()`.

use super::Answer;
use crate::cel::value::Value;
use crate::cel::value::Value::{Format, String as Str};
use crate::cel::{Budget, Unevaluable};

const MAX_LABEL_BYTES: usize = 63;
const MAX_SUBDOMAIN_BYTES: usize = 253;

/// A format that a name can be validated against.
#[derive(Clone, Copy)]
pub struct NameFormat {
    accepts: fn(&str) -> bool,
    /// Whether the name may end in a dash, because more will be appended.
    is_prefix: bool,
}

/// Calls a function of the `format` namespace, or a format's `validate`, if one matches.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Answer<'a> {
    match (name, arguments) {
        (_, []) => {
            let format = name.strip_prefix("format.").and_then(NameFormat::named);
            Ok(format.map(Format))
        }
        ("format.named", [Str(name)]) => {
            // The server knows more formats, so an unknown name is not `optional.none()`.
            let format = NameFormat::named(name).ok_or_else(|| Unevaluable::missing(name))?;
            Value::optional(Some(Format(format))).map(Some)
        }
        ("validate", [Format(format), Str(text)]) => {
            budget.spend(2 + text.len() / 4)?;
            if format.allows(text) {
                return Ok(Some(Value::Optional(None)));
            }
            let errors = Value::list(vec![Value::string("does not have the required format")])?;
            Value::optional(Some(errors)).map(Some)
        }
        _ => Ok(None),
    }
}

impl NameFormat {
    /// Looks up a format by its name, such as `dns1123Label`. Returns `None` if it is not
    /// supported.
    pub fn named(name: &str) -> Option<Self> {
        let accepts: fn(&str) -> bool = match name {
            "dns1123Label" | "dns1123LabelPrefix" => is_label,
            "dns1035Label" | "dns1035LabelPrefix" => {
                |text| is_label(text) && text.starts_with(char::is_alphabetic)
            }
            "dns1123Subdomain" | "dns1123SubdomainPrefix" => is_subdomain,
            "labelValue" => |text| text.is_empty() || is_plain_name(text),
            "qualifiedName" => |text| match text.split_once('/') {
                Some((prefix, name)) => is_subdomain(prefix) && is_plain_name(name),
                None => is_plain_name(text),
            },
            _ => return None,
        };
        Some(Self {
            accepts,
            is_prefix: name.ends_with("Prefix"),
        })
    }

    fn allows(&self, text: &str) -> bool {
        match text.as_bytes() {
            // The server puts one letter in the place of the dash and the byte before it.
            [start @ .., _, b'-'] if self.is_prefix => {
                (self.accepts)(&format!("{}a", String::from_utf8_lossy(start)))
            }
            _ => (self.accepts)(text),
        }
    }
}

/// Whether `text` consists of letters and digits, with `punctuation` allowed between them.
fn is_word(text: &str, punctuation: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|c| is_alphanumeric(c) || punctuation.contains(c))
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN_BYTES
        && !text.contains(char::is_uppercase)
        && text.split('.').all(|label| is_word(label, "-"))
}

fn is_label(text: &str) -> bool {
    text.len() <= MAX_LABEL_BYTES && !text.contains('.') && is_subdomain(text)
}

fn is_plain_name(text: &str) -> bool {
    text.len() <= MAX_LABEL_BYTES && is_word(text, "-_.")
}
