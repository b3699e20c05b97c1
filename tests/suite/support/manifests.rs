//! Small manifests in a test's own group and namespace.

use super::{Bench, Value, json, programs};

pub const TEXT: &str = "{type: string}";
pub const NUMBER: &str = "{type: integer}";

pub fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

/// `base` after a merge patch.
pub fn with(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn named(object: Value, name: &str) -> Value {
    with(object, json!({"metadata": {"name": name}}))
}

/// A served storage version whose `spec` has these fields.
pub fn version(name: &str, fields: &[(&str, &str)]) -> Value {
    let fields: Value = fields
        .iter()
        .map(|(name, schema)| (*name, yaml(schema)))
        .collect();
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    json!({"name": name, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}})
}

impl Bench {
    /// Widgets with a size and a color, in v1.
    pub fn crd(&self) -> Value {
        self.crd_of(&[version("v1", &[("size", NUMBER), ("color", TEXT)])])
    }

    /// The last version is the one that is stored.
    pub fn crd_of(&self, versions: &[Value]) -> Value {
        let versions = versions
            .iter()
            .zip(1..)
            .map(|(one, count)| with(one.clone(), json!({"storage": count == versions.len()})));
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": self.widgets},
            "spec": {"group": self.group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": Vec::from_iter(versions)},
        })
    }

    pub fn object(&self, api_version: &str, kind: &str, name: &str, rest: &str) -> Value {
        with(
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": self.ns}}),
            yaml(rest),
        )
    }

    pub fn widget(&self, name: &str, spec: &str) -> Value {
        self.widget_at("v1", name, spec)
    }

    pub fn widget_at(&self, version: &str, name: &str, spec: &str) -> Value {
        self.object(
            &format!("{}/{version}", self.group),
            "Widget",
            name,
            &format!("spec: {spec}"),
        )
    }

    pub fn config_map(&self, name: &str, data: &str) -> Value {
        self.object("v1", "ConfigMap", name, &format!("data: {data}"))
    }

    pub fn secret(&self, rest: &str) -> Value {
        self.object("v1", "Secret", "s", rest)
    }

    pub fn service(&self, name: &str, spec: &str) -> Value {
        with(
            self.object("v1", "Service", name, "spec: {ports: [{port: 80}]}"),
            json!({"spec": yaml(spec)}),
        )
    }

    pub fn deployment(&self, image: &str) -> Value {
        let template = format!(
            "{{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: c, image: {image}}}]}}}}"
        );
        self.object(
            "apps/v1",
            "Deployment",
            "d",
            &format!("spec: {{selector: {{matchLabels: {{a: b}}}}, template: {template}}}"),
        )
    }

    pub fn job(&self, image: &str) -> Value {
        let pod = format!("{{restartPolicy: Never, containers: [{{name: c, image: {image}}}]}}");
        self.object(
            "batch/v1",
            "Job",
            "j",
            &format!("spec: {{template: {{spec: {pod}}}}}"),
        )
    }

    pub fn claim(&self, name: &str) -> Value {
        let spec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
        self.object("v1", "PersistentVolumeClaim", name, spec)
    }

    /// A cluster-scoped object, named after this bench.
    pub fn global(&self, api_version: &str, kind: &str, rest: Value) -> Value {
        with(
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": self.ns}}),
            rest,
        )
    }

    pub fn namespace(&self, name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    }

    /// A CRD, a widget and a ConfigMap.
    pub fn small_bundle(&self) -> [Value; 3] {
        [
            self.crd(),
            self.widget("a", "{size: 1}"),
            self.config_map("c", "{a: b}"),
        ]
    }

    /// `examples/shop`, in this test's group and in a namespace that does not exist yet.
    pub fn shop(&self) -> Vec<Value> {
        let files = ["app", "setup"].map(|name| {
            std::fs::read_to_string(programs::project().join(format!("examples/shop/{name}.yaml")))
                .unwrap()
        });
        let text = files
            .join("---\n")
            .replace("example.com", &self.group)
            .replace(": shop", &format!(": {}-shop", self.ns));
        text.split("---\n").map(yaml).collect()
    }
}
