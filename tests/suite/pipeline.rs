//! The recipes of the manual, run as they are written.

use crate::support::*;

/// The shell blocks under one heading.
pub fn recipe(page: &str, heading: &str) -> Vec<String> {
    let text = std::fs::read_to_string(programs::project().join(page)).unwrap();
    let section = text
        .split_once(&format!("# {heading}\n"))
        .unwrap()
        .1
        .split("\n##")
        .next()
        .unwrap();
    section
        .split("```sh\n")
        .skip(1)
        .map(|block| block.split_once("```").unwrap().0.to_owned())
        .collect()
}

/// With the plugin on the path, as kubectl finds it.
pub fn shell(b: &Bench, script: &str) -> Done {
    std::fs::create_dir_all(b.path("bin")).unwrap();
    std::os::unix::fs::symlink(programs::plugin(), b.path("bin/kubectl-applycrd")).ok();
    b.command("sh", "-ec")
        .arg(format!("PATH=$PWD/bin:$PATH\n{script}"))
        .output()
        .unwrap()
        .into()
}

#[test]
fn a_change_is_reviewed_and_then_applied() {
    let b = Bench::with_pods();
    let in_namespace = |block: &String| block.replace("-n shop", &format!("-n {}", b.ns));
    let [pull_request, merge, ..] = &Vec::from_iter(
        recipe("docs/ci.md", "A reviewed pipeline")
            .iter()
            .map(in_namespace),
    )[..] else {
        panic!()
    };
    let release = |folder: &str, objects: &[Value]| {
        b.write(&format!("{folder}/all.yaml"), b.read(&b.file(objects)))
    };
    let old = [b.crd(), b.deployment("one"), b.config_map("gone", "{}")];
    b.apply(&old, &format!("--applyset shop -n {}", b.ns)).ok();
    release("base/manifests", &old);
    release("manifests", &[b.crd(), b.deployment("two")]);

    let reader = b.limited_to(yaml(
        "[{verbs: [get, list], apiGroups: ['', '*'], resources: [pods, '*']}]",
    ));
    shell(&reader, pull_request).ok();
    assert!(
        b.read("summary.txt").contains("configmap/gone")
            && b.read("summary.txt").contains("containers[0].image")
    );
    shell(&b, merge).reports("unchanged configured pruned");
    shell(&b, merge).exits(3);
}

#[test]
fn the_tour_of_the_examples_works() {
    let b = Bench::on(&Bench::start(Options::default()));
    std::os::unix::fs::symlink(programs::project().join("examples"), b.path("examples")).unwrap();
    shell(&b, &recipe("examples/README.md", "A tour").concat())
        .ok()
        .prints(&[
            "lamp.example.com/porch pruned",
            "migration",
            "migrated",
            "lamp.example.com/porch created",
        ]);
}
