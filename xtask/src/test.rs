//! `cargo xtask test`: builds the plugin, and runs the tests of every package.

use anyhow::Result;
use applycrd_tests::programs;
use applycrd_tests::programs::{CURRENT, HELMS, KREW, LEGACY};

use crate::{cargo, output, setup};

/// The tests, by the start of their names, that need a program which envtest's archive lacks, each with the
/// version and the name of that program.
const EXTRAS: [(&str, &str, &str); 4] = [
    ("needs_krew_", KREW, "kubectl-krew"),
    ("needs_helm", HELMS[1], "helm"),
    ("needs_controllers::", CURRENT, "kube-controller-manager"),
    ("needs_kubernetes_1_21::", LEGACY, "kube-apiserver"),
];

const HOST: &str = "--locked --package kubectl-applycrd --features hostile-guest";

/// Runs the tests whose names hold one of the filters, or all. Those that need a missing program
/// are skipped, and listed at the end.
pub fn run(filters: &[String]) -> Result<()> {
    setup::for_tests()?;
    // The host is built apart from the other packages, so that it has exactly the features that it
    // ships with.
    crate::run(&mut cargo(&format!("build {HOST} --bins --examples")))?;
    crate::run(cargo(&format!("test {HOST} --lib --")).args(filters))?;
    crate::run(
        cargo("test --locked --package applycrd-core --package applycrd-privileges --")
            .args(filters),
    )?;

    // These mostly wait for a server, so more of them than there are cores can run at once.
    let threads = std::thread::available_parallelism()?.get().max(5);
    let suites = &format!(
        "test --locked --no-fail-fast --package xtask --package applycrd-tests \
         --tests -- --test-threads {threads}"
    );
    let lacking: Vec<_> = EXTRAS
        .iter()
        .filter(|(_, version, program)| programs::find(version, program).is_err())
        .collect();
    let mut command = cargo(suites);
    // The tests' servers share few cores, and keep nothing that must last.
    command.envs([
        ("GOGC", "400"),
        ("GOMAXPROCS", "1"),
        ("ETCD_UNSAFE_NO_FSYNC", "true"),
    ]);
    command.args(filters);
    for (module, ..) in &lacking {
        command.args(["--skip", module]);
    }
    let result = crate::run(&mut command);
    for (module, version, program) in lacking {
        eprintln!(
            "NOT RUN, because they need {program} {version}; install micromamba to run them:"
        );
        let listed = output(cargo(suites).args(["--list", module]))?;
        for line in listed.lines() {
            if let Some(name) = line.strip_suffix(": test") {
                eprintln!("  {name}");
            }
        }
    }
    result
}
