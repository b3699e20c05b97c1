//! The archive and the manifests, by krew's rules and as krew installs them.

use std::fs;
use std::path::Component;
use std::process::Command;

use applycrd_tests::{ControlPlane, Options, programs};
use serde_json::Value;
use sha2::{Digest, Sha256};
use xtask::package;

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
                .starts_with(env!("CARGO_PKG_REPOSITORY"))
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
    assert_eq!(
        template,
        package::release_template(),
        "run `cargo xtask package`"
    );
    // What krew-release-bot makes of its two actions.
    let rendered = template.replace("{{addURIAndSha \"", "uri: ").replace(
        "\" .TagName }}",
        &format!("\n    sha256: {}", "0".repeat(64)),
    );
    let platforms = check_manifest(
        &rendered.replace("{{ .TagName }}", concat!("v", env!("CARGO_PKG_VERSION"))),
    );
    assert_eq!(platforms.len(), 5);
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
fn the_installed_archive_applies_a_bundle_through_kubectl() {
    let root = tempfile::tempdir().unwrap();
    let [dist, store, bin, home] =
        ["dist", "store/applycrd/version", "bin", "home"].map(|name| root.path().join(name));
    [&store, &bin, &home]
        .into_iter()
        .try_for_each(fs::create_dir_all)
        .unwrap();
    let (archive, manifest) = package::archive(&programs::plugin(), &dist).unwrap();
    let (bytes, platform) = (fs::read(archive).unwrap(), &check_manifest(&manifest)[0]);
    assert_eq!(platform["sha256"], hex::encode(Sha256::digest(&bytes)));
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(&bytes[..]))
        .entries()
        .unwrap()
    {
        let mut entry = entry.unwrap();
        assert!(
            entry.header().entry_type().is_file()
                && entry
                    .path()
                    .unwrap()
                    .components()
                    .all(|part| matches!(part, Component::Normal(_)))
        );
        assert!(entry.unpack_in(&store).unwrap());
    }
    assert!(store.join("LICENSE").is_file());
    let kubectl = programs::find(programs::CURRENT, "kubectl").unwrap();
    for program in [
        store.join(platform["bin"].as_str().unwrap()),
        store.join("kubectl_complete-applycrd"),
        kubectl,
    ] {
        std::os::unix::fs::symlink(&program, bin.join(program.file_name().unwrap())).unwrap();
    }

    let plane = ControlPlane::start(Options::default()).unwrap();
    let run = |args: &[&str]| {
        let mut command = Command::new("kubectl");
        command
            .args(args)
            .current_dir(&home)
            .env_clear()
            .env("HOME", &home)
            .env("PATH", &bin)
            .env("KUBECONFIG", plane.path("kubeconfig"));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let shop = programs::project().join("examples/shop");
    assert_eq!(
        run(&["applycrd", "-f", shop.to_str().unwrap()])
            .matches(" created\n")
            .count(),
        8
    );
    assert_eq!(
        fs::read_dir(&home).unwrap().count(),
        0,
        "nothing is cached on disk"
    );
    assert!(run(&["__complete", "applycrd", "--allow-u"]).starts_with("--allow-unsafe"));
}
