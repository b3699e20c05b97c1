//! The CRDs that `wait` and `migrate` work on, from names or from manifests.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Run, load, resolve};
use applycrd_core::access::Access;
use applycrd_core::crd::{Definition, formats};
use applycrd_core::manifest::Object;
use applycrd_core::problem::{Problem, Severity, Subject};
use applycrd_core::resource::Target;

pub struct Named {
    pub subject: Subject,
    pub target: Target,
    /// What its manifest defines.
    pub expected: Option<Rc<Definition>>,
}

/// None if a fault was reported.
pub async fn crds(run: &Run<'_>, verb: &str) -> Option<Vec<Named>> {
    let mut given = if run.job.crd_names.is_empty() { from_manifests(run)? } else { from_arguments(run)? };
    let mut seen = HashSet::new();
    given.retain(|(name, _)| seen.insert(name.clone()));
    let resource = resolve::crd_api(run, "v1").await.map_err(|problem| run.report.problem(problem)).ok()?;
    let named = given.into_iter().map(|(name, manifest)| {
        let target = resource.named(&name);
        let subject = Subject { id: target.id(), place: manifest.as_ref().map(|object| object.place.clone()) };
        let crd = Named { subject, target, expected: manifest.and_then(|object| object.defines) };
        let denial = run.cluster.demand(&Access::get(&crd.target)).err();
        run.report.problems(denial.map(|denial| denial.stopping(verb, &crd.subject)));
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
