//! Bundles for the benchmark, written a document at a time so that this process stays small.

use std::fs;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value, json};

/// Makes a CRD of about 40 KB of YAML, like one of a cloud provider.
fn crd(number: usize, version: &str) -> Value {
    let description = "Says what this field is for. ".repeat(6);
    let field = json!({"type": "string", "description": description});
    let fields: Map<_, _> = (0..12)
        .map(|index| (format!("field{index}"), field.clone()))
        .collect();
    let section = json!({"type": "object", "properties": fields});
    let sections: Map<_, _> = (0..10)
        .map(|index| (format!("section{index}"), section.clone()))
        .collect();
    let spec = json!({"type": "object", "properties": sections});
    crd_with_spec(number, version, spec)
}

/// Makes a CRD that has this schema for its `spec`.
pub fn crd_with_spec(number: usize, version: &str, spec: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    let group = format!("g{}.example.com", number / 4);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("kind{number}s.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": format!("Kind{number}"), "plural": format!("kind{number}s")},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

fn instance(number: usize, version: &str) -> Value {
    let spec =
        json!({"section0": {"field0": format!("value {number}"), "field1": "the same in all"}});
    json!({
        "apiVersion": format!("g0.example.com/{version}"),
        "kind": "Kind0",
        "metadata": {"name": format!("object-{number}")},
        "spec": spec,
    })
}

fn save(folder: PathBuf, objects: impl Iterator<Item = Value>) -> Result<PathBuf> {
    fs::create_dir_all(&folder)?;
    let mut file = BufWriter::new(File::create(folder.join("bundle.yaml"))?);
    for object in objects {
        write!(file, "---\n{}", serde_yaml::to_string(&object)?)?;
    }
    file.flush()?;
    Ok(folder)
}

/// Writes a bundle of CRDs and of instances of the first one, and returns its folder.
pub fn write(parent: &Path, crds: usize, instances: usize, version: &str) -> Result<PathBuf> {
    let objects = (0..crds)
        .map(|number| crd(number, version))
        .chain((0..instances).map(|number| instance(number, version)));
    save(
        parent.join(format!("{crds}-crds-{instances}-objects-{version}")),
        objects,
    )
}

/// Writes the next release of such a bundle. Each CRD gains a field and loses an unused one, so its
/// objects must be checked.
pub fn next_release(parent: &Path, crds: usize, instances: usize) -> Result<PathBuf> {
    let changed = |number| {
        let mut crd = crd(number, "v1");
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let fields = &mut schema["properties"]["spec"]["properties"];
        fields["section10"] = fields
            .as_object_mut()
            .and_then(|fields| fields.remove("section9"))
            .unwrap_or_default();
        crd
    };
    save(
        parent.join("next-release"),
        (0..crds)
            .map(changed)
            .chain((0..instances).map(|number| instance(number, "v1"))),
    )
}

/// Writes a chart that needs no rendering, with five objects for each service. Returns its
/// `templates` folder.
pub fn services(parent: &Path, count: usize) -> Result<PathBuf> {
    let service = |number| {
        let name = format!("service-{number}");
        let object = |api_version: &str, kind: &str, field: &str, value: Value| {
            json!({
                "apiVersion": api_version,
                "kind": kind,
                "metadata": {"name": name, "namespace": "default"},
                field: value,
            })
        };
        let labels = json!({"app": name});
        let container = json!({"name": "main", "image": "example.com/app:1"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        [
            object(
                "v1",
                "ServiceAccount",
                "automountServiceAccountToken",
                false.into(),
            ),
            object("v1", "ConfigMap", "data", json!({"level": "info"})),
            object("v1", "Secret", "data", json!({"key": "a2V5"})),
            object(
                "v1",
                "Service",
                "spec",
                json!({"selector": labels, "ports": [{"port": 80}]}),
            ),
            object(
                "apps/v1",
                "Deployment",
                "spec",
                json!({"selector": {"matchLabels": labels}, "template": pod}),
            ),
        ]
    };
    let chart = parent.join(format!("{count}-services"));
    let templates = save(chart.join("templates"), (0..count).flat_map(service))?;
    fs::write(
        chart.join("Chart.yaml"),
        "{apiVersion: v2, name: services, version: 1.0.0}",
    )?;
    Ok(templates)
}
