//! What a tenfold size costs, along each dimension of a project, a policy, a plan, a delete and a check.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use applycrd_tests::{ControlPlane, Options};
use serde_json::{Map, Value, json};

use super::{Bench, Cost};
use crate::{on_cluster, output};

/// Measures some runs at one size, and returns the title and the cost of each.
type Dimension = fn(&Trial, usize) -> Result<Vec<(&'static str, Cost)>>;

/// Each dimension, with a size that is already large for it.
const DIMENSIONS: [(Dimension, usize); 6] = [
    (bundles_of_a_project, 10),
    (rules_of_a_role, 200),
    (objects_of_a_plan, 500),
    (dependents_of_a_delete, 500),
    (health_rules, 80),
    (required_fields, 800),
];

impl Bench {
    /// Prints the cost of each dimension at its size and at ten times that.
    pub(super) fn growth(&self) -> Result<()> {
        for (dimension, size) in DIMENSIONS {
            let small = dimension(&Trial::new(self)?, size)?;
            let large = dimension(&Trial::new(self)?, size * 10)?;
            for ((title, small), (_, large)) in small.into_iter().zip(large) {
                let ratio = large.cpu_seconds / small.cpu_seconds;
                println!("{title}");
                println!("  {size:6} {small}");
                println!("  {:6} {large}  {ratio:.1} times the CPU", size * 10);
            }
        }
        Ok(())
    }
}

/// A fresh cluster, and a folder in which the commands run.
struct Trial<'a> {
    bench: &'a Bench,
    plane: ControlPlane,
    folder: tempfile::TempDir,
}

impl<'a> Trial<'a> {
    fn new(bench: &'a Bench) -> Result<Self> {
        Ok(Self {
            bench,
            plane: ControlPlane::start(Options::default())?,
            folder: tempfile::tempdir()?,
        })
    }

    fn write(&self, name: &str, documents: impl IntoIterator<Item = Value>) -> Result<()> {
        let mut text = String::new();
        for document in documents {
            text += "---\n";
            text += &serde_yaml::to_string(&document)?;
        }
        Ok(fs::write(self.folder.path().join(name), text)?)
    }

    fn command(&self, program: &Path, args: &str) -> Command {
        let mut command = on_cluster(program, &self.plane);
        command.args(args.split(' ')).current_dir(&self.folder);
        command
    }

    fn plugin(&self, args: &str) -> Command {
        self.command(&self.bench.plugin, args)
    }

    /// Measures one run of the plugin, which must exit with this status.
    fn once(&self, args: &str, status: i32) -> Result<Cost> {
        Cost::exiting(status, [&mut self.plugin(args)])
    }

    /// The median cost of a run that changes nothing, and so can be repeated.
    fn median(&self, args: &str, status: i32) -> Result<Cost> {
        let costs = (0..self.bench.runs)
            .map(|_| self.once(args, status))
            .collect::<Result<Vec<_>>>()?;
        Ok(Cost::median(costs.into_iter()))
    }
}

fn config_map(name: String, value: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name},
        "data": {"key": value},
    })
}

/// Each bundle has ten objects.
fn bundles_of_a_project(trial: &Trial, size: usize) -> Result<Vec<(&'static str, Cost)>> {
    let mut bundles = Vec::new();
    for bundle in 0..size {
        let file = format!("{bundle}.yaml");
        let objects = (0..10).map(|number| config_map(format!("map-{bundle}-{number}"), "a"));
        trial.write(&file, objects)?;
        bundles.push(json!({"name": format!("bundle-{bundle}"), "sources": [file]}));
    }
    let project = json!({"version": 1, "setNamespace": "sets", "bundles": bundles});
    trial.write("project.yaml", [project])?;
    let args = "--project project.yaml --prune --wait";
    Ok(vec![
        ("bundles of a project, installed", trial.once(args, 0)?),
        ("bundles of a project, re-applied", trial.median(args, 0)?),
    ])
}

