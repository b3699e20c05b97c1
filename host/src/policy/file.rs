//! The policy file: its format, and where it is found.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Limits;
use super::contents::Contents;
use super::flags::FlagRules;
use super::rule::Rule;
use super::url_pattern::UrlPattern;
use crate::advice::advised;
use crate::receipt::Receipt;

const SYSTEM_PATH: &str = if cfg!(windows) {
    r"C:\ProgramData\applycrd\policy.yaml"
} else {
    "/etc/applycrd/policy.yaml"
};
const MAX_BYTES: u64 = 8 << 20;

/// Narrows what kubectl applycrd may do. A request must pass every policy file in force.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "kubectl applycrd policy")]
pub struct PolicyFile {
    /// The version of this format.
    #[schemars(range(min = 1, max = 1))]
    version: u32,
    /// The API servers that may be reached. Any, if omitted.
    pub servers: Option<Vec<UrlPattern>>,
    /// What no rule here covers is denied. Discovery needs no rule.
    pub allow: Vec<Rule>,
    /// Wins over `allow`.
    #[serde(default)]
    pub deny: Vec<Rule>,
    #[serde(default)]
    pub contents: Contents,
    #[serde(default)]
    pub flags: FlagRules,
    #[serde(default)]
    pub sources: Sources,
    #[serde(default)]
    pub limits: FileLimits,
}

/// Input other than local files and standard input. None is allowed unless it is listed.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Sources {
    /// A URL, and each redirect from it, must match one of these.
    pub urls: Vec<UrlPattern>,
    /// Whether -k may run `kubectl kustomize`.
    pub kustomize: bool,
    /// Whether each URL must end in `#sha256=HEX`. Then -k may name only a folder.
    pub pinned: bool,
}

/// Each can only lower the built-in limit.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FileLimits {
    /// The guest's memory.
    memory: Option<Size>,
    /// The number of requests in one run.
    requests: Option<u64>,
    /// The length of one run.
    time: Option<Time>,
    /// The size of one response.
    response_size: Option<Size>,
    /// The size of all files in a backup.
    backup_size: Option<Size>,
    /// The number of files in a backup.
    backup_files: Option<u64>,
}

/// Bytes, such as `512Mi`.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("type" = ["string", "integer"]))]
struct Size(u64);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_size::parse_size(&text)
            .map(Self)
            .map_err(|_| format!("\"{text}\" is not a size such as 512Mi"))
    }
}

/// Such as `90s` or `10m`.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Time(Duration);

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        crate::cli::values::duration(&text).map(Self)
    }
}

impl FileLimits {
    /// Lowers each of the limits to this file's, where it sets a lower one.
    pub fn narrow(&self, limits: Limits) -> Limits {
        fn lower<T: Ord>(limit: T, wanted: Option<T>) -> T {
            match wanted {
                Some(wanted) => limit.min(wanted),
                None => limit,
            }
        }
        let bytes = |size: Option<Size>| size.map(|size| size.0);
        Limits {
            memory: lower(limits.memory, bytes(self.memory)),
            requests: lower(limits.requests, self.requests),
            time: lower(limits.time, self.time.map(|time| time.0)),
            response_size: lower(limits.response_size, bytes(self.response_size)),
            backup_size: lower(limits.backup_size, bytes(self.backup_size)),
            backup_files: lower(limits.backup_files, self.backup_files),
        }
    }
}

/// Reads the policy files in force, each with its path: the system's if there is one, that of
/// `$APPLYCRD_POLICY`, and those of `--policy`.
pub fn load(from_flags: &[PathBuf], receipt: &Receipt) -> Result<Vec<(String, PolicyFile)>> {
    let mut paths = Vec::new();
    let is_absent = Path::new(SYSTEM_PATH)
        .symlink_metadata()
        .is_err_and(|error| error.kind() == ErrorKind::NotFound);
    if !is_absent {
        paths.push(PathBuf::from(SYSTEM_PATH));
    }
    if let Some(path) = std::env::var_os("APPLYCRD_POLICY")
        && !path.is_empty()
    {
        paths.push(path.into());
    }
    paths.extend_from_slice(from_flags);

    let hint = "correct the file or its path: `kubectl applycrd policy --schema` prints the format";
    let mut files = Vec::new();
    for path in paths {
        let name = path.display().to_string();
        let file = read_text(&path, |bytes| receipt.note_policy(&name, bytes))
            .and_then(|text| parse(&text))
            .map_err(|error| advised(format!("{name}: {error:#}"), hint))?;
        files.push((name, file));
    }
    Ok(files)
}

/// Reads a policy or a project file, and shows its bytes to `note`.
pub fn read_text(path: &Path, note: impl FnOnce(&[u8])) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "it passes the limit of {} MiB",
        MAX_BYTES >> 20
    );
    note(&bytes);
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Parses a policy file, and refuses one that could be misread.
pub fn parse(text: &str) -> Result<PolicyFile> {
    let document: Value = from_yaml(text)?;
    // A later format may have other keys, and its version is the better thing to report.
    match document["version"].as_u64() {
        Some(1) => reject_blanks(&document, "")?,
        Some(other) => bail!("this release reads version 1, not version {other}"),
        None => bail!("it must have `version: 1`"),
    }
    let file: PolicyFile = from_yaml(text)?;
    debug_assert_eq!(file.version, 1);
    file.contents.validate().map_err(anyhow::Error::msg)?;
    // In a deny rule, a name that can match nothing would silently allow.
    let lists = file
        .allow
        .iter()
        .chain(&file.deny)
        .flat_map(|rule| [&rule.api_groups, &rule.resources, &rule.namespaces]);
    if let Some(name) = lists
        .flatten()
        .flat_map(|list| list.iter())
        .find(|name| name.contains(|c: char| c.is_uppercase() || " ,".contains(c)))
    {
        bail!(
            "\"{name}\" can match nothing: groups, resources and namespaces are lower-case, \
             one to an entry"
        );
    }
    Ok(file)
}

/// Parses YAML 1.2, in which only `true` and `false` are booleans. The parser's budget is raised,
/// since a file that the `policy` command wrote may be long.
pub fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    let budget = serde_saphyr::budget! {
        max_nodes: MAX_BYTES as usize,
        max_events: 2 * MAX_BYTES as usize,
        enforce_alias_anchor_ratio: false
    };
    let options = serde_saphyr::options! {
        strict_booleans: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        budget: budget
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
}

/// Fails on any null. A key with nothing after it could mean "anything" or "nothing".
fn reject_blanks(value: &Value, path: &str) -> Result<()> {
    match value {
        Value::Null => bail!(
            "{} has no value: write [] for nothing, or leave it out",
            path.trim_start_matches('.')
        ),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                reject_blanks(item, &format!("{path}[{index}]"))?;
            }
        }
        Value::Object(map) => {
            for (key, field) in map {
                reject_blanks(field, &format!("{path}.{key}"))?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Generates the JSON Schema of policy files, as `policy --schema` prints it.
pub fn json_schema() -> String {
    schema_of::<PolicyFile>()
}

/// Generates the JSON Schema of a file's format.
pub fn schema_of<T: JsonSchema>() -> String {
    // Nulls are refused, though the fields are optional.
    let no_nulls = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        for key in ["type", "anyOf"] {
            if let Some(Value::Array(choices)) = schema.get_mut(key) {
                choices.retain(|choice| choice != "null" && choice["type"] != "null");
            }
        }
    });
    let generator = schemars::generate::SchemaSettings::draft07()
        .with_transform(no_nulls)
        .into_generator();
    format!("{:#}\n", generator.into_root_schema_for::<T>().as_value())
}
