//! Arguments to a job for the guest, and what only the host may know.

mod completion;
pub mod flags;
mod groups;
mod job;
pub mod values;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use self::flags::{Cli, Verb};
use crate::invocation::Invocation;

/// Flags of `kubectl apply`, and of kubectl itself, that have no counterpart here.
const KUBECTL_ONLY: &str = "all allow-missing-template-keys as-user-extra cache-dir cascade disable-compression force \
    grace-period kuberc log-flush-frequency match-server-version openapi-patch overwrite password profile profile-output \
    prune-allowlist prune-whitelist record show-managed-fields subresource template username vmodule warnings-as-errors";

/// What to use for some of them.
const IN_PLACE: [(&str, &str); 8] = [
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

/// Exits if the arguments are wrong, or if answering them needs no guest.
pub fn parse() -> Invocation {
    let mut args: Vec<_> = std::env::args_os().collect();
    if let Some(words) = completion::request(&args) {
        print_and_exit(&completion::answer(words));
    }
    move_command_first(&mut args);
    let cli = Cli::try_parse_from(args).unwrap_or_else(|error| explain(error).exit());
    match cli.command.unwrap_or(Verb::Apply(cli.apply)) {
        Verb::Completion { shell } => print_and_exit(&completion::script(shell)),
        Verb::Policy(policy) if policy.schema => {
            print_and_exit(&crate::policy::file::json_schema())
        }
        verb => job::invocation(verb)
            .and_then(|invocation| invocation.check().map(|()| invocation))
            .unwrap_or_else(|message| {
                Cli::command()
                    .error(ErrorKind::MissingRequiredArgument, message)
                    .exit()
            }),
    }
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

/// kubectl takes flags on either side of a command, and clap only after it.
fn move_command_first(args: &mut [OsString]) {
    let mut cli = Cli::command();
    cli.build();
    let takes_next = |word: &str| {
        let names_it = |flag: &&clap::Arg| match word.strip_prefix("--") {
            Some(long) => flag.get_long() == Some(long),
            None => flag
                .get_short()
                .is_some_and(|short| word.replacen("-R", "-", 1) == format!("-{short}")),
        };
        cli.get_arguments().find(names_it).and_then(|flag| {
            flag.get_num_args()
                .filter(|_| !flag.is_require_equals_set())
        })
    };
    let mut expected = None::<clap::builder::ValueRange>;
    for index in 1..args.len() {
        let word = args[index].to_string_lossy();
        if expected.is_some_and(|values| values.min_values() > 0) {
            expected = None;
        } else if cli.find_subcommand(&*word).is_some() {
            return args[1..=index].rotate_right(1);
        } else {
            expected = takes_next(&word);
        }
    }
}

fn explain(error: clap::Error) -> clap::Error {
    let command = error
        .get(ContextKind::InvalidSubcommand)
        .map(ToString::to_string);
    if let Some(path) = command.filter(|word| word.contains(['/', '.']) || Path::new(word).exists())
    {
        return Cli::command().error(
            error.kind(),
            format!("{path:?} is not a command; give each file or folder to -f"),
        );
    }
    let given = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument)
        .map(ToString::to_string);
    match given.filter(|flag| {
        KUBECTL_ONLY
            .split(' ')
            .any(|name| flag.strip_prefix("--") == Some(name))
    }) {
        Some(flag) => {
            let ours = IN_PLACE.iter().find(|(names, _)| {
                names
                    .split(' ')
                    .any(|name| flag.strip_prefix("--") == Some(name))
            });
            let advice = ours.map_or("drop it, or use kubectl for that step", |(_, advice)| {
                advice
            });
            let message = format!(
                "{flag} is a flag of kubectl apply that kubectl applycrd does not support; {advice}"
            );
            Cli::command().error(ErrorKind::UnknownArgument, message)
        }
        None => error,
    }
}
