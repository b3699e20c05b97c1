//! The guides, run as they are written.

use crate::pipeline::shell;
use crate::support::*;

/// Each command of a guide, with the lines that it is shown to print.
fn commands(guide: &str) -> Vec<(String, Vec<String>)> {
    let text = std::fs::read_to_string(programs::project().join(format!("docs/guides/{guide}.md")))
        .unwrap();
    let mut commands: Vec<(String, Vec<String>)> = Vec::new();
    for block in text.split("```console\n").skip(1) {
        for line in block.split_once("```").unwrap().0.lines() {
            match line.strip_prefix("$ ") {
                Some(command) => commands.push((command.into(), Vec::new())),
                None => commands.last_mut().unwrap().1.push(line.into()),
            }
        }
    }
    commands
}

#[test]
fn needs_helm_each_command_prints_what_its_guide_shows() {
    let plane = Bench::start(Options::default());
    for guide in [
        "install", "review", "helm", "undo", "unstuck", "approve", "project",
    ] {
        let b = Bench::on(&plane).with_helm(programs::HELMS[1]);
        std::os::unix::fs::symlink(programs::project().join("examples"), b.path("examples"))
            .unwrap();
        for (command, shown) in commands(guide) {
            let printed = shell(&b, &format!("{{ {command}; }} 2>&1")).out;
            println!("$ {command}\n{printed}");
            // An ellipsis stands for lines that are left out, or for the rest of a line.
            for line in &shown {
                let is_printed = match line.strip_suffix('…') {
                    Some(start) => printed.lines().any(|printed| printed.starts_with(start)),
                    None => printed.lines().any(|printed| printed == line),
                };
                assert!(is_printed, "{guide}: no `{line}`");
            }
            let errors = |text: &str| text.matches("error:").count();
            assert_eq!(errors(&printed), errors(&shown.concat()), "{guide}");
        }
        b.kubectl("delete --ignore-not-found crd/lamps.example.com secret/lamps")
            .ok();
    }
}
