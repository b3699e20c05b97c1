//! Completion: scripts for the binary's own name, and answers for kubectl's
//! `kubectl_complete-applycrd`.

use std::ffi::OsString;
use std::path::Path;

use clap::CommandFactory;

use super::flags::Cli;

const NAME: &str = "kubectl-applycrd";
/// Directives of kubectl's completion protocol.
const NO_SPACE: u8 = 2;
const NO_FILES: u8 = 4;

/// Generates the completion script for a shell.
pub fn script(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), NAME, &mut script);
    // clap spells the hyphen in our name in two ways for bash, and then completes nothing after a
    // command.
    String::from_utf8_lossy(&script).replace("kubectl__subcmd__applycrd", "kubectl__applycrd")
}

/// The words to complete, if the binary runs through the helper script or under the helper's name.
pub fn request(args: &[OsString]) -> Option<&[OsString]> {
    match args {
        [_, marker, words @ ..] if marker == "__complete" => Some(words),
        [program, words @ ..] if Path::new(program).file_stem()? == "kubectl_complete-applycrd" => {
            Some(words)
        }
        _ => None,
    }
}

/// Lists the completions of the last word in kubectl's protocol: one to a line, then a directive.
pub fn answer(words: &[OsString]) -> String {
    let mut line = vec![OsString::from(NAME)];
    line.extend_from_slice(words);
    if words.is_empty() {
        line.push(OsString::new());
    }
    let last = line.len() - 1;
    let folder = std::env::current_dir().ok();
    // For `--flag=`, kubectl wants the value alone.
    let flag = line[last]
        .to_str()
        .and_then(|word| word.split_once('='))
        .map(|(flag, _)| format!("{flag}="))
        .unwrap_or_default();
    let candidates =
        clap_complete::engine::complete(&mut Cli::command(), line, last, folder.as_deref())
            .unwrap_or_default();
    let mut text = String::new();
    let mut directive = NO_FILES;
    for candidate in candidates
        .iter()
        .filter(|candidate| !candidate.is_hide_set())
    {
        let value = candidate.get_value().to_string_lossy();
        if value.ends_with('/') {
            directive |= NO_SPACE;
        }
        let help = candidate
            .get_help()
            .map(|help| format!("\t{help}"))
            .unwrap_or_default();
        text += &format!("{}{help}\n", value.strip_prefix(&flag).unwrap_or(&value));
    }
    format!("{text}:{directive}\n")
}
