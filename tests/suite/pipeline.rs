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

/// Runs the step with this id of the example workflow, as GitHub would, in the bench's namespace.
fn step(b: &Bench, id: &str) -> Done {
    let text =
        std::fs::read_to_string(programs::project().join("examples/github/deploy.yml")).unwrap();
    let workflow = yaml(&text);
    let mut steps = workflow["jobs"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|job| job["steps"].as_array().unwrap());
    let script = steps.find(|step| step["id"] == id).unwrap()["run"]
        .as_str()
        .unwrap();
    let flags = workflow["env"]["FLAGS"]
        .as_str()
        .unwrap()
        .replace("-n shop", &format!("-n {}", b.ns));
    shell(
        &b.env("FLAGS", flags),
        &format!("bash -eo pipefail {}", b.write("step", script)),
    )
}

#[test]
fn a_change_is_reviewed_and_then_applied() {
    let b = Bench::with_pods();
    let release = |folder: &str, objects: &[Value]| {
        b.write(&format!("{folder}/all.yaml"), b.read(&b.file(objects)))
    };
    let old = [
        b.crd(),
        b.deployment("one"),
        b.widget("a", "{color: red}"),
        b.config_map("gone", "{}"),
    ];
    b.apply(&old, &format!("--applyset shop -n {}", b.ns)).ok();
    release("base/manifests", &old);
    release("manifests", &[b.crd(), b.deployment("two"), old[2].clone()]);

    let [reviewer, applier] = ["reviewer", "applier"].map(|role| {
        let name = format!("{}-{role}", b.ns);
        (
            b.kubeconfig(|_, user| user["as"] = name.clone().into()),
            name,
        )
    });
    let set_up = recipe("docs/ci.md", "A reviewed pipeline")[1]
        .replace("-n shop", &format!("-n {}", b.ns))
        .replace("--rbac reviewer", &format!("--rbac {}", reviewer.1))
        .replace("--rbac applier", &format!("--rbac {}", applier.1));
    let flags = format!(
        "--applyset shop -n {} --prune --wait --backup backup --policy policy.yaml -R -f manifests/",
        b.ns
    );
    shell(
        &b.env("FLAGS", flags),
        &format!("{set_up}kubectl apply -f reviewer.yaml -f applier.yaml"),
    )
    .ok();
    assert!(!b.read("reviewer.yaml").contains("patch"));

    eventually(|| step(&reviewer.0, "diff").status == Some(0));
    let comment = b.read("comment.md");
    assert!(
        comment.contains("**Deleted:** `ConfigMap") && comment.contains("`one` → `two`"),
        "{comment}"
    );
    step(&reviewer.0, "check").ok();
    step(&b.env("PASSPHRASE", "word"), "encrypt-plan").ok();
    std::fs::remove_file(b.path("plan")).unwrap();
    step(&b.env("PASSPHRASE", "word"), "decrypt-plan").ok();
    step(&applier.0, "apply").reports("unchanged configured unchanged pruned");
    step(&applier.0, "apply").reports("unchanged unchanged unchanged");
    step(&b.env("PASSPHRASE", "word"), "encrypt").ok();

    release(
        "manifests",
        &[b.crd_of(&[version("v1", &[])]), b.deployment("two")],
    );
    step(&reviewer.0, "diff").exits(1);
    assert!(b.read("comment.md").starts_with("## Refused"));
    step(&reviewer.0, "check").exits(1);
}
