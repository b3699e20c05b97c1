//! Parsers for the values of flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction};

use crate::boundary::{AllowUnsafe, Force, Mode, Output, SetName, Strategy, Validation};

/// The words that a flag accepts, each with its meaning.
type Words<T> = &'static [(&'static str, T)];

/// The values of `--strategy`.
pub const STRATEGIES: Words<Strategy> = &[
    ("server-side", Strategy::ServerSide),
    ("create", Strategy::Create),
    ("replace", Strategy::Replace),
    ("merge", Strategy::Merge),
];
/// The values of `--force-conflicts`.
pub const FORCES: Words<Force> = &[
    ("crds", Force::Crds),
    ("true", Force::Everywhere),
    ("false", Force::Nowhere),
];
/// The values of `--validate`.
pub const VALIDATIONS: Words<Validation> = &[
    ("strict", Validation::Strict),
    ("warn", Validation::Warn),
    ("ignore", Validation::Ignore),
    ("true", Validation::Strict),
    ("false", Validation::Ignore),
];
/// The values of `--dry-run`.
pub const DRY_RUNS: Words<Mode> = &[
    ("none", Mode::Live),
    ("client", Mode::Offline),
    ("server", Mode::ServerDryRun),
];
/// The values of `--output`.
pub const OUTPUTS: Words<Output> = &[
    ("name", Output::Name),
    ("json", Output::Json),
    ("yaml", Output::Yaml),
    ("events", Output::Events),
];

/// Makes a parser that accepts these words, and lists them in the help.
pub fn choice<T: Copy + Send + Sync>(words: Words<T>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words.iter().map(|(word, _)| *word)).try_map(|given| {
        words
            .iter()
            .find(|(word, _)| *word == given)
            .map(|(_, value)| *value)
            .ok_or("unknown value")
    })
}

/// Adds `#[arg(switch = ())]` to clap's attributes.
pub trait Switch {
    /// Makes this a boolean flag that, as in kubectl, also takes `=true` and `=false`.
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

/// Parses the value of `--allow-unsafe`: a boolean, or names of CRDs, each of which has a dot.
pub fn allow_unsafe(text: &str) -> Result<AllowUnsafe, String> {
    let boolean = BoolishValueParser::new().parse_ref(&clap::Command::new(""), None, text.as_ref());
    if let Ok(all) = boolean {
        return Ok(AllowUnsafe {
            all,
            crds: Vec::new(),
        });
    }
    let crds = Vec::from_iter(text.split(',').map(|name| name.trim().to_lowercase()));
    if !crds.iter().all(|name| name.contains('.')) {
        return Err(
            "give true, false, or the whole names of CRDs, such as widgets.example.com".into(),
        );
    }
    Ok(AllowUnsafe { all: false, crds })
}

/// Parses a duration in Go's form, such as `1m30s`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    if let Ok(seconds) = text.parse::<u32>() {
        return Ok(Duration::from_secs(seconds.into()));
    }
    if let Ok(signed) = text.parse::<jiff::SignedDuration>()
        && let Ok(duration) = Duration::try_from(signed)
    {
        return Ok(duration);
    }
    Err("write a time such as 90s, 5m or 1h30m".into())
}

/// Checks the length and the characters of a namespace's name. An empty one passes.
pub fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = text.len() <= 63
        && text
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if !valid {
        return Err("a namespace has at most 63 lower-case letters, digits and hyphens");
    }
    Ok(text.into())
}

/// Parses `[configmap/|secret/]NAME`, the parent of an ApplySet.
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
    if !is_valid {
        return Err("a name has lower-case letters, digits, hyphens and dots");
    }
    Ok(SetName {
        is_config_map,
        name: name.into(),
        namespace: None,
    })
}

/// The value of `--expect-plan`.
#[derive(Clone)]
pub enum Expected {
    /// A digest, in the form that `diff` prints.
    Digest(String),
    /// The path of a saved plan.
    File(PathBuf),
}

/// Parses a plan's digest, with or without its prefix. Anything else names a file.
pub fn expected_plan(text: &str) -> Result<Expected, &'static str> {
    let hex = text.trim().trim_start_matches("sha256:").to_lowercase();
    if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(Expected::Digest(format!("sha256:{hex}")));
    }
    if hex.is_empty() || text.trim().starts_with("sha256:") {
        return Err("a digest is sha256: and 64 hexadecimal digits, as diff prints it");
    }
    Ok(Expected::File(text.into()))
}

/// Checks the name of a field manager.
pub fn manager(text: &str) -> Result<String, &'static str> {
    let valid = (1..=128).contains(&text.len()) && !text.contains(char::is_control);
    if !valid {
        return Err("a field manager has 1 to 128 printable characters");
    }
    Ok(text.into())
}

/// Accepts `--server-side=true`, and explains that there is no other value.
pub fn server_side(text: &str) -> Result<bool, &'static str> {
    if text != "true" {
        return Err(
            "there is no client-side apply here; the nearest is --strategy merge --save-config",
        );
    }
    Ok(true)
}

/// Checks the name of a Helm release by Helm's own rule.
pub fn release(text: &str) -> Result<String, &'static str> {
    let is_label = |part: &str| !part.is_empty() && namespace(part).is_ok();
    let is_valid = text.len() <= 53 && text.split('.').all(is_label);
    if !is_valid {
        return Err("a release's name has up to 53 lower-case letters, digits, hyphens and dots");
    }
    Ok(text.into())
}
