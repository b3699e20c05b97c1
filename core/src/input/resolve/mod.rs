//! Gives each object of the input its resource and its namespace.

pub mod mapping;
pub mod namespaces;
mod repeats;

use std::collections::BTreeSet;
use std::rc::Rc;

use self::mapping::Mapping;
use super::manifest::Object;
use crate::crd::convert;
use crate::model::api_error::ApiError;
use crate::model::kinds;
use crate::model::kinds::Stage;
use crate::model::options::Selection;
use crate::model::problem::{Problem, Severity, shell_word};
use crate::model::resource::Resource;

/// The input, after each object's resource and namespace were looked for.
#[derive(Default)]
pub struct Resolved {
    /// The objects that have a resource, each once, in the order of an apply.
    pub objects: Vec<Located>,
    /// The objects whose kind the server does not serve now.
    pub unserved: Vec<Unserved>,
    /// The errors and warnings that came up.
    pub problems: Vec<Problem>,
}

/// An object that has its namespace, beside its resource.
pub struct Located {
    /// The manifest.
    pub object: Object,
    /// Where the server keeps its kind.
    pub resource: Rc<Resource>,
}

/// An object of a kind that the server does not serve now, where that is no fault of the input.
#[derive(Debug, Clone)]
pub struct Unserved {
    /// The manifest, which has not been given a namespace.
    pub object: Object,
    /// The error of the input's own aggregated API, if that is why. The object may exist then.
    pub outage: Option<ApiError>,
}

impl Unserved {
    /// The failure to report if the object's API is down, so that nothing can be said about it.
    pub fn failure(&self) -> Option<Box<Problem>> {
        let outage = self.outage.as_ref()?;
        let api_version = &self.object.id.api_version;
        let cause = format!("the API {api_version} does not answer: {outage}");
        let hint = "check the pods behind its APIService, then run the command again";
        Some(Box::new(Problem::failure(cause, hint)))
    }
}

/// What the objects are resolved for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// They are to be written, each at the version of its manifest.
    Apply {
        /// Whether a custom kind that nothing defines yet is waited for, and so is no error.
        wait_for_kinds: bool,
    },
    /// They are to be deleted. An object is the same one at whichever version the server has.
    Delete,
}

/// Gives each object its resource and its namespace, keeps one definition of each, and sorts
/// them into the order of an apply.
pub fn resolve(
    objects: Vec<Object>,
    mapping: &Mapping,
    selection: &Selection,
    purpose: Purpose,
) -> Resolved {
    let mut resolved = Resolved::default();
    // The namespaces that `--override-namespace` moves objects out of.
    let mut vacated = BTreeSet::new();
    // The objects that name another namespace than `-n` does.
    let mut misplaced = Vec::new();
    let mut relies_on_flag = false;
    for mut object in objects {
        let resource = match purpose {
            Purpose::Apply { .. } => {
                resource_for_apply(&mut object, mapping, &mut resolved.problems)
            }
            Purpose::Delete => resource_for_delete(&mut object, mapping),
        };
        let Some(resource) = resource else {
            resolved.add_without_resource(object, mapping, purpose);
            continue;
        };
        if resource.namespaced {
            if namespaces::contradicts_flag(&object, selection) {
                misplaced.push(object);
                continue;
            }
            match &object.id.namespace {
                None => relies_on_flag = true,
                Some(written) => {
                    if namespaces::chosen(&object, selection) != Some(written) {
                        vacated.insert(written.clone());
                    }
                }
            }
        }
        namespaces::assign(&mut object, resource.namespaced, selection);
        resolved.objects.push(Located { object, resource });
    }
    for object in &misplaced {
        let problem = namespaces::contradiction(object, selection, purpose, relies_on_flag);
        resolved.problems.push(problem);
    }
    resolved.drop_repeats(purpose);
    resolved
        .objects
        .sort_by_key(|located| Stage::of(&located.object.id));
    if purpose != Purpose::Delete {
        let warnings = namespaces::stale_references(&resolved.objects, &vacated);
        resolved.problems.extend(warnings);
    }
    resolved
}

