//! The generated docs, the links of the manual, the download of envtest, and the demo.

use std::path::PathBuf;
use std::process::Command;

use applycrd_tests::programs;
use applycrd_tests::web::{self, Response};
use serde_json::json;
use sha2::{Digest, Sha512};
use xtask::envtest;

#[test]
fn the_generated_docs_are_current() {
    for (path, expected) in xtask::manual::pages(&programs::plugin()).unwrap() {
        assert!(
            std::fs::read_to_string(programs::project().join(path)).unwrap() == expected,
            "{path} is stale: run `cargo xtask docs`"
        );
    }
}

/// The anchors that GitHub gives the headings of a page.
fn anchors(page: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in page.lines().filter(|line| line.starts_with('#')) {
        let mut title = line.trim_start_matches(['#', ' ']).to_lowercase();
        title.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
        anchors.push(title.replace(' ', "-"));
    }
    anchors
}

#[test]
fn each_link_of_the_manual_leads_to_a_file_and_a_heading() {
    let mut pages = Vec::<PathBuf>::new();
    for folder in [".", "docs", "docs/guides", "examples"] {
        let entries = std::fs::read_dir(programs::project().join(folder)).unwrap();
        pages.extend(entries.map(|entry| entry.unwrap().path()));
    }
    pages.retain(|path| path.extension() == Some("md".as_ref()));
    assert!(pages.len() > 20);
    for page in pages {
        let text = std::fs::read_to_string(&page).unwrap();
        for rest in text.split("](").skip(1) {
            let (link, _) = rest.split_once(')').unwrap();
            if link.contains("://") {
                continue;
            }
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            assert!(target.exists(), "{page:?}: {link}");
            if !anchor.is_empty() {
                let headings = anchors(&std::fs::read_to_string(target).unwrap());
                assert!(headings.iter().any(|one| one == anchor), "{page:?}: {link}");
            }
        }
    }
}

/// An index like controller-tools', for an archive that holds these programs. `tamper` breaks the sum.
fn serve_envtest(programs: &[(&str, String)], tamper: bool) -> String {
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::fast(),
    ));
    for (name, script) in programs {
        let mut header = tar::Header::new_gnu();
        header.set_size(script.len() as u64);
        header.set_mode(0o755);
        builder
            .append_data(
                &mut header,
                format!("controller-tools/envtest/{name}"),
                script.as_bytes(),
            )
            .unwrap();
    }
    let mut archive = builder.into_inner().unwrap().finish().unwrap();
    let hash = hex::encode(Sha512::digest(&archive));
    archive.extend(tamper.then_some(0));
    let link = web::http(move |_| Some(Response::new(200, archive.clone())));
    let index = json!({"releases": {envtest::VERSION: {envtest::archive_name(): {"hash": hash, "selfLink": link}}}});
    web::http(move |_| Some(Response::new(200, index.to_string())))
}

#[test]
#[cfg(unix)]
fn without_conda_the_demo_downloads_envtest_and_checks_its_sum() {
    // Each stands for the real program, which is too large to pack in a test.
    let launcher = |name| {
        (
            name,
            format!(
                "#!/bin/sh\nexec '{}' \"$@\"\n",
                programs::find(programs::CURRENT, name).unwrap().display()
            ),
        )
    };
    let (programs, work) = (
        ["etcd", "kube-apiserver", "kubectl"].map(launcher),
        tempfile::tempdir().unwrap(),
    );
    let [bin, temporary] = ["bin", "tmp"].map(|name| work.path().join(name));
    [&bin, &temporary]
        .into_iter()
        .try_for_each(std::fs::create_dir)
        .unwrap();
    std::os::unix::fs::symlink("/bin/sh", bin.join("sh")).unwrap();
    let demo = |index: String, args: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
        command
            .arg("demo")
            .args(args)
            .env_clear()
            .env("PATH", &bin)
            .env("TMPDIR", &temporary)
            .env("KUBECONFIG", "/nonexistent");
        let output = command
            .env("CARGO_TARGET_DIR", work.path())
            .env("APPLYCRD", programs::plugin())
            .env("ENVTEST_INDEX", index)
            .output()
            .unwrap();
        (
            output.status.code(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };

    let (status, text) = demo(serve_envtest(&programs, true), &[]);
    assert!(
        status == Some(1)
            && text.contains("does not match its published")
            && !work.path().join("programs/envtest").exists(),
        "{text}"
    );
    let (status, text) = demo(serve_envtest(&programs, false), &[]);
    assert!(
        status == Some(0) && text.contains("widget.example.com/blue created"),
        "{text}"
    );
    let (status, text) = demo(String::new(), &["--", "-f", "absent.yaml"]);
    assert!(
        status == Some(2) && text.contains("cannot read absent.yaml"),
        "{text}"
    );
    assert_eq!(std::fs::read_dir(temporary).unwrap().count(), 0);
}
