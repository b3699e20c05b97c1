//! The archive and the manifests, by krew's rules and as krew installs them.

use std::fs;
use std::process::Command;

use applycrd_tests::programs;
use serde_json::Value;
use xtask::{krew, package, smoke};

/// Returns the platforms.
fn check_manifest(text: &str) -> Vec<Value> {
    let manifest: Value = serde_yaml::from_str(text).unwrap();
    let field = |pointer: &str| manifest.pointer(pointer).and_then(Value::as_str).unwrap();
    assert_eq!(
        ["/apiVersion", "/kind", "/metadata/name"].map(field),
        [
            "krew.googlecontainertools.github.com/v1alpha2",
            "Plugin",
            "applycrd"
        ]
    );
    assert_eq!(
        field("/spec/version"),
        concat!("v", env!("CARGO_PKG_VERSION"))
    );
    assert!(
        field("/spec/shortDescription").len() <= 50
            && !field("/spec/shortDescription").contains('\n')
            && !field("/spec/description").is_empty()
    );
    let platforms = manifest["spec"]["platforms"].as_array().unwrap();
    for (index, platform) in platforms.iter().enumerate() {
        let (labels, sum) = (
            &platform["selector"]["matchLabels"],
            platform["sha256"].as_str().unwrap(),
        );
        assert_eq!(
            Vec::from_iter(labels.as_object().unwrap().keys()),
            ["arch", "os"]
        );
        assert!(
            platforms[..index]
                .iter()
                .all(|other| other["selector"] != platform["selector"])
        );
        assert!(sum.len() == 64 && hex::decode(sum).is_ok() && sum == sum.to_lowercase());
        assert_eq!(
            platform["bin"],
            if labels["os"] == "windows" {
                "kubectl-applycrd.exe"
            } else {
                "kubectl-applycrd"
            }
        );
        assert!(
            platform["uri"]
                .as_str()
                .unwrap()
                .starts_with(field("/spec/homepage"))
        );
    }
    platforms.clone()
}

fn committed(name: &str) -> String {
    fs::read_to_string(programs::project().join(name)).unwrap()
}

#[test]
fn the_committed_template_follows_the_rules() {
    let template = committed(".krew.yaml");
    // What krew-release-bot makes of its two actions.
    let rendered = template.replace("{{addURIAndSha \"", "uri: ").replace(
        "\" .TagName }}",
        &format!("\n    sha256: {}", "a".repeat(64)),
    );
    let platforms = check_manifest(
        &rendered.replace("{{ .TagName }}", concat!("v", env!("CARGO_PKG_VERSION"))),
    );
    assert_eq!(platforms.len(), 5);
    assert_eq!(check_manifest(&committed("plugin.yaml")).len(), 5);
    let workflow: Value =
        serde_yaml::from_str(&committed(".github/workflows/release.yml")).unwrap();
    assert_eq!(
        workflow["jobs"]["archive"]["strategy"]["matrix"]["runner"]
            .as_array()
            .unwrap()
            .len(),
        platforms.len()
    );
}

#[test]
#[cfg(unix)]
fn needs_krew_to_install_run_complete_and_uninstall_the_archive() {
    let root = tempfile::tempdir().unwrap();
    let [dist, home, krew_root] = ["dist", "home", "krew"].map(|name| root.path().join(name));
    fs::create_dir(&home).unwrap();
    let archive = package::archive(&programs::plugin(), &dist).unwrap();
    krew::write_manifests(&dist).unwrap();
    let manifest = dist.join("applycrd.yaml");
    assert_eq!(
        check_manifest(&fs::read_to_string(&manifest).unwrap()).len(),
        1
    );
    // krew wants an index before it installs anything, even from a file.
    fs::create_dir_all(krew_root.join("index/default/.git")).unwrap();

    let store = krew_root.join("store/applycrd").join(krew::TAG);
    let kubectl = programs::find(programs::CURRENT, "kubectl").unwrap();
    let krew = programs::find(programs::KREW, "kubectl-krew").unwrap();
    let folders = [
        krew.parent().unwrap(),
        kubectl.parent().unwrap(),
        &krew_root.join("bin"),
        &store,
    ];
    let path = std::env::join_paths(folders).unwrap();
    let run = |args: &str| {
        let mut command = Command::new(&kubectl);
        command.args(args.split(' ')).env_clear().env("PATH", &path);
        command
            .env("HOME", &home)
            .env("KREW_ROOT", &krew_root)
            .env("KREW_NO_UPGRADE_CHECK", "1");
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    run(&format!(
        "krew install --manifest={} --archive={}",
        manifest.display(),
        archive.display()
    ));
    assert!(run("applycrd version").contains(krew::TAG));
    assert!(run("__complete applycrd --allow-u").starts_with("--allow-unsafe"));
    let notices = fs::read_to_string(store.join("THIRD-PARTY-NOTICES")).unwrap();
    assert!(
        ["wasmtime v", "libyaml-rs v", "Permission is hereby granted"]
            .iter()
            .all(|part| notices.contains(part))
    );

    let installed = krew_root.join("bin/kubectl-applycrd");
    smoke::run(&[installed.clone().into()]).unwrap();
    run("krew uninstall applycrd");
    assert!(!installed.is_symlink() && !store.exists());
    assert_eq!(
        fs::read_dir(&home).unwrap().count(),
        0,
        "nothing is cached on disk"
    );
}
