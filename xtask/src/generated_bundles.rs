//! Bundles for the benchmark, written a document at a time so that this process stays small.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value, json};

/// About 40 KB of YAML, like a CRD of a cloud provider.
fn crd(number: usize, version: &str) -> Value {
    let field = |index| {
        (format!("field{index}"), json!({"type": "string", "description": "Says what this field is for. ".repeat(6)}))
    };
    let section = |index| {
        (format!("section{index}"), json!({"type": "object", "properties": (0..12).map(field).collect::<Map<_, _>>()}))
    };
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": (0..10).map(section).collect::<Map<_, _>>()}}});
    let group = format!("g{}.example.com", number / 4);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("kind{number}s.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": format!("Kind{number}"), "plural": format!("kind{number}s")},
            "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn instance(number: usize, version: &str) -> Value {
    let spec = json!({"section0": {"field0": format!("value {number}"), "field1": "the same in all"}});
    json!({"apiVersion": format!("g0.example.com/{version}"), "kind": "Kind0", "metadata": {"name": format!("object-{number}")}, "spec": spec})
}

/// Returns the bundle's folder. The instances are all of the first CRD.
pub fn write(parent: &Path, crds: usize, instances: usize, version: &str) -> Result<PathBuf> {
    let folder = parent.join(format!("{crds}-crds-{instances}-objects-{version}"));
    fs::create_dir_all(&folder)?;
    let mut file = BufWriter::new(File::create(folder.join("bundle.yaml"))?);
    for object in
        (0..crds).map(|number| crd(number, version)).chain((0..instances).map(|number| instance(number, version)))
    {
        write!(file, "---\n{}", serde_yaml::to_string(&object)?)?;
    }
    file.flush()?;
    Ok(folder)
}
