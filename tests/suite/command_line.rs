//! Help, completion, and kubectl's habits.

use crate::support::*;

#[test]
fn help_opens_with_examples_under_kubectls_name() {
    let done = Bench::offline().run("--help");
    done.ok()
        .prints(&["Usage: kubectl applycrd", "Connection, as in kubectl:"]);
    assert!(done.out.find("Examples:") < done.out.find("Usage:"));
}

#[test]
fn version_names_the_guest() {
    let done = Bench::offline().run("version");
    let sum = done
        .ok()
        .out
        .lines()
        .find_map(|line| line.strip_prefix("guest sha256: "))
        .unwrap();
    assert!(
        done.out
            .starts_with(concat!("kubectl-applycrd v", env!("CARGO_PKG_VERSION")))
            && sum.len() == 64
    );
}

#[test]
fn kubectls_spellings_work_and_its_other_flags_are_explained() {
    let b = Bench::offline();
    let map = [b.config_map("c", "{}")];
    let spellings = "--server-side=true --force-conflicts=false --validate=false --validate --timeout=1m30s --request-timeout=0 -v=0";
    b.apply(&map, &format!("{spellings} --dry-run client"))
        .reports("created");
    b.apply(&map, "--context delete --dry-run=client")
        .reports("created");
    b.apply(&map, "--context x --dry-run=client delete")
        .reports("deleted");
    for flag in ["--overwrite", "--cascade=orphan", "--force"] {
        b.apply(&map, flag)
            .exits(2)
            .says(&["a flag of kubectl apply"]);
    }
    b.apply(&map, "--force").says(&["--recreate"]);
    b.apply(&map, "--server-side=false")
        .exits(2)
        .says(&["--strategy merge"]);
    b.apply(&map, "--timeout soon").exits(2).says(&["90s"]);
    b.run("manifests/").exits(2).says(&["to -f"]);
    b.run("diff").exits(2).says(&["give -f"]);
}

#[test]
fn completion_in_each_shell_and_through_kubectl() {
    let b = Bench::offline();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        b.run(&format!("completion {shell}"))
            .ok()
            .prints(&["kubectl-applycrd", "allow-unsafe"]);
    }
    let script = b.write("completion", &b.run("completion bash").ok().out);
    let complete = "COMP_WORDS=(kubectl-applycrd delete --delete-i); COMP_CWORD=2; $(complete -p kubectl-applycrd | grep -o ' _[^ ]*') kubectl-applycrd --delete-i delete";
    let done = Done::from(
        b.command("bash", "-c")
            .arg(format!(". ./{script}; {complete}; echo $COMPREPLY"))
            .output()
            .unwrap(),
    );
    assert_eq!(done.ok().out, "--delete-instances\n");

    let folders = [
        programs::find(programs::CURRENT, "kubectl").unwrap(),
        programs::plugin(),
        programs::project().join("host/kubectl_complete-applycrd"),
    ];
    let b = b.env(
        "PATH",
        std::env::join_paths(folders.iter().map(|program| program.parent().unwrap())).unwrap(),
    );
    b.kubectl("__complete applycrd mig")
        .ok()
        .prints(&["migrate\t"]);
    b.kubectl("__complete applycrd diff --strategy re")
        .ok()
        .prints(&["replace\n:4"]);
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    for words in ["completion bash", "policy --schema", "version"] {
        let full = std::fs::File::create("/dev/full").unwrap();
        Done::from(
            Bench::offline()
                .plugin(words)
                .stdout(full)
                .output()
                .unwrap(),
        )
        .exits(1);
    }
}
