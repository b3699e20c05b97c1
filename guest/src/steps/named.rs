//! The CRDs that `wait` and `migrate` work on, from names or from manifests.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Run, load, resolve};
use crate::boundary::Verb;
use crate::crd::{self, Definition, formats};
use crate::manifest::{Identity, Object};
use crate::plan::resource::Target;
use crate::problem::{Problem, Severity};

pub struct Named {
    pub id: Identity,
    pub target: Target,
    pub place: Option<String>,
    /// What its manifest defines.
    pub expected: Option<Rc<Definition>>,
}

impl Named {
    pub fn stopped_by(&self, problem: Problem, verb: &str) -> Problem {
        Problem { title: format!("cannot {verb} {}", self.id), place: self.place.clone(), ..problem }
    }
}

/// None if a fault was reported.
pub async fn crds(run: &Run<'_>, verb: &str) -> Option<Vec<Named>> {
    let mut given = if run.job.crd_names.is_empty() { from_manifests(run)? } else { from_arguments(run)? };
    let mut seen = HashSet::new();
    given.retain(|(name, _)| seen.insert(name.clone()));
    let resource = resolve::crd_api(run, "v1").await.map_err(|problem| run.report.problem(problem)).ok()?;
    let named = given.into_iter().map(|(name, manifest)| {
        let target = resource.named(&name);
        let id = Identity { api_version: resource.api_version(), kind: crd::KIND.into(), namespace: None, name };
        let place = manifest.as_ref().map(|object| object.place.to_string());
        let crd = Named { id, target, place, expected: manifest.and_then(|object| object.defines) };
        run.report.problems(run.demand(&crd.target, &[Verb::Get]).err().map(|denial| crd.stopped_by(denial, verb)));
        crd
    });
    Some(named.collect()).filter(|_| run.report.errors() == 0)
}

fn from_arguments(run: &Run) -> Option<Vec<(String, Option<Object>)>> {
    let names = run.job.crd_names.iter().map(|given| {
        // kubectl's forms too: crd/NAME, and what `-o name` prints.
        let (kind, name) = given.split_once('/').unwrap_or(("crd", given));
        let is_crd = ["crd", "customresourcedefinition"].iter().any(|word| kind.to_lowercase().starts_with(word));
        if !(is_crd && name.contains('.') && formats::is_subdomain(name)) {
            let hint = "write it as PLURAL.GROUP, such as widgets.example.com, or give a file with -f";
            run.report
                .problem(Problem::new(Severity::BadInput, format!("\"{given}\" is not the name of a CRD")).hint(hint));
        }
        (name.to_owned(), None)
    });
    Some(names.collect()).filter(|_| run.report.errors() == 0)
}

fn from_manifests(run: &Run) -> Option<Vec<(String, Option<Object>)>> {
    let bundle = Some(load::load(run)).filter(|bundle| bundle.complete)?;
    let crds = bundle.objects.into_iter().filter(|object| object.id.is_crd());
    let crds: Vec<_> = crds.map(|object| (object.id.name.clone(), Some(object))).collect();
    if crds.is_empty() {
        run.report
            .problem(Problem::new(Severity::BadInput, "the input has no CRDs").hint("give the files that define them"));
        return None;
    }
    Some(crds)
}
