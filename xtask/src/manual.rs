//! The committed files that are generated, most of them from the binary.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use applycrd_tests::programs;

use crate::{build_plugin, output};

const COMMANDS: [&str; 13] = [
    "apply",
    "diff",
    "delete",
    "status",
    "wait",
    "migrate",
    "list",
    "inspect",
    "check",
    "convert",
    "policy",
    "version",
    "completion",
];

/// Generates the pages from this binary. Returns each file's path in the project, and its text.
pub fn pages(plugin: &Path) -> Result<[(&'static str, String); 4]> {
    let run = |args: &[&str]| {
        output(
            Command::new(plugin)
                .args(args)
                .env("COLUMNS", "110")
                .env_remove("CLICOLOR_FORCE")
                .stdin(std::process::Stdio::null()),
        )
    };
    let mut page = String::from(
        "# Commands\n\nGenerated from `--help` by `cargo xtask docs`. \
         With no command, `kubectl applycrd` applies.\n\
         A group of flags is listed under the first command that has it. \
         Output and exit status are in [output.md](output.md).\n",
    );
    let mut seen = Vec::new();
    for command in COMMANDS {
        let help = run(&[command, "--help"])?;
        let mut groups = Vec::new();
        for group in help
            .trim_end()
            .split("\n\n")
            .filter(|group| !group.starts_with("Options:\n  -h"))
        {
            let words: Vec<_> = group.split_whitespace().map(str::to_owned).collect();
            let heading = group.lines().next().unwrap_or_default();
            groups.push(if seen.contains(&words) {
                format!("{heading} as above")
            } else {
                group.to_owned()
            });
            seen.push(words);
        }
        page += &format!("\n## {command}\n\n```text\n{}\n```\n", groups.join("\n\n"));
    }
    Ok([
        ("docs/commands.md", page),
        ("docs/policy.schema.json", run(&["policy", "--schema"])?),
        ("docs/project.schema.json", run(&["project-schema"])?),
        (".krew.yaml", crate::krew::template()?),
    ])
}

/// Builds the plugin, and writes the generated pages into the project.
pub fn write() -> Result<()> {
    for (path, text) in pages(&build_plugin(false)?)? {
        std::fs::write(programs::project().join(path), text)?;
    }
    Ok(())
}
