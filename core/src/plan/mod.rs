//! From objects and what the cluster serves, to steps and what each one waits for.

pub mod choose;
pub mod kinds;
pub mod least_policy;
pub mod mapping;
pub mod namespaces;

use std::collections::HashMap;
use std::rc::Rc;

use self::kinds::Stage;
use crate::manifest::Object;
use crate::problem::Problem;
use crate::resource::{Resource, Target};

/// The word that ends an object's line of output.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Created,
    Configured,
    Unchanged,
    Deleted,
    Absent,
    Skipped,
    Established,
    Migrated,
    Blocked,
    Failed,
}

/// What a write sends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Body {
    Manifest,
    Bridge(crate::crd::bridge::Phase),
}

pub struct Step {
    pub object: Object,
    pub resource: Rc<Resource>,
    pub stage: Stage,
    /// The step of this object's namespace, if the bundle has it.
    pub namespace: Option<usize>,
    /// The step of this object's CRD, if the bundle has it.
    pub crd: Option<usize>,
}

impl Step {
    pub fn target(&self) -> Target {
        self.resource.object(&self.object.id)
    }

    /// The steps that must succeed first. Other steps only come earlier.
    pub fn needs(&self) -> impl Iterator<Item = usize> {
        self.namespace.into_iter().chain(self.crd)
    }
}

/// Steps in the order of an apply, and warnings about objects that are defined twice.
pub fn plan(mapped: Vec<(Object, Rc<Resource>)>) -> (Vec<Step>, Vec<Problem>) {
    let mut steps: Vec<Step> = Vec::with_capacity(mapped.len());
    let mut warnings = Vec::new();
    let mut seen = HashMap::new();
    for (object, resource) in mapped {
        let key = (resource.api.group.clone(), object.id.kind.clone(), object.id.short());
        let index = *seen.entry(key).or_insert(steps.len());
        let step = Step { stage: Stage::of(&object.id), object, resource, namespace: None, crd: None };
        let Some(earlier) = steps.get_mut(index) else {
            steps.push(step);
            continue;
        };
        if earlier.object.json() != step.object.json() {
            let cause = format!("this definition wins over a different one at {}", earlier.object.place);
            warnings.push(step.object.warning("is defined twice").cause(cause).hint("remove one of them"));
        }
        *earlier = step;
    }
    steps.sort_by_key(|step| step.stage);

    let (mut namespaces, mut crds) = (HashMap::new(), HashMap::new());
    for (index, step) in steps.iter_mut().enumerate() {
        let id = &step.object.id;
        step.namespace = id.namespace.as_ref().and_then(|name| namespaces.get(name).copied());
        step.crd = crds.get(&step.resource.name()).copied();
        if id.is_namespace() {
            namespaces.insert(id.name.clone(), index);
        } else if let Some(crd) = &step.object.defines {
            crds.insert(format!("{}.{}", crd.plural, crd.group), index);
        }
    }
    (steps, warnings)
}

#[cfg(test)]
mod tests {
    use super::mapping::Mapping;
    use super::*;
    use crate::testing::{objects, seeds};

    const IN_ORDER: [&str; 9] = [
        "{apiVersion: v1, kind: Namespace, metadata: {name: ns}}",
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ws.a.b},
          spec: {group: a.b, names: {kind: W, plural: ws}, versions: [{name: v1, served: true}]}}",
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: other}}",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r, namespace: ns}}",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b, namespace: ns}}",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, namespace: ns}}",
        "{apiVersion: a.b/v1, kind: W, metadata: {name: w, namespace: ns}}",
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: s}}",
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: s}}",
    ];

    #[test]
    fn any_order_of_input_gives_the_same_stages_and_needs() {
        for mut rng in seeds(50) {
            let mut documents = IN_ORDER;
            rng.shuffle(&mut documents);
            let objects = objects(&documents.join("\n---\n"));
            let mut mapping = Mapping::of_bundle(&objects);
            mapping.guess(&objects);
            let mapped = objects.into_iter().map(|object| (mapping.find(&object.id).unwrap(), object));
            let (steps, warnings) = plan(mapped.map(|(resource, object)| (object, resource)).collect());
            let position = |name: &str| steps.iter().position(|step| step.object.id.name == name).unwrap();
            assert!(
                ["ns", "ws.a.b", "r", "b", "d", "w", "s"].map(position).is_sorted() && position("q") < position("d")
            );
            assert_eq!(Vec::from_iter(steps[position("w")].needs()), [0, 1]);
            assert_eq!(Vec::from_iter(steps[position("d")].needs()), [0]);
            assert_eq!(steps[position("q")].needs().count(), 0);
            assert_eq!((steps.len(), warnings.len()), (8, 0));
        }
    }
}
