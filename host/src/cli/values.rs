//! Parsers for the values of flags.

use std::time::Duration;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction};

use crate::boundary::{Force, Mode, Output, SetName, Strategy, Validation};

type Words<T> = &'static [(&'static str, T)];

pub const STRATEGIES: Words<Strategy> = &[
    ("server-side", Strategy::ServerSide),
    ("create", Strategy::Create),
    ("replace", Strategy::Replace),
    ("merge", Strategy::Merge),
];
pub const FORCES: Words<Force> = &[
    ("crds", Force::Crds),
    ("true", Force::Everywhere),
    ("false", Force::Nowhere),
];
pub const VALIDATIONS: Words<Validation> = &[
    ("strict", Validation::Strict),
    ("warn", Validation::Warn),
    ("ignore", Validation::Ignore),
    ("true", Validation::Strict),
    ("false", Validation::Ignore),
];
pub const DRY_RUNS: Words<Mode> = &[
    ("none", Mode::Live),
    ("client", Mode::Offline),
    ("server", Mode::ServerDryRun),
];
pub const OUTPUTS: Words<Output> = &[
    ("name", Output::Name),
    ("json", Output::Json),
    ("yaml", Output::Yaml),
    ("events", Output::Events),
];

pub fn choice<T: Copy + Send + Sync>(words: Words<T>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words.iter().map(|(word, _)| *word)).try_map(|given| {
        words
            .iter()
            .find(|(word, _)| *word == given)
            .map(|(_, value)| *value)
            .ok_or("unknown value")
    })
}

pub trait Switch {
    /// A flag that, as in kubectl, also takes `=true` and `=false`.
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, (): ()) -> Self {
        let optional = self
            .action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .required(false)
            .value_name("BOOL");
        let boolean = optional
            .value_parser(BoolishValueParser::new())
            .default_value("false")
            .default_missing_value("true");
        boolean.hide_default_value(true).hide_possible_values(true)
    }
}

/// Go's form, such as `1m30s`, or bare seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text
        .parse::<u32>()
        .map(|seconds| Duration::from_secs(seconds.into()))
        .ok();
    let parsed = parsed.or_else(|| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok());
    parsed.ok_or("write a time such as 90s, 5m or 1h30m".into())
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = text.len() <= 63
        && text
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    valid
        .then(|| text.into())
        .ok_or("a namespace has at most 63 lower-case letters, digits and hyphens")
}

pub fn set_name(text: &str) -> Result<SetName, &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("secret", text));
    let is_config_map = match kind.to_lowercase().as_str() {
        "secret" | "secrets" => false,
        "configmap" | "configmaps" | "cm" => true,
        _ => return Err("the parent of a set is a secret or a configmap"),
    };
    let is_label = |part: &str| {
        !part.is_empty()
            && !part.starts_with('-')
            && !part.ends_with('-')
            && namespace(part).is_ok()
    };
    let is_valid = name.len() <= 253 && name.split('.').all(is_label);
    is_valid
        .then(|| SetName {
            is_config_map,
            name: name.into(),
            namespace: None,
        })
        .ok_or("a name has lower-case letters, digits, hyphens and dots")
}

pub fn digest(text: &str) -> Result<String, &'static str> {
    let hex = text.trim().trim_start_matches("sha256:").to_lowercase();
    let is_valid = hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_valid
        .then(|| format!("sha256:{hex}"))
        .ok_or("a digest is sha256: and 64 hexadecimal digits, as diff prints it")
}

pub fn manager(text: &str) -> Result<String, &'static str> {
    let valid = (1..=128).contains(&text.len()) && !text.contains(char::is_control);
    valid
        .then(|| text.into())
        .ok_or("a field manager has 1 to 128 printable characters")
}

pub fn server_side(text: &str) -> Result<bool, &'static str> {
    (text == "true")
        .then_some(true)
        .ok_or("there is no client-side apply here; the nearest is --strategy merge --save-config")
}

/// By Helm's own rule.
pub fn release(text: &str) -> Result<String, &'static str> {
    let is_label = |part: &str| !part.is_empty() && namespace(part).is_ok();
    let is_valid = text.len() <= 53 && text.split('.').all(is_label);
    is_valid
        .then(|| text.into())
        .ok_or("a release's name has up to 53 lower-case letters, digits, hyphens and dots")
}