/// The resource to write the object to. A CRD whose version the server lacks is converted, with a
/// warning.
fn resource_for_apply(
    object: &mut Object,
    mapping: &Mapping,
    problems: &mut Vec<Problem>,
) -> Option<Rc<Resource>> {
    if let Some(resource) = mapping.find(&object.id) {
        return Some(resource);
    }
    if !convert::is_convertible(&object.id) {
        return None;
    }
    let crds = mapping.served_anywhere(&object.id)?;
    problems.push(convert_crd(object, &crds));
    Some(crds)
}

/// The resource to delete the object from. A CRD is converted to that version, without a warning.
fn resource_for_delete(object: &mut Object, mapping: &Mapping) -> Option<Rc<Resource>> {
    let exact = mapping.find(&object.id);
    let served = mapping.served_anywhere(&object.id);
    // The input's CRD may have versions that the server's lacks.
    let resource = if mapping.bundled_crd(&object.id).is_some() {
        served.or(exact)?
    } else {
        exact.or(served)?
    };
    if object.id.is_crd() && object.id.api_version != resource.api.api_version {
        convert_crd(object, &resource);
    }
    Some(resource)
}

impl Resolved {
    /// Records an object whose kind has no resource: as unserved, or as an error of the input.
    fn add_without_resource(&mut self, object: Object, mapping: &Mapping, purpose: Purpose) {
        let outage = mapping.outage(&object.id).cloned();
        if let Purpose::Apply { wait_for_kinds } = purpose {
            let may_be_registered_later =
                mapping.bundled_crd(&object.id).is_none() && !kinds::is_built_in(object.id.group());
            let is_awaited = wait_for_kinds && may_be_registered_later;
            if outage.is_none() && !is_awaited {
                self.problems.push(unknown_kind(mapping, &object));
                return;
            }
        }
        self.unserved.push(Unserved { object, outage });
    }

    /// Keeps one definition of each object. In an apply, two that differ are an error, also where
    /// their kind is not served yet.
    fn drop_repeats(&mut self, purpose: Purpose) {
        let mut conflicts = repeats::drop(&mut self.objects, |located| &located.object);
        conflicts.extend(repeats::drop(&mut self.unserved, |unserved| {
            &unserved.object
        }));
        if purpose != Purpose::Delete {
            self.problems.extend(conflicts);
        }
    }
}

/// Rewrites a CRD for the API that the server has, and returns the warning about that.
fn convert_crd(object: &mut Object, crds: &Rc<Resource>) -> Problem {
    let from = object.id.api_version.clone();
    let to = &crds.api.version;
    let lost = object.edit(|crd| {
        let lost = convert::to_api_version(to, crd);
        if convert::is_v1beta1(crd) {
            convert::drop_newer_features(crd);
        }
        lost
    });
    let warning = object.warning(format!(
        "was converted to {to}, since the server does not serve {from}"
    ));
    let hint = format!("to convert the file for good: kubectl applycrd convert --to {to} -f FILE");
    if lost.is_empty() {
        warning.hint(hint)
    } else {
        warning.cause(lost.join("\n")).hint(hint)
    }
}

/// The error for an object whose kind neither the cluster nor the input defines at its version.
fn unknown_kind(mapping: &Mapping, object: &Object) -> Problem {
    let id = &object.id;
    let kind = &id.kind;
    // With its group, so that a kind of the same name in another one is not left out too.
    let skip = format!("--skip-kind {}", shell_word(&id.group_kind()));
    let hint = if let Some((crd, place)) = mapping.bundled_crd(id) {
        let served = crd.served().collect::<Vec<_>>().join(", ");
        format!("the CRD at {place} serves only [{served}]; set apiVersion to match")
    } else if let Some(other) = mapping.served_anywhere(id) {
        let api_version = &other.api.api_version;
        format!(
            "the server has {kind} in {api_version}; update the manifest, or leave it out \
            with {skip}"
        )
    } else {
        let later = "if a controller registers it later, add --wait-for-kinds";
        format!("check the spelling, add its CRD, or leave it out with {skip}; {later}")
    };
    let cause = format!(
        "neither the cluster nor the input defines {kind} in {}",
        id.api_version
    );
    object
        .cannot(Severity::BadInput, "apply")
        .cause(cause)
        .hint(hint)
}
