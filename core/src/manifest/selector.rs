//! kubectl's label selectors.

use serde_json::Value;

use crate::json::Json;

#[derive(Debug, Default)]
pub struct Selector(Vec<(String, Test)>);

#[derive(Debug)]
enum Test {
    Exists,
    Missing,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let separates = |c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        };
        let parse = |part: &str| requirement(part.trim()).ok_or(format!("\"{}\" is not a requirement", part.trim()));
        text.split(separates).map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|(key, test)| {
            let label = labels.get(key).map(Json::text);
            let among = |values: &[String]| values.iter().any(|value| Some(value.as_str()) == label);
            let number = label.and_then(|label| label.parse::<i64>().ok());
            match test {
                Test::Exists => label.is_some(),
                Test::Missing => label.is_none(),
                Test::In(values) => among(values),
                Test::NotIn(values) => !among(values),
                Test::Above(bound) => number.is_some_and(|number| number > *bound),
                Test::Below(bound) => number.is_some_and(|number| number < *bound),
            }
        })
    }
}

fn requirement(text: &str) -> Option<(String, Test)> {
    if let Some(key) = text.strip_prefix('!') {
        return Some((label_key(key.trim())?, Test::Missing));
    }
    let (key, rest) =
        text.split_at(text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len()));
    let rest = rest.trim();
    let set = |text: &str| {
        text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(label_value).collect::<Option<_>>()
    };
    let operator = ["==", "!=", "=", ">", "<", "notin", "in", ""].into_iter().find(|sign| rest.starts_with(sign))?;
    let operand = &rest[operator.len()..];
    let test = match operator {
        "==" | "=" => Test::In(vec![label_value(operand)?]),
        "!=" => Test::NotIn(vec![label_value(operand)?]),
        ">" => Test::Above(label_value(operand)?.parse().ok()?),
        "<" => Test::Below(label_value(operand)?.parse().ok()?),
        "in" => Test::In(set(operand)?),
        "notin" => Test::NotIn(set(operand)?),
        _ => operand.is_empty().then_some(Test::Exists)?,
    };
    Some((label_key(key)?, test))
}

fn label_key(key: &str) -> Option<String> {
    let (prefix, name) = key.split_once('/').unwrap_or(("x", key));
    (crate::crd::formats::is_subdomain(prefix) && !name.is_empty() && label_value(name)? == name).then(|| key.into())
}

fn label_value(text: &str) -> Option<String> {
    let text = text.trim();
    let allowed = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    (allowed && text.len() <= 63 && text.trim_matches(['-', '_', '.']) == text).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_kubectl_does() {
        let labels = serde_json::json!({"app": "web", "example.com/tier": "2", "blank": ""});
        let matching = ["", "app", "app=web", "app == web", "app!=db", "none!=x", "!none", "blank=", "blank in ()"];
        let sets = ["app in (db, web)", "app notin(db),example.com/tier>1", "none notin (a)", "example.com/tier<3"];
        for text in matching.into_iter().chain(sets) {
            assert!(Selector::parse(text).unwrap().matches(&labels), "{text}");
        }
        for text in ["none", "!app", "app=db", "app=web,none", "app notin (web,db)", "app>1", "none="] {
            assert!(!Selector::parse(text).unwrap().matches(&labels), "{text}");
        }
    }

    #[test]
    fn refuses_what_kubectl_refuses() {
        for text in ["app=web,", "=web", "app in web", "app in (a", "app web", "a=b=c", "app>x", "!a=b", "a/b/c", "a=-"]
        {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