/// The generated policy has as many rules under `contents` as the role has.
fn rules_of_a_role(trial: &Trial, size: usize) -> Result<Vec<(&'static str, Cost)>> {
    let release = |verbs: &[&str]| {
        let rule = |number| {
            let group = format!("g{number}.example.com");
            json!({"apiGroups": [group], "resources": ["things", "things/status"], "verbs": verbs})
        };
        let api_version = "rbac.authorization.k8s.io/v1";
        let role = json!({
            "apiVersion": api_version,
            "kind": "ClusterRole",
            "metadata": {"name": "wide"},
            "rules": Vec::from_iter((0..size).map(rule)),
        });
        let binding = json!({
            "apiVersion": api_version,
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "wide"},
            "roleRef": {"kind": "ClusterRole", "name": "wide"},
            "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": "default"}],
        });
        [role, binding]
    };
    trial.write("old.yaml", release(&["get", "list"]))?;
    trial.write("new.yaml", release(&["get", "list", "watch"]))?;
    let policy = output(&mut trial.plugin("policy -f old.yaml"))?;
    fs::write(trial.folder.path().join("policy.yaml"), policy)?;
    Ok(vec![
        (
            "rules of a role, applied under as many in contents",
            trial.once("--policy policy.yaml -f old.yaml", 0)?,
        ),
        (
            "rules of a role, each refused by contents",
            trial.median("--policy policy.yaml -f new.yaml", 3)?,
        ),
        (
            "rules of a role, each with a gain in diff",
            trial.median("diff -o markdown -f new.yaml", 1)?,
        ),
    ])
}

/// Every object changes.
fn objects_of_a_plan(trial: &Trial, size: usize) -> Result<Vec<(&'static str, Cost)>> {
    for release in ["old", "new"] {
        let objects = (0..size).map(|number| config_map(format!("map-{number}"), release));
        trial.write(&format!("{release}.yaml"), objects)?;
    }
    trial.once("-f old.yaml", 0)?;
    Ok(vec![
        (
            "objects of a plan, saved",
            trial.median("diff --read-only --save-plan plan -f new.yaml", 1)?,
        ),
        (
            "objects of a plan, applied",
            trial.once("--expect-plan plan -f new.yaml", 0)?,
        ),
    ])
}

/// The cluster has no garbage collector, so only the guard's work is measured.
fn dependents_of_a_delete(trial: &Trial, size: usize) -> Result<Vec<(&'static str, Cost)>> {
    trial.write("owner.yaml", [config_map("owner".into(), "a")])?;
    trial.once("-f owner.yaml", 0)?;
    let get_uid = "get configmap owner -o jsonpath={.metadata.uid}";
    let uid = output(&mut trial.command(&trial.bench.kubectl, get_uid))?;
    let dependent = |number| {
        let mut object = config_map(format!("dependent-{number}"), "a");
        object["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]);
        object
    };
    trial.write("dependents.yaml", (0..size).map(dependent))?;
    trial.once("-f dependents.yaml", 0)?;
    Ok(vec![(
        "dependents of a delete",
        trial.once("delete -f owner.yaml", 0)?,
    )])
}

/// There are ten objects for each rule. Half of the rules fit no object, and half of the objects no rule.
fn health_rules(trial: &Trial, size: usize) -> Result<Vec<(&'static str, Cost)>> {
    let api_version = |number: usize| format!("g{number}.example.com/v1");
    let rule = |number| {
        let kind = format!("Kind{number}");
        json!({"apiVersion": api_version(number), "kind": kind, "current": "status.ready"})
    };
    let object = |index: usize| {
        let number = size / 2 + index % size;
        json!({
            "apiVersion": api_version(number),
            "kind": format!("Kind{number}"),
            "metadata": {"name": format!("object-{index}")},
            "status": {"ready": true},
        })
    };
    trial.write("rules.yaml", [Value::from_iter((0..size).map(rule))])?;
    trial.write("objects.yaml", (0..size * 10).map(object))?;
    Ok(vec![(
        "health rules, with ten objects for each",
        trial.median(
            "status --local --health-rules rules.yaml -f objects.yaml",
            0,
        )?,
    )])
}

/// Half of the required fields lose their default, and the other half are newly required.
fn required_fields(trial: &Trial, size: usize) -> Result<Vec<(&'static str, Cost)>> {
    let names = Vec::from_iter((0..size).map(|number| format!("field{number}")));
    let release = |required: &[String], field: Value| {
        let fields = Map::from_iter(names.iter().map(|name| (name.clone(), field.clone())));
        let schema = json!({"type": "object", "required": required, "properties": fields});
        super::bundles::crd_with_spec(0, "v1", schema)
    };
    let with_default = json!({"type": "string", "default": "a"});
    trial.write("old.yaml", [release(&names[..size / 2], with_default)])?;
    trial.write("new.yaml", [release(&names, json!({"type": "string"}))])?;
    Ok(vec![(
        "required fields in a check",
        trial.median("check --old old.yaml -f new.yaml", 1)?,
    )])
}
