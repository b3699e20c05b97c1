//! Keeps the folders of this crate free of cycles, and the guest to one function that writes.

use std::path::Path;

/// Each folder imports only from those before it.
const LAYERS: [&str; 12] = [
    "model", "cel", "crd", "input", "fields", "health", "observed", "guards", "snapshot", "plan",
    "check", "render",
];

/// The source files below a folder, but for those that hold only tests.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.file_stem().is_some_and(|name| name == "tests") {
            continue;
        }
        if path.is_dir() {
            files.extend(sources(&path));
        } else {
            files.push((
                path.display().to_string(),
                std::fs::read_to_string(path).unwrap(),
            ));
        }
    }
    files
}

#[test]
fn each_folder_imports_only_from_those_before_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (place, layer) in LAYERS.iter().enumerate() {
        for (path, text) in sources(&root.join(layer)) {
            let code = text.split("\nmod tests {").next().unwrap();
            for rest in code.split("crate::").skip(1) {
                let used = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                assert!(
                    LAYERS[..=place].contains(&used),
                    "{path} uses crate::{rest:.40}"
                );
            }
        }
    }
}

#[test]
fn every_public_module_is_a_layer() {
    let mut modules = Vec::from_iter(
        include_str!("lib.rs")
            .lines()
            .filter_map(|line| line.strip_prefix("pub mod ")),
    );
    modules.retain(|module| !LAYERS.contains(&module.trim_end_matches(';')));
    assert_eq!(modules, [""; 0]);
}

#[test]
fn the_guest_has_one_way_to_write() {
    let guest = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../guest/src"));
    let senders = Vec::from_iter(
        guest
            .iter()
            .filter(|(_, text)| text.contains(".send_checked("))
            .map(|(path, _)| path),
    );
    assert!(
        matches!(senders[..], [only] if only.ends_with("sender.rs")),
        "{senders:?}"
    );
}
