//! Gives each object of the input its resource and its namespace.

pub mod mapping;
pub mod namespaces;

use std::collections::{BTreeSet, HashMap};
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

#[derive(Default)]
pub struct Resolved {
    /// Each object once, in the order of an apply.
    pub objects: Vec<Located>,
    pub unserved: Vec<Unserved>,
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
    pub object: Object,
    /// The error of the input's own aggregated API, if that is why. The object may exist then.
    pub outage: Option<ApiError>,
}

impl Unserved {
    /// Why nothing can be said about it, if its API is down.
    pub fn failure(&self) -> Option<Box<Problem>> {
        let cause = format!(
            "the API {} does not answer: {}",
            self.object.id.api_version,
            self.outage.as_ref()?
        );
        Some(Box::new(Problem::failure(
            cause,
            "check the pods behind its APIService, then run the command again",
        )))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Apply {
        wait_for_kinds: bool,
    },
    /// What is to be deleted is the same object at whichever version the server has.
    Delete,
}

pub fn resolve(
    objects: Vec<Object>,
    mapping: &Mapping,
    selection: &Selection,
    purpose: Purpose,
) -> Resolved {
    let (mut resolved, mut vacated) = (Resolved::default(), BTreeSet::new());
    let (mut misplaced, mut relies_on_flag) = (Vec::new(), false);
    for mut object in objects {
        let (found, served) = (
            mapping.find(&object.id),
            mapping.served_anywhere(&object.id),
        );
        let resource = match purpose {
            Purpose::Delete if mapping.bundled_crd(&object.id).is_some() => served.or(found),
            Purpose::Delete => found.or(served),
            Purpose::Apply { .. } if found.is_none() && convert::is_convertible(&object.id) => {
                served.inspect(|crds| resolved.problems.push(convert_crd(&mut object, crds)))
            }
            Purpose::Apply { .. } => found,
        };
        let Some(resource) = resource else {
            let outage = mapping.outage(&object.id).cloned();
            let may_come =
                mapping.bundled_crd(&object.id).is_none() && !kinds::is_built_in(object.id.group());
            match purpose {
                Purpose::Apply { wait_for_kinds }
                    if outage.is_none() && !(wait_for_kinds && may_come) =>
                {
                    resolved.problems.push(unknown_kind(mapping, &object));
                }
                _ => resolved.unserved.push(Unserved { object, outage }),
            }
            continue;
        };
        if purpose == Purpose::Delete
            && object.id.is_crd()
            && object.id.api_version != resource.api.api_version
        {
            convert_crd(&mut object, &resource);
        }
        let before = object.id.namespace.clone().filter(|_| resource.namespaced);
        if resource.namespaced && namespaces::contradicts_flag(&object.id, selection) {
            misplaced.push(object);
            continue;
        }
        relies_on_flag |= resource.namespaced && before.is_none();
        namespaces::assign(&mut object, resource.namespaced, selection);
        vacated.extend(before.filter(|before| Some(before) != object.id.namespace.as_ref()));
        resolved.objects.push(Located { object, resource });
    }
    for object in &misplaced {
        resolved.problems.push(namespaces::contradiction(
            object,
            selection,
            purpose,
            relies_on_flag,
        ));
    }
    resolved.keep_last_definitions();
    resolved
        .objects
        .sort_by_key(|located| Stage::of(&located.object.id));
    if purpose != Purpose::Delete {
        resolved
            .problems
            .extend(namespaces::left_behind(&resolved.objects, &vacated));
    }
    resolved
}

impl Resolved {
    fn keep_last_definitions(&mut self) {
        let mut positions = HashMap::new();
        for located in std::mem::take(&mut self.objects) {
            let position = *positions
                .entry(located.object.id.key())
                .or_insert(self.objects.len());
            let Some(earlier) = self.objects.get_mut(position) else {
                self.objects.push(located);
                continue;
            };
            if earlier.object.json() != located.object.json() {
                let cause = format!(
                    "this definition wins over a different one at {}",
                    earlier.object.place
                );
                self.problems.push(
                    located
                        .object
                        .warning("is defined twice")
                        .cause(cause)
                        .hint("remove one of them"),
                );
            }
            *earlier = located;
        }
    }
}

/// Rewrites a CRD for the API that the server has, and returns the warning about that.
fn convert_crd(object: &mut Object, crds: &Rc<Resource>) -> Problem {
    let (from, to) = (object.id.api_version.clone(), &crds.api.version);
    let lost = object.edit(|crd| {
        let lost = convert::to(to, crd);
        if convert::is_v1beta1(crd) {
            convert::drop_newer_features(crd);
        }
        lost
    });
    let warning = object.warning(format!(
        "was converted to {to}, since the server does not serve {from}"
    ));
    let hint = format!("to convert the file for good: kubectl applycrd convert --to {to} -f FILE");
    Problem {
        cause: (!lost.is_empty()).then(|| lost.join("\n")),
        ..warning.hint(hint)
    }
}

fn unknown_kind(mapping: &Mapping, object: &Object) -> Problem {
    let (id, kind) = (&object.id, &object.id.kind);
    // With its group, so that a kind of the same name in another one is not left out too.
    let skip = format!("--skip-kind {}", shell_word(&id.group_kind()));
    let hint = if let Some((crd, place)) = mapping.bundled_crd(id) {
        let served = crd.served().collect::<Vec<_>>().join(", ");
        format!("the CRD at {place} serves only [{served}]; set apiVersion to match")
    } else if let Some(other) = mapping.served_anywhere(id) {
        let api_version = &other.api.api_version;
        format!(
            "the server has {kind} in {api_version}; update the manifest, or leave it out with {skip}"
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
