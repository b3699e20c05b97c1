//! Parses the command line into a job for the guest, and the settings that only the host may know.

mod command_line;
mod completion;
pub mod flags;
mod groups;
mod job;
pub mod values;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};

use self::flags::{Cli, Verb};
use crate::invocation::{Invocation, Misuse};

/// Flags of `kubectl apply`, and of kubectl itself, that have no counterpart here.
const KUBECTL_ONLY: &str = "all allow-missing-template-keys as-user-extra cache-dir cascade \
    disable-compression force grace-period kuberc log-flush-frequency match-server-version \
    openapi-patch overwrite password profile profile-output prune-allowlist prune-whitelist \
    record show-managed-fields subresource template username vmodule warnings-as-errors";

/// What to use in place of some of those flags.
const ALTERNATIVES: [(&str, &str); 8] = [
    (
        "force",
        "use --recreate KIND for an immutable change, or --force-conflicts to take fields",
    ),
    (
        "overwrite",
        "use --force-conflicts to take fields, which by default are not taken",
    ),
    ("all", "use --applyset NAME with --prune"),
    (
        "prune-allowlist prune-whitelist",
        "use --applyset NAME with --prune, and --skip-kind to spare a kind",
    ),
    (
        "cascade",
        "dependents always go in the background; see --delete-instances and --delete-contents",
    ),
    ("record", "use --audit-log FILE"),
    ("template allow-missing-template-keys", "use -o json"),
    ("kuberc", "set $KUBERC"),
];

/// Parses and checks the process's arguments. Exits if they are wrong, or if answering them needs
/// no guest.
pub fn parse() -> Invocation {
    let mut args: Vec<_> = std::env::args_os().collect();
    if let Some(words) = completion::request(&args) {
        print_and_exit(&completion::answer(words));
    }
    move_command_first(&mut args);
    let mut definition = Cli::command();
    let matches = definition
        .try_get_matches_from_mut(args)
        .unwrap_or_else(|error| explain(error).exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match cli.command.unwrap_or(Verb::Apply(cli.apply)) {
        Verb::Completion { shell } => print_and_exit(&completion::script(shell)),
        Verb::ProjectSchema => print_and_exit(&crate::project::json_schema()),
        Verb::Policy(policy) if policy.schema => {
            print_and_exit(&crate::policy::file::json_schema())
        }
        verb => match checked_invocation(verb) {
            Ok(mut invocation) => {
                if invocation.receipt.is_some() {
                    invocation.command_line = command_line::restate(&definition, &matches);
                }
                invocation
            }
            Err(message) => Cli::command()
                .error(ErrorKind::MissingRequiredArgument, message)
                .exit(),
        },
    }
}

fn checked_invocation(verb: Verb) -> Result<Invocation, Misuse> {
    let invocation = job::invocation(verb)?;
    invocation.check()?;
    Ok(invocation)
}

fn print_and_exit(text: &str) -> ! {
    let mut output = std::io::stdout();
    if let Err(error) = output
        .write_all(text.as_bytes())
        .and_then(|()| output.flush())
    {
        writeln!(std::io::stderr(), "error: cannot write the output: {error}").ok();
        std::process::exit(1)
    }
    std::process::exit(0)
}

/// Moves the command ahead of its flags. kubectl takes flags on either side of a command, and clap
/// only after it.
fn move_command_first(args: &mut [OsString]) {
    let mut cli = Cli::command();
    cli.build();
    let mut is_value = false;
    for index in 1..args.len() {
        let word = args[index].to_string_lossy();
        if is_value {
            is_value = false;
        } else if cli.find_subcommand(&*word).is_some() {
            args[1..=index].rotate_right(1);
            return;
        } else {
            is_value = takes_next_word(&cli, &word);
        }
    }
}

/// Whether `word` is a flag whose value must be the next word.
fn takes_next_word(cli: &clap::Command, word: &str) -> bool {
    let is_named = |flag: &&clap::Arg| match word.strip_prefix("--") {
        Some(long) => flag.get_long() == Some(long),
        None => flag
            .get_short()
            .is_some_and(|short| word.replacen("-R", "-", 1) == format!("-{short}")),
    };
    let Some(flag) = cli.get_arguments().find(is_named) else {
        return false;
    };
    !flag.is_require_equals_set()
        && flag
            .get_num_args()
            .is_some_and(|values| values.min_values() > 0)
}

/// Rewords clap's error for a path without `-f`, and for a flag that only kubectl has.
fn explain(error: clap::Error) -> clap::Error {
    if let Some(word) = error.get(ContextKind::InvalidSubcommand) {
        let word = word.to_string();
        if word.contains(['/', '.']) || Path::new(&word).exists() {
            let message = format!(
                "{word:?} is not a command; give each file or folder to -f, \
                 and an optional value after =, as in --allow-unsafe=CRD"
            );
            return Cli::command().error(error.kind(), message);
        }
    }
    if error.kind() != ErrorKind::UnknownArgument {
        return error;
    }
    let Some(flag) = error.get(ContextKind::InvalidArg).map(ToString::to_string) else {
        return error;
    };
    let is_among = |names: &str| {
        names
            .split(' ')
            .any(|name| flag.strip_prefix("--") == Some(name))
    };
    if !is_among(KUBECTL_ONLY) {
        return error;
    }
    let advice = match ALTERNATIVES.iter().find(|(names, _)| is_among(names)) {
        Some((_, advice)) => advice,
        None => "drop it, or use kubectl for that step",
    };
    let message = format!(
        "{flag} is a flag of kubectl apply that kubectl applycrd does not support; {advice}"
    );
    Cli::command().error(ErrorKind::UnknownArgument, message)
}
