//! Restates the command line for a receipt.

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use url::Url;

use crate::policy::public_form;
use crate::receipt::CommandLine;

/// The command, and each flag that was given in its long form.
pub fn restate(cli: &Command, matches: &ArgMatches) -> CommandLine {
    let (name, command, matches) = match matches.subcommand() {
        Some((name, matches)) => (name, cli.find_subcommand(name).unwrap_or(cli), matches),
        None => ("apply", cli, matches),
    };
    let mut flags = Vec::new();
    for argument in command.get_arguments() {
        let id = argument.get_id().as_str();
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        for value in matches.get_raw(id).into_iter().flatten() {
            let value = value.to_string_lossy();
            flags.push(match argument.get_long() {
                Some("token") => "--token".into(),
                Some(long) if value == "true" => format!("--{long}"),
                Some(long) => format!("--{long}={}", without_login(&value)),
                None => value.into_owned(),
            });
        }
    }
    CommandLine {
        command: name.into(),
        flags,
    }
}

/// A value, in which each URL has lost the parts that may hold a credential.
fn without_login(value: &str) -> String {
    let mut parts = Vec::new();
    let mut is_in_url = false;
    for part in value.split(',') {
        let is_url = part.contains("://");
        match Url::parse(part) {
            Ok(url) if is_url && url.has_host() && url.origin().is_tuple() => {
                parts.push(public_form(&url) + &pin(&url))
            }
            // What follows a URL may be the rest of its query.
            _ if is_url || is_in_url => parts.push("…".into()),
            _ => parts.push(part.into()),
        }
        is_in_url |= is_url;
    }
    parts.join(",")
}

/// The sum that a URL is pinned to, as its fragment, or nothing.
fn pin(url: &Url) -> String {
    match url.fragment() {
        Some(fragment) if fragment.starts_with("sha256=") => format!("#{fragment}"),
        _ => String::new(),
    }
}
