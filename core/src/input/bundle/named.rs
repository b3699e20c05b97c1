//! The CRDs that `wait` and `migrate` work on, from names or from manifests.

use std::collections::HashSet;
use std::rc::Rc;

use crate::crd::Definition;
use crate::crd::schema::formats;
use crate::input::manifest::Object;
use crate::model::problem::{Problem, Severity, Subject};
use crate::model::resource::{Resource, Target};

/// A CRD's name, and its manifest if it came from one.
pub struct CrdName(String, Option<Object>);

/// A CRD that a command was asked to work on.
#[derive(Debug, Clone)]
pub struct NamedCrd {
    /// Names it in a message.
    pub subject: Subject,
    /// Where the server keeps it.
    pub target: Target,
    /// What its manifest defines, or `None` if only its name was given.
    pub expected: Option<Rc<Definition>>,
}

/// Reads the names of CRDs from the command line, or returns an error for each that is none.
pub fn from_arguments(arguments: &[String]) -> Result<Vec<CrdName>, Vec<Problem>> {
    let (mut names, mut problems) = (Vec::new(), Vec::new());
    for given in arguments {
        // kubectl's forms too: crd/NAME, and what `-o name` prints.
        let (kind, name) = given.split_once('/').unwrap_or(("crd", given));
        let is_crd = ["crd", "customresourcedefinition"]
            .iter()
            .any(|word| kind.to_lowercase().starts_with(word));
        if is_crd && name.contains('.') && formats::is_subdomain(name) {
            names.push(CrdName(name.into(), None));
        } else {
            let hint =
                "write it as PLURAL.GROUP, such as widgets.example.com, or give a file with -f";
            let title = format!("\"{given}\" is not the name of a CRD");
            problems.push(Problem::new(Severity::BadInput, title).hint(hint));
        }
    }
    if problems.is_empty() {
        Ok(names)
    } else {
        Err(problems)
    }
}

/// Takes the CRDs among the objects, or fails if there are none.
pub fn from_manifests(objects: Vec<Object>) -> Result<Vec<CrdName>, Vec<Problem>> {
    let crds = objects.into_iter().filter(|object| object.id.is_crd());
    let names: Vec<_> = crds
        .map(|object| CrdName(object.id.name.clone(), Some(object)))
        .collect();
    if names.is_empty() {
        return Err(vec![
            Problem::new(Severity::BadInput, "the input has no CRDs")
                .hint("give the files that define them"),
        ]);
    }
    Ok(names)
}

/// Finds each CRD, once, in `crds`, which is the version of the CRD API that the server has.
pub fn locate(mut names: Vec<CrdName>, crds: &Rc<Resource>) -> Vec<NamedCrd> {
    let mut seen = HashSet::new();
    names.retain(|CrdName(name, _)| seen.insert(name.clone()));
    let locate = |CrdName(name, manifest)| {
        let target = crds.named(&name);
        let subject = Subject {
            id: target.id(),
            place: manifest.as_ref().map(|object| object.place.clone()),
        };
        NamedCrd {
            subject,
            target,
            expected: manifest.and_then(|object| object.defines),
        }
    };
    names.into_iter().map(locate).collect()
}
